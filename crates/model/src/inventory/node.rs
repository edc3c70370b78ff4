//! What is known of one node.

use std::collections::BTreeSet;

use jiff::Timestamp;
use keelson_manifest::KubernetesVersion;
use serde::{Deserialize, Serialize};

use super::{Dated, claims::Claims};
use crate::{
    Digest,
    care::{Care, Certified},
    mesh::Link,
    names::NodeName,
    report::NodeFinding,
    work::Step,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeFacts {
    pub machine: Option<Machine>,
    /// Pinned at first contact, in OpenSSH form.
    pub host_key: Option<String>,
    /// The attempts to prepare it whose outcome is not known.
    pub open_attempts: u32,
    pub jump_key: Option<JumpKey>,
    pub link: Option<Link>,
    pub wireguard_key: Option<String>,
    pub prepared: Option<Dated<Digest>>,
    pub mesh_revision: Option<Dated<u64>>,
    /// The narrowest path to a peer, outside the tunnel.
    pub path_mtu: Option<u16>,
    pub proof: Option<Dated<Proof>>,
    /// The hooks whose moment has passed.
    pub hooks: BTreeSet<Step>,
    /// To Kubernetes, or to its load balancer.
    pub joined: bool,
    pub version: Option<KubernetesVersion>,
    pub certified: Option<Certified>,
    pub balanced: Option<Dated<Digest>>,
    pub metadata: Option<Dated<Digest>>,
    pub ready: Option<bool>,
    pub silent_since: Option<Timestamp>,
    /// The last look, if it found no Node of its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unregistered_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claims: Option<Claims>,
    pub staged: Option<Timestamp>,
    pub dissolved: Option<Timestamp>,
    /// A load balancer's node is drained when DNS stops listing it.
    pub drained_at: Option<Timestamp>,
    pub left_etcd: bool,
    pub reset: bool,
    /// The machine is destroyed, or the static host is cleaned.
    pub released: bool,
    /// The Node object is deleted.
    pub forgotten: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The provider's own identifier. Addresses are reused, so they identify nothing.
    pub id: String,
    pub address: String,
    pub ssh_port: u16,
    /// Only where it is not the usual one. 0 means that the machine cannot be dialled.
    pub wireguard_port: Option<u16>,
    /// Where the device of its data disk may be, as shell patterns.
    pub data_disk: Option<Vec<String>>,
}

/// The key that a node's jump host showed at first contact.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JumpKey {
    pub endpoint: String,
    pub key: String,
}

/// The node reaches the control plane over the mesh.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    /// Every peer listed the node by then, and so was tried.
    pub is_complete: bool,
    /// Some of the other peers that did not answer.
    pub unreached: Vec<NodeName>,
}

impl NodeFacts {
    /// What must not be forgotten.
    pub fn essence(&self) -> impl Serialize {
        let departure = (self.left_etcd, self.reset, self.released, self.forgotten);
        (
            &self.machine,
            &self.host_key,
            self.may_be_touched(),
            self.joined,
            &self.version,
            self.staged,
            self.dissolved,
            departure,
        )
    }

    /// The key is reported before anything is done to a host, but that report may be lost.
    pub fn may_be_touched(&self) -> bool {
        self.host_key.is_some() || self.open_attempts > 0
    }

    /// The claims that are known to have their only copy on the node.
    pub fn sole_copies(&self) -> Option<&Claims> {
        self.claims.as_ref().filter(|claims| !claims.is_empty())
    }

    pub fn renewal_due(&self, care: &Care) -> Option<Timestamp> {
        Some(care.renewal_due(self.certified.as_ref()?.expires))
    }

    pub(super) fn learn(&mut self, finding: NodeFinding, at: Timestamp) {
        match finding {
            NodeFinding::Machine(machine) => self.machine = Some(machine),
            NodeFinding::Vanished => {}
            NodeFinding::HostKey(key) => self.host_key = Some(key),
            NodeFinding::JumpKey(key) => self.jump_key = Some(key),
            NodeFinding::Link(link) => self.link = Some(link),
            NodeFinding::PathMtu(mtu) => self.path_mtu = Some(mtu),
            NodeFinding::Proved(value) => self.proof = Some(Dated { value, at }),
            NodeFinding::WireguardKey(key) => self.wireguard_key = Some(key),
            NodeFinding::Prepared(value) => self.prepared = Some(Dated { value, at }),
            NodeFinding::Connected(value) => self.mesh_revision = Some(Dated { value, at }),
            NodeFinding::Joined => self.joined = true,
            NodeFinding::Labelled(value) => self.metadata = Some(Dated { value, at }),
            NodeFinding::Ready(ready) => {
                (self.ready, self.silent_since) = (Some(ready), None);
                self.unregistered_at = None;
            }
            NodeFinding::Silent | NodeFinding::Unregistered => {
                (self.ready, self.silent_since) = (Some(false), self.silent_since.or(Some(at)));
                self.unregistered_at = (finding == NodeFinding::Unregistered).then_some(at);
            }
            NodeFinding::Unlabelled => self.metadata = None,
            NodeFinding::Claims(seen) if self.claims.as_ref().is_some_and(|known| known.outlast(&seen)) => {}
            NodeFinding::Claims(claims) => self.claims = Some(claims),
            // It has just been started, so how it was before says nothing.
            NodeFinding::Version(version) => {
                (self.version, self.ready, self.silent_since) = (Some(version), None, None);
                self.unregistered_at = None;
            }
            NodeFinding::Certified(certified) => self.certified = Some(certified),
            NodeFinding::Balanced(value) => (self.joined, self.balanced) = (true, Some(Dated { value, at })),
            NodeFinding::Staged(request) => self.staged = Some(request),
            NodeFinding::Dissolved(request) => {
                (self.joined, self.dissolved, self.unregistered_at) = (false, Some(request), None);
                (self.prepared, self.version, self.certified, self.metadata, self.ready, self.silent_since) =
                    Default::default();
            }
            NodeFinding::Drained => self.drained_at = Some(at),
            NodeFinding::LeftEtcd => self.left_etcd = true,
            NodeFinding::Reset => self.reset = true,
            NodeFinding::Released => self.released = true,
            NodeFinding::Forgotten => self.forgotten = true,
        }
    }
}
