//! `keelson status`.

pub mod bundles;
pub mod fleet;
mod screen;
mod timeline;
mod view;

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::{
    StreamExt,
    future::Either,
    stream::{self, BoxStream},
};
use keelson_model::overview::ClusterHealth;
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher},
};
use serde::Serialize;

use self::{bundles::BundleView, view::Line};
pub use self::{screen::Screen, view::View};
use crate::{
    management::{Denied, Management},
    output::{self, Format},
};

#[derive(Args)]
pub struct Options {
    /// Only this InputManifest, or the one with this cluster
    name: Option<String>,
    /// Keep showing changes until interrupted
    #[arg(short, long)]
    watch: bool,
    /// Exit with 2 while something is under way or not known, and with 3 if something is degraded or failing
    #[arg(long, conflicts_with_all = ["watch", "timeline"])]
    exit_code: bool,
    /// Show a line for each cluster of every namespace, and the nodes only of those that need attention
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Draw where this cluster's last change spent its time
    #[arg(long, value_name = "CLUSTER", conflicts_with_all = ["name", "watch", "all_namespaces"])]
    timeline: Option<String>,
    /// Print data instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shown {
    items: Vec<View>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unready_bundles: Vec<BundleView>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Every manifest with its nodes.
    Nodes,
    /// A line for each cluster, and then the manifests that are not simply ready.
    Fleet,
}

impl Layout {
    fn lines(self, views: &[View], bundles: &[BundleView]) -> Vec<Line> {
        let has_table = self == Self::Fleet && !views.is_empty();
        let mut lines = if has_table { fleet::table(&fleet::rows(views, jiff::Timestamp::now())) } else { Vec::new() };
        let needs_attention = |view: &&View| view.health() < ClusterHealth::Paused || !view.status.warnings.is_empty();
        let detailed = views.iter().filter(|view| self == Self::Nodes || needs_attention(view));
        let mut details = detailed.flat_map(View::lines).chain(bundles.iter().flat_map(BundleView::lines)).peekable();
        lines.extend((has_table && details.peek().is_some()).then(|| view::line(String::new())));
        lines.extend(details);
        lines
    }
}

impl Shown {
    fn exit_code(&self) -> ExitCode {
        let of_bundle =
            |bundle: &BundleView| if bundle.is_failing() { ClusterHealth::Failing } else { ClusterHealth::Progressing };
        match self.items.iter().map(View::health).chain(self.unready_bundles.iter().map(of_bundle)).min() {
            Some(ClusterHealth::Failing | ClusterHealth::Degraded) => 3.into(),
            Some(ClusterHealth::Unknown | ClusterHealth::Progressing | ClusterHealth::Deleting) => 2.into(),
            Some(ClusterHealth::Paused | ClusterHealth::Ready | ClusterHealth::Released) | None => ExitCode::SUCCESS,
        }
    }
}

pub async fn run(management: &Management, options: Options) -> Result<ExitCode> {
    if let Some(cluster) = &options.timeline {
        return show_timeline(management, cluster, options.output).await.map(|()| ExitCode::SUCCESS);
    }
    let layout = if options.all_namespaces && options.name.is_none() { Layout::Fleet } else { Layout::Nodes };
    let namespace = Some(&*management.namespace).filter(|_| !options.all_namespaces);
    let is_chosen = |view: &View| {
        options
            .name
            .as_ref()
            .is_none_or(|name| view.name == *name || view.status.clusters.contains_key(&name.to_lowercase()))
    };
    let choose = |views: &[View], bundles: &[BundleView]| {
        let items: Vec<View> = views.iter().filter(|view| is_chosen(view)).cloned().collect();
        let is_shown = |bundle: &&BundleView| match options.name {
            Some(_) => items.iter().any(|view| bundle.is_unready_in(view)),
            None => !bundle.is_ready(),
        };
        Shown { unready_bundles: bundles.iter().filter(is_shown).cloned().collect(), items }
    };
    // Listed first even for a watch, which would retry a wrong address or a refusal in silence.
    let mut views: Vec<View> = management.list(namespace).await?.iter().map(View::of).collect();
    // Whoever may read only manifests still gets their status.
    let listed = match bundles::list(management, namespace).await {
        Err(error) if options.exit_code && !error.is::<Denied>() => return Err(error),
        listed => listed.inspect_err(|error| eprintln!("warning: {error:#}")),
    };
    let (may_read_bundles, mut bundles) = (listed.is_ok(), listed.unwrap_or_default());
    if !options.watch {
        let place = namespace.map_or("any namespace".to_owned(), |namespace| format!("namespace {namespace}"));
        let shown = choose(&views, &bundles);
        if let Some(name) = &options.name {
            ensure!(
                !shown.items.is_empty(),
                "there is no InputManifest or cluster {name} in {place}; choose another with -n, or all with -A"
            );
        }
        // A wrong namespace or context must not pass for health.
        ensure!(
            !(options.exit_code && shown.items.is_empty()),
            "there is no InputManifest in {place}; check -n and the context"
        );
        if shown.items.is_empty() && options.output.is_none() {
            eprintln!("No InputManifest in {place}.");
        }
        output::ignore_closed_pipe(match options.output {
            Some(format) => format.print(&shown),
            None => {
                layout.lines(&shown.items, &shown.unready_bundles).iter().try_for_each(|line| output::print(&line.text))
            }
        })?;
        return Ok(if options.exit_code { shown.exit_code() } else { ExitCode::SUCCESS });
    }

    let of_bundles = stream::iter(may_read_bundles.then(|| bundles::watch(management, namespace))).flatten();
    let mut changes = stream::select(watch(management, namespace).map(Either::Left), of_bundles.map(Either::Right));
    let mut screen = Screen::new(layout);
    while let Some(change) = screen.next(&mut changes).await? {
        match change {
            Either::Left(changed) => views = changed,
            Either::Right(changed) => bundles = changed,
        }
        let shown = choose(&views, &bundles);
        match options.output {
            Some(Format::Yaml) => output::print(format_args!("---\n{}", output::yaml(&shown)?))?,
            Some(Format::Json) => output::print(serde_json::json!(shown))?,
            None => {
                screen.set_bundles(shown.unready_bundles);
                screen.show(shown.items)?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn show_timeline(management: &Management, cluster: &str, format: Option<Format>) -> Result<()> {
    let timeline = management.report(&management.cluster(cluster).await?).await?.timeline;
    let timeline = timeline.with_context(|| format!("cluster {cluster} has no timeline; its next change gets one"))?;
    match format {
        Some(format) => format.print(&timeline),
        None => timeline::lines(&timeline, jiff::Timestamp::now()).iter().try_for_each(output::print),
    }
}

pub fn watch(management: &Management, namespace: Option<&str>) -> BoxStream<'static, Vec<View>> {
    watch_all(management.manifests(namespace), "InputManifests", View::of)
}

/// All objects of a kind, again after each change. It outlasts a restart of the API server.
pub fn watch_all<T: Clone + Send + 'static>(
    api: Api<DynamicObject>,
    kind: &'static str,
    view: fn(&DynamicObject) -> T,
) -> BoxStream<'static, Vec<T>> {
    let key = |object: &DynamicObject| (object.namespace(), object.name_any());
    let mut views = BTreeMap::new();
    let events = watcher(api, watcher::Config::default()).default_backoff();
    let snapshots = events.filter_map(move |event| {
        let is_complete = !matches!(event, Ok(watcher::Event::Init | watcher::Event::InitApply(_)) | Err(_));
        match event {
            Ok(watcher::Event::Init) => views.clear(),
            Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                drop(views.insert(key(&object), view(&object)))
            }
            Ok(watcher::Event::Delete(object)) => drop(views.remove(&key(&object))),
            Ok(watcher::Event::InitDone) => {}
            Err(error) => {
                eprintln!("Cannot watch {kind}, and will try again: {}", anyhow::Error::new(error).root_cause())
            }
        }
        std::future::ready(is_complete.then(|| views.values().cloned().collect()))
    });
    snapshots.boxed()
}
