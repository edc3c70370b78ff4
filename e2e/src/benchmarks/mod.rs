//! Each benchmark measures Keelson and its baseline in turn, several times over.

mod create;
mod delay;
mod figure;
mod fleet;
mod grow;
mod hosts;
mod plan;
mod preview;
mod usage;

use anyhow::{Context, Result};
use futures::FutureExt;

pub use self::figure::Figure;
use crate::Run;

const ROUNDS: usize = 3;

static BENCHMARKS: &[(&str, Run<Vec<Figure>>)] = &[
    ("create", |keelson| create::run(keelson).boxed_local()),
    ("handoff", |keelson| create::handoff(keelson).boxed_local()),
    ("hosts", |_| hosts::run().boxed_local()),
    ("grow", |keelson| grow::run(keelson).boxed_local()),
    ("fleet", |keelson| fleet::run(keelson).boxed_local()),
    ("size", |keelson| fleet::size(keelson).boxed_local()),
    ("plan", |_| async { plan::run() }.boxed_local()),
    ("preview", |_| async { preview::run() }.boxed_local()),
];

pub fn choose(names: &[String]) -> Result<Run<Vec<Figure>>> {
    let chosen = BENCHMARKS.iter().find(|(name, _)| names == [*name]).map(|(_, run)| *run);
    let known = Vec::from_iter(BENCHMARKS.iter().map(|(name, _)| *name)).join(", ");
    chosen.with_context(|| format!("name one benchmark: {known}"))
}
