//! The rules on a cluster's address ranges and its proxy.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};

use crate::{
    Cluster, FieldPath, InstallationProxy,
    catalog::{Catalog, Pool},
    findings::Findings,
    grammar,
};

const RESERVED_RANGES: [(Ipv4Net, &str); 4] = [
    (Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 8), "hosts without an address"),
    (Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8), "loopback"),
    (Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16), "link-local addresses"),
    (Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 4), "multicast"),
];
const MESH: &str = "the WireGuard mesh";
const NODES: &str = "the nodes";
/// kubeadm gives a node no share that is further than this from the whole pod range.
const MOST_SHARE_BITS: u8 = 16;

pub(super) fn check(catalog: &Catalog, cluster: &Cluster, path: &FieldPath, findings: &mut Findings) {
    check_ranges(catalog, cluster, path, findings);
    for (path, range) in path.field("authorizedNetworks").items(&cluster.authorized_networks) {
        if grammar::address_range(range).is_none() {
            findings.refuse(path, range, "this is not an address or a range", "write it like 203.0.113.0/24");
        }
    }
    for (path, range) in path.field("sshSources").items(&cluster.ssh_sources) {
        if !matches!(grammar::address_range(range), Some(IpNet::V4(_))) {
            findings.refuse(path, range, "this is not an IPv4 address or range", "write it like 203.0.113.0/24");
        }
    }
    if let Some(proxy) = &cluster.installation_proxy {
        check_proxy(proxy, path.field("installationProxy"), findings);
    }
}

fn check_ranges(catalog: &Catalog, cluster: &Cluster, path: &FieldPath, findings: &mut Findings) {
    let ranges = cluster.ranges();
    let mut taken = RESERVED_RANGES.to_vec();
    // Defaults go first, so that an overlap is blamed on what the user wrote.
    taken.extend(cluster.pod_cidr.is_none().then_some((ranges.pods, "pods")));
    taken.extend(cluster.service_cidr.is_none().then_some((ranges.services, "services")));
    let fields = [
        ("podCidr", cluster.pod_cidr.as_ref(), "pods", ranges.node_prefix - MOST_SHARE_BITS..=ranges.node_prefix),
        ("serviceCidr", cluster.service_cidr.as_ref(), "services", 12..=27),
        ("network", Some(&cluster.network), if cluster.has_wireguard() { MESH } else { NODES }, 0..=32),
    ];
    for (field, written, user, prefixes) in fields {
        let Some(written) = written else { continue };
        let example = if field == "network" { "192.168.2.0/24" } else { "10.200.0.0/16" };
        let mut refuse = |cause: String, remedy: String| findings.refuse(path.field(field), written, cause, remedy);
        let remedy = format!("use a private range such as {example}");
        let Ok(range) = written.parse::<Ipv4Net>() else {
            refuse("this is not an IPv4 range in CIDR form".to_owned(), remedy);
            continue;
        };
        if let Some((other, user)) = taken.iter().find(|(other, _)| other.contains(&range) || range.contains(other)) {
            refuse(format!("the range overlaps {other}, which is for {user}"), remedy);
        } else if !prefixes.contains(&range.prefix_len()) {
            let remedy = format!("use a prefix from /{} to /{}", prefixes.start(), prefixes.end());
            refuse(format!("a range for {user} cannot have this size"), remedy);
        } else if let Some(host) = host_within(catalog, cluster, range).filter(|_| user != NODES) {
            let remedy = "use a private range that none of your networks has".to_owned();
            refuse(format!("the range is for {user}, but the host {host} is in it"), remedy);
        } else {
            taken.push((range, user));
        }
    }
}

/// The route into the mesh would swallow the packets that carry the mesh.
fn host_within(catalog: &Catalog, cluster: &Cluster, range: Ipv4Net) -> Option<Ipv4Addr> {
    let pools = catalog.pools_named(&cluster.pools.control).chain(catalog.pools_named(&cluster.pools.compute));
    let hosts = pools.flat_map(|pool| match pool.item {
        Pool::Static(pool) => &pool.nodes[..],
        Pool::Dynamic(_) => &[],
    });
    hosts.filter_map(|host| host.endpoint.parse().ok()).find(|address| range.contains(address))
}

/// The values go into files of apt, PAM and systemd, which share no way to quote these characters.
fn check_proxy(proxy: &InstallationProxy, path: FieldPath, findings: &mut Findings) {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_graphic() && !"<>\"'`\\#$".contains(c));
    if let Some(endpoint) = proxy.endpoint.as_ref().filter(|url| !is_plain(url)) {
        let remedy = "write it like http://proxy.example.com:3128, and percent-encode a password";
        findings.refuse(path.field("endpoint"), endpoint, "this is not a URL", remedy);
    }
    if let Some(entry) = proxy.exceptions().find(|entry| !is_plain(entry)) {
        let remedy = "separate names, addresses and ranges with commas";
        findings.refuse(path.field("noProxy"), entry, "this is not a host or a range", remedy);
    }
}
