//! Finds the claims whose only copy is on a node.

mod affinity;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, Pod};
use keelson_model::{
    inventory::claims::{Claims, DISCARD_DATA},
    names::NodeName,
};
use kube::{Api, Client, ResourceExt, api::ListParams};

use crate::{explain, longhorn};

/// The bound volumes of a cluster at one moment.
#[derive(Default)]
pub struct Volumes {
    nodes: Vec<Node>,
    /// By claim, as `namespace/name`. Those that the user has given up are left out.
    bound: BTreeMap<String, PersistentVolumeSpec>,
    given_up: Vec<PersistentVolumeSpec>,
    /// By claim, the nodes whose pods mount it. It is read only for volumes that name no node.
    mounted_on: BTreeMap<String, BTreeSet<String>>,
    longhorn: longhorn::Copies,
}

impl Volumes {
    pub async fn read(client: &Client) -> Result<Self> {
        Self::read_all(client).await.context("cannot tell which nodes hold volumes")
    }

    async fn read_all(client: &Client) -> Result<Self> {
        let everything = ListParams::default();
        let listed = Api::<PersistentVolume>::all(client.clone()).list(&everything).await.map_err(explain)?;
        let mut claimed: BTreeMap<String, PersistentVolumeSpec> = listed
            .into_iter()
            .filter(|volume| volume.status.as_ref().and_then(|status| status.phase.as_deref()) != Some("Released"))
            .filter_map(|volume| {
                let spec = volume.spec?;
                let claim = spec.claim_ref.as_ref()?;
                Some((format!("{}/{}", claim.namespace.as_ref()?, claim.name.as_ref()?), spec))
            })
            .collect();
        if claimed.is_empty() {
            return Ok(Self::default());
        }
        let mut volumes = Self::default();
        let claims = Api::<PersistentVolumeClaim>::all(client.clone()).list_metadata(&everything).await;
        for claim in claims.map_err(explain)?.iter().filter(|claim| is_wanted(*claim)) {
            let name = format!("{}/{}", claim.namespace().unwrap_or_default(), claim.name_any());
            volumes.bound.extend(claimed.remove_entry(&name));
        }
        volumes.given_up = claimed.into_values().collect();
        volumes.nodes = Api::<Node>::all(client.clone()).list(&everything).await.map_err(explain)?.items;
        if volumes.bound.values().any(|volume| longhorn::volume_of(volume).is_some()) {
            volumes.longhorn = longhorn::Copies::read(client).await?;
        }
        let floating = volumes.bound.iter().filter(|(_, volume)| is_floating(volume));
        for namespace in BTreeSet::from_iter(floating.filter_map(|(claim, _)| Some(claim.split_once('/')?.0))) {
            let pods = Api::<Pod>::namespaced(client.clone(), namespace).list(&everything).await.map_err(explain)?;
            for pod in pods.into_iter().filter_map(|pod| pod.spec) {
                for mount in pod.volumes.into_iter().flatten().filter_map(|volume| volume.persistent_volume_claim) {
                    let claim = format!("{namespace}/{}", mount.claim_name);
                    volumes.mounted_on.entry(claim).or_default().extend(pod.node_name.clone());
                }
            }
        }
        Ok(volumes)
    }

    pub fn only_on(&self, name: &NodeName) -> Claims {
        let node = self.nodes.iter().find(|node| node.metadata.name.as_deref() == Some(name.as_str()));
        if node.is_some_and(is_given_up) {
            return Claims::default();
        }
        let endangered = self.longhorn.only_on(name);
        let is_here = |(claim, volume): &(&String, &PersistentVolumeSpec)| match longhorn::volume_of(volume) {
            Some(volume) => endangered.contains(volume),
            None if is_floating(volume) => self.mounted_on.get(*claim).is_some_and(|on| on.contains(name.as_str())),
            None => affinity::is_tied(volume, name.as_str(), node, &self.nodes),
        };
        self.bound.iter().filter(is_here).map(|(claim, _)| claim.clone()).collect()
    }

    /// Whether a Longhorn volume has a claim whose data the user has given up.
    pub fn is_given_up_in_longhorn(&self, name: &str) -> bool {
        self.given_up.iter().any(|volume| longhorn::volume_of(volume) == Some(name))
    }
}

/// Whether the user has consented to the loss of a claim's data, or of all data on a Node.
pub fn is_given_up(object: &impl ResourceExt) -> bool {
    object.annotations().get(DISCARD_DATA).is_some_and(|value| value == "true")
}

/// A claim that is being deleted only waits for its pod, and one that a pod owns is scratch space that goes with it.
fn is_wanted(claim: &impl ResourceExt) -> bool {
    let is_ephemeral =
        claim.owner_references().iter().any(|owner| owner.controller == Some(true) && owner.kind == "Pod");
    claim.meta().deletion_timestamp.is_none() && !is_ephemeral && !is_given_up(claim)
}

/// A folder of whichever node its pod runs on.
fn is_floating(volume: &PersistentVolumeSpec) -> bool {
    volume.host_path.is_some() && affinity::terms(volume).is_empty()
}
