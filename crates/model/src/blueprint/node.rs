use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::lifecycle::{Event, IllegalTransition, Lifecycle, Maintenance, MaintenancePhase, Retirement};
use crate::{
    Dated,
    inheritance::InheritedMachine,
    names::NodeName,
    placement::{Assignment, Placement},
    spec::StaticHost,
    work::Subject,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: NodeName,
    /// Tells this node from an earlier one that had its name or its host.
    pub incarnation: String,
    pub origin: Origin,
    /// It was a member before Keelson took the cluster over, so its etcd and its kubelet are not of Keelson's making.
    pub is_inherited: bool,
    /// On the WireGuard mesh, or the host's own; also the Node's InternalIP.
    pub address: Ipv4Addr,
    /// Only with `cni: mesh`.
    pub pod_range: Option<Ipv4Net>,
    pub lifecycle: Lifecycle,
    /// The first mesh revision that lists this node.
    pub meshed_at: Option<u64>,
    /// Only if its provider had engines when it was added.
    pub placement: Option<Placement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The name of a machine that Keelson makes.
    Machine(String),
    Host(Box<StaticHost>),
    Inherited(Box<InheritedMachine>),
}

impl Node {
    pub fn transition(&mut self, event: Event) -> Result<(), IllegalTransition> {
        self.lifecycle.transition(&self.name, event)
    }

    /// Whether it is arriving, in service or in maintenance.
    pub fn is_wanted(&self) -> bool {
        self.lifecycle.is_wanted()
    }

    /// Whether it is wanted, or has lost nothing yet on its way out and could be kept.
    pub fn is_intact(&self) -> bool {
        !self.lifecycle.is_leaving_etcd() && !self.is_removing()
    }

    /// Why it is leaving, for as long as it is intact.
    pub fn retiring(&self) -> Option<Retirement> {
        self.lifecycle.retirement().filter(|_| self.is_intact())
    }

    pub fn is_removing(&self) -> bool {
        self.lifecycle.is_removing()
    }

    pub fn maintenance(&self) -> Option<(Maintenance, MaintenancePhase)> {
        self.lifecycle.maintenance()
    }

    pub fn is_upgrading(&self) -> bool {
        matches!(self.maintenance(), Some((Maintenance::Upgrade, _)))
    }

    /// Whether it is being emptied for its reboot, or is rebooting.
    pub fn is_rebooting(&self) -> bool {
        self.maintenance() == Some((Maintenance::Reboot, MaintenancePhase::Working))
    }

    pub fn subject(&self) -> Subject {
        Subject::Node(self.name.clone())
    }

    pub fn assignment(&self) -> Option<&Assignment> {
        match self.placement.as_ref()? {
            Placement::Awaited | Placement::Refused(_) => None,
            Placement::On(assignment) => Some(assignment),
        }
    }

    pub fn awaits_engine(&self) -> bool {
        self.placement.is_some() && self.assignment().is_none()
    }

    pub fn engines_refusal(&self) -> Option<&Dated<String>> {
        match &self.placement {
            Some(Placement::Refused(refusal)) => Some(refusal),
            _ => None,
        }
    }

    pub fn host(&self) -> Option<&StaticHost> {
        match &self.origin {
            Origin::Machine(_) | Origin::Inherited(_) => None,
            Origin::Host(host) => Some(host),
        }
    }

    pub fn inherited_machine(&self) -> Option<&InheritedMachine> {
        if let Origin::Inherited(machine) = &self.origin { Some(machine) } else { None }
    }

    /// What its kubelet registers it with.
    pub fn provider_id(&self) -> Option<String> {
        let given = self.host().and_then(|host| host.provider_id.clone());
        given.or_else(|| (!self.is_inherited || self.host().is_none()).then(|| self.name.provider_id()))
    }

    /// Of a static node.
    pub fn host_endpoint(&self) -> Option<&str> {
        self.host().map(|host| &*host.ssh.endpoint)
    }

    /// By the name of its Node, or that of its machine.
    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_str() == name || self.full_name() == name
    }

    /// The machine's name for a dynamic node, and the Node's for a static one.
    pub fn full_name(&self) -> &str {
        match &self.origin {
            Origin::Machine(name) => name,
            Origin::Inherited(inherited) => &inherited.machine.id,
            Origin::Host(_) => self.name.as_str(),
        }
    }
}
