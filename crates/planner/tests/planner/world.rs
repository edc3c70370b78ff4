//! A manifest to edit, and a cluster whose tasks succeed or fail as a test says.

use jiff::{SignedDuration, Timestamp};
use keelson_manifest::Spec;
use keelson_model::{
    blueprint::{Blueprint, Node},
    inventory::Inventory,
    report::Outcome,
    spec::ClusterSpec,
    work::{Step, WaitReason, Work},
};
use keelson_planner::{Input, Intervals, Plan, empty_blueprint, plan, rehearsal::success_of};
use serde_json::{Value, json};

pub const CONTROL: &str = "/nodePools/dynamic/0";
pub const COMPUTE: &str = "/nodePools/dynamic/1";
pub const RACK: &str = "/nodePools/static/0";
pub const CLUSTER: &str = "/kubernetes/clusters/0";
pub const REFRESH: SignedDuration = SignedDuration::from_mins(30);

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
                "pools": {"control": ["control"], "compute": ["compute"]},
            }]},
        }))
    }

    pub fn set(&self, object: &str, field: &str, value: impl Into<Value>) -> Self {
        let mut edited = self.clone();
        edited.0.pointer_mut(object).unwrap()[field] = value.into();
        edited
    }

    pub fn pools(&self, control: &[&str], compute: &[&str]) -> Self {
        self.set(CLUSTER, "pools", json!({"control": control, "compute": compute}))
    }

    pub fn spec(&self) -> Spec {
        let checked = keelson_manifest::check(&self.0);
        checked.spec.unwrap_or_else(|| panic!("{:#?}", checked.problems))
    }

    fn cluster(&self) -> ClusterSpec {
        ClusterSpec::all(&self.spec()).remove(0)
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
            seed: 7,
        }
    }

    pub fn built(manifest: &Manifest) -> Self {
        let mut world = Self::new(manifest);
        world.settle();
        world.log.clear();
        world
    }

    pub fn apply(&mut self, manifest: &Manifest) -> &mut Self {
        self.spec = manifest.cluster();
        self.inventory.retry_now();
        self
    }

    /// Plans once, and starts the tasks.
    pub fn plan(&mut self) -> Plan {
        self.seed += 1;
        let plan = plan(&Input {
            spec: &self.spec,
            removal_requested: self.removal_requested,
            blueprint: &self.blueprint,
            inventory: &self.inventory,
            active: &self.active,
            intervals: Intervals { recheck: SignedDuration::from_secs(15), refresh: REFRESH },
            now: self.now,
            seed: self.seed,
        });
        self.blueprint = plan.blueprint.clone();
        self.inventory.prune(&self.blueprint);
        for work in &plan.tasks {
            work.subjects.iter().for_each(|subject| self.inventory.begin(work.step, subject));
        }
        self.active.extend(plan.tasks.clone());
        self.log.extend(plan.tasks.clone());
        plan
    }

    /// Ends the running tasks, subject by subject.
    pub fn finish(&mut self, outcome: impl Fn(Step, &str) -> Outcome) {
        for Work { step, subjects } in std::mem::take(&mut self.active) {
            for subject in subjects {
                let outcome = outcome(step, &subject.to_string());
                if outcome == Outcome::Done {
                    let findings = success_of(
                        &Work { step, subjects: [subject.clone()].into() },
                        &self.blueprint,
                        &self.inventory,
                    );
                    findings.into_iter().for_each(|finding| self.inventory.learn(finding, self.now));
                }
                self.inventory.conclude(step, subject, outcome, self.now);
            }
        }
    }

    /// Plans and works until nothing more can be done without time passing.
    pub fn settle_with(&mut self, outcome: impl Fn(Step, &str) -> Outcome) -> Plan {
        for _ in 0..200 {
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

    pub fn nodes(&self, pool: &str) -> Vec<&Node> {
        self.blueprint.nodes().filter(|(other, _)| other.name == pool).map(|(_, node)| node).collect()
    }

    /// The tasks so far, without the hashes in their names.
    pub fn story(&self) -> Vec<String> {
        let plain = |name: String| match name.split('-').collect::<Vec<_>>()[..] {
            [pool @ ("control" | "compute"), _, index] => format!("{pool}-{index}"),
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

pub fn failing(step: Step, ending: &'static str) -> impl Fn(Step, &str) -> Outcome {
    move |other, subject| {
        if other == step && subject.ends_with(ending) { Outcome::Failed("broken".into()) } else { Outcome::Done }
    }
}

pub fn reasons(plan: &Plan) -> Vec<WaitReason> {
    let mut reasons: Vec<_> = plan.waits.iter().map(|wait| wait.reason).collect();
    reasons.sort();
    reasons.dedup();
    reasons
}
