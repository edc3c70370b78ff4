//! What is known of one node, and the findings that change it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use keelson_manifest::KubernetesVersion;
use serde::{Deserialize, Serialize};

use super::claims::Claims;
use crate::{
    Dated, Digest, certificates::Certified, mesh::Link, names::NodeName, patching::Updates, service::Port, work::Step,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeFacts {
    pub machine: Option<Machine>,
    pub host: HostFacts,
    pub health: Health,
    pub member: MemberFacts,
    pub balancer: BalancerFacts,
    pub removal: RemovalFacts,
}

/// What the ansibler found, on a node of any role.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HostFacts {
    /// Pinned at first contact, in OpenSSH form.
    pub key: Option<String>,
    pub jump_key: Option<JumpKey>,
    /// The attempts to prepare it whose outcome is not known.
    pub open_attempts: u32,
    pub link: Option<Link>,
    pub wireguard_key: Option<String>,
    /// The host has made it, and does not use it yet.
    pub next_wireguard_key: Option<String>,
    /// The digest of the generations of SSH keys that it accepts. `None` while it has what its machine came with.
    pub authorized: Option<Digest>,
    /// The digest of its `NodeConfig`.
    pub prepared: Option<Dated<Digest>>,
    /// The host has left a change unapplied, since it would restart the kubelet or containerd.
    pub awaits_restart: bool,
    pub mesh_revision: Option<Dated<u64>>,
    /// The narrowest path to a peer, outside the tunnel.
    pub path_mtu: Option<u16>,
    pub mesh_check: Option<Dated<MeshCheck>>,
    /// The hooks whose moment has passed.
    pub hooks: BTreeSet<Step>,
    pub updates: Option<Dated<Updates>>,
    /// The token of the last reboot that Keelson gave it.
    pub rebooted: Option<Dated<Timestamp>>,
    /// Nothing of Keelson's keeps it from updating itself any more.
    pub is_handed_over: bool,
    /// Only of an inherited node.
    pub adoption: Option<AdoptionProgress>,
}

/// What an adoption has done to a host.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum AdoptionProgress {
    /// It was last found to match the record at this time.
    Enrolled(Timestamp),
    Committed,
    GivenBack,
}

/// What the last look found: Kubernetes' word on a member, or a probe of a load balancer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Health {
    /// It has not been looked at since it started.
    #[default]
    Unknown,
    /// Its kubelet was restarted then. Only a look that began later, and has seen a new heartbeat, says more.
    Restarted {
        at: Timestamp,
    },
    Ready,
    NotReady,
    /// Nothing is heard of it.
    Silent {
        since: Timestamp,
    },
    /// Kubernetes has no Node of its name. That counts as silence too.
    Unregistered {
        since: Timestamp,
        seen_at: Timestamp,
    },
}

/// Of a node of Kubernetes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MemberFacts {
    pub joined: bool,
    pub version: Option<KubernetesVersion>,
    pub certified: Option<Certified>,
    /// The digest of a control node's `ControlPlaneConfig`. `None` counts as that of the default.
    pub configured: Option<Digest>,
    /// The digest of a `ControlPlaneConfig` that it has tried, and has gone back from.
    pub refused: Option<Digest>,
    /// The digest of its `KubeletTrust`. `None` counts as that of the default.
    pub kubelet_trust: Option<Digest>,
    pub scheduling: Scheduling,
    pub claims: Option<Claims>,
    /// The request of the last restore for which it unpacked the snapshot.
    pub unpacked: Option<Timestamp>,
    /// The request of the last restore for which its control plane was stopped.
    pub stopped: Option<Timestamp>,
}

/// Whether a Node takes pods.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Scheduling {
    /// It may have its startup taint or a cordon, and it may have pods.
    #[default]
    Unknown,
    /// It takes pods, and has the labels and taints of this digest.
    Labelled(Dated<Digest>),
    Drained(Timestamp),
}

/// Of a load balancer's node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BalancerFacts {
    /// The digest of its listeners.
    pub configured: Option<Dated<Digest>>,
    /// When DNS and the statuses of Services stopped listing it.
    pub unlisted_at: Option<Timestamp>,
    /// Of the ports that Services may take, those that other programs had when it was last configured.
    pub busy_ports: BTreeSet<Port>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RemovalFacts {
    pub left_etcd: bool,
    pub reset: bool,
    /// The machine is destroyed, or the static host is cleaned.
    pub released: bool,
    pub node_deleted: bool,
    /// The provider no longer has its inherited machine. Its disks may still be there.
    pub is_missing: bool,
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
pub struct MeshCheck {
    /// Every peer listed the node by then, and so was tried.
    pub is_complete: bool,
    /// Some of the other peers that did not answer.
    pub unreached: Vec<NodeName>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeFinding {
    Machine(Machine),
    /// The provider says that the machine is no more.
    Vanished,
    /// The same of an inherited machine, which is not made again.
    Missing,
    HostKey(String),
    JumpKey(JumpKey),
    Link(Link),
    WireguardKey(String),
    NextWireguardKey(String),
    Authorized(Digest),
    Prepared(Digest),
    /// Whether a change was left unapplied, since it needs a restart that the job did not allow.
    AwaitsRestart(bool),
    /// With this mesh revision.
    Connected(u64),
    PathMtu(u16),
    MeshChecked(MeshCheck),
    Updates(Updates),
    /// For this token.
    Rebooted(Timestamp),
    /// It has been patched or rebooted, so how it was before says nothing.
    Restarted,
    Joined,
    Labelled(Digest),
    Ready(bool),
    /// Not ready, and nothing is heard of it.
    Silent,
    /// Kubernetes has no Node of its name.
    Unregistered,
    /// Its Node is not the one that was labelled, or is being deleted.
    Unlabelled,
    Claims(Claims),
    Version(KubernetesVersion),
    Certified(Certified),
    Configured(Digest),
    SettingsRefused(Digest),
    /// On a node that has joined, its kubelet was restarted for that.
    KubeletTrusts(Digest),
    BalancerConfigured(Digest),
    BusyPorts(BTreeSet<Port>),
    /// For the restore of this request.
    SnapshotUnpacked(Timestamp),
    /// For the restore of this request.
    ControlPlaneStopped(Timestamp),
    Drained,
    LeftEtcd,
    Reset,
    Released,
    NodeDeleted,
    HandedOver,
    /// It is a node of the cluster that is being adopted, and runs this version. A load balancer's has none.
    Enrolled(Option<KubernetesVersion>),
    AdoptionCommitted,
    GivenBack,
}

impl Health {
    pub fn is_ready(self) -> bool {
        self == Self::Ready
    }

    /// Whether it was looked at, and was not ready.
    pub fn is_unwell(self) -> bool {
        !self.is_unseen() && !self.is_ready()
    }

    /// Whether it has not been looked at since it started.
    pub fn is_unseen(self) -> bool {
        matches!(self, Self::Unknown | Self::Restarted { .. })
    }

    pub fn silent_since(self) -> Option<Timestamp> {
        match self {
            Self::Silent { since } | Self::Unregistered { since, .. } => Some(since),
            Self::Unknown | Self::Restarted { .. } | Self::Ready | Self::NotReady => None,
        }
    }

    pub fn is_silent(self) -> bool {
        self.silent_since().is_some()
    }

    /// The last look, if it found no Node of its name.
    pub fn unregistered_at(self) -> Option<Timestamp> {
        if let Self::Unregistered { seen_at, .. } = self { Some(seen_at) } else { None }
    }
}

impl MemberFacts {
    pub fn labelled(&self) -> Option<&Dated<Digest>> {
        if let Scheduling::Labelled(labelled) = &self.scheduling { Some(labelled) } else { None }
    }

    pub fn drained_at(&self) -> Option<Timestamp> {
        if let Scheduling::Drained(at) = self.scheduling { Some(at) } else { None }
    }

    /// The claims that are known to have their only copy on the node.
    pub fn sole_copies(&self) -> Option<&Claims> {
        self.claims.as_ref().filter(|claims| !claims.is_empty())
    }
}

impl HostFacts {
    /// The key is reported before anything is done to a host, but that report may be lost.
    pub fn may_be_touched(&self) -> bool {
        self.key.is_some() || self.open_attempts > 0
    }
}

impl NodeFacts {
    /// Whether it has joined Kubernetes, or its load balancer was configured.
    pub fn has_started(&self) -> bool {
        self.member.joined || self.balancer.configured.is_some()
    }

    /// Whether it takes pods or traffic, as far as anyone knows.
    pub fn is_at_work(&self) -> bool {
        self.health.is_ready() && (self.member.labelled().is_some() || self.balancer.configured.is_some())
    }

    pub(super) fn learn(&mut self, finding: NodeFinding, at: Timestamp) {
        let Self { machine, host, health, member, balancer, removal } = self;
        let since = health.silent_since().unwrap_or(at);
        match finding {
            NodeFinding::Machine(found) => *machine = Some(found),
            NodeFinding::Vanished => {}
            NodeFinding::HostKey(key) => host.key = Some(key),
            NodeFinding::JumpKey(key) => host.jump_key = Some(key),
            NodeFinding::Link(link) => host.link = Some(link),
            NodeFinding::PathMtu(mtu) => host.path_mtu = Some(mtu),
            NodeFinding::MeshChecked(value) => host.mesh_check = Some(Dated { value, at }),
            NodeFinding::WireguardKey(key) => {
                host.next_wireguard_key.take_if(|next| *next == key);
                host.wireguard_key = Some(key);
            }
            NodeFinding::NextWireguardKey(key) => host.next_wireguard_key = Some(key),
            NodeFinding::Authorized(digest) => host.authorized = Some(digest),
            NodeFinding::Prepared(value) => host.prepared = Some(Dated { value, at }),
            NodeFinding::AwaitsRestart(awaits) => {
                if host.awaits_restart && !awaits && !health.is_unwell() {
                    *health = Health::Restarted { at };
                }
                host.awaits_restart = awaits;
            }
            NodeFinding::Connected(value) => host.mesh_revision = Some(Dated { value, at }),
            NodeFinding::Updates(value) => host.updates = Some(Dated { value, at }),
            NodeFinding::Rebooted(value) => {
                host.updates.iter_mut().for_each(|updates| updates.value.needs_reboot = false);
                host.rebooted = Some(Dated { value, at });
            }
            NodeFinding::Restarted => *health = Health::Restarted { at },
            NodeFinding::Joined => member.joined = true,
            NodeFinding::Labelled(value) => {
                member.scheduling = Scheduling::Labelled(Dated { value, at });
                // A hook that is added later is for the nodes that join later.
                host.hooks.insert(Step::AfterJoin);
            }
            NodeFinding::Ready(true) => *health = Health::Ready,
            NodeFinding::Ready(false) => *health = Health::NotReady,
            NodeFinding::Silent => *health = Health::Silent { since },
            NodeFinding::Unregistered => *health = Health::Unregistered { since, seen_at: at },
            NodeFinding::Unlabelled if member.labelled().is_some() => member.scheduling = Scheduling::Unknown,
            NodeFinding::Unlabelled => {}
            NodeFinding::Claims(seen) if member.claims.as_ref().is_some_and(|known| known.outlast(&seen)) => {}
            NodeFinding::Claims(claims) => member.claims = Some(claims),
            NodeFinding::Version(version) => {
                // Its kubelet has just been started, so how it was before says nothing.
                let is_upgrade = member.version.as_ref().is_some_and(|earlier| *earlier != version);
                *health = if is_upgrade { Health::Restarted { at } } else { Health::Unknown };
                member.version = Some(version);
            }
            NodeFinding::Certified(certified) => member.certified = Some(certified),
            NodeFinding::Configured(digest) => (member.configured, member.refused) = (Some(digest), None),
            NodeFinding::SettingsRefused(digest) => member.refused = Some(digest),
            NodeFinding::KubeletTrusts(digest) => {
                if member.joined && member.labelled().is_some() && !health.is_unwell() {
                    *health = Health::Restarted { at };
                }
                member.kubelet_trust = Some(digest);
            }
            NodeFinding::BalancerConfigured(value) => balancer.configured = Some(Dated { value, at }),
            NodeFinding::BusyPorts(ports) => balancer.busy_ports = ports,
            NodeFinding::SnapshotUnpacked(request) => member.unpacked = Some(request),
            NodeFinding::ControlPlaneStopped(request) => {
                let (claims, unpacked) = (member.claims.take(), member.unpacked);
                *member = MemberFacts { claims, unpacked, stopped: Some(request), ..MemberFacts::default() };
                host.prepared = None;
                *health = Health::Unknown;
            }
            NodeFinding::Drained => member.scheduling = Scheduling::Drained(at),
            NodeFinding::Missing => removal.is_missing = true,
            NodeFinding::LeftEtcd => removal.left_etcd = true,
            NodeFinding::Reset => removal.reset = true,
            NodeFinding::Released => removal.released = true,
            NodeFinding::HandedOver => host.is_handed_over = true,
            NodeFinding::Enrolled(version) => {
                if host.adoption.is_none() && version.is_some() {
                    // It takes pods, so it restarts only in its turn. What labels and settings it has is not known.
                    member.scheduling = Scheduling::Labelled(Dated { value: Digest::default(), at });
                    (member.joined, member.version) = (true, version);
                    member.configured = Some(Digest::default());
                }
                host.hooks.extend([Step::BeforeJoin, Step::AfterJoin]);
                host.adoption = Some(AdoptionProgress::Enrolled(at));
            }
            NodeFinding::AdoptionCommitted => host.adoption = Some(AdoptionProgress::Committed),
            NodeFinding::GivenBack => host.adoption = Some(AdoptionProgress::GivenBack),
            NodeFinding::NodeDeleted => removal.node_deleted = true,
        }
    }
}
