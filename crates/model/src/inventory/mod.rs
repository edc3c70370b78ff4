//! What workers last observed. A missing fact is unknown, never proof of absence.

pub mod claims;
mod finding;
mod node;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::{
    finding::{EtcdAlarm, Finding, LeftAlone, PoolFinding},
    node::{
        AdoptionProgress, BalancerFacts, Health, HostFacts, JumpKey, Machine, MemberFacts, MeshCheck, NodeFacts,
        NodeFinding, RemovalFacts, Scheduling,
    },
};
use crate::{
    Dated, Digest,
    access::{AuthorityFacts, Rewritten},
    addon::AddonFacts,
    backoff::Backoff,
    blueprint::{
        Blueprint, KubeadmBlueprint, Node, Origin,
        lifecycle::{Maintenance, Progress},
    },
    by_step::ByStep,
    dns::PublishedRecords,
    failure::{Failure, FailureKind},
    managed::{ManagedFacts, ManagedFinding},
    names::{AddonName, NodeName, PoolId, StackId},
    placement::Survey,
    rotation::KeyState,
    service::{Port, ServiceFacts, ServiceFinding},
    snapshot::Snapshot,
    work::{Step, Subject},
};

/// Further failures are cut short, so that a record fits its document when every one of 2,000 nodes fails.
const TOLD_IN_FULL: usize = 200;
const SHORT_MESSAGE: usize = 160;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub nodes: BTreeMap<NodeName, NodeFacts>,
    pub addons: BTreeMap<AddonName, AddonFacts>,
    pub pools: BTreeMap<PoolId, PoolFacts>,
    pub provisioned_at: BTreeMap<StackId, Timestamp>,
    pub left_alone: BTreeMap<StackId, LeftAlone>,
    pub records: BTreeMap<StackId, Dated<PublishedRecords>>,
    /// Set once: from then on nodes only ever join.
    pub initialised_at: Option<Timestamp>,
    /// The end of the last look at the cluster's nodes.
    pub observed_at: Option<Timestamp>,
    pub dns_ready: Option<bool>,
    pub etcd_alarm: Option<EtcdAlarm>,
    /// The end of the last look at the load balancers.
    pub probed_at: Option<Timestamp>,
    pub scrape_config: Option<Digest>,
    pub services: ServiceFacts,
    /// The digest of its `ClusterPolicy`.
    pub secured: Option<Dated<Digest>>,
    pub rewritten: Option<Rewritten>,
    /// The last time that a control node had later encryption keys than the blueprint.
    pub later_encryption: Option<KeyState>,
    /// The manager notes it, since it alone has the keys.
    pub authority: Option<AuthorityFacts>,
    /// Oldest first.
    pub snapshots: Vec<Dated<Snapshot>>,
    /// The snapshots that the bucket has lost, wholly or in part. They are listed again if they come back.
    pub missing_snapshots: Vec<Dated<Snapshot>>,
    /// The request of the last restore.
    pub restored: Option<Timestamp>,
    pub managed: ManagedFacts,
    /// By the name of each provider that has nodes to place.
    pub engines: BTreeMap<String, Dated<Survey>>,
    pub failures: ByStep<Failure>,
    pub backoff: Backoff,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolFacts {
    pub ingress: Option<Digest>,
    /// Those of the open ports that are Services'.
    pub service_ports: BTreeSet<Port>,
    /// A change of these ports would undo an edit at the provider.
    pub is_edited: bool,
    pub commit: Option<String>,
}

/// How far a node has come, as status and metrics name it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
pub enum Stage {
    Provisioning,
    Preparing,
    Connecting,
    Joining,
    Starting,
    Ready,
    NotReady,
    Restarting,
    Upgrading,
    Patching,
    Rebooting,
    Retiring,
    Removing,
}

static UNKNOWN: LazyLock<NodeFacts> = LazyLock::new(Default::default);
static UNKNOWN_ADDON: LazyLock<AddonFacts> = LazyLock::new(Default::default);

impl Inventory {
    pub fn of_addon(&self, name: &AddonName) -> &AddonFacts {
        self.addons.get(name).unwrap_or(&UNKNOWN_ADDON)
    }

    pub fn of(&self, node: &Node) -> &NodeFacts {
        self.nodes.get(&node.name).unwrap_or(&UNKNOWN)
    }

    pub fn is_initialised(&self) -> bool {
        self.initialised_at.is_some()
    }

    /// Where the node is reached from outside the mesh, and its SSH port.
    pub fn endpoint<'a>(&'a self, node: &'a Node) -> Option<(&'a str, u16)> {
        match &node.origin {
            Origin::Host(host) => Some((&host.ssh.endpoint, host.ssh.ssh_port)),
            Origin::Inherited(inherited) => Some((&inherited.machine.address, inherited.machine.ssh_port)),
            Origin::Machine(_) => self.of(node).machine.as_ref().map(|machine| (&*machine.address, machine.ssh_port)),
        }
    }

    /// The key that a node's host must show, and that of its jump host. `None` before first contact.
    pub fn host_keys(&self, node: &Node) -> (Option<String>, Option<String>) {
        let (facts, host) = (&self.of(node).host, node.host());
        let jump_key = host.and_then(|host| host.jump.as_ref()).and_then(|jump| {
            let pinned = facts.jump_key.as_ref().filter(|pinned| pinned.endpoint == jump.endpoint);
            jump.host_key.as_ref().or(pinned.map(|pinned| &pinned.key))
        });
        let given = host.and_then(|host| host.ssh.host_key.as_ref());
        let given = given.or_else(|| node.inherited_machine()?.host_key.as_ref());
        (given.or(facts.key.as_ref()).cloned(), jump_key.cloned())
    }

    /// Whether the node is a machine of Claudie's that is not known to accept its pool's SSH key yet.
    pub fn has_claudies_key_alone(&self, node: &Node) -> bool {
        node.inherited_machine().is_some() && self.of(node).host.authorized.is_none()
    }

    pub fn failure(&self, step: Step, subject: &Subject) -> Option<&Failure> {
        self.failures.get(step, subject)
    }

    /// It makes no subject while nothing fails, since it is asked of every node in every plan.
    pub fn failure_of(&self, step: Step, node: &Node) -> Option<&Failure> {
        if self.failures.is_empty() { None } else { self.failure(step, &node.subject()) }
    }

    pub fn has_failed(&self, step: Step, node: &Node) -> bool {
        self.failure_of(step, node).is_some()
    }

    /// The oldest version among the intact nodes. `None` before the cluster is initialised, and for a managed one.
    pub fn oldest_version(&self, blueprint: &Blueprint) -> Option<String> {
        let cluster = blueprint.kubeadm().filter(|_| self.is_initialised())?;
        let intact = cluster.members().filter(|(_, node)| node.is_intact());
        let oldest = intact.filter_map(|(_, node)| self.of(node).member.version.as_ref()).min();
        Some(oldest.unwrap_or(&cluster.version).to_string())
    }

    /// The addresses at which a load balancer serves.
    pub fn healthy_addresses<'a>(
        &'a self,
        cluster: &'a KubeadmBlueprint,
        balancer: &'a str,
    ) -> impl Iterator<Item = (&'a Node, &'a str)> {
        let is_healthy = move |node: &&Node| {
            let health = self.of(node).health;
            // It serves through its patch, and is only looked at again afterwards.
            let is_patched = matches!(node.maintenance(), Some((Maintenance::Patch, _))) && health.is_unseen();
            node.is_intact() && (health.is_ready() || is_patched)
        };
        let healthy = move || cluster.balancer_nodes(balancer).filter(is_healthy);
        // A node gives up its clients before it reboots, if another can take them.
        let has_spare = healthy().any(|node| !node.is_rebooting() && !node.lifecycle.is_draining());
        healthy()
            .filter(move |node| !(has_spare && node.is_rebooting()))
            .filter_map(|node| Some((node, self.endpoint(node)?.0)))
    }

    pub fn progress(&self, node: &Node) -> Progress {
        let facts = self.of(node);
        if self.endpoint(node).is_none() {
            Progress::NoMachine
        } else if (facts.member.joined && self.is_initialised()) || facts.balancer.configured.is_some() {
            Progress::Started
        } else {
            Progress::HasMachine
        }
    }

    pub fn stage(&self, node: &Node) -> Stage {
        let facts = self.of(node);
        match node.maintenance() {
            _ if !node.is_intact() => Stage::Removing,
            _ if !node.is_wanted() => Stage::Retiring,
            Some((Maintenance::Upgrade, _)) => Stage::Upgrading,
            Some((Maintenance::Restart, _)) => Stage::Restarting,
            Some((Maintenance::Patch, _)) => Stage::Patching,
            Some((Maintenance::Reboot, _)) => Stage::Rebooting,
            None if facts.health.is_ready() => Stage::Ready,
            None if facts.health.is_unwell() => Stage::NotReady,
            None if facts.has_started() => Stage::Starting,
            None if facts.host.mesh_revision.is_some() => Stage::Joining,
            None if facts.host.prepared.is_some() => Stage::Connecting,
            None if self.endpoint(node).is_some() => Stage::Preparing,
            None => Stage::Provisioning,
        }
    }

    pub fn is_in_dns(&self, node: &NodeName) -> bool {
        self.records.values().any(|records| records.value.nodes.contains(node))
    }

    /// Whether clients are sent to this node of a load balancer, by DNS or by the status of a Service.
    pub fn is_listed(&self, node: &NodeName) -> bool {
        self.is_in_dns(node) || self.services.listed_nodes.contains(node)
    }

    /// The name that the provider answers for.
    pub fn published_name(&self, records: &StackId) -> Option<&String> {
        self.records.get(records)?.value.hostname.as_ref()
    }

    /// The node whose machine, by this finding, is no longer the one that is known.
    pub fn tells_of_loss<'a>(&self, finding: &'a Finding) -> Option<&'a NodeName> {
        let Finding::Node(name, finding @ (NodeFinding::Machine(_) | NodeFinding::Vanished)) = finding else {
            return None;
        };
        let known = self.nodes.get(name)?.machine.as_ref()?;
        (!matches!(finding, NodeFinding::Machine(machine) if machine.id == known.id)).then_some(name)
    }

    /// Whether the finding is from a look that began before the node's restart, and so says nothing about it now.
    pub fn is_overtaken(&self, finding: &Finding, look_began_at: Timestamp) -> bool {
        let Finding::Node(name, NodeFinding::Ready(true)) = finding else { return false };
        self.nodes.get(name).is_some_and(|facts| matches!(facts.health, Health::Restarted { at } if look_began_at < at))
    }

    pub fn learn(&mut self, finding: Finding, at: Timestamp) {
        // Nothing that was true of a vanished machine holds for the one made in its place.
        if let Some(name) = self.tells_of_loss(&finding) {
            self.nodes.remove(name);
            self.failures.remove_subject(&name.into());
        }
        match finding {
            Finding::Node(name, finding) => {
                if matches!(finding, NodeFinding::ControlPlaneStopped(_)) {
                    // These steps would never run again to clear their failures, which hold up other nodes.
                    self.clear_failure(Step::Upgrade, &(&name).into());
                    self.clear_failure(Step::RenewCertificates, &(&name).into());
                    self.clear_failure(Step::Configure, &(&name).into());
                    self.clear_failure(Step::CertifyKubelet, &(&name).into());
                    self.clear_failure(Step::Reboot, &(&name).into());
                }
                if let NodeFinding::SnapshotUnpacked(request) = finding {
                    self.hand_over_restore(request, &name);
                }
                self.nodes.entry(name).or_default().learn(finding, at);
            }
            Finding::Addon(name, finding) => self.addons.entry(name).or_default().learn(finding, at),
            Finding::Pool(pool, PoolFinding::Refused(kind, message)) => {
                self.note_failure(Step::Provision, Subject::Pool(pool), kind, message, at);
            }
            Finding::Pool(pool, PoolFinding::Opened(digest, service_ports)) => {
                let facts = self.pools.entry(pool).or_default();
                (facts.ingress, facts.service_ports, facts.is_edited) = (Some(digest), service_ports, false);
            }
            Finding::Pool(pool, PoolFinding::Edited) => self.pools.entry(pool).or_default().is_edited = true,
            Finding::Pool(pool, PoolFinding::Pinned(commit)) => {
                self.pools.entry(pool).or_default().commit = Some(commit);
            }
            Finding::DnsUpdated(stack, value) => self.learn_records(stack, Dated { value, at }),
            Finding::Provisioned(stack) => drop(self.provisioned_at.insert(stack, at)),
            Finding::LeftAlone(stack, left) if left == LeftAlone::default() => drop(self.left_alone.remove(&stack)),
            Finding::LeftAlone(stack, left) => drop(self.left_alone.insert(stack, left)),
            Finding::Initialised => self.initialised_at = self.initialised_at.or(Some(at)),
            Finding::Probed => self.probed_at = Some(at),
            Finding::ScrapeConfigPublished(digest) => self.scrape_config = Some(digest),
            Finding::Services(finding) => self.learn_of_services(finding, at),
            Finding::Secured(value) => self.secured = Some(Dated { value, at }),
            Finding::SecretsRewritten(rewritten) => self.rewritten = Some(rewritten),
            Finding::LaterEncryption(state) => self.later_encryption = Some(state),
            Finding::Snapshot(value) => self.snapshots.push(Dated { value, at }),
            Finding::SnapshotsKept(names) => self.snapshots.retain(|snapshot| names.contains(&snapshot.value.name)),
            Finding::Restored(request) => self.learn_restore(request),
            // It is the last finding of a look.
            Finding::DnsReady(is_ready) => {
                self.dns_ready = Some(is_ready);
                self.observed_at = Some(at);
            }
            Finding::EtcdAlarm(alarm) => self.etcd_alarm = alarm,
            Finding::Surveyed(provider, value) => drop(self.engines.insert(provider, Dated { value, at })),
            Finding::Managed(finding) => {
                if matches!(finding, ManagedFinding::Running(_)) {
                    self.learn(Finding::Initialised, at);
                }
                self.managed.learn(finding, at);
            }
        }
    }

    /// A node that had the snapshot before may have started an etcd on it, so it no longer counts as stopped.
    fn hand_over_restore(&mut self, request: Timestamp, successor: &NodeName) {
        for (name, facts) in &mut self.nodes {
            if name != successor && facts.member.unpacked == Some(request) {
                (facts.member.unpacked, facts.member.stopped) = (None, None);
            }
        }
    }

    /// What Kubernetes knew of the nodes and add-ons has gone back in time.
    fn learn_restore(&mut self, request: Timestamp) {
        for facts in self.nodes.values_mut().filter(|facts| facts.balancer.configured.is_none()) {
            facts.health = Health::Unknown;
            // A kubelet that has run through the restore has caches from the future.
            facts.host.awaits_restart |= facts.member.joined && facts.member.stopped != Some(request);
            facts.member.scheduling = Scheduling::Unknown;
            facts.member.claims = facts.member.claims.take().and_then(claims::Claims::after_restore);
        }
        self.addons.values_mut().for_each(|facts| facts.deployed = None);
        self.restored = Some(request);
        self.scrape_config = None;
        self.retry_now();
    }

    fn learn_records(&mut self, stack: StackId, new: Dated<PublishedRecords>) {
        let (at, mut nodes) = (new.at, new.value.nodes.clone());
        nodes.extend(self.records.insert(stack, new).into_iter().flat_map(|old| old.value.nodes));
        self.note_listing(nodes, at);
    }

    fn learn_of_services(&mut self, finding: ServiceFinding, at: Timestamp) {
        let mut nodes = self.services.listed_nodes.clone();
        match finding {
            ServiceFinding::Listed(listing, shown) => {
                (self.services.listing, self.services.shown) = (Some(listing), shown);
                // A watch that works does not end, so no outcome would clear its last failure.
                self.clear_failure(Step::WatchServices, &Subject::Cluster);
            }
            ServiceFinding::Published(shown, listed) => {
                self.services.shown.retain(|name, _| !shown.contains_key(name));
                self.services.shown.extend(shown.into_iter().filter_map(|(name, digest)| Some((name, digest?))));
                nodes.extend(listed.iter().cloned());
                self.services.listed_nodes = listed;
            }
            ServiceFinding::Released => {
                self.services = ServiceFacts::default();
                self.clear_failure(Step::WatchServices, &Subject::Cluster);
            }
        }
        self.note_listing(nodes, at);
    }

    /// For nodes that were listed, or are now.
    fn note_listing(&mut self, nodes: impl IntoIterator<Item = NodeName>, at: Timestamp) {
        for name in nodes {
            let unlisted_at = (!self.is_listed(&name)).then_some(at);
            self.nodes.entry(name).and_modify(|facts| facts.balancer.unlisted_at = unlisted_at);
        }
    }

    pub fn note_failure(
        &mut self,
        step: Step,
        subject: Subject,
        kind: FailureKind,
        mut message: String,
        at: Timestamp,
    ) {
        let earlier = self.failures.remove(step, &subject);
        if self.failures.subjects() >= TOLD_IN_FULL {
            message.truncate(message.floor_char_boundary(SHORT_MESSAGE));
        }
        if earlier.is_none() {
            self.backoff.failed.remove(step, &subject);
        }
        self.backoff.note_failure(step, &subject);
        self.failures.insert(step, subject, Failure::after(earlier.as_ref(), kind, message, at));
    }

    pub fn clear_failure(&mut self, step: Step, subject: &Subject) {
        self.failures.remove(step, subject);
        self.backoff.failed.remove(step, subject);
    }

    /// A newer spec or credential may be the cure, so nothing waits out its back-off.
    pub fn retry_now(&mut self) {
        self.backoff = Backoff::default();
    }

    /// Drops what is known of things that the blueprint no longer has, which frees their names.
    pub fn prune(&mut self, blueprint: &Blueprint) {
        let nodes: BTreeMap<&NodeName, &Node> = blueprint.nodes().map(|(_, node)| (&node.name, node)).collect();
        self.nodes.retain(|name, facts| {
            let Some(node) = nodes.get(name) else { return false };
            // A long apply can report the end of an earlier node of the same name.
            facts.removal.released &= node.is_removing();
            true
        });
        let has_addon = |name: &AddonName| blueprint.addons.contains_key(name) || blueprint.polls.contains_key(name);
        let has_records = |stack: &StackId| blueprint.records().any(|(known, _)| known == stack);
        let surveyed = Vec::from_iter(blueprint.kubeadm().into_iter().flat_map(|cluster| cluster.engines.keys()));
        let stacks = blueprint.stacks();
        self.addons.retain(|name, _| has_addon(name));
        self.provisioned_at.retain(|stack, _| stacks.contains(stack));
        self.left_alone
            .retain(|stack, _| stacks.contains(stack) || has_records(stack) || blueprint.managed().is_some());
        self.pools.retain(|id, _| blueprint.pools().iter().any(|pool| pool.id == *id));
        self.records.retain(|stack, _| has_records(stack));
        self.engines.retain(|provider, _| surveyed.contains(&provider));
        if self.failures.is_empty() && self.backoff == Backoff::default() {
            return;
        }
        let unmade = blueprint.nodes().filter(|(_, node)| node.is_wanted() && self.of(node).machine.is_none());
        let growing: BTreeSet<&PoolId> = unmade.map(|(pool, _)| &pool.id).collect();
        let exists = |step: Step, subject: &Subject| match subject {
            Subject::Cluster => step != Step::SurveyEngines || !surveyed.is_empty(),
            Subject::Stack(stack) => stacks.contains(stack),
            Subject::Pool(pool) => growing.contains(pool),
            Subject::Records(stack) => has_records(stack),
            Subject::Node(name) => nodes.contains_key(name),
            Subject::Addon(name) => has_addon(name),
        };
        self.failures.retain(|step, subject, _| exists(step, subject));
        self.backoff.failed.retain(|step, subject, _| self.failures.get(step, subject).is_some());
        self.backoff.repeated.retain(|step, subject, _| exists(step, subject));
    }
}
