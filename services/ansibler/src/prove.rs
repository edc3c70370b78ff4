//! Measures a node's paths to its peers, and tries each peer with a packet of full size.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use keelson_model::{
    inventory::MeshCheck,
    job::{MeshCheckJob, Target},
    mesh::{NARROWEST_PATH, Peer, REMEDY, Route, TUNNEL_OVERHEAD, WIDEST_PATH},
    report::NodeFinding,
    work::name_some,
};
use keelson_ssh::{Host, Procedure, action};
use keelson_worker::Task;

/// The path MTU is measured to one peer of each site, for at most this many sites.
const MEASURED_SITES: usize = 16;
const LISTED_PEERS: usize = 10;

pub async fn prove(task: &Task, host: &Host, target: &Target, trial: &MeshCheckJob) -> Result<()> {
    let (node, mesh) = (&target.login.node, &trial.mesh);
    let (own, listed_from) = mesh.peer(node).zip(trial.listed_from.get(node)).context("the node is not on the mesh")?;
    let others = || mesh.peers.iter().filter(|peer| peer.node != *node);
    let (listeners, untried): (Vec<&Peer>, Vec<&Peer>) =
        others().partition(|peer| trial.applied.get(&peer.node) >= Some(listed_from));
    let mut sites = BTreeSet::new();
    let endpoints = others().filter_map(|peer| match mesh.route(own, peer) {
        Route::Direct { endpoint, .. } => endpoint.filter(|_| sites.insert(peer.site.to_string())),
        Route::Relayed => None,
    });
    let procedure = Procedure::unfenced([action!("try the peers", "try_peers.sh")])
        .with("MTU", mesh.mtu)
        .with("MTU_IS_FIXED", trial.mtu_is_fixed)
        .with("OVERHEAD", TUNNEL_OVERHEAD)
        .with("NARROWEST", NARROWEST_PATH)
        .with("WIDEST", WIDEST_PATH)
        .with_list("ENDPOINTS", endpoints.take(MEASURED_SITES))
        .with_list("PEERS", listeners.iter().map(|peer| peer.address));
    let facts = host.run(task, &node.into(), &procedure).await?;

    if let Ok(mtu) = facts.parse("path_mtu") {
        task.found_on(node, NodeFinding::PathMtu(mtu));
    }
    let named = |fact| {
        let addresses: BTreeSet<String> = facts.words(fact)?.into_iter().collect();
        let peers = listeners.iter().filter(|peer| addresses.contains(&peer.address.to_string()));
        anyhow::Ok(peers.map(|peer| peer.node.clone()).collect::<Vec<_>>())
    };
    let (silent, narrow) = (named("silent")?, named("narrow")?);
    if silent.iter().any(|peer| trial.vital.contains(peer)) {
        bail!("{node} does not reach {} over the mesh; {REMEDY}", name_some(silent));
    }
    if narrow.iter().any(|peer| trial.vital.contains(peer)) {
        let size = facts.get("size")?;
        bail!(
            "{node} reaches {} over the mesh, but not with packets of {size} bytes; set a lower `mtu` on the cluster",
            name_some(narrow)
        );
    }
    let unreached = silent.into_iter().chain(narrow).take(LISTED_PEERS).collect();
    task.found_on(node, NodeFinding::MeshChecked(MeshCheck { is_complete: untried.is_empty(), unreached }));
    Ok(())
}
