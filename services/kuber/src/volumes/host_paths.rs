//! A `hostPath` volume with no affinity has data on each node on which a pod has mounted it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::{Api, Client, ResourceExt, api::Patch};
use serde_json::json;

use super::affinity;
use crate::explain;

/// The nodes are noted on the volume, since the data stays when the pod goes.
const MOUNTED_ON: &str = "keelson.io/mounted-on";

pub fn names_no_node(volume: &PersistentVolume) -> bool {
    volume.spec.iter().any(|spec| spec.host_path.is_some() && affinity::terms(spec).is_empty())
}

pub fn mounted_on(volume: &PersistentVolume) -> BTreeSet<&str> {
    volume.annotations().get(MOUNTED_ON).into_iter().flat_map(|nodes| nodes.split(',')).collect()
}

/// `volumes` are by claim, as `namespace/name`.
pub async fn note_mounts(client: &Client, volumes: &mut BTreeMap<String, PersistentVolume>) -> Result<()> {
    let claims = volumes.iter().filter(|(_, volume)| names_no_node(volume));
    let namespaces = BTreeSet::from_iter(claims.filter_map(|(claim, _)| Some(claim.split_once('/')?.0.to_owned())));
    for namespace in namespaces {
        let pods = Api::<Pod>::namespaced(client.clone(), &namespace).list(&Default::default()).await;
        for pod in pods.map_err(explain)?.into_iter().filter_map(|pod| pod.spec) {
            let Some(node) = &pod.node_name else { continue };
            for mount in pod.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
                let volume = volumes.get_mut(&format!("{namespace}/{}", mount.claim_name));
                if let Some(volume) = volume.filter(|volume| names_no_node(volume)) {
                    note(client, volume, node).await;
                }
            }
        }
    }
    Ok(())
}

async fn note(client: &Client, volume: &mut PersistentVolume, node: &str) {
    let mut nodes = mounted_on(volume);
    if !nodes.insert(node) {
        return;
    }
    let (name, nodes) = (volume.name_any(), Vec::from_iter(nodes).join(","));
    let patch = Patch::Merge(json!({"metadata": {"annotations": {MOUNTED_ON: nodes}}}));
    // A cluster that takes no writes must still be looked at, and the next look tries again.
    if let Err(error) = Api::<PersistentVolume>::all(client.clone()).patch(&name, &Default::default(), &patch).await {
        tracing::warn!("cannot note on volume {name} that {node} has mounted it: {}", explain(error));
    }
    volume.annotations_mut().insert(MOUNTED_ON.to_owned(), nodes);
}
