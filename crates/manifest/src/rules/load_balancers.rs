//! The rules on load balancers and their roles.

use std::collections::{BTreeMap, BTreeSet};

use super::{clusters, pools::StaticPoolUsers};
use crate::{
    Cluster, FieldPath, LoadBalancer, Problem, Protocol, Role, WIREGUARD_PORT,
    catalog::{Catalog, Declared, Reference},
    findings::Findings,
};

const FIRST_RESERVED_PORT: u16 = 64512;

pub(super) fn check(catalog: &Catalog, static_pools: &mut StaticPoolUsers, findings: &mut Findings) {
    for (path, role) in catalog.spec.roles_with_paths() {
        check_role_ports(role, &path, findings);
        catalog.pools.resolve_list(&role.target_pools, path.field("targetPools"), findings);
    }
    let mut names = BTreeMap::new();
    let mut targets = BTreeMap::new();
    for (path, balancer) in catalog.spec.load_balancers_with_paths() {
        check_name(catalog, balancer, &path, &mut names, findings);
        check_pools(catalog, balancer, path.field("pools"), static_pools, findings);
        let roles = catalog.roles.resolve_list(&balancer.roles, path.field("roles"), findings);
        let name = balancer.targeted_k8s.to_lowercase();
        if let Some(cluster) = catalog.clusters.resolve(&name, &path.field("targetedK8s"), findings) {
            let target = targets.entry(name).or_insert_with(|| Target::new(catalog, cluster, findings));
            for role in &roles {
                target.attach(catalog, role, findings);
            }
        }
        check_port_clashes(&roles, findings);
    }
}

fn check_role_ports(role: &Role, path: &FieldPath, findings: &mut Findings) {
    let port = path.field("port");
    if role.is_api() && role.port != Role::API_PORT {
        findings.refuse(
            port,
            role.port,
            "targetPort 6443 makes this the API role, which listens on 6443",
            "set port to 6443",
        );
    } else if role.port == 0 || role.port >= FIRST_RESERVED_PORT {
        findings.refuse(
            port,
            role.port,
            "a role cannot listen on this port",
            format!("use one from 1 to {}", FIRST_RESERVED_PORT - 1),
        );
    } else if (role.protocol, role.port) == (Protocol::Udp, WIREGUARD_PORT) {
        findings.refuse(port, role.port, "the mesh listens on this UDP port", "use another port");
    }
    if role.target_port == 0 {
        findings.refuse(
            path.field("targetPort"),
            0,
            "nothing can listen on port 0",
            "use the port that the nodes serve",
        );
    }
    if role.is_api() && role.protocol != Protocol::Tcp {
        findings.refuse(
            path.field("protocol"),
            role.protocol,
            "targetPort 6443 makes this the API role, which is TCP",
            "set protocol to tcp",
        );
    }
}

fn check_name(
    catalog: &Catalog,
    balancer: &LoadBalancer,
    path: &FieldPath,
    seen: &mut BTreeMap<String, FieldPath>,
    findings: &mut Findings,
) {
    clusters::check_name(&balancer.name, path.field("name"), findings);
    let name = balancer.name.to_lowercase();
    let first = match catalog.clusters.get(&name) {
        Some(cluster) => &cluster.path,
        None => seen.entry(name).or_insert_with(|| path.clone()),
    };
    if first != path {
        findings.refuse(
            path.field("name"),
            &balancer.name,
            format!("{first} has the same name"),
            "give each cluster and load balancer a name of its own",
        );
    }
}

fn check_pools(
    catalog: &Catalog,
    balancer: &LoadBalancer,
    path: FieldPath,
    static_pools: &mut StaticPoolUsers,
    findings: &mut Findings,
) {
    let pools = &balancer.pools;
    for reference in catalog.pools.resolve_list(pools, path.clone(), findings) {
        static_pools.claim(&reference, findings);
    }
    if catalog.serves_api(balancer) && catalog.node_count(pools) == 0 && catalog.knows_node_count(pools, findings) {
        findings.add(Problem::error(
            path,
            "the load balancer is the API endpoint and has no node",
            "list a pool that has one node or more",
        ));
    }
}

fn check_port_clashes(roles: &[Reference<&Role>], findings: &mut Findings) {
    let mut listeners = BTreeMap::new();
    for Reference { path, target } in roles {
        let role = target.item;
        if findings.trusts(&target.path.field("port"))
            && findings.trusts(&target.path.field("protocol"))
            && let Some(other) = listeners.insert((role.protocol, role.port), &target.path)
        {
            findings.refuse(
                path.clone(),
                &role.name,
                format!("{other} listens on {} port {} of this load balancer too", role.protocol, role.port),
                "change one port, or move one role to another load balancer",
            );
        }
    }
}

/// A Kubernetes cluster, and the roles attached to it so far.
struct Target<'a> {
    control: BTreeSet<&'a str>,
    members: BTreeSet<&'a str>,
    knows_members: bool,
    attached: BTreeSet<&'a str>,
    api_role: Option<FieldPath>,
}

impl<'a> Target<'a> {
    fn new(catalog: &Catalog, cluster: &Declared<&'a Cluster>, findings: &Findings) -> Self {
        let pools = &cluster.item.pools;
        let lists_read =
            ["control", "compute"].iter().all(|list| findings.trusts(&cluster.path.field("pools").field(list)));
        Self {
            control: pools.control.iter().map(String::as_str).collect(),
            members: pools.names().collect(),
            knows_members: lists_read && pools.names().all(|name| catalog.pools.get(name).is_some()),
            attached: BTreeSet::new(),
            api_role: None,
        }
    }

    fn attach(&mut self, catalog: &Catalog, reference: &Reference<&'a Role>, findings: &mut Findings) {
        let (path, role) = (reference.path.clone(), reference.target.item);
        if role.is_api() {
            let first = self.api_role.get_or_insert_with(|| path.clone());
            if *first != path {
                return findings.refuse(
                    path,
                    &role.name,
                    format!("{first} is already this cluster's API role"),
                    "attach one role with targetPort 6443 for each cluster",
                );
            }
        }
        if !self.knows_members || !self.attached.insert(&role.name) {
            return;
        }
        let (allowed, kind) = if role.is_api() { (&self.control, "control pool") } else { (&self.members, "pool") };
        let is_outside = |pool: &String| !allowed.contains(pool.as_str()) && catalog.pools.get(pool).is_some();
        if let Some(index) = role.target_pools.iter().position(is_outside) {
            let pool = reference.target.path.field("targetPools").index(index);
            findings.refuse(
                path,
                &role.name,
                format!("{pool} is not a {kind} of the targeted cluster"),
                "correct the role's targetPools, or targetedK8s",
            );
        }
    }
}
