//! Scenarios that use Keelson as a user does, through `kubectl` and `keelson`, on the Compose stack.
//!
//! They look behind the scenes, at containers, records and state objects, only to check.

mod air_gap;
mod backstage;
mod benchmarks;
mod checks;
mod client;
mod cloud_rig;
mod cluster;
mod collector;
mod depot;
mod etcd;
mod hosts;
mod installation;
mod live;
mod manifest;
mod modules;
mod moto;
mod procedures;
mod progress;
mod scenarios;
mod stand_ins;

use std::{cell::RefCell, collections::VecDeque, process::ExitCode, time::Instant};

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{installation::Installation, scenarios::Scenario};

type Run<T> = fn(&Installation) -> futures::future::LocalBoxFuture<'_, Result<T>>;

#[tokio::main]
async fn main() -> ExitCode {
    match run(&std::env::args().skip(1).collect::<Vec<_>>()).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(names: &[String]) -> Result<bool> {
    if let Some(("live", provider)) = names.split_first().map(|(first, rest)| (&**first, rest)) {
        return live::run(provider).await.map(|()| true);
    }
    // Made once, so that a signal during a clean-up is not lost.
    let mut signals = listen()?;
    if let Some(("bench", names)) = names.split_first().map(|(first, rest)| (&**first, rest)) {
        let figures = play(benchmarks::choose(names)?, &mut signals).await??;
        figures.iter().for_each(|figure| println!("{figure}"));
        return Ok(figures.iter().all(benchmarks::Figure::holds));
    }
    let chosen = scenarios::choose(names)?;
    let queue = RefCell::new(VecDeque::from(chosen.clone()));
    // The core scenarios are small enough to run in pairs. The second lane starts with the last, which is the longest.
    let second_lane = async {
        let mut signals = listen()?;
        play_each(|| (names == ["core"]).then(|| queue.borrow_mut().pop_back()).flatten(), &mut signals).await
    };
    let (first, second) = tokio::join!(play_each(|| queue.borrow_mut().pop_front(), &mut signals), second_lane);
    let failed = first? + second?;
    println!("scenarios: {} passed, {failed} failed", chosen.len() - failed);
    Ok(failed == 0)
}

fn listen() -> Result<[Signal; 2]> {
    Ok([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?])
}

/// Returns how many have failed.
async fn play_each(next: impl Fn() -> Option<&'static Scenario>, signals: &mut [Signal; 2]) -> Result<usize> {
    let mut failed = 0;
    while let Some(scenario) = next() {
        let started = Instant::now();
        eprintln!("== {}", scenario.name);
        let outcome = play(scenario.run, signals).await?;
        let seconds = started.elapsed().as_secs();
        match outcome {
            Ok(()) => eprintln!("== {} passed in {seconds} s", scenario.name),
            Err(error) => {
                failed += 1;
                eprintln!("== {} FAILED after {seconds} s: {error:#}", scenario.name);
            }
        }
    }
    Ok(failed)
}

/// Each scenario gets a stack of its own. The outer error is an interruption.
async fn play<T>(run: Run<T>, [interrupt, terminate]: &mut [Signal; 2]) -> Result<Result<T>> {
    let installation = Installation::new()?;
    let outcome = tokio::select! {
        outcome = run(&installation) => Some(outcome),
        _ = interrupt.recv() => None,
        _ = terminate.recv() => None,
    };
    if matches!(outcome, Some(Err(_))) {
        installation.print_diagnostics().await;
    }
    let removal = installation.down().await;
    let Some(outcome) = outcome else { bail!("interrupted") };
    Ok(outcome.and_then(|outcome| removal.map(|()| outcome)))
}
