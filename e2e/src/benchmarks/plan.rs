//! The planner on 2,000 nodes and on 200.

use std::{hint::black_box, time::Instant};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use keelson_manifest::Spec;
use keelson_model::{
    blueprint::Blueprint,
    failure::FailureKind,
    inventory::Inventory,
    report::{Finding, NodeFinding, Outcome},
    spec::{ClusterSpec, Role},
    work::{Step, Work},
};
use keelson_planner::{
    Input, Intervals, Pace, Phase, Plan, empty_blueprint, plan,
    preview::rehearsal::{rehearse, success_of},
    tasks,
};
use peak_alloc::PeakAlloc;
use serde_json::json;

use super::figure::{Figure, Series};
use crate::{checks::same, manifest::Manifest};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

pub const SIZES: [usize; 2] = [2000, 200];
const ROUNDS: usize = 51;
const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const POOLS: usize = 10;
pub const TARGET: f64 = 12.0;
const STATES: [&str; 4] = ["new", "at rest", "every pool replaced", "an upgrade in which a quarter fails"];

#[derive(Clone)]
struct State {
    spec: ClusterSpec,
    blueprint: Blueprint,
    inventory: Inventory,
    active: Vec<Work>,
}

pub fn run() -> Result<Vec<Figure>> {
    let (large, small) = (states(SIZES[0])?, states(SIZES[1])?);
    let mut figures = Vec::new();
    for ((name, large), small) in STATES.into_iter().zip(&large).zip(&small) {
        let series = |unit| SIZES.map(|nodes| Series::new(format!("{nodes} nodes, {name}"), unit));
        let (mut times, mut memory) = (series("ms"), series("MiB"));
        for _ in 0..ROUNDS {
            for ((state, times), memory) in [large, small].into_iter().zip(&mut times).zip(&mut memory) {
                HEAP.reset_peak_usage();
                let (before, started) = (HEAP.current_usage(), Instant::now());
                black_box(plan(&state.input()));
                times.add(started.elapsed().as_secs_f64() * 1000.0);
                memory.add(HEAP.peak_usage().saturating_sub(before) as f64 / f64::from(1 << 20));
            }
        }
        figures.extend([times, memory].map(|[large, small]| Figure::at_most_times(&large, TARGET, &small)));
    }
    Ok(figures)
}

/// In the order of `STATES`.
fn states(nodes: usize) -> Result<[State; 4]> {
    let mut upgraded = manifest(nodes, "first")?;
    let (first, second) = (spec(&upgraded)?, spec(&manifest(nodes, "second")?)?);
    upgraded.cluster()["version"] = json!("1.35");
    let (empty, mut inventory) = (empty_blueprint(&first, 1), Inventory::default());
    let built = rehearse(&first, false, &empty, &mut inventory, 1);
    same("the rehearsed cluster", (built.phase, built.blueprint.nodes().count()), (Phase::Ready, nodes))?;
    let at_rest = State { spec: first, blueprint: built.blueprint, inventory, active: Vec::new() };
    Ok([
        State { blueprint: empty, inventory: Inventory::default(), ..at_rest.clone() },
        at_rest.clone(),
        State { spec: second, ..at_rest.clone() },
        failing_upgrade(State { spec: spec(&upgraded)?, ..at_rest })?,
    ])
}

/// The control plane is upgraded and the first workers are drained, when every fourth node falls silent.
fn failing_upgrade(mut state: State) -> Result<State> {
    let is_rolling =
        |blueprint: &Blueprint| blueprint.nodes().any(|(pool, node)| pool.role == Role::Compute && node.is_upgrading());
    for round in 0.. {
        ensure!(round < 200, "the upgrade never reaches the workers");
        let Plan { blueprint, tasks: planned, .. } = plan(&state.input());
        state.blueprint = blueprint;
        if is_rolling(&state.blueprint) {
            state.active = planned;
            break;
        }
        for work in planned {
            tasks::begin(&mut state.inventory, &work);
            let findings = success_of(&work, &state.spec, &state.blueprint, &state.inventory, NOW);
            findings.into_iter().for_each(|finding| state.inventory.learn(finding, NOW));
            for subject in work.subjects {
                tasks::conclude(&mut state.inventory, work.step, subject, Outcome::Done, NOW);
            }
        }
    }
    for (_, node) in state.blueprint.nodes().skip(3).step_by(4) {
        state.inventory.learn(Finding::Node(node.name.clone(), NodeFinding::Silent), NOW);
        for step in [Step::Prepare, Step::Connect] {
            let failure = Outcome::Failed(FailureKind::Unreachable, "no route to the host".into());
            tasks::conclude(&mut state.inventory, step, node.subject(), failure, NOW);
        }
    }
    let next = plan(&state.input());
    ensure!(next.waits.len() >= state.blueprint.nodes().count() / 4, "the plan has only {} waits", next.waits.len());
    state.blueprint = next.blueprint;
    state.active.extend(next.tasks);
    Ok(state)
}

fn spec(manifest: &Manifest) -> Result<ClusterSpec> {
    ClusterSpec::all(&checked(manifest)?, &[]).pop().context("the manifest has no cluster")
}

pub fn manifest(nodes: usize, image: &str) -> Result<Manifest> {
    let mut manifest = Manifest::example()?.0.with_image(image).with_workers(nodes / POOLS - 3);
    manifest.control()["count"] = json!(3);
    let names = Vec::from_iter((1..POOLS).map(|number| format!("pool{number}")));
    names.iter().for_each(|name| manifest.add_pool(name)["count"] = json!(nodes / POOLS));
    manifest.cluster()["pools"]["compute"] = names.into_iter().chain(["compute".to_owned()]).collect();
    manifest.cluster()["network"] = json!("10.77.0.0/19");
    manifest.cluster()["podCidr"] = json!("10.128.0.0/11");
    Ok(manifest)
}

pub fn checked(manifest: &Manifest) -> Result<Spec> {
    let checked = keelson_manifest::check(&manifest.0["spec"]);
    let errors = Vec::from_iter(checked.errors().map(ToString::to_string));
    checked.spec.filter(|_| errors.is_empty()).with_context(|| format!("the manifest is refused: {errors:?}"))
}

impl State {
    fn input(&self) -> Input<'_> {
        let Self { spec, blueprint, inventory, active } = self;
        let minutes = SignedDuration::from_mins;
        let intervals = Intervals { recheck: minutes(1), refresh: minutes(30), repair: minutes(10) };
        Input {
            spec,
            removal_requested: false,
            blueprint,
            inventory,
            active,
            request: None,
            pace: Pace::Budgeted,
            intervals,
            now: NOW,
            seed: 2,
        }
    }
}
