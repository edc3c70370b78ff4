//! Finds the claims whose only copy is on a node.

mod affinity;
mod host_paths;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim};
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
    /// By claim, as `namespace/name`.
    wanted: BTreeMap<String, PersistentVolume>,
    /// Their claims are gone, or the user has given them up.
    unwanted: Vec<PersistentVolume>,
    longhorn: longhorn::Copies,
}

impl Volumes {
    pub async fn read(client: &Client) -> Result<Self> {
        Self::read_all(client).await.context("cannot tell which nodes hold volumes")
    }

    async fn read_all(client: &Client) -> Result<Self> {
        let everything = ListParams::default();
        let mut listed = Api::<PersistentVolume>::all(client.clone()).list(&everything).await.map_err(explain)?.items;
        listed.retain(|volume| claim_uid(volume).is_some());
        let claims = match listed.is_empty() {
            true => Vec::new(),
            false => {
                let claims = Api::<PersistentVolumeClaim>::all(client.clone()).list_metadata(&everything).await;
                claims.map_err(explain)?.items
            }
        };
        let mut volumes = Self::bind(listed, &claims);
        // With no volume too, since a consent on a Node also ends the hold of claims that a restore has removed.
        volumes.nodes = Api::<Node>::all(client.clone()).list(&everything).await.map_err(explain)?.items;
        if volumes.wanted.values().any(|volume| longhorn::volume_of(volume).is_some()) {
            volumes.longhorn = longhorn::Copies::read(client).await?;
        }
        host_paths::note_mounts(client, &mut volumes.wanted).await?;
        Ok(volumes)
    }

    /// By uid, since the volume of a claim that was deleted and made again still has its name.
    fn bind(listed: Vec<PersistentVolume>, claims: &[impl ResourceExt]) -> Self {
        let names: BTreeMap<String, String> = claims
            .iter()
            .filter(|claim| is_wanted(*claim))
            .filter_map(|claim| Some((claim.uid()?, format!("{}/{}", claim.namespace()?, claim.name_any()))))
            .collect();
        let mut volumes = Self::default();
        for volume in listed {
            match claim_uid(&volume).and_then(|uid| names.get(uid)) {
                Some(claim) => drop(volumes.wanted.insert(claim.clone(), volume)),
                None => volumes.unwanted.push(volume),
            }
        }
        volumes
    }

    pub fn only_on(&self, name: &NodeName) -> Claims {
        let node = self.nodes.iter().find(|node| node.metadata.name.as_deref() == Some(name.as_str()));
        if node.is_some_and(is_given_up) {
            return Claims::given_up();
        }
        let endangered = self.longhorn.only_on(name);
        let is_here = |volume: &PersistentVolume| match longhorn::volume_of(volume) {
            Some(volume) => endangered.contains(volume),
            None if host_paths::names_no_node(volume) => host_paths::mounted_on(volume).contains(name.as_str()),
            None => volume.spec.iter().any(|spec| affinity::is_tied(spec, name.as_str(), node, &self.nodes)),
        };
        self.wanted.iter().filter(|(_, volume)| is_here(volume)).map(|(claim, _)| claim.clone()).collect()
    }

    /// Whether the claim of a Longhorn volume is gone or given up.
    pub fn is_unwanted_in_longhorn(&self, name: &str) -> bool {
        self.unwanted.iter().any(|volume| longhorn::volume_of(volume) == Some(name))
    }
}

/// Whether the user has consented to the loss of a claim's data, or of all data on a Node.
pub fn is_given_up(object: &impl ResourceExt) -> bool {
    object.annotations().get(DISCARD_DATA).is_some_and(|value| value == "true")
}

fn claim_uid(volume: &PersistentVolume) -> Option<&String> {
    volume.spec.as_ref()?.claim_ref.as_ref()?.uid.as_ref()
}

/// A claim that is being deleted only waits for its pod, and one that a pod owns is scratch space that goes with it.
fn is_wanted(claim: &impl ResourceExt) -> bool {
    let is_ephemeral =
        claim.owner_references().iter().any(|owner| owner.controller == Some(true) && owner.kind == "Pod");
    claim.meta().deletion_timestamp.is_none() && !is_ephemeral && !is_given_up(claim)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn volume(claim_uid: &str, node: &str) -> PersistentVolume {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let (claim, affinity) = (json!({"name": "data", "uid": claim_uid}), json!({"nodeSelectorTerms": [term]}));
        let spec = json!({"local": {"path": "/data"}, "claimRef": claim, "nodeAffinity": {"required": affinity}});
        serde_json::from_value(json!({"spec": spec})).unwrap()
    }

    fn holders(mut metadata: Value) -> Vec<&'static str> {
        (metadata["namespace"], metadata["name"], metadata["uid"]) = (json!("shop"), json!("data"), json!("new"));
        let claim: PersistentVolumeClaim = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        let volumes = Volumes::bind(vec![volume("new", "a"), volume("old", "b")], &[claim]);
        ["a", "b"].into_iter().filter(|node| !volumes.only_on(&(*node).into()).is_empty()).collect()
    }

    #[test]
    fn the_volume_of_an_earlier_claim_of_the_same_name_hides_nothing() {
        assert_eq!(holders(json!({})), ["a"]);
    }

    #[test]
    fn a_claim_that_is_deleted_given_up_or_a_pods_own_holds_no_node() {
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "job", "uid": "1", "controller": true});
        assert_eq!(holders(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"})), [""; 0]);
        assert_eq!(holders(json!({"annotations": {DISCARD_DATA: "true"}})), [""; 0]);
        assert_eq!(holders(json!({"annotations": {DISCARD_DATA: "false"}})), ["a"]);
        assert_eq!(holders(json!({"ownerReferences": [owner]})), [""; 0]);
    }
}
