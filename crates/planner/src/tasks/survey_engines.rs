//! Asks Docker engines what they have room for. Placing a node asks for it.

use std::collections::{BTreeMap, BTreeSet};

use keelson_model::{
    infrastructure::TofuAction,
    placement::{EngineState, Resources},
    report::Finding,
    work::{Step, Worker},
};

use super::{
    context::AnyJob,
    kind::{Lock, TaskKind},
};

pub static TASK: TaskKind = TaskKind {
    is_routine: true,
    job: |context, work| context.for_tofu(work),
    expected,
    is_needed: |need| need.blueprint.kubeadm().is_some_and(|cluster| !cluster.engines.is_empty()),
    ..TaskKind::new(Step::SurveyEngines, Worker::Terraformer, Lock::TofuState)
};

/// Each engine is up and empty, and is limited only by the manifest.
fn expected(job: &AnyJob) -> Vec<Finding> {
    let Some(TofuAction::SurveyEngines(providers)) = job.tofu().map(|job| &job.action) else { return Vec::new() };
    let total = Resources { cpus: i64::MAX, memory_gb: i64::MAX };
    let state = EngineState::Up { runtimes: BTreeSet::new(), total, taken: Resources::default() };
    let survey = |engines: &BTreeMap<String, _>| engines.keys().map(|name| (name.clone(), state.clone())).collect();
    providers.iter().map(|(provider, engines)| Finding::Surveyed(provider.clone(), survey(engines))).collect()
}
