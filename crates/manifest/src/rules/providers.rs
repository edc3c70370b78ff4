//! The rules on providers.

use std::collections::BTreeSet;

use super::{check_secret_ref, templates};
use crate::{FieldPath, Problem, Provider, ProviderType, Spec, findings::Findings, grammar};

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
        check_engines(provider, &path, findings);
    }
}

fn check_engines(provider: &Provider, path: &FieldPath, findings: &mut Findings) {
    let list = path.field("engines");
    if provider.engines.is_empty() || !findings.trusts(&path.field("providerType")) {
        return;
    } else if provider.provider_type != ProviderType::Docker {
        return findings.add(Problem::error(list, "only docker has engines", "remove them"));
    } else if provider.templates.is_some() || provider.templates_reference().is_some() {
        return findings.add(Problem::error(list, "templates place their nodes themselves", "keep one of the two"));
    }
    let mut names = BTreeSet::new();
    for (path, engine) in list.items(&provider.engines) {
        if !grammar::is_dns_label(&engine.name) {
            findings.refuse(path.field("name"), &engine.name, "no engine can have this name", grammar::DNS_LABEL);
        } else if !names.insert(&engine.name) {
            findings.refuse(path.field("name"), &engine.name, "an earlier engine has this name", "choose another");
        }
        engine.secret_ref.iter().for_each(|secret| check_secret_ref(secret, path.field("secretRef"), findings));
    }
}
