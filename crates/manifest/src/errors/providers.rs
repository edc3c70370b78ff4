//! The rules on providers.

use super::{check_secret_ref, templates};
use crate::{Spec, findings::Findings, grammar};

pub(super) fn check(spec: &Spec, findings: &mut Findings) {
    for (path, provider) in spec.providers_with_paths() {
        if !grammar::is_label_value(&provider.name) {
            findings.refuse(
                path.field("name"),
                &provider.name,
                "the name cannot be used in a node label",
                grammar::LABEL_VALUE,
            );
        }
        check_secret_ref(&provider.secret_ref, path.field("secretRef"), findings);
        templates::check_provider(provider, &path, findings);
    }
}
