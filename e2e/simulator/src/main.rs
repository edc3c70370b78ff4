//! Runs seeds on every core, or replays one.

use std::{
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, anyhow, bail};
use keelson_simulator::{Options, simulate};

const USAGE: &str = "write: ./dev simulate [COUNT [FIRST_SEED]], or ./dev simulate --replay SEED";

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |text: &str| text.parse::<u64>().ok().context(USAGE);
    let passed = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--replay", seed] => {
            simulate(number(seed)?, Options { narrates: true, ..Options::default() }).map(|_| true)?
        }
        [] => run(1000, 0)?,
        [count] => run(number(count)?, 0)?,
        [count, first] => run(number(count)?, number(first)?)?,
        _ => bail!(USAGE),
    };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run(count: u64, first: u64) -> Result<bool> {
    let (started, end) = (Instant::now(), first.saturating_add(count));
    let [next, failed, steps, tasks, edits, faults, restores, resizes, rotations, reboots, adoptions] =
        [first, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0].map(AtomicU64::new);
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < end) {
            let outcome = std::panic::catch_unwind(|| simulate(seed, Options::default()));
            match outcome.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
                Ok(tally) => {
                    for (sum, part) in [
                        (&steps, tally.steps),
                        (&tasks, tally.tasks),
                        (&edits, tally.edits),
                        (&faults, tally.faults),
                        (&restores, tally.restores),
                        (&resizes, tally.resizes),
                        (&rotations, tally.rotations),
                        (&reboots, tally.reboots),
                        (&adoptions, tally.adoptions),
                    ] {
                        sum.fetch_add(part, Ordering::Relaxed);
                    }
                }
                Err(violation) => {
                    failed.fetch_add(1, Ordering::Relaxed);
                    println!("seed {seed}: {violation:#}");
                }
            }
        }
    };
    let threads = thread::available_parallelism()?.get();
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let [failed, steps, tasks, edits, faults, restores, resizes, rotations, reboots, adoptions] =
        [failed, steps, tasks, edits, faults, restores, resizes, rotations, reboots, adoptions]
            .map(AtomicU64::into_inner);
    let seconds = started.elapsed().as_secs();
    println!(
        "{count} seeds in {seconds} s, {failed} failed: {edits} edits, {restores} restores, {resizes} resizes, \
         {rotations} rotations, {reboots} reboots, {adoptions} adoptions, {faults} faults, {tasks} tasks, {steps} steps"
    );
    Ok(failed == 0)
}
