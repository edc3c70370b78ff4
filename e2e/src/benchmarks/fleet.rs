//! 1,000 clusters of ten nodes, and 100. The workers are stand-ins that answer at once.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use keelson_crds::status::{READY, Status};
use keelson_model::{job::Target, work::Worker};
use keelson_worker::Task;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::DropGuard;

use super::{
    ROUNDS,
    figure::{Figure, Series},
    usage::{Program, database_writes},
};
use crate::{
    checks::{TIMEOUT, eventually, same, step},
    installation::Installation,
    manifest::Manifest,
    stand_ins::{Referee, replace_workers},
};

const LARGE: usize = 1000;
const SMALL: usize = 100;
const WORKERS: usize = 9;
/// In each round, so that a series has 200 in all.
const CHANGES: usize = 200usize.div_ceil(ROUNDS);
/// The manifest that is edited, and the one whose hosts always fail.
const EDITED: usize = 0;
const FAILING: usize = 9999;
const FAILING_WORKERS: usize = 99;
/// The longest pause between two of the operator's looks at a manifest.
const REST: Duration = Duration::from_mins(10);
const SLICE: Duration = Duration::from_secs(10);
const SERVERS: [&str; 6] = ["manager", "operator", "mongodb", "nats", "apiserver", "etcd"];

pub async fn run(keelson: &Installation) -> Result<Vec<Figure>> {
    let [mut large, mut small] = [LARGE, SMALL].map(|count| Series::new(format!("{count} clusters"), "s"));
    let [mut alone, mut among, mut beside_failure] = ["one cluster", "1000 clusters", "1000 and one that fails"]
        .map(|name| Series::new(format!("a claim with {name}"), "ms"));
    let (mut memory, mut figures) = (Series::new("the manager at its peak", "MiB"), Vec::new());
    for round in 1..=ROUNDS {
        let fleet = Fleet::start(keelson).await?;
        small.add_aloud(fleet.build(1..SMALL + 1).await?);
        fleet.stop().await?;

        let fleet = Fleet::start(keelson).await?;
        fleet.time_changes(&mut alone).await?;
        large.add_aloud(fleet.build(1..LARGE + 1).await?);
        fleet.time_changes(&mut among).await?;
        fleet.add_failing().await?;
        fleet.time_changes(&mut beside_failure).await?;
        if round == ROUNDS {
            figures = fleet.rest().await?;
        }
        memory.add_aloud(Program::of(keelson, "manager").await?.peak_mib()?);
        fleet.stop().await?;
    }
    figures.extend([
        Figure::plain(&alone),
        Figure::never_above(&beside_failure, 1000.0),
        Figure::never_above(&among, 1000.0),
        Figure::never_above(&memory, 256.0),
        Figure::at_most_times(&large, 11.0, &small),
    ]);
    Ok(figures)
}

fn name(number: usize) -> String {
    format!("c{number:04}")
}

/// Tells when a terraformer last claimed a task of the edited manifest.
struct Claims(watch::Sender<Instant>);

impl Referee for Claims {
    fn on_claim(&self, worker: Worker, task: &Task) {
        if worker == Worker::Terraformer && task.cluster.manifest.name == name(EDITED) {
            self.0.send_replace(Instant::now());
        }
    }

    fn judge(&self, _: &Target, task: &Task) -> Result<()> {
        ensure!(task.cluster.manifest.name != name(FAILING), "planted fault");
        Ok(())
    }
}

struct Fleet<'a> {
    keelson: &'a Installation,
    manifests: Api<DynamicObject>,
    template: Manifest,
    claims: watch::Sender<Instant>,
    workers: DropGuard,
}

impl<'a> Fleet<'a> {
    async fn start(keelson: &'a Installation) -> Result<Self> {
        let ((template, secret), claims) = (Manifest::example()?, watch::Sender::new(Instant::now()));
        keelson.up(None).await?;
        keelson.apply(&secret).await?;
        let workers = replace_workers(keelson, Arc::new(Claims(claims.clone()))).await?;
        let manifests = keelson_crds::manifests(&keelson.client().await?, Some("claudie"));
        let fleet = Self { keelson, manifests, template, claims, workers };
        // It also warms the stack, whose first cluster would otherwise weigh most on the small fleet.
        fleet.build(EDITED..1).await?;
        Ok(fleet)
    }

    async fn stop(self) -> Result<()> {
        drop(self.workers);
        self.keelson.down().await
    }

    async fn apply(&self, number: usize, workers: usize) -> Result<()> {
        let mut manifest = self.template.clone().with_workers(workers);
        manifest.0["metadata"]["name"] = json!(name(number));
        self.manifests.patch(&name(number), &PatchParams::apply("bench"), &Patch::Apply(manifest.0)).await?;
        Ok(())
    }

    async fn add_failing(&self) -> Result<()> {
        self.apply(FAILING, FAILING_WORKERS).await?;
        let has_failed =
            async || same("its state", Status::of(&self.manifests.get(&name(FAILING)).await?).state, "ERROR");
        eventually("the failing manifest fails", has_failed).await
    }

    /// Returns the seconds from the first manifest's creation until the last one is ready.
    async fn build(&self, numbers: Range<usize>) -> Result<f64> {
        let started = Instant::now();
        let applies = futures::stream::iter(numbers.clone()).map(|number| self.apply(number, WORKERS));
        tokio::try_join!(
            applies.buffer_unordered(4).try_collect::<()>(),
            self.await_ready(numbers.map(name).collect(), watcher::Config::default())
        )?;
        Ok(started.elapsed().as_secs_f64())
    }

    async fn await_ready(&self, mut awaited: BTreeSet<String>, config: watcher::Config) -> Result<()> {
        let mut changes = watcher(self.manifests.clone(), config).default_backoff().applied_objects().boxed();
        while !awaited.is_empty() {
            let change = timeout(TIMEOUT, changes.next()).await.ok().flatten();
            // The watch starts again by itself after an error.
            let Ok(manifest) = change.with_context(|| format!("{} manifests make no progress", awaited.len()))? else {
                continue;
            };
            let status = Status::of(&manifest);
            if status.observed_generation == manifest.metadata.generation && status.is(READY) {
                awaited.remove(&manifest.name_any());
            }
        }
        Ok(())
    }

    /// From the edit that adds a node until a terraformer has its task.
    async fn time_changes(&self, series: &mut Series) -> Result<()> {
        let only_edited = watcher::Config::default().fields(&format!("metadata.name={}", name(EDITED)));
        for _ in 0..CHANGES {
            for workers in [WORKERS + 1, WORKERS] {
                let (mut claims, started) = (self.claims.subscribe(), Instant::now());
                self.apply(EDITED, workers).await?;
                if workers > WORKERS {
                    timeout(TIMEOUT, claims.changed()).await??;
                    series.add(claims.borrow().duration_since(started).as_secs_f64() * 1000.0);
                }
                self.await_ready([name(EDITED)].into(), only_edited.clone()).await?;
            }
        }
        step(&series.to_string());
        Ok(())
    }

    async fn rest(&self) -> Result<Vec<Figure>> {
        step("at rest");
        let (database, minutes) = (self.keelson.database().await?, REST.as_secs_f64() / 60.0);
        let programs = futures::future::try_join_all(SERVERS.map(|server| Program::of(self.keelson, server))).await?;
        let cpu = || programs.iter().map(Program::cpu_seconds).collect::<Result<Vec<_>>>();
        let (before, mut counts) = (cpu()?, vec![database_writes(&database).await?]);
        for _ in 0..REST.as_secs() / SLICE.as_secs() {
            tokio::time::sleep(SLICE).await;
            counts.push(database_writes(&database).await?);
        }
        let used = SERVERS.iter().zip(before).zip(cpu()?);
        let used =
            Vec::from_iter(used.map(|((server, before), after)| format!("{server} {:.1}", (after - before) / minutes)));
        let slices = Vec::from_iter(counts.windows(2).map(|pair| pair[1] - pair[0]));
        let (writes, most) = (slices.iter().sum::<i64>() as f64 / minutes, slices.iter().max().unwrap_or(&0));
        let mut for_each = Series::new("at rest, writes a minute for each cluster", "");
        for_each.add(writes / LARGE as f64);
        Ok(vec![
            Figure::never_above(&for_each, 0.2),
            Figure::plain(format!("at rest, CPU seconds a minute: {}", used.join(", "))),
            Figure::plain(format!("at rest, {writes:.0} database writes a minute, and at most {most} in {SLICE:?}")),
        ])
    }
}
