//! The rules that refuse a spec, beyond its structure.

pub(crate) mod addons;
mod adoption;
mod api_names;
mod care;
mod clusters;
mod control_plane;
mod dns;
mod gke;
mod gke_pools;
mod hosts;
mod kubelet;
mod load_balancers;
mod machines;
mod maintenance;
mod managed;
mod networks;
mod node_identity;
mod node_metadata;
mod node_setup;
mod oidc;
pub(crate) mod placeholders;
mod pools;
mod providers;
mod services;
pub(crate) mod templates;
mod zones;

use crate::{Cluster, FieldPath, SecretRef, catalog::Catalog, findings::Findings, grammar, precedent::Precedent};

/// The order matters: a rule passes over the fields that an earlier one has refused.
pub(crate) fn find(catalog: &Catalog, precedent: Precedent, findings: &mut Findings) {
    providers::check(catalog.spec, findings);
    placeholders::check(catalog.spec, precedent, findings);
    pools::check(catalog, precedent, findings);
    zones::check(catalog.spec, precedent, findings);
    let mut static_pools = pools::StaticPoolUsers::default();
    clusters::check(catalog, |cluster: &Cluster| precedent.has_minor_of(cluster), &mut static_pools, findings);
    load_balancers::check(catalog, &mut static_pools, findings);
    api_names::check(catalog, findings);
    node_identity::check(catalog, findings);
    adoption::check(catalog, findings);
    services::check(catalog, findings);
    machines::check_roles(catalog, findings);
    care::check(catalog.spec, findings);
    maintenance::check(catalog.spec, findings);
    control_plane::check(catalog.spec, findings);
    oidc::check(catalog.spec, findings);
    kubelet::check(catalog.spec, findings);
    addons::check(catalog.spec, findings);
    managed::check(catalog, findings);
    dns::check(catalog, findings);
    clusters::check_capacity(catalog, findings);
}

pub(crate) fn check_object_name(name: &str, path: FieldPath, findings: &mut Findings) {
    if !grammar::is_dns_subdomain(name) {
        findings.refuse(path, name, "no Kubernetes object can have this name", grammar::DNS_SUBDOMAIN);
    }
}

pub(crate) fn check_namespace(namespace: &str, path: FieldPath, findings: &mut Findings) {
    if !grammar::is_dns_label(namespace) {
        findings.refuse(path, namespace, "no namespace can have this name", grammar::DNS_LABEL);
    }
}

fn check_secret_ref(secret: &SecretRef, path: FieldPath, findings: &mut Findings) {
    check_object_name(&secret.name, path.field("name"), findings);
    check_namespace(&secret.namespace, path.field("namespace"), findings);
}
