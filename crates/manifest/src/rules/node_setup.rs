//! The rules on what users have run on their nodes.

use super::{check_namespace, check_object_name};
use crate::{FieldPath, Hooks, findings::Findings};

pub(super) fn check(commands: &[String], hooks: Option<&Hooks>, pool: &FieldPath, findings: &mut Findings) {
    for (path, command) in pool.field("preBootstrapCommands").items(commands) {
        if command.contains('\0') {
            findings.refuse(path, command.escape_debug(), "a command cannot hold a NUL character", "remove it");
        }
    }
    let Some(hooks) = hooks else { return };
    let path = pool.field("hooks");
    check_object_name(&hooks.templates_ref.name, path.field("templatesRef").field("name"), findings);
    if let Some(namespace) = &hooks.templates_ref.namespace {
        check_namespace(namespace, path.field("templatesRef").field("namespace"), findings);
    }
    let lists = [
        ("beforeJoin", &hooks.before_join),
        ("afterJoin", &hooks.after_join),
        ("beforeRemoval", &hooks.before_removal),
    ];
    for (path, file) in lists.into_iter().flat_map(|(field, files)| path.field(field).items(files)) {
        if file.contains(char::is_control) || file.split('/').any(|part| matches!(part, "" | "..")) {
            let remedy = "write a path from there, such as gpu/install.yaml, without '..'";
            findings.refuse(path, file, "this is not a file inside paths.playbooks", remedy);
        }
    }
}
