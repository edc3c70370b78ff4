//! Warnings on fields that are accepted before their feature exists. Each goes when it does.

use crate::{FieldPath, Problem, ProviderType, Rule, Spec, catalog::Catalog, findings::Findings};

pub(super) fn find(catalog: &Catalog, findings: &mut Findings) {
    providers(catalog.spec, findings);
    pools(catalog, findings);
    load_balancers(catalog.spec, findings);
}

fn warning(path: FieldPath, cause: impl Into<String>, remedy: &str) -> Problem {
    Problem::warning(Rule::NotActedOn, path, cause, remedy)
}

fn templates(path: FieldPath) -> Problem {
    warning(path, "external templates are not used yet", "expect the built-in templates")
}

fn providers(spec: &Spec, findings: &mut Findings) {
    for (path, provider) in spec.providers_with_paths() {
        let cloud = provider.provider_type;
        if cloud != ProviderType::Docker {
            findings.add(
                warning(
                    path.field("providerType"),
                    format!("nothing is created on {cloud} yet"),
                    "use static pools or the docker provider",
                )
                .with_value(cloud),
            );
        }
        if provider.templates_ref.is_some() {
            findings.add(templates(path.field("templatesRef")));
        }
        if provider.templates.is_some() {
            findings.add(templates(path.field("templates")));
        }
    }
}

fn pools(catalog: &Catalog, findings: &mut Findings) {
    for (path, pool) in catalog.spec.dynamic_pools_with_paths() {
        if catalog.provider_type(pool) != Some(ProviderType::Docker) {
            continue;
        }
        if let Some(size) = pool.storage_disk_size.filter(|size| *size > 0) {
            findings.add(
                warning(path.field("storageDiskSize"), "docker nodes get no data disk yet", "remove it")
                    .with_value(size),
            );
        }
        if pool.machine_spec.is_some() && pool.autoscaling().is_none() {
            findings.add(warning(path.field("machineSpec"), "docker nodes are not sized yet", "remove it"));
        }
    }
}

fn load_balancers(spec: &Spec, findings: &mut Findings) {
    for (path, _) in spec.load_balancers_with_paths().filter(|(_, balancer)| balancer.dns.is_some()) {
        let remedy = "create them yourself, with the name and addresses in the status";
        findings.add(warning(path.field("dns"), "DNS records are not created yet", remedy));
    }
}
