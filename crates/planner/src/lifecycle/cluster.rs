//! The steps that concern no single node.

use jiff::SignedDuration;
use keelson_model::{
    blueprint::Fate,
    inventory::EtcdAlarm,
    spec::Role,
    work::{Step, Subject, WaitReason},
};

use super::Pass;
use crate::{addons, balancers, death, dns, firewall, retirement};

const REFRESH_WHILE_FAILING: SignedDuration = SignedDuration::from_mins(2);

impl Pass<'_, '_> {
    pub(super) fn tend_cluster(&mut self, has_reached_goal: bool) {
        if !self.blueprint.destroying {
            self.probe();
            let is_reachable = !self.gateways.is_empty() && self.inventory.initialised;
            addons::tend(self.spec, self.blueprint, self.inventory, is_reachable, self.schedule);
            if is_reachable {
                self.observe();
                self.snapshot(has_reached_goal);
                if !balancers::is_published(self.blueprint, self.inventory) {
                    self.schedule.want_alone(Step::Publish, Subject::Cluster);
                }
            } else if self.inventory.initialised && self.blueprint.restore().is_none() {
                let way_out =
                    "run `keelson etcd restore`, or delete the cluster; it is never initialised a second time";
                self.schedule.wait(Subject::Cluster, WaitReason::ControlPlaneLost, "no control node is left", way_out);
            }
        }
        self.provision();
        dns::announce(self.blueprint, self.inventory, self.schedule);
    }

    fn provision(&mut self) {
        let (blueprint, inventory) = (self.blueprint, self.inventory);
        for pool in &blueprint.pools {
            let unmade = pool.nodes.iter().filter(|node| node.fate == Fate::Keep && inventory.endpoint(node).is_none());
            let growing = Vec::from_iter(unmade.filter_map(|node| pool.stack_of(node)));
            // A pool that was refused backs off by itself, so the others of its stack go on.
            if !growing.is_empty() && self.schedule.may_try(Step::Provision, &Subject::Pool(pool.id.clone())) {
                self.unfinished_stacks.extend(growing);
            }
            if !(blueprint.destroying || firewall::is_current(blueprint, inventory, pool)) {
                self.unfinished_stacks.extend(pool.stacks());
            }
        }
        let mut refresh = self.schedule.intervals().refresh;
        // A machine that does not answer may have vanished or changed its address.
        if self.schedule.is_failing() {
            refresh = refresh.min(REFRESH_WHILE_FAILING);
        }
        for stack in blueprint.stacks() {
            let checked_at = self.inventory.provisioned_at.get(stack).filter(|_| !self.blueprint.destroying);
            if self.unfinished_stacks.contains(stack)
                || checked_at.is_some_and(|at| self.schedule.has_passed(*at, refresh))
            {
                let mut nodes = blueprint.nodes().filter(|(pool, node)| pool.stack_of(node) == Some(stack));
                match nodes.all(|(_, node)| node.fate == Fate::Remove) {
                    true => self.schedule.want_deletion(Step::Provision, Subject::Stack(stack.clone())),
                    false => drop(self.schedule.want_alone(Step::Provision, Subject::Stack(stack.clone()))),
                }
            }
        }
    }

    fn observe(&mut self) {
        let (unseen, mut unready) = self.survey(false);
        let last = self.inventory.dns_ready.as_ref();
        if last.is_some_and(|dns| !dns.value) {
            unready = true;
            let way_out = "see `kubectl -n kube-system describe pods -l k8s-app=kube-dns` in the cluster";
            self.schedule.wait(Subject::Cluster, WaitReason::DnsNotReady, "no CoreDNS pod is ready", way_out);
        }
        if let Some(alarm) = self.inventory.etcd_alarm {
            unready = true;
            let (name, way_out) = match alarm {
                EtcdAlarm::NoSpace => (
                    "NOSPACE",
                    "on a control node, run `etcdctl compact`, `etcdctl defrag --cluster` and `etcdctl alarm disarm`",
                ),
                EtcdAlarm::Corrupt => ("CORRUPT", "run `keelson etcd restore` with a snapshot from before the alarm"),
            };
            let blocker = format!("etcd has the alarm {name}, and refuses every write");
            self.schedule.wait(Subject::Cluster, WaitReason::EtcdAlarm, blocker, way_out);
        }
        // Only a look can end the wait of a node that stays for its volumes.
        unready |= self.blueprint.nodes().any(|(pool, node)| {
            !matches!(node.fate, Fate::Keep | Fate::Remove) && retirement::may_hold_data(pool, node, self.inventory)
        });
        self.look(Step::Observe, last.map(|last| last.at), unseen, unready);
    }

    fn probe(&mut self) {
        if self.inventory.nodes.values().any(|facts| facts.balanced.is_some()) {
            let (unseen, unready) = self.survey(true);
            self.look(Step::Probe, self.inventory.probed_at, unseen, unready);
        }
    }

    fn look(&mut self, step: Step, last: Option<jiff::Timestamp>, unseen: bool, unready: bool) {
        let intervals = self.schedule.intervals();
        let interval = if unready { intervals.recheck } else { intervals.watch() };
        // The result of the first look may have been cut before its end.
        let has_begun = || self.inventory.nodes.values().any(|facts| facts.ready.is_some());
        if unseen || last.map_or_else(has_begun, |last| self.schedule.has_passed(last, interval)) {
            self.schedule.want_alone(step, Subject::Cluster);
        }
    }

    /// Whether any node of that kind has not been seen since it started, and whether any is not ready.
    fn survey(&mut self, of_balancers: bool) -> (bool, bool) {
        let (mut unseen, mut unready) = (false, false);
        for (_, node) in self.blueprint.nodes().filter(|(pool, _)| (pool.role == Role::Balancer) == of_balancers) {
            let facts = self.inventory.of(node);
            unseen |= node.fate.is_whole()
                && facts.joined
                && (of_balancers || facts.metadata.is_some())
                && facts.ready.is_none();
            unready |= node.fate.is_whole() && facts.ready == Some(false);
            if node.fate == Fate::Keep && facts.ready == Some(false) {
                let (blocker, way_out) = match of_balancers {
                    true => (
                        "its load balancer does not answer",
                        format!("see `keelson ssh {} systemctl --failed`", node.name),
                    ),
                    false if facts.unregistered_at.is_some() => (
                        "Kubernetes has no Node of its name",
                        "wait; Keelson restarts its kubelet, which registers it again".to_owned(),
                    ),
                    false if facts.silent_since.is_some() && death::unreachable(node, self.inventory).is_none() => (
                        "its kubelet is silent, and a machine is replaced only if SSH is silent too",
                        format!("see `keelson ssh {} journalctl -u kubelet`", node.name),
                    ),
                    false => (
                        "Kubernetes reports it as not ready",
                        format!("see `kubectl describe node {}` in the cluster", node.name),
                    ),
                };
                self.schedule.wait((&node.name).into(), WaitReason::NodeNotReady, blocker, way_out);
            }
        }
        (unseen, unready)
    }

    /// None while a restore is asked for: it could push out the very snapshot.
    fn snapshot(&mut self, has_reached_goal: bool) {
        let (blueprint, last) = (self.blueprint, self.inventory.snapshots.last());
        if blueprint.care.snapshots_kept == 0 || blueprint.restore().is_some() {
            return;
        }
        let is_asked = blueprint.upgrade_asked_at.is_some()
            || blueprint.requests.snapshot > last.and_then(|last| last.value.request);
        let is_first = last.is_none() && has_reached_goal;
        let since = last.map(|last| last.at).or(self.inventory.initialised_at);
        if is_asked
            || is_first
            || since.is_some_and(|since| self.schedule.has_passed(since, blueprint.care.snapshot_every))
        {
            self.schedule.want_alone(Step::Snapshot, Subject::Cluster);
        }
    }
}
