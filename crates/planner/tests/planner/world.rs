//! A manifest to edit, and a cluster whose tasks succeed or fail as a test says.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use keelson_manifest::Spec;
use keelson_model::{
    addon::AddonFinding,
    blueprint::{Blueprint, KubeadmBlueprint, Node},
    failure::FailureKind,
    impact::Impact,
    inventory::Inventory,
    job::HostAction,
    names::NodeName,
    node_config::NodeConfig,
    patching::Updates,
    report::{Finding, NodeFinding, Outcome},
    spec::{ClusterSpec, Role},
    state::event::Event,
    wait::WaitReason,
    work::{Step, Subject, Work},
};
use keelson_planner::{
    Input, Intervals, Pace, Plan, Request, empty_blueprint, events, plan,
    preview::rehearsal::success_of,
    tasks::{self, JobContext, Lock, NoSecrets},
};
use serde_json::{Value, json};

pub const CONTROL: &str = "/nodePools/dynamic/0";
pub const COMPUTE: &str = "/nodePools/dynamic/1";
pub const RACK: &str = "/nodePools/static/0";
pub const CLUSTER: &str = "/kubernetes/clusters/0";
pub const REFRESH: SignedDuration = SignedDuration::from_mins(30);

pub const REPAIR: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Clone)]
pub struct Manifest(Value);

pub fn hosts(last_bytes: &[u8]) -> Value {
    last_bytes
        .iter()
        .map(|byte| json!({"endpoint": format!("192.0.2.{byte}"), "secretRef": {"name": "ssh", "namespace": "team"}}))
        .collect()
}

impl Manifest {
    /// One control node and two workers. The static pool `rack` is declared and unused.
    pub fn new() -> Self {
        let pool = |name, count| json!({"name": name, "providerSpec": {"name": "cloud", "region": "fsn1"}, "serverType": "small", "image": "ubuntu", "count": count});
        Self(json!({
            "providers": [{"name": "cloud", "providerType": "hetzner", "secretRef": {"name": "cloud", "namespace": "team"}}],
            "nodePools": {"dynamic": [pool("control", 1), pool("compute", 2)], "static": [{"name": "rack", "nodes": hosts(&[1, 2])}]},
            "kubernetes": {"clusters": [{
                "name": "Prod", "version": "1.34.3", "network": "192.168.2.0/24", "cni": "mesh", "storage": "none",
                "addons": {"metricsServer": {"enabled": false}},
                "pools": {"control": ["control"], "compute": ["compute"]},
            }]},
        }))
    }

    /// A GKE cluster with the pool `main`, and nothing else.
    pub fn managed() -> Self {
        let cluster = json!({
            "name": "web", "type": "gke", "provider": "cloud", "version": "1.34", "location": {"region": "europe-west1"},
            "network": {"name": "net", "subnet": "sub"}, "pools": [{"name": "main", "count": 2}],
        });
        let on_gcp = Self::new().set("/providers/0", "providerType", "gcp");
        Self(json!({"providers": on_gcp.0["providers"], "managedClusters": [cluster]}))
    }

    pub fn set(&self, object: &str, field: &str, value: impl Into<Value>) -> Self {
        let mut edited = self.clone();
        edited.0.pointer_mut(object).unwrap()[field] = value.into();
        edited
    }

    pub fn pools(&self, control: &[&str], compute: &[&str]) -> Self {
        self.set(CLUSTER, "pools", json!({"control": control, "compute": compute}))
    }

    /// With the load balancer `front`, of two nodes, which serves some of the roles `api` and `web`.
    pub fn balanced(&self, roles: &[&str]) -> Self {
        let role = |name, port, pool| json!({"name": name, "protocol": "tcp", "port": port, "targetPort": port, "targetPools": [pool]});
        let mut edited = self.set(
            "",
            "loadBalancers",
            json!({
                "roles": [role("api", 6443, "control"), role("web", 80, "compute")],
                "clusters": [{"name": "front", "roles": roles, "targetedK8s": "prod", "pools": ["edge"]}],
            }),
        );
        let edge = json!({"name": "edge", "providerSpec": {"name": "cloud", "region": "fsn1"}, "serverType": "small", "image": "ubuntu", "count": 2});
        edited.0["nodePools"]["dynamic"].as_array_mut().unwrap().push(edge);
        edited
    }

    pub fn spec(&self) -> Spec {
        let checked = keelson_manifest::check(&self.0);
        checked.spec.unwrap_or_else(|| panic!("{:#?}", checked.problems))
    }

    fn cluster(&self) -> ClusterSpec {
        ClusterSpec::all(&self.spec(), &[]).remove(0)
    }
}

pub struct World {
    pub spec: ClusterSpec,
    pub removal_requested: bool,
    pub blueprint: Blueprint,
    pub inventory: Inventory,
    pub active: Vec<Work>,
    pub now: Timestamp,
    /// Every task so far.
    pub log: Vec<Work>,
    pub events: Vec<Event>,
    /// Nothing is heard of these nodes, and every step on their hosts fails.
    pub dead: Vec<NodeName>,
    /// Their kubelets are silent, and their hosts answer.
    pub mute: Vec<NodeName>,
    /// Something that the planner does not know of, such as a mirror, has changed. Hosts with an older one need a restart.
    pub mirror: u8,
    /// The hosts that lack an update, which needs a reboot once it is installed.
    pub unpatched: BTreeMap<NodeName, Updates>,
    /// What each host's kubelet runs with.
    running: BTreeMap<String, (NodeConfig, u8)>,
    /// The nodes at work whose kubelets were restarted, in that order.
    pub restarts: Vec<NodeName>,
    seed: u64,
}

impl World {
    pub fn new(manifest: &Manifest) -> Self {
        let spec = manifest.cluster();
        let (blueprint, inventory) = (empty_blueprint(&spec, 7), Inventory::default());
        Self {
            spec,
            removal_requested: false,
            blueprint,
            inventory,
            active: vec![],
            now: Timestamp::UNIX_EPOCH,
            log: vec![],
            events: vec![],
            dead: vec![],
            mute: vec![],
            mirror: 0,
            unpatched: BTreeMap::new(),
            running: BTreeMap::new(),
            restarts: vec![],
            seed: 7,
        }
    }

    pub fn built(manifest: &Manifest) -> Self {
        let mut world = Self::new(manifest);
        world.settle();
        world.log.clear();
        // What was found during the build comes before whatever a test does next.
        world.now += SignedDuration::from_nanos(1);
        world
    }

    pub fn apply(&mut self, manifest: &Manifest) -> &mut Self {
        self.spec = manifest.cluster();
        self.inventory.retry_now();
        self
    }

    pub fn input(&self) -> Input<'_> {
        Input {
            spec: &self.spec,
            removal_requested: self.removal_requested,
            blueprint: &self.blueprint,
            inventory: &self.inventory,
            active: &self.active,
            request: None,
            pace: Pace::Budgeted,
            intervals: Intervals { recheck: SignedDuration::from_secs(15), refresh: REFRESH, repair: REPAIR },
            now: self.now,
            seed: self.seed,
        }
    }

    /// Plans once, and starts the tasks.
    pub fn plan(&mut self) -> Plan {
        self.plan_with(None)
    }

    /// Takes a request up, and starts no task.
    pub fn ask(&mut self, request: Request) {
        request.forget_outdated(&self.blueprint, &mut self.inventory);
        self.plan_with(Some(request));
    }

    fn plan_with(&mut self, request: Option<Request>) -> Plan {
        self.seed += 1;
        let input = Input { request: request.as_ref(), ..self.input() };
        let plan = plan(&input);
        let events = events::between(&input, &plan.blueprint);
        self.events.extend(events);
        assert!(plan.waits.iter().all(|wait| !wait.blocker.is_empty() && !wait.remedy.is_empty()), "{:?}", plan.waits);
        assert!(!reasons(&plan).contains(&WaitReason::PlanRefused), "{:?}", plan.waits);
        self.blueprint = plan.blueprint.clone();
        self.inventory.prune(&self.blueprint);
        self.dead.retain(|node| self.inventory.nodes.contains_key(node));
        if request.is_some() {
            return plan;
        }
        for position in plan.obsolete.iter().rev() {
            if tasks::of(self.active[*position].step).is_standing {
                self.active.remove(*position);
            }
        }
        plan.tasks.iter().for_each(|work| tasks::begin(&mut self.inventory, work));
        self.active.extend(plan.tasks.clone());
        self.log.extend(plan.tasks.clone());
        plan
    }

    /// Ends the running tasks, subject by subject.
    pub fn finish(&mut self, outcome: impl Fn(Step, &str) -> Outcome) {
        let (standing, ending) = self.active.drain(..).partition(|work| tasks::of(work.step).is_standing);
        self.active = standing;
        for Work { step, subjects } in ending {
            for subject in subjects {
                let is_on_dead_host = tasks::of(step).lock == Lock::Host
                    && step != Step::LeaveEtcd
                    && self.dead.iter().any(|node| subject == node.into());
                let outcome = if is_on_dead_host {
                    Outcome::Failed(FailureKind::Unreachable, "no route".into())
                } else {
                    outcome(step, &subject.to_string())
                };
                if outcome == Outcome::Done {
                    let awaits_restart = (step == Step::Prepare).then(|| self.restart_if_allowed(&subject)).flatten();
                    let findings = success_of(
                        &Work { step, subjects: [subject.clone()].into() },
                        &self.spec,
                        &self.blueprint,
                        &self.inventory,
                        self.now,
                    );
                    for finding in findings {
                        let finding = match finding {
                            Finding::Node(node, NodeFinding::Ready(_))
                                if self.dead.contains(&node) || self.mute.contains(&node) =>
                            {
                                Finding::Node(node, NodeFinding::Silent)
                            }
                            Finding::Node(node, NodeFinding::Updates(none)) => {
                                if step == Step::Patch {
                                    self.unpatched.insert(node.clone(), Updates { needs_reboot: true, ..none.clone() });
                                }
                                let updates = self.unpatched.get(&node).cloned().unwrap_or(none);
                                Finding::Node(node, NodeFinding::Updates(updates))
                            }
                            Finding::Node(node, rebooted @ NodeFinding::Rebooted(_)) => {
                                self.unpatched.remove(&node);
                                Finding::Node(node, rebooted)
                            }
                            finding => finding,
                        };
                        self.inventory.learn(finding, self.now);
                    }
                    awaits_restart.into_iter().for_each(|finding| self.inventory.learn(finding, self.now));
                }
                if let (Step::Deploy, Subject::Addon(name), Outcome::Failed(..)) = (step, &subject, &outcome) {
                    let tried = AddonFinding::Tried(self.blueprint.addons[name].content.digest());
                    self.inventory.learn(Finding::Addon(name.clone(), tried), self.now);
                    if matches!(outcome, Outcome::Failed(FailureKind::Blocked, _)) {
                        self.inventory.learn(Finding::Addon(name.clone(), AddonFinding::Applied), self.now);
                    }
                }
                tasks::conclude(&mut self.inventory, step, subject, outcome, self.now);
            }
        }
    }

    /// As a host does: it restarts its kubelet only if the job allows it, and says whether it has put that off.
    fn restart_if_allowed(&mut self, subject: &Subject) -> Option<Finding> {
        let Self { spec, blueprint, inventory, now, .. } = &*self;
        let context = JobContext { spec, blueprint, inventory, keyring: &NoSecrets::default(), now: *now };
        let work = Work { step: Step::Prepare, subjects: [subject.clone()].into() };
        let job = (tasks::of(Step::Prepare).job)(&context, &work).ok()?;
        let (HostAction::Prepare { configs, may_restart, .. }, [target]) = (job.host_action()?, job.targets()) else {
            return None;
        };
        let (node, wanted) = (target.login.node.clone(), (configs[&target.pool].value.clone(), self.mirror));
        let needs_restart = self.running.get(&target.incarnation).map_or(target.is_inherited, |(config, mirror)| {
            let config = NodeConfig { version: wanted.0.version.clone(), ..config.clone() };
            let is_kubelet = target.joined && target.role != Role::Balancer;
            is_kubelet && (config.impact_of(&wanted.0) == Impact::Restart || *mirror != wanted.1)
        });
        let awaits_restart = needs_restart && !may_restart.contains(&node);
        if !awaits_restart {
            self.running.insert(target.incarnation.clone(), wanted);
            self.restarts.extend(needs_restart.then(|| node.clone()));
        }
        Some(Finding::Node(node, NodeFinding::AwaitsRestart(awaits_restart)))
    }

    /// Plans and works until nothing more can be done without time passing.
    pub fn settle_with(&mut self, outcome: impl Fn(Step, &str) -> Outcome) -> Plan {
        for _ in 0..400 {
            self.finish(&outcome);
            let before = self.blueprint.clone();
            let plan = self.plan();
            if plan.tasks.is_empty() && plan.blueprint == before {
                return plan;
            }
        }
        panic!("the planner never comes to rest: {:#?}", self.log.last());
    }

    pub fn settle(&mut self) -> Plan {
        self.settle_with(|_, _| Outcome::Done)
    }

    /// Lets time pass, and does all that falls due.
    pub fn pass(&mut self, time: SignedDuration, outcome: impl Fn(Step, &str) -> Outcome) -> Plan {
        let end = self.now + time;
        loop {
            let plan = self.settle_with(&outcome);
            if self.now == end {
                return plan;
            }
            self.now = plan.wake_at.unwrap_or(end).min(end);
        }
    }

    /// Works until the cluster is ready, and shows it to `check` after each plan.
    pub fn watch(&mut self, mut check: impl FnMut(&Self)) {
        for _ in 0..400 {
            let phase = self.plan().phase;
            check(self);
            if phase == keelson_planner::Phase::Ready {
                return;
            }
            self.finish(done);
        }
        panic!("the cluster never gets ready: {:#?}", self.plan().waits);
    }

    pub fn find(&mut self, pool: &str, position: usize, finding: NodeFinding) {
        self.inventory.learn(Finding::Node(self.nodes(pool)[position].name.clone(), finding), self.now);
    }

    pub fn kill(&mut self, pool: &str, position: usize) {
        self.dead.push(self.nodes(pool)[position].name.clone());
    }

    /// Tells a node from its successor, which may get its name.
    pub fn incarnations(&self, pool: &str) -> Vec<String> {
        self.nodes(pool).iter().map(|node| node.incarnation.clone()).collect()
    }

    /// The story, with only these steps.
    pub fn story_of(&self, steps: &[Step]) -> Vec<String> {
        self.story()
            .into_iter()
            .zip(&self.log)
            .filter(|(_, work)| steps.contains(&work.step))
            .map(|(line, _)| line)
            .collect()
    }

    pub fn cluster(&self) -> &KubeadmBlueprint {
        self.blueprint.kubeadm().unwrap()
    }

    pub fn nodes(&self, pool: &str) -> Vec<&Node> {
        self.blueprint.nodes().filter(|(other, _)| other.name == pool).map(|(_, node)| node).collect()
    }

    /// The tasks so far, without the hashes in their names.
    pub fn story(&self) -> Vec<String> {
        let plain = |name: String| match name.split('-').collect::<Vec<_>>()[..] {
            [pool @ ("control" | "compute" | "edge"), _, index] => format!("{pool}-{index}"),
            _ if name.starts_with("the machines") => "machines".to_owned(),
            _ => name,
        };
        let subjects =
            |work: &Work| work.subjects.iter().map(|subject| plain(subject.to_string())).collect::<Vec<_>>().join(" ");
        self.log.iter().map(|work| format!("{} {}", work.step, subjects(work))).collect()
    }

    pub fn count(&self, step: Step) -> usize {
        self.log.iter().filter(|work| work.step == step).count()
    }
}

pub fn done(_: Step, _: &str) -> Outcome {
    Outcome::Done
}

pub fn failing(step: Step, ending: &'static str) -> impl Fn(Step, &str) -> Outcome {
    move |other, subject| {
        if other == step && subject.ends_with(ending) {
            Outcome::Failed(FailureKind::Other, "broken".into())
        } else {
            Outcome::Done
        }
    }
}

pub fn reasons(plan: &Plan) -> Vec<WaitReason> {
    let mut reasons: Vec<_> = plan.waits.iter().map(|wait| wait.reason).collect();
    reasons.sort();
    reasons.dedup();
    reasons
}
