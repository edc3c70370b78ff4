//! What each host says of itself, over SSH.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::StreamExt;
use jiff::Timestamp;
use keelson_model::{
    blueprint::{KubeadmBlueprint, Node, Pool},
    inventory::Inventory,
    names::NodeName,
    spec::Role,
};
use keelson_ssh::{Facts, Host, query};
use serde::Serialize;
use serde_json::Value;

use crate::access::Keys;

const HOSTS_AT_ONCE: usize = 32;
/// Besides the control nodes. Every pair of 2,000 nodes would be four million pings.
const NEIGHBOURS: usize = 20;

/// The error of a host says why it could not be asked.
pub type Hosts = BTreeMap<NodeName, Result<Examination, String>>;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Examination {
    /// By how many seconds its clock is ahead of this machine's, at least.
    pub clock_skew: i64,
    /// The fullest file system's percentage, and a folder on it.
    pub disk: (u8, String),
    pub stopped_units: Vec<String>,
    /// The addresses that do not answer it. `None` if it has no ping.
    pub silent_peers: Option<Vec<Ipv4Addr>>,
    pub api_certificate_expiry: Option<Timestamp>,
    /// `None` if it is no control node, or has no etcdctl.
    pub etcd: Option<Etcd>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Etcd {
    pub has_quorum: bool,
    pub members: usize,
    pub bytes: u64,
    /// Before 3.6, etcd does not tell.
    pub quota: Option<u64>,
    pub errors: Vec<String>,
}

/// Of the nodes that have started and stay.
pub async fn examine(cluster: &KubeadmBlueprint, inventory: &Inventory, keys: &Keys) -> Hosts {
    let nodes =
        Vec::from_iter(cluster.nodes().filter(|(_, node)| node.is_intact() && inventory.of(node).has_started()));
    let controls =
        Vec::from_iter(nodes.iter().filter(|(pool, _)| pool.role == Role::Control).map(|(_, node)| node.address));
    let examine = async |(position, &(pool, node)): (usize, &(&Pool, &Node))| {
        let neighbours = nodes.iter().cycle().skip(position).take(NEIGHBOURS + 1).map(|(_, other)| other.address);
        let mut peers = BTreeSet::from_iter(controls.iter().copied().chain(neighbours));
        peers.remove(&node.address);
        let query = query!("examine the host", "../../services/kube-eleven/scripts/etcdctl.sh", "examine_host.sh")
            .with("IS_CONTROL", pool.role == Role::Control)
            .with_list("UNITS", units(pool.role))
            .with_list("PEERS", peers);
        let ask = async {
            let host = Host::connect(&keys.login(inventory, pool, node)?).await?;
            let asked_at = Timestamp::now();
            read(&host.ask(&query).await?, asked_at)
        };
        (node.name.clone(), ask.await.map_err(|error| format!("{error:#}")))
    };
    futures::stream::iter(nodes.iter().enumerate().map(examine)).buffer_unordered(HOSTS_AT_ONCE).collect().await
}

fn units(role: Role) -> &'static [&'static str] {
    match role {
        Role::Balancer => &["keelson-balancer"],
        Role::Control | Role::Compute => &["containerd", "kubelet", "keelson-api-proxy"],
    }
}

fn read(facts: &Facts, asked_at: Timestamp) -> Result<Examination> {
    // The host has read its clock at some moment between the question and now.
    let clock: i64 = facts.parse("clock")?;
    let nearest = clock.min(Timestamp::now().as_second()).max(asked_at.as_second());
    let (percent, folder) = facts.get("disk")?.split_once(' ').context("cannot read how full its disks are")?;
    let certificate = facts.get("certificate").ok().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let etcd = |has_quorum| {
        let status: Value = serde_json::from_str(facts.get("etcd_status").unwrap_or_default()).unwrap_or_default();
        let status = &status[0]["Status"];
        Etcd {
            has_quorum,
            members: facts.parse("etcd_members").unwrap_or_default(),
            bytes: status["dbSize"].as_u64().unwrap_or_default(),
            quota: status["dbSizeQuota"].as_u64().filter(|quota| *quota > 0),
            errors: serde_json::from_value(status["errors"].clone()).unwrap_or_default(),
        }
    };
    Ok(Examination {
        clock_skew: clock.saturating_sub(nearest),
        disk: (percent.parse().context("cannot read how full its disks are")?, folder.to_owned()),
        stopped_units: facts.words("stopped")?,
        silent_peers: facts
            .words("silent")
            .ok()
            .map(|words| words.iter().filter_map(|word| word.parse().ok()).collect()),
        api_certificate_expiry: certificate.and_then(|pem| Timestamp::from_second(keelson_tls::expiry(&pem)?).ok()),
        etcd: facts.parse("etcd_has_quorum").ok().map(etcd),
    })
}
