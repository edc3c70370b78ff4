//! What is really there: machines, the mesh, etcd, Kubernetes and DNS. It knows nothing of the planner.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use jiff::{SignedDuration, Timestamp};
use keelson_manifest::KubernetesVersion;
use keelson_model::{
    names::{ClusterId, NodeName, StackId},
    spec::Role,
    work::Step,
};

use crate::{
    draft::{RACK, endpoint},
    keys::Keys,
};

pub type HostId = usize;
/// One node's time on one host. It is also its WireGuard key.
pub type Tenancy = usize;

#[derive(Default)]
pub struct World {
    pub now: Timestamp,
    pub hosts: BTreeMap<HostId, Host>,
    /// Every host reaches every other at its own address.
    pub lacks_wireguard: bool,
    pub etcd: Vec<Member>,
    pub kubernetes: BTreeMap<NodeName, NodeObject>,
    pub api_is_down_until: Timestamp,
    pub dns: BTreeMap<StackId, BTreeSet<NodeName>>,
    /// The highest epoch that each tofu state has seen.
    pub states: BTreeMap<(ClusterId, StackId), u64>,
    /// The Nodes that each snapshot has, by its name.
    pub snapshots: BTreeMap<String, BTreeMap<NodeName, NodeObject>>,
    pub keys: Keys,
    /// How many clusters were started from nothing.
    pub foundings: usize,
    /// Stands for the ansibler's own settings, such as a mirror. A host needs a restart to take another value.
    pub mirror: u8,
    /// Rises with each security update that is published.
    pub security_release: u8,
    /// The hosts that are down because Keelson rebooted them.
    pub rebooting: BTreeSet<HostId>,
    /// The user has asked for a reboot, which a silent node gets with no drain, or a restore has undone a drain.
    pub may_reboot_undrained: bool,
    /// For the checker to take.
    pub losses: Vec<Loss>,
    /// What workers have done that they must never do. For the checker to take.
    pub offences: Vec<String>,
    /// For the narrator to take.
    pub news: Vec<String>,
    /// The hosts whose kubelets have started, and have not reached the API since.
    registering: BTreeSet<HostId>,
    serial: usize,
}

#[derive(Clone)]
pub struct Host {
    pub place: Place,
    pub is_up: bool,
    /// It will never be up again.
    pub is_dead: bool,
    pub fence: Option<(ClusterId, u64)>,
    /// The ends of the first and of the last attempt to clean it, if they failed.
    pub failed_cleanings: Option<(Timestamp, Timestamp)>,
    pub tenant: Option<Tenant>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Place {
    Cloud { name: String, stack: StackId, pool: String, image: String, region: String },
    Rack(String),
}

#[derive(Clone)]
pub struct Tenant {
    pub tenancy: Tenancy,
    /// Empty while Keelson has no claim on the host.
    pub incarnation: String,
    pub node: NodeName,
    pub pool: String,
    pub role: Role,
    pub address: Ipv4Addr,
    pub version: KubernetesVersion,
    pub peers: BTreeSet<Tenancy>,
    /// The backends of its proxy for the API.
    pub api_servers: BTreeSet<Ipv4Addr>,
    /// Its kubelet is from before an adoption, and reaches the API through the user's load balancer.
    pub has_foreign_kubelet: bool,
    /// Its kubelet and etcd run, or its load balancer does.
    pub is_running: bool,
    pub has_joined: bool,
    /// What its kubelet was last started with.
    pub config: KubeletConfig,
    /// Its kubelet is restarting until then.
    pub restarts_until: Timestamp,
    pub system: System,
    /// The name of the snapshot that it has unpacked.
    pub unpacked: Option<String>,
    pub hooks_run: BTreeSet<Step>,
    /// It goes on without its worker.
    pub kubeadm: Option<Kubeadm>,
}

/// Which security release a host has on its disk and which it runs, and the token of its last reboot.
#[derive(Clone, Copy)]
pub struct System {
    pub installed: u8,
    pub booted: u8,
    pub token: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct KubeletConfig {
    pub max_pods: u16,
    pub mirror: u8,
    pub restored: Option<Timestamp>,
}

#[derive(Clone, PartialEq)]
pub enum Kubeadm {
    Init,
    /// From the snapshot of this name.
    Restore(String),
    Join,
    Upgrade(KubernetesVersion),
}

pub struct Member {
    pub host: HostId,
    pub tenancy: Tenancy,
    pub address: Ipv4Addr,
    pub is_voter: bool,
}

#[derive(Clone)]
pub struct NodeObject {
    pub tenancy: Tenancy,
    pub is_cordoned: bool,
    /// Also of a new node, which has a taint until it is labelled.
    pub is_drained: bool,
    pub is_labelled: bool,
}

/// A node that a worker has put an end to.
pub struct Loss {
    pub tenant: Tenant,
    pub was_up: bool,
    pub had_pods: bool,
}

impl Host {
    /// Whether Keelson may leave it as it is. It allows two minutes, which the manager times by the reports' arrival.
    pub fn may_be_given_up(&self) -> bool {
        self.failed_cleanings.is_some_and(|(first, last)| last.duration_since(first) >= SignedDuration::from_secs(20))
    }
}

impl World {
    pub fn new() -> Self {
        let mut world = Self::default();
        RACK.for_each(|host| _ = world.add(Place::Rack(endpoint(host))));
        world
    }

    pub fn next_id(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    pub fn add(&mut self, place: Place) -> HostId {
        let id = self.next_id();
        self.hosts
            .insert(id, Host { place, is_up: true, is_dead: false, fence: None, failed_cleanings: None, tenant: None });
        id
    }

    pub fn machine_named(&self, wanted: &str) -> Option<HostId> {
        let is_it = |host: &Host| matches!(&host.place, Place::Cloud { name, .. } if name == wanted);
        self.hosts.iter().find(|(_, host)| is_it(host)).map(|(id, _)| *id)
    }

    pub fn tenants(&self) -> impl Iterator<Item = (HostId, &Host, &Tenant)> {
        self.hosts.iter().filter_map(|(id, host)| Some((*id, host, host.tenant.as_ref()?)))
    }

    /// Only if the host is up.
    pub fn tenant(&self, host: HostId) -> Option<&Tenant> {
        self.hosts.get(&host).filter(|host| host.is_up)?.tenant.as_ref()
    }

    pub fn edit(&mut self, host: HostId, edit: impl FnOnce(&mut Tenant)) {
        if let Some(tenant) = self.tenant_mut(host) {
            edit(tenant);
        }
    }

    fn tenant_mut(&mut self, host: HostId) -> Option<&mut Tenant> {
        self.hosts.get_mut(&host)?.tenant.as_mut()
    }

    pub fn are_linked(&self, one: HostId, other: HostId) -> bool {
        let both = self.tenant(one).zip(self.tenant(other));
        both.is_some_and(|(a, b)| {
            one == other || self.lacks_wireguard || (a.peers.contains(&b.tenancy) && b.peers.contains(&a.tenancy))
        })
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.etcd.iter().filter(|member| member.is_voter)
    }

    fn runs(&self, member: &Member) -> bool {
        self.tenant(member.host).is_some_and(|tenant| {
            tenant.tenancy == member.tenancy
                && tenant.is_running
                && !matches!(tenant.kubeadm, Some(Kubeadm::Upgrade(_)))
        })
    }

    pub fn is_healthy(&self, member: &Member) -> bool {
        let heard = || self.voters().filter(|other| self.runs(other) && self.are_linked(member.host, other.host));
        member.is_voter && self.runs(member) && 2 * heard().count() > self.voters().count()
    }

    pub fn has_quorum(&self) -> bool {
        self.etcd.iter().any(|member| self.is_healthy(member))
    }

    pub fn reaches_api(&self, host: HostId) -> bool {
        let is_backend = |member: &Member| {
            self.tenant(host)
                .is_some_and(|tenant| tenant.has_foreign_kubelet || tenant.api_servers.contains(&member.address))
        };
        self.etcd
            .iter()
            .any(|member| is_backend(member) && self.are_linked(host, member.host) && self.is_healthy(member))
    }

    pub fn object_of(&self, tenant: &Tenant) -> Option<&NodeObject> {
        self.kubernetes.get(&tenant.node).filter(|object| object.tenancy == tenant.tenancy)
    }

    pub fn is_ready(&self, host: HostId) -> bool {
        self.tenant(host).is_some_and(|tenant| {
            tenant.is_running
                && (tenant.role == Role::Balancer || (self.object_of(tenant).is_some() && self.reaches_api(host)))
        })
    }

    pub fn is_restarting(&self, tenant: &Tenant) -> bool {
        tenant.restarts_until > self.now
    }

    pub fn is_node_ready(&self, name: &NodeName) -> bool {
        self.tenants().any(|(id, _, tenant)| tenant.node == *name && self.is_ready(id))
    }

    /// A worker stops whatever runs there.
    pub fn wipe(&mut self, id: HostId) {
        if let Some((tenant, was_up)) = self.hosts.get(&id).and_then(|host| Some((host.tenant.clone()?, host.is_up))) {
            let had_pods = self.object_of(&tenant).is_some_and(|object| !object.is_drained);
            self.losses.extend(tenant.has_joined.then_some(Loss { tenant, was_up, had_pods }));
        }
        self.edit(id, |tenant| (tenant.is_running, tenant.has_joined, tenant.kubeadm) = (false, false, None));
    }

    pub fn stop(&mut self, id: HostId) {
        // Neither the fence nor a running unit outlives a reboot.
        self.hosts.entry(id).and_modify(|host| (host.is_up, host.fence) = (false, None));
        self.edit(id, |tenant| tenant.kubeadm = None);
    }

    pub fn start(&mut self, id: HostId) {
        self.rebooting.remove(&id);
        self.hosts.entry(id).and_modify(|host| host.is_up = !host.is_dead);
        self.register(id);
    }

    /// A kubelet does so whenever it starts, and keeps trying until it reaches the API.
    pub fn register(&mut self, id: HostId) {
        let Some(tenant) = self.tenant(id).filter(|tenant| tenant.is_running && tenant.role != Role::Balancer) else {
            return;
        };
        // With no mesh to shut it out, a host that was given up is the user's to keep down, as the manual says.
        if self.lacks_wireguard && self.hosts.get(&id).is_some_and(Host::may_be_given_up) {
            return;
        }
        if self.reaches_api(id) {
            let object =
                NodeObject { tenancy: tenant.tenancy, is_cordoned: false, is_drained: true, is_labelled: false };
            let tenancy = tenant.tenancy;
            self.kubernetes.entry(tenant.node.clone()).or_insert(object).tenancy = tenancy;
        } else {
            self.registering.insert(id);
        }
    }

    pub fn retry_registrations(&mut self) {
        std::mem::take(&mut self.registering).into_iter().for_each(|id| self.register(id));
    }

    fn start_etcd(&mut self, first: Member, kubeadm: &Kubeadm) {
        self.kubernetes = match kubeadm {
            Kubeadm::Restore(name) => {
                // A static host that was given up is the user's to keep down, as the manual says.
                let is_old_member = |tenant: &Tenant| tenant.role == Role::Control && tenant.is_running;
                let others = self
                    .tenants()
                    .filter(|(id, host, _)| *id != first.host && matches!(host.place, Place::Cloud { .. }));
                let running = others.map(|(.., tenant)| tenant).find(|tenant| is_old_member(tenant));
                let offence = running.map(|old| format!("etcd is restored while {} still has the old one", old.node));
                self.offences.extend(offence);
                self.may_reboot_undrained = true;
                self.keys.of_secrets = self.keys.of_snapshots.get(name).cloned().unwrap_or_default();
                self.snapshots.get(name).cloned().unwrap_or_default()
            }
            _ => {
                self.foundings += 1;
                self.keys.of_secrets.clear();
                BTreeMap::new()
            }
        };
        self.etcd = vec![first];
    }

    pub fn end_kubeadm(&mut self, host: HostId) {
        let Some((kubeadm, mut tenant)) =
            self.tenant_mut(host).and_then(|tenant| Some((tenant.kubeadm.take()?, tenant.clone())))
        else {
            return;
        };
        let Tenant { tenancy, address, .. } = tenant;
        match kubeadm {
            Kubeadm::Upgrade(version) => tenant.version = version,
            Kubeadm::Join if !self.reaches_api(host) => return,
            Kubeadm::Join
                if tenant.role == Role::Control && !self.etcd.iter().any(|member| member.tenancy == tenancy) =>
            {
                return;
            }
            Kubeadm::Init | Kubeadm::Restore(_) | Kubeadm::Join => {
                if kubeadm != Kubeadm::Join {
                    self.start_etcd(Member { host, tenancy, address, is_voter: true }, &kubeadm);
                }
                self.etcd
                    .iter_mut()
                    .filter(|member| member.tenancy == tenancy)
                    .for_each(|member| member.is_voter = true);
                let fresh = NodeObject { tenancy, is_cordoned: false, is_drained: true, is_labelled: false };
                self.kubernetes.entry(tenant.node.clone()).or_insert(fresh).tenancy = tenancy;
                (tenant.is_running, tenant.has_joined) = (true, true);
            }
        }
        self.news.push(format!("    kubeadm ends on {}", tenant.node));
        self.hosts.entry(host).and_modify(|host| host.tenant = Some(tenant));
    }
}
