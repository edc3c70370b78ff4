//! 1,000 clusters of ten nodes, and 10,000. The workers are mocks that answer at once.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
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
use mongodb::bson::{Document, doc};
use serde_json::json;
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::DropGuard;

use super::{
    figure::{Figure, Series},
    usage::{CpuMeter, Program, database_writes},
};
use crate::{
    checks::{TIMEOUT, eventually, same, step},
    installation::Installation,
    manifest::Manifest,
    stand_ins::{Referee, replace_workers},
};

const FLEET: usize = 1000;
const LARGE_FLEET: usize = 10_000;
const WORKERS: usize = 9;
const CHANGES: usize = 200;
/// The manifest that is edited, and the one whose hosts always fail.
const EDITED: usize = 0;
const FAILING: usize = 99_999;
const FAILING_WORKERS: usize = 99;
/// The longest pause between two of the operator's looks at a manifest.
const REST: Duration = Duration::from_mins(10);
const SLICE: Duration = Duration::from_secs(10);
/// A drift check each minute, which is more than two cores can do for the whole fleet.
const CEASELESS_DRIFT_CHECKS: &str = "3";

pub async fn run(keelson: &Installation) -> Result<Vec<Figure>> {
    let mut fleet = Fleet::start(keelson).await?;
    let mut figures = vec![Figure::plain(fleet.time_changes("one cluster").await?)];
    figures.push(Figure::plain(fleet.grow_to(FLEET).await?));
    figures.push(Figure::never_above(&fleet.time_changes("1000 clusters").await?, 1000.0));
    figures.extend(fleet.rest().await?);
    fleet.add_failing().await?;
    figures.push(Figure::never_above(&fleet.time_changes("1000 and one that fails").await?, 1000.0));
    figures.push(Figure::never_above(&fleet.peak_memory().await?, 256.0));
    figures.extend(fleet.time_changes_among_drift_checks().await?);
    fleet.stop().await.map(|()| figures)
}

pub async fn size(keelson: &Installation) -> Result<Vec<Figure>> {
    let fleet = Fleet::start(keelson).await?;
    let small = fleet.grow_to(FLEET).await?;
    fleet.stop().await?;

    let fleet = Fleet::start(keelson).await?;
    let large = fleet.grow_to(LARGE_FLEET).await?;
    let operator = Program::of(keelson, "operator").await?.peak_mib()?;
    let figures = vec![
        Figure::at_most_times(&large, 11.0, &small),
        Figure::never_above(&fleet.peak_memory().await?, 256.0),
        Figure::plain(format!("the operator at its peak {operator:.0} MiB")),
    ];
    fleet.stop().await.map(|()| figures)
}

fn name(number: usize) -> String {
    format!("c{number:05}")
}

/// What the terraformers have claimed.
struct Claims {
    /// When they last claimed a task of the edited manifest.
    of_edited: watch::Sender<Instant>,
    of_others: AtomicUsize,
}

impl Referee for Claims {
    fn on_claim(&self, worker: Worker, task: &Task) {
        match worker {
            Worker::Terraformer if task.cluster.manifest.name == name(EDITED) => {
                self.of_edited.send_replace(Instant::now());
            }
            Worker::Terraformer => _ = self.of_others.fetch_add(1, Ordering::Relaxed),
            _ => {}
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
    claims: Arc<Claims>,
    workers: DropGuard,
}

impl<'a> Fleet<'a> {
    async fn start(keelson: &'a Installation) -> Result<Self> {
        let (template, secret) = Manifest::example()?;
        let claims = Arc::new(Claims { of_edited: watch::Sender::new(Instant::now()), of_others: 0.into() });
        keelson.up(None).await?;
        keelson.apply(&secret).await?;
        let workers = replace_workers(keelson, claims.clone()).await?;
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

    async fn grow_to(&self, count: usize) -> Result<Series> {
        let mut series = Series::new(format!("building {count} clusters"), "s");
        let cpu = CpuMeter::start(self.keelson).await?;
        series.add_aloud(self.build(1..count + 1).await?);
        step(&format!("CPU milliseconds for each cluster: {}", cpu.read(count as f64 / 1000.0)?));
        Ok(series)
    }

    /// A scrape is part of it, once the gauges have every cluster.
    async fn peak_memory(&self) -> Result<Series> {
        let clusters = self.keelson.database().await?.collection::<Document>("clusters");
        let count = clusters.estimated_document_count().await?;
        let has_all = async || {
            let page = self.keelson.metrics("manager").await?;
            let series = page.lines().filter(|line| line.starts_with("keelson_cluster_health{")).count();
            same("the clusters with a gauge", series as u64, count)
        };
        eventually("the census", has_all).await?;
        let mut series = Series::new("the manager at its peak", "MiB");
        series.add_aloud(Program::of(self.keelson, "manager").await?.peak_mib()?);
        Ok(series)
    }

    /// Every cluster falls due at once, as after an outage, and again each minute.
    async fn time_changes_among_drift_checks(&mut self) -> Result<[Figure; 2]> {
        self.keelson.restart_with("manager", "MANAGER_TICK_FOR_INFRA_REFRESH", CEASELESS_DRIFT_CHECKS).await?;
        self.workers = replace_workers(self.keelson, self.claims.clone()).await?;
        let checks = || self.claims.of_others.load(Ordering::Relaxed);
        let (before, clusters) = (checks(), self.keelson.database().await?.collection::<Document>("clusters"));
        clusters.update_many(doc! {}, doc! {"$set": {"due_at": 0i64}}).await?;
        eventually("drift checks", async || same("they run", checks() > before + FLEET / 10, true)).await?;
        let (before, started) = (checks(), Instant::now());
        let series = self.time_changes("1000 in a drift check").await?;
        let rate = (checks() - before) as f64 / started.elapsed().as_secs_f64();
        Ok([Figure::never_above(&series, 1000.0), Figure::plain(format!("meanwhile, {rate:.1} drift checks a second"))])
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
    async fn time_changes(&self, among: &str) -> Result<Series> {
        let mut series = Series::new(format!("a claim with {among}"), "ms");
        let only_edited = watcher::Config::default().fields(&format!("metadata.name={}", name(EDITED)));
        for _ in 0..CHANGES {
            for workers in [WORKERS + 1, WORKERS] {
                let (mut claims, started) = (self.claims.of_edited.subscribe(), Instant::now());
                self.apply(EDITED, workers).await?;
                if workers > WORKERS {
                    timeout(TIMEOUT, claims.changed()).await??;
                    series.add(claims.borrow().duration_since(started).as_secs_f64() * 1000.0);
                }
                self.await_ready([name(EDITED)].into(), only_edited.clone()).await?;
            }
        }
        step(&series.to_string());
        Ok(series)
    }

    async fn rest(&self) -> Result<Vec<Figure>> {
        step("at rest");
        let (database, minutes) = (self.keelson.database().await?, REST.as_secs_f64() / 60.0);
        let (cpu, mut counts) = (CpuMeter::start(self.keelson).await?, vec![database_writes(&database).await?]);
        for _ in 0..REST.as_secs() / SLICE.as_secs() {
            tokio::time::sleep(SLICE).await;
            counts.push(database_writes(&database).await?);
        }
        let slices = Vec::from_iter(counts.windows(2).map(|pair| pair[1] - pair[0]));
        let (writes, most) = (slices.iter().sum::<i64>() as f64 / minutes, slices.iter().max().unwrap_or(&0));
        let mut for_each = Series::new("at rest, writes a minute for each cluster", "");
        for_each.add(writes / FLEET as f64);
        Ok(vec![
            Figure::never_above(&for_each, 0.2),
            Figure::plain(format!("at rest, CPU seconds a minute: {}", cpu.read(minutes)?)),
            Figure::plain(format!("at rest, {writes:.0} database writes a minute, and at most {most} in {SLICE:?}")),
        ])
    }
}
