//! `keelson status`.

mod bundles;
mod screen;
mod timeline;
mod view;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::{
    StreamExt,
    future::Either,
    stream::{self, BoxStream},
};
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher},
};
use serde::Serialize;

use self::bundles::BundleView;
pub use self::{screen::Screen, view::View};
use crate::{
    management::Management,
    output::{self, Format},
};

#[derive(Args)]
pub struct Options {
    /// Only this InputManifest, or the one with this cluster
    name: Option<String>,
    /// Keep showing changes until interrupted
    #[arg(short, long)]
    watch: bool,
    /// Show the InputManifests of every namespace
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

pub async fn run(management: &Management, options: Options) -> Result<()> {
    if let Some(cluster) = &options.timeline {
        return show_timeline(management, cluster, options.output).await;
    }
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
    let listed = bundles::list(management, namespace).await.inspect_err(|error| eprintln!("warning: {error:#}"));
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
        if let Some(format) = options.output {
            return format.print(&shown);
        }
        if shown.items.is_empty() {
            eprintln!("No InputManifest in {place}.");
        }
        let of_bundles = shown.unready_bundles.iter().flat_map(BundleView::lines);
        return shown
            .items
            .iter()
            .flat_map(View::lines)
            .chain(of_bundles)
            .try_for_each(|line| output::print(line.text));
    }

    let of_bundles = stream::iter(may_read_bundles.then(|| bundles::watch(management, namespace))).flatten();
    let mut changes = stream::select(watch(management, namespace).map(Either::Left), of_bundles.map(Either::Right));
    let mut screen = Screen::new();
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
    Ok(())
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
fn watch_all<T: Clone + Send + 'static>(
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
