//! Every name, address and deletion choice of a cluster. It is stored before any side effect.
//!
//! Only the planner writes it.

mod kubeadm;
mod labels;
pub mod lifecycle;
mod node;
mod operation;
mod pool;
pub mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use keelson_manifest::{SecretRef, TemplatesRef};
use serde::{Deserialize, Serialize};

pub use self::{
    kubeadm::{KubeadmBlueprint, MeshVersion, RepairHold},
    lifecycle::Retirement,
    node::{Node, Origin},
    operation::{Adoption, DeletionPhase, Handover, Operation, RestorePhase, UpgradePhase},
    pool::{DynamicOrigin, Pool},
};
use crate::{
    Dated,
    addon::{Addon, Poll},
    dns::Records,
    managed::Managed,
    names::{AddonName, ClusterId, StackId},
    policy::CERTIFICATE_LIFETIME,
    provider::Secrets,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Blueprint {
    pub id: ClusterId,
    pub addons: BTreeMap<AddonName, Addon>,
    pub polls: BTreeMap<AddonName, Poll>,
    pub kind: BlueprintKind,
    /// Once it is set, nothing else here changes.
    pub handover: Option<Handover>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum BlueprintKind {
    Kubeadm(Box<KubeadmBlueprint>),
    Managed(Box<ManagedBlueprint>),
}

/// Of a cluster that a cloud runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ManagedBlueprint {
    pub managed: Managed,
    /// The latest request for a new kubeconfig that was taken up.
    pub renewal: Option<Timestamp>,
    /// Set once and never cleared: a half-destroyed cluster cannot be brought back.
    pub destroying: bool,
}

impl Blueprint {
    pub fn kubeadm(&self) -> Option<&KubeadmBlueprint> {
        match &self.kind {
            BlueprintKind::Kubeadm(cluster) => Some(cluster),
            BlueprintKind::Managed(_) => None,
        }
    }

    pub fn kubeadm_mut(&mut self) -> Option<&mut KubeadmBlueprint> {
        match &mut self.kind {
            BlueprintKind::Kubeadm(cluster) => Some(cluster),
            BlueprintKind::Managed(_) => None,
        }
    }

    pub fn managed(&self) -> Option<&Managed> {
        match &self.kind {
            BlueprintKind::Kubeadm(_) => None,
            BlueprintKind::Managed(cluster) => Some(&cluster.managed),
        }
    }

    pub fn is_destroying(&self) -> bool {
        match &self.kind {
            BlueprintKind::Kubeadm(cluster) => cluster.is_destroying(),
            BlueprintKind::Managed(cluster) => cluster.destroying,
        }
    }

    /// Whether Keelson has let go of the cluster, or has begun to.
    pub fn is_released(&self) -> bool {
        self.handover.is_some()
    }

    pub fn adoption(&self) -> Option<Adoption> {
        self.kubeadm()?.adoption
    }

    /// Whether it is neither being destroyed nor released.
    pub fn is_staying(&self) -> bool {
        !self.is_destroying() && !self.is_released()
    }

    /// The latest request to renew the certificates that was taken up.
    pub fn renewal(&self) -> Option<Timestamp> {
        match &self.kind {
            BlueprintKind::Kubeadm(cluster) => cluster.requests.renewal,
            BlueprintKind::Managed(cluster) => cluster.renewal,
        }
    }

    pub fn certificate_lifetime(&self) -> SignedDuration {
        self.kubeadm().map_or(CERTIFICATE_LIFETIME, |cluster| cluster.policy.certificate_lifetime)
    }

    /// A managed cluster has none of Keelson's.
    pub fn pools(&self) -> &[Pool] {
        self.kubeadm().map_or(&[], |cluster| &cluster.pools)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&Pool, &Node)> {
        self.kubeadm().into_iter().flat_map(KubeadmBlueprint::nodes)
    }

    pub fn control_nodes(&self) -> impl Iterator<Item = (&Pool, &Node)> {
        self.kubeadm().into_iter().flat_map(KubeadmBlueprint::control_nodes)
    }

    pub fn records(&self) -> impl Iterator<Item = (&StackId, &Records)> {
        self.kubeadm().into_iter().flat_map(|cluster| &cluster.records)
    }

    /// The request of the restore that is under way, and the snapshot that it names.
    pub fn restore(&self) -> Option<&Dated<String>> {
        self.kubeadm()?.restore()
    }

    /// The stacks that have machines.
    pub fn stacks(&self) -> BTreeSet<&StackId> {
        self.pools().iter().flat_map(Pool::stacks).collect()
    }

    /// The Secrets without which some machine could not be reached, set up or destroyed.
    pub fn secret_refs(&self) -> BTreeSet<SecretRef> {
        let hosts = self.nodes().filter_map(|(_, node)| node.host());
        let hosts =
            hosts.flat_map(|host| [&host.ssh].into_iter().chain(host.jump.as_deref())).map(|ssh| &ssh.secret_ref);
        let of_pools = self.pools().iter().flat_map(|pool| &pool.dynamic).map(|origin| &origin.secrets);
        let of_records = self.records().map(|(_, records)| &records.secrets);
        let of_engines = self.nodes().filter_map(|(_, node)| Some(&node.assignment()?.secret_ref));
        let others = hosts.chain(of_engines).chain(self.managed().map(|managed| &managed.secret_ref));
        let of_nodes = self.kubeadm().into_iter().flat_map(|cluster| {
            let logins = cluster.node_settings.registry_logins.iter().map(|logins| &logins.secret_ref);
            logins.chain(cluster.control_plane.files().map(|file| &file.secret_ref))
        });
        of_pools.chain(of_records).flat_map(Secrets::all).chain(others).chain(of_nodes).cloned().collect()
    }

    pub fn templates_refs(&self) -> impl Iterator<Item = &TemplatesRef> {
        self.pools().iter().filter_map(|pool| Some(&pool.bootstrap.hooks.as_ref()?.templates_ref))
    }
}
