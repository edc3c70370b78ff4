//! The rules on how static hosts are reached.

use std::collections::BTreeMap;

use super::check_secret_ref;
use crate::{FieldPath, Problem, SecretRef, StaticPool, findings::Findings, grammar, limits::NODES_PER_POOL};

/// `seen` has the place of each host in the pools before this one.
pub(super) fn check(
    pool: &StaticPool,
    path: &FieldPath,
    seen: &mut BTreeMap<String, FieldPath>,
    findings: &mut Findings,
) {
    if let Some(jump) = &pool.jump_host {
        check_login(
            &jump.endpoint,
            &jump.secret_ref,
            &jump.username,
            &jump.host_key,
            &path.field("jumpHost"),
            findings,
        );
    }
    if pool.nodes.len() > NODES_PER_POOL {
        return findings.add(Problem::error(
            path.field("nodes"),
            format!("the pool has {} nodes, and the limit is {NODES_PER_POOL}", pool.nodes.len()),
            "split it into several pools",
        ));
    }
    for (path, node) in path.field("nodes").items(&pool.nodes) {
        if let Some(host) = grammar::host_identity(&node.endpoint) {
            let first = seen.entry(host).or_insert_with(|| path.clone());
            if *first != path {
                let cause = format!("{first} is the same host");
                findings.refuse(path.field("endpoint"), &node.endpoint, cause, "list each host once");
            }
        }
        check_login(&node.endpoint, &node.secret_ref, &node.username, &node.host_key, &path, findings);
    }
}

fn check_login(
    endpoint: &str,
    secret: &SecretRef,
    username: &Option<String>,
    host_key: &Option<String>,
    path: &FieldPath,
    findings: &mut Findings,
) {
    if grammar::host_identity(endpoint).is_none() {
        findings.refuse(
            path.field("endpoint"),
            endpoint,
            "this is not the IP address or name of a host",
            "write the address or name alone: the port goes in sshPort and the user in username",
        );
    }
    check_secret_ref(secret, path.field("secretRef"), findings);
    if let Some(username) = username.as_ref().filter(|name| !grammar::is_username(name)) {
        findings.refuse(
            path.field("username"),
            username,
            "this is not a user name",
            "use letters, digits, '_', '-', '.' and '@', and start with a letter, digit or '_'",
        );
    }
    // Without the value, which may be a private key that was pasted by mistake.
    if host_key.as_deref().is_some_and(|key| grammar::host_key(key).is_none()) {
        findings.add(Problem::error(
            path.field("hostKey"),
            "this is not a public SSH key",
            "copy the line in the host's /etc/ssh/ssh_host_ed25519_key.pub",
        ));
    }
}
