//! What workers last observed. A missing fact is unknown, never proof of absence.

pub mod claims;
mod node;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::node::{JumpKey, Machine, NodeFacts, Proof};
use crate::{
    Digest,
    addon::AddonFacts,
    blueprint::{Blueprint, Duty, Fate, Node, Origin},
    care::Snapshot,
    dns::Announcement,
    managed::{ManagedFacts, ManagedFinding},
    names::{AddonName, NodeName, PoolId, StackId},
    placement::Survey,
    report::{Finding, NodeFinding, Outcome, PoolFinding},
    work::{Step, Subject},
};

/// Further setbacks are cut short, so that a record fits its document when every one of 2,000 nodes fails.
const TOLD_IN_FULL: usize = 200;
const SHORT_MESSAGE: usize = 160;
/// A blocked drain is tried again every few seconds. In a longer gap nobody saw whether the budget still blocked it.
const LONGEST_GAP_IN_BUDGET: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub nodes: BTreeMap<NodeName, NodeFacts>,
    pub addons: BTreeMap<AddonName, AddonFacts>,
    pub pools: BTreeMap<PoolId, PoolFacts>,
    pub provisioned_at: BTreeMap<StackId, Timestamp>,
    pub records: BTreeMap<StackId, Dated<Announcement>>,
    /// Set once: from then on nodes only ever join.
    pub initialised: bool,
    pub initialised_at: Option<Timestamp>,
    /// Dates the last look at the cluster.
    pub dns_ready: Option<Dated<bool>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etcd_alarm: Option<EtcdAlarm>,
    pub probed_at: Option<Timestamp>,
    pub published: Option<Digest>,
    /// Oldest first.
    pub snapshots: Vec<Dated<Snapshot>>,
    /// Those that the bucket has lost, wholly or in part. They are listed again if they come back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_snapshots: Vec<Dated<Snapshot>>,
    /// The request of the last restore.
    pub restored: Option<Timestamp>,
    pub setbacks: Vec<Setback>,
    #[serde(skip_serializing_if = "ManagedFacts::is_unknown")]
    pub managed: ManagedFacts,
    /// By the name of each provider that has nodes to place.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub engines: BTreeMap<String, Dated<Survey>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dated<T> {
    pub value: T,
    pub at: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolFacts {
    pub ingress: Option<Digest>,
    pub commit: Option<String>,
}

/// A step that failed or was blocked, and has not succeeded since.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    pub step: Step,
    pub subject: Subject,
    /// The step works as it should, but something else stands in its way.
    pub blocked: bool,
    pub message: String,
    /// Since the spec last changed; 0 lets the next attempt start at once.
    pub attempts: u32,
    pub since: Timestamp,
    /// Since when every attempt has found that the host does not answer.
    pub unreachable_since: Option<Timestamp>,
    pub at: Timestamp,
    /// When the attempt before the last ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_at: Option<Timestamp>,
    /// Whether a disruption budget blocked the last attempt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub over_budget: bool,
    /// The time between attempts that a disruption budget blocked one after the other.
    #[serde(default, skip_serializing_if = "SignedDuration::is_zero")]
    pub time_over_budget: SignedDuration,
}

/// With either, etcd refuses every write and still answers reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EtcdAlarm {
    NoSpace,
    Corrupt,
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
    Upgrading,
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

    /// Where the node is reached from outside the mesh, and its SSH port.
    pub fn endpoint<'a>(&'a self, node: &'a Node) -> Option<(&'a str, u16)> {
        match &node.origin {
            Origin::Host(host) => Some((&host.ssh.endpoint, host.ssh.ssh_port)),
            Origin::Machine(_) => self.of(node).machine.as_ref().map(|machine| (&*machine.address, machine.ssh_port)),
        }
    }

    /// The key that a node's host must show, and that of its jump host. `None` before first contact.
    pub fn host_keys(&self, node: &Node) -> (Option<String>, Option<String>) {
        let (facts, host) = (self.of(node), node.host());
        let jump_key = host.and_then(|host| host.jump.as_ref()).and_then(|jump| {
            let pinned = facts.jump_key.as_ref().filter(|pinned| pinned.endpoint == jump.endpoint);
            jump.host_key.as_ref().or(pinned.map(|pinned| &pinned.key))
        });
        (host.and_then(|host| host.ssh.host_key.as_ref()).or(facts.host_key.as_ref()).cloned(), jump_key.cloned())
    }

    pub fn setback(&self, step: Step, subject: &Subject) -> Option<&Setback> {
        self.setbacks.iter().find(|setback| setback.step == step && setback.subject == *subject)
    }

    /// The oldest version among the nodes that could still be kept. `None` before the cluster is initialised.
    pub fn oldest_version(&self, blueprint: &Blueprint) -> Option<String> {
        let whole = blueprint.members().filter(|(_, node)| node.fate.is_whole());
        let oldest = whole.filter_map(|(_, node)| self.of(node).version.as_ref()).min().unwrap_or(&blueprint.version);
        self.initialised.then(|| oldest.to_string())
    }

    /// The addresses at which a load balancer serves.
    pub fn healthy_addresses<'a>(
        &'a self,
        blueprint: &'a Blueprint,
        balancer: &'a str,
    ) -> impl Iterator<Item = (&'a Node, &'a str)> {
        let serving =
            blueprint.balancer_nodes(balancer).filter(|node| node.fate.is_whole() && self.of(node).ready == Some(true));
        serving.filter_map(|node| Some((node, self.endpoint(node)?.0)))
    }

    pub fn stage(&self, node: &Node) -> Stage {
        let facts = self.of(node);
        match (node.fate, facts.ready) {
            (Fate::Retire(_), _) => Stage::Retiring,
            (Fate::LeaveEtcd | Fate::Remove, _) => Stage::Removing,
            _ if matches!(node.duty, Duty::Upgrading | Duty::Returning) => Stage::Upgrading,
            (Fate::Keep, Some(true)) => Stage::Ready,
            (Fate::Keep, Some(false)) => Stage::NotReady,
            _ if facts.joined => Stage::Starting,
            _ if facts.mesh_revision.is_some() => Stage::Joining,
            _ if facts.prepared.is_some() => Stage::Connecting,
            _ if self.endpoint(node).is_some() => Stage::Preparing,
            _ => Stage::Provisioning,
        }
    }

    /// The node whose machine, by this finding, is no longer the one that is known.
    pub fn tells_of_loss<'a>(&self, finding: &'a Finding) -> Option<&'a NodeName> {
        let Finding::Node(name, finding) = finding else { return None };
        let known = self.nodes.get(name)?.machine.as_ref()?;
        let is_lost = matches!(finding, NodeFinding::Machine(machine) if machine.id != known.id);
        (is_lost || *finding == NodeFinding::Vanished).then_some(name)
    }

    pub fn learn(&mut self, finding: Finding, at: Timestamp) {
        // Nothing that was true of a vanished machine holds for the one made in its place.
        if let Some(name) = self.tells_of_loss(&finding) {
            self.nodes.remove(name);
            self.setbacks.retain(|setback| setback.subject != name.into());
        }
        match finding {
            Finding::Node(name, finding) => {
                let facts = self.nodes.entry(name.clone()).or_default();
                let was_member = facts.joined;
                facts.learn(finding, at);
                if was_member && !facts.joined {
                    // These steps would never run again to clear them, and they hold up other nodes.
                    let subject = Subject::Node(name);
                    self.setbacks.retain(|setback| {
                        setback.subject != subject || !matches!(setback.step, Step::Upgrade | Step::Certify)
                    });
                }
            }
            Finding::Addon(name, finding) => self.addons.entry(name).or_default().learn(finding, at),
            Finding::Pool(pool, PoolFinding::Refused(message)) => {
                self.conclude(Step::Provision, Subject::Pool(pool), Outcome::Failed(message), at)
            }
            Finding::Pool(pool, PoolFinding::Opened(digest)) => {
                self.pools.entry(pool).or_default().ingress = Some(digest)
            }
            Finding::Pool(pool, PoolFinding::Pinned(commit)) => {
                self.pools.entry(pool).or_default().commit = Some(commit)
            }
            Finding::Announced(stack, value) => self.learn_announcement(stack, Dated { value, at }),
            Finding::Provisioned(stack) => drop(self.provisioned_at.insert(stack, at)),
            Finding::Initialised => (self.initialised, self.initialised_at) = (true, self.initialised_at.or(Some(at))),
            Finding::Probed => self.probed_at = Some(at),
            Finding::Published(digest) => self.published = Some(digest),
            Finding::Snapshot(value) => self.snapshots.push(Dated { value, at }),
            Finding::SnapshotsKept(names) => self.snapshots.retain(|snapshot| names.contains(&snapshot.value.name)),
            Finding::Restored(request) => {
                // What Kubernetes knew of the nodes has gone back in time.
                for facts in self.nodes.values_mut().filter(|facts| facts.balanced.is_none()) {
                    (facts.metadata, facts.ready, facts.silent_since, facts.drained_at) = (None, None, None, None);
                    facts.unregistered_at = None;
                    facts.claims = facts.claims.take().and_then(claims::Claims::after_restore);
                }
                self.addons.values_mut().for_each(|facts| facts.deployed = None);
                (self.restored, self.published) = (Some(request), None);
                self.retry_now();
            }
            Finding::DnsReady(value) => self.dns_ready = Some(Dated { value, at }),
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

    fn learn_announcement(&mut self, stack: StackId, new: Dated<Announcement>) {
        let (at, mut nodes) = (new.at, new.value.nodes.clone());
        nodes.extend(self.records.insert(stack, new).into_iter().flat_map(|old| old.value.nodes));
        for name in nodes {
            let unlisted_at = (!self.is_in_dns(&name)).then_some(at);
            self.nodes.entry(name).and_modify(|facts| facts.drained_at = unlisted_at);
        }
    }

    pub fn is_in_dns(&self, node: &NodeName) -> bool {
        self.records.values().any(|records| records.value.nodes.contains(node))
    }

    /// The name that the provider answers for.
    pub fn announced_name(&self, records: &StackId) -> Option<&String> {
        self.records.get(records)?.value.hostname.as_ref()
    }

    /// Forgets what a step is about to make untrue: a drain cordons a node, and labelling undoes that.
    pub fn begin(&mut self, step: Step, subject: &Subject) {
        if let Subject::Records(stack) = subject
            && self.announced_name(stack).is_none()
        {
            self.records.remove(stack);
        }
        let Subject::Node(name) = subject else { return };
        if step == Step::Prepare {
            let facts = self.nodes.entry(name.clone()).or_default();
            facts.open_attempts = facts.open_attempts.saturating_add(1);
        }
        match (step, self.nodes.get_mut(name)) {
            (Step::Drain, Some(facts)) => facts.metadata = None,
            (Step::Label, Some(facts)) => {
                facts.drained_at = None;
                facts.hooks.remove(&Step::BeforeRemoval);
                // A hook that is added later is for the nodes that join later.
                facts.hooks.insert(Step::AfterJoin);
                self.setbacks.retain(|setback| setback.step != Step::Drain || setback.subject != *subject);
            }
            _ => {}
        }
    }

    pub fn conclude(&mut self, step: Step, subject: Subject, outcome: Outcome, at: Timestamp) {
        if let (Step::Prepare, Subject::Node(name)) = (step, &subject) {
            self.nodes
                .entry(name.clone())
                .and_modify(|facts| facts.open_attempts = facts.open_attempts.saturating_sub(1));
        }
        let earlier = self.setbacks.iter().position(|setback| setback.step == step && setback.subject == subject);
        let earlier = earlier.map(|index| self.setbacks.remove(index));
        let unreachable_since = matches!(outcome, Outcome::Unreachable(_))
            .then(|| earlier.as_ref().and_then(|earlier| earlier.unreachable_since).unwrap_or(at));
        if matches!(step, Step::Prepare | Step::Connect) && unreachable_since.is_none() {
            // These two log in to the node alone, so any other outcome shows that its host answers.
            for other in self.setbacks.iter_mut().filter(|other| other.subject == subject) {
                other.unreachable_since = None;
            }
        }
        let over_budget = matches!(outcome, Outcome::OverBudget(_));
        let time_over_budget = earlier.as_ref().map_or(SignedDuration::ZERO, |earlier| {
            let gap = at.duration_since(earlier.at).clamp(SignedDuration::ZERO, LONGEST_GAP_IN_BUDGET);
            let counted = if over_budget && earlier.over_budget { gap } else { SignedDuration::ZERO };
            earlier.time_over_budget.saturating_add(counted)
        });
        let previous_at = earlier.as_ref().map(|earlier| earlier.at);
        let (attempts, since) = earlier.map_or((1, at), |earlier| (earlier.attempts.saturating_add(1), earlier.since));
        let (blocked, mut message) = match outcome {
            Outcome::Done => {
                // A task deploys whatever the add-on is when it is claimed.
                if matches!(step, Step::Deploy | Step::Inspect) {
                    self.setbacks.retain(|setback| setback.subject != subject || setback.step == Step::Poll);
                }
                if let (Step::BeforeJoin | Step::AfterJoin | Step::BeforeRemoval, Subject::Node(name)) = (step, subject)
                {
                    self.nodes.entry(name).or_default().hooks.insert(step);
                }
                return;
            }
            Outcome::Blocked(message) | Outcome::OverBudget(message) => (true, message),
            Outcome::Failed(message) | Outcome::Unreachable(message) => (false, message),
        };
        if self.setbacks.len() >= TOLD_IN_FULL {
            message.truncate(message.floor_char_boundary(SHORT_MESSAGE));
        }
        self.setbacks.push(Setback {
            step,
            subject,
            blocked,
            message,
            attempts,
            since,
            unreachable_since,
            at,
            previous_at,
            over_budget,
            time_over_budget,
        });
    }

    /// A newer spec or credential may be the cure, so nothing waits out its back-off.
    pub fn retry_now(&mut self) {
        for setback in &mut self.setbacks {
            setback.attempts = 0;
        }
    }

    /// Drops what is known of things that the blueprint no longer has, which frees their names.
    pub fn prune(&mut self, blueprint: &Blueprint) {
        let names: BTreeSet<&NodeName> = blueprint.nodes().map(|(_, node)| &node.name).collect();
        self.nodes.retain(|name, _| names.contains(name));
        // A long apply can report the end of an earlier node of the same name.
        for (_, node) in blueprint.nodes().filter(|(_, node)| node.fate != Fate::Remove) {
            self.nodes.get_mut(&node.name).into_iter().for_each(|facts| facts.released = false);
        }
        let has_addon = |name: &AddonName| blueprint.addons.contains_key(name) || blueprint.polls.contains_key(name);
        self.addons.retain(|name, _| has_addon(name));
        let stacks = blueprint.stacks();
        self.provisioned_at.retain(|stack, _| stacks.contains(stack));
        self.pools.retain(|id, _| blueprint.pools.iter().any(|pool| pool.id == *id));
        self.records.retain(|stack, _| blueprint.records.contains_key(stack));
        self.engines.retain(|provider, _| blueprint.engines.contains_key(provider));
        let unmade = blueprint.nodes().filter(|(_, node)| node.fate == Fate::Keep && self.of(node).machine.is_none());
        let growing: BTreeSet<&PoolId> = unmade.map(|(pool, _)| &pool.id).collect();
        self.setbacks.retain(|setback| match &setback.subject {
            Subject::Cluster => setback.step != Step::Survey || !blueprint.engines.is_empty(),
            Subject::Stack(stack) => stacks.contains(stack),
            Subject::Pool(pool) => growing.contains(pool),
            Subject::Records(stack) => blueprint.records.contains_key(stack),
            Subject::Node(name) => names.contains(name),
            Subject::Addon(name) => has_addon(name),
        });
    }
}
