//! Judges a cluster that plain kubeadm has built. It gets static pools, and no mesh.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use keelson_manifest::api_endpoint;
use keelson_model::Secret;
use serde_json::json;

use super::{
    findings::Findings,
    inspection::{Builder, Inspection, Place, control_nodes, keep_control_plane},
    nodes,
    survey::{Member, Survey},
};

/// The cluster gets the name of its manifest.
pub fn inspect(survey: &Survey, ssh_key: &Secret, place: Place) -> Inspection {
    let (ssh, mut findings) = (place.secret("ssh"), Findings::default());
    let pools = nodes::pools(survey, &ssh);
    let names =
        |control: bool| Vec::from_iter(pools.iter().filter(|(own, _)| *own == control).map(|(_, pool)| &pool["name"]));
    let endpoint = endpoint(survey, &mut findings);
    let mut cluster = json!({
        "name": place.name,
        "wireguard": false,
        "network": network(survey).unwrap_or_default(),
        "cni": "external",
        "storage": "none",
        "apiEndpoint": endpoint,
        "pools": {"control": names(true), "compute": names(false)},
    });
    let host = endpoint.and_then(api_endpoint).map(|(host, _)| host);
    let mut secrets = keep_control_plane(survey, Builder::Kubeadm, place, host.as_deref(), &mut cluster, &mut findings);
    secrets.insert(ssh, BTreeMap::from([("privatekey".to_owned(), ssh_key.clone())]));
    let pools = Vec::from_iter(pools.iter().map(|(_, pool)| pool));
    let spec = json!({"nodePools": {"static": pools}, "kubernetes": {"clusters": [cluster]}});
    Inspection::new(place, spec, secrets, findings)
}

/// The subnet of the first control node.
fn network(survey: &Survey) -> Option<Ipv4Net> {
    let (node, host) = control_nodes(survey).next()?;
    let own = host.subnets.iter().find(|subnet| Some(subnet.addr()) == node.address);
    own.map(Ipv4Net::trunc).or(node.address.map(Ipv4Net::from))
}

/// `None` unless it outlasts any one node.
fn endpoint<'a>(survey: &'a Survey, findings: &mut Findings) -> Option<&'a str> {
    let is_node = |host: &str| {
        let is_it = |node: &Member| {
            node.name == host || node.door.endpoint == host || node.address.is_some_and(|own| own.to_string() == host)
        };
        host == "localhost" || host.starts_with("127.") || survey.nodes.iter().any(is_it)
    };
    let endpoint = survey.kubeadm["controlPlaneEndpoint"].as_str();
    let endpoint = endpoint.filter(|endpoint| api_endpoint(endpoint).is_some_and(|(host, _)| !is_node(&host)));
    findings.unmanaged.push(match endpoint {
        Some(endpoint) => format!("the API endpoint {endpoint}. Change its backends when control nodes come and go"),
        None => "whatever reaches the API at one control node, as a pod network may. Point it elsewhere before that node goes".into(),
    });
    endpoint
}
