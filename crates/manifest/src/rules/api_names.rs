//! The rules on an API endpoint that the user runs, and on the names in the API's certificate.

use crate::{catalog::Catalog, findings::Findings, grammar};

pub(super) fn check(catalog: &Catalog, findings: &mut Findings) {
    for (path, cluster) in catalog.spec.clusters_with_paths() {
        for (path, name) in path.field("apiNames").items(&cluster.api_names) {
            if grammar::certificate_name(name).is_none() {
                let remedy = "write a host name or an IP address, with no port";
                findings.refuse(path, name, "a certificate cannot have this name", remedy);
            }
        }
        let Some(endpoint) = &cluster.api_endpoint else { continue };
        let path = path.field("apiEndpoint");
        if grammar::api_endpoint(endpoint).and_then(|(host, _)| grammar::certificate_name(&host)).is_none() {
            let remedy = "write it like api.example.com or 203.0.113.7:6443, without https://";
            findings.refuse(path, endpoint, "this is not a host and a port", remedy);
        } else if let Some(balancer) = catalog.balancers_of(cluster).iter().find(|one| catalog.serves_api(one)) {
            let cause = format!("the load balancer {} serves this cluster's API already", balancer.name);
            findings.refuse(path, endpoint, cause, "remove this field, or the load balancer's role for port 6443");
        }
    }
}
