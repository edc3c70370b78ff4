//! What GKE would refuse of a cluster.

use ipnet::Ipv4Net;

use super::gke_pools;
use crate::{
    FieldPath, GkeAccess, GkeFeatures, GkeLocation, GkeNetwork, GkeVersion, ManagedCluster, Problem,
    findings::Findings, grammar,
};

const SYSTEM: &str = "SYSTEM_COMPONENTS";
const LOGGING: &[&str] =
    &[SYSTEM, "WORKLOADS", "APISERVER", "CONTROLLER_MANAGER", "SCHEDULER", "KCP_CONNECTION", "KCP_SSHD", "KCP_HPA"];
const MONITORING: &[&str] = &[
    SYSTEM,
    "APISERVER",
    "CONTROLLER_MANAGER",
    "SCHEDULER",
    "STORAGE",
    "HPA",
    "POD",
    "DAEMONSET",
    "DEPLOYMENT",
    "STATEFULSET",
    "KUBELET",
    "CADVISOR",
    "DCGM",
    "JOBSET",
];
const NEED_PROMETHEUS: [&str; 7] = ["STORAGE", "HPA", "POD", "DAEMONSET", "DEPLOYMENT", "STATEFULSET", "CADVISOR"];
const GROUP: &str = "gke-security-groups@";
const CONTROL_PLANE_PREFIX: u8 = 28;

pub(super) fn check(cluster: &ManagedCluster, path: &FieldPath, findings: &mut Findings) {
    if GkeVersion::parse(&cluster.version).is_none() {
        let remedy = r#"write it like "1.34" or 1.34.1-gke.1000"#;
        findings.refuse(path.field("version"), &cluster.version, "this is not a version of GKE", remedy);
    }
    check_location(&cluster.location, path.field("location"), findings);
    check_access(&cluster.network, &path.field("network"), findings);
    check_ranges(&cluster.network, &path.field("network"), findings);
    check_features(&cluster.features, path.field("features"), findings);
    let is_group = |group: &&String| group.strip_prefix(GROUP).is_some_and(grammar::is_dns_subdomain);
    if let Some(group) = cluster.security.google_group.as_ref().filter(|group| !is_group(group)) {
        let (path, remedy) = (path.field("security").field("googleGroup"), format!("write it like {GROUP}example.com"));
        findings.refuse(path, group, "GKE takes only a group of one name", remedy);
    }
    if !cluster.pre_bootstrap_commands.is_empty() {
        findings.add(Problem::error(
            path.field("preBootstrapCommands"),
            "GKE has no counterpart: it owns the start of its nodes, and Keelson makes no machine to run these on",
            "run them from a DaemonSet or a Job in the cluster's blueprint",
        ));
    }
    gke_pools::check(cluster, path, findings);
}

fn check_location(location: &GkeLocation, path: FieldPath, findings: &mut Findings) {
    match (&location.region, &location.zone) {
        (Some(region), None) if !is_region(region) => {
            findings.refuse(path.field("region"), region, "this is not a region", "write it like europe-west1");
        }
        (None, Some(zone)) if region_of(zone).is_none() => {
            findings.refuse(path.field("zone"), zone, "this is not a zone", "write it like europe-west1-b");
        }
        (Some(_), None) | (None, Some(_)) => {}
        _ if !findings.trusts(&path.field("region")) || !findings.trusts(&path.field("zone")) => {}
        _ => {
            findings.add(Problem::error(path.clone(), "a cluster is regional or zonal", "give one of region and zone"))
        }
    }
    check_zones(location, &location.node_zones, path.field("nodeZones"), findings);
}

fn is_region(text: &str) -> bool {
    grammar::is_google_name(text) && text.ends_with(|c: char| c.is_ascii_digit())
}

fn region_of(zone: &str) -> Option<&str> {
    let (region, _) = zone.rsplit_once('-')?;
    (grammar::is_google_name(zone) && is_region(region)).then_some(region)
}

pub(super) fn check_zones(location: &GkeLocation, zones: &[String], list: FieldPath, findings: &mut Findings) {
    let region = location.region.as_deref().filter(|region| is_region(region));
    let Some(region) = region.or_else(|| region_of(location.zone.as_ref()?)) else { return };
    for (path, zone) in list.items(zones).filter(|(_, zone)| region_of(zone) != Some(region)) {
        findings.refuse(path, zone, format!("this is not a zone of {region}"), format!("write it like {region}-b"));
    }
}

fn check_access(network: &GkeNetwork, path: &FieldPath, findings: &mut Findings) {
    for (field, name) in [("name", &network.name), ("subnet", &network.subnet)] {
        // A Shared VPC is named by its path.
        if !name.split('/').all(grammar::is_dns_label) {
            findings.refuse(path.field(field), name, "Google has no such name", grammar::GOOGLE_NAME);
        }
    }
    let is_private = network.access == GkeAccess::Private || !findings.trusts(&path.field("access"));
    let for_private = [
        ("controlPlaneRange", network.control_plane_range.is_some()),
        ("publicEndpoint", network.public_endpoint == Some(false)),
    ];
    for (field, _) in for_private.into_iter().filter(|(_, is_set)| *is_set && !is_private) {
        findings.add(Problem::error(path.field(field), "it needs private access", "set access: private, or remove it"));
    }
    let is_sized = |text: &&String| range(text).is_some_and(|range| range.prefix_len() == CONTROL_PLANE_PREFIX);
    if let Some(text) = network.control_plane_range.as_ref().filter(|text| !is_sized(text)) {
        findings.refuse(path.field("controlPlaneRange"), text, "GKE needs an IPv4 /28", "write it like 172.16.0.0/28");
    }
    for (path, text) in path.field("authorizedNetworks").items(&network.authorized_networks) {
        match range(text) {
            None => {
                findings.refuse(path, text, "this is not the start of an IPv4 range", "write it like 198.51.100.0/24")
            }
            Some(range) if network.public_endpoint == Some(false) && !range.addr().is_private() => {
                findings.refuse(path, text, "the cluster has no public endpoint", "list only private ranges");
            }
            Some(_) => {}
        }
    }
}

fn range(text: &str) -> Option<Ipv4Net> {
    text.parse().ok().filter(|range: &Ipv4Net| *range == range.trunc())
}

fn check_ranges(network: &GkeNetwork, path: &FieldPath, findings: &mut Findings) {
    let ranges = [("podRange", &network.pod_range), ("serviceRange", &network.service_range)];
    let names = [("podRangeName", &network.pod_range_name), ("serviceRangeName", &network.service_range_name)];
    if network.vpc_native == Some(false) {
        let needs =
            [("access", network.access == GkeAccess::Private), ("maxPodsPerNode", network.max_pods_per_node.is_some())];
        let others = ranges[1..].iter().chain(&names).map(|(field, value)| (*field, value.is_some()));
        for (field, _) in needs.into_iter().chain(others).filter(|(_, is_set)| *is_set) {
            findings.add(Problem::error(path.field(field), "it needs VPC-native traffic", "remove it, or vpcNative"));
        }
    }
    for (field, text) in ranges.iter().filter_map(|(field, text)| Some((field, text.as_ref()?))) {
        let size = text.strip_prefix('/').filter(|_| network.vpc_native != Some(false));
        if range(text).or_else(|| range(&format!("0.0.0.0/{}", size?))).is_none() {
            let remedy = "write it like 10.4.0.0/14 or, with VPC-native traffic, like /14";
            findings.refuse(path.field(field), text, "this is not an IPv4 range", remedy);
        }
    }
    for (field, name) in names.iter().filter_map(|(field, name)| Some((field, name.as_ref()?))) {
        if ranges.iter().any(|(_, range)| range.is_some()) {
            let cause = "GKE takes either the names of secondary ranges, or ranges";
            findings.refuse(path.field(field), name, cause, "remove the names, or podRange and serviceRange");
        } else if !grammar::is_google_name(name) {
            findings.refuse(path.field(field), name, "Google has no such name", grammar::GOOGLE_NAME);
        }
    }
    if let [Some(pods), Some(services)] = ranges.map(|(_, text)| range(text.as_ref()?))
        && (pods.contains(&services) || services.contains(&pods))
    {
        findings.refuse(path.field("serviceRange"), services, "it overlaps podRange", "choose another range");
    }
}

fn check_features(features: &GkeFeatures, path: FieldPath, findings: &mut Findings) {
    for (field, listed, known) in
        [("logging", &features.logging, LOGGING), ("monitoring", &features.monitoring, MONITORING)]
    {
        let listed = listed.as_deref().unwrap_or_default();
        for (path, name) in path.field(field).items(listed).filter(|(_, name)| !known.contains(&name.as_str())) {
            match &**name {
                "WORKLOADS" => findings.refuse(path, name, "GKE has withdrawn these metrics", "use managedPrometheus"),
                _ => findings.refuse(path, name, "GKE has no such component", format!("use {}", known.join(", "))),
            }
        }
        if !listed.is_empty() && !listed.iter().any(|name| name == SYSTEM) {
            let cause = format!("GKE takes other components only beside {SYSTEM}");
            findings.add(Problem::error(path.field(field), cause, "add it"));
        }
    }
    let collected = path.field("monitoring").items(features.monitoring.as_deref().unwrap_or_default());
    for (path, name) in
        collected.filter(|(_, name)| !features.managed_prometheus && NEED_PROMETHEUS.contains(&&***name))
    {
        findings.refuse(path, name, "managed Prometheus collects these metrics", "set managedPrometheus: true");
    }
    if features.application_manager {
        let (path, remedy) = (path.field("applicationManager"), "remove it, and deliver your software with Bundles");
        findings.refuse(path, true, "GKE has withdrawn Application Manager", remedy);
    }
}
