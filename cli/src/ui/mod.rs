//! `keelson ui`: a read-only console on loopback. It reads with the user's own kubeconfig, and never reads a Secret.

mod cluster;
mod pages;
mod picture;
#[cfg(test)]
mod tests;

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{Path, RawQuery, State},
    http::{HeaderName, StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use clap::Args;
use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use keelson_crds::{api, bundle};
use keelson_model::Digest;
use kube::api::ListParams;
use tokio::{net::TcpListener, sync::watch};

use self::pages::Pages;
use crate::{
    management::{Connection, Denied, Management, call},
    output,
    status::{View, bundles::BundleView, watch_all},
};

/// The page may load only its own two files, and the token in its address goes to nobody.
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

#[derive(Args)]
#[command(after_help = "It shows every namespace if you may list them all, and with -n only that one.")]
pub struct Options {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

type Latest<T> = watch::Receiver<Vec<Arc<T>>>;

struct Console {
    management: Management,
    namespace: Option<String>,
    /// Every address starts with it. A cookie would also go to every other port of this machine.
    token: String,
    pages: Pages,
    manifests: Latest<View>,
    bundles: Latest<BundleView>,
}

pub async fn run(connection: &Connection, options: &Options) -> Result<()> {
    let management = connection.open().await?;
    let mut namespace = connection.namespace.clone();
    let mut listed = management.list(namespace.as_deref()).await;
    if namespace.is_none() && listed.as_ref().is_err_and(|error| error.is::<Denied>()) {
        namespace = Some(management.namespace.clone());
        listed = management.list(namespace.as_deref()).await;
    }
    let first = listed?.iter().map(|manifest| Arc::new(View::of(manifest))).collect();
    let manifests =
        watch_all(management.manifests(namespace.as_deref()), "InputManifests", |one| Arc::new(View::of(one)));
    let bundles = api(&management.client, namespace.as_deref(), &bundle::resource());
    let bundles = match call(bundles.list_metadata(&ListParams::default().limit(1))).await {
        Ok(_) => watch_all(bundles, "Bundles", |one| Arc::new(BundleView::of(one))),
        Err(error) => {
            eprintln!("warning: the console shows no Bundles: {error:#}");
            futures::stream::empty().boxed()
        }
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {}; choose another with --port", options.port))?;
    let token = keelson_pki::random_hex(16)?;
    eprintln!("The console runs until you interrupt it. Whoever has its address sees what you see.");
    output::print(format_args!("http://{}/{token}/", listener.local_addr()?))?;
    let (manifests, bundles) = (keep_latest(first, manifests), keep_latest(Vec::new(), bundles));
    let console = Console { management, namespace, pages: Pages::new(&token)?, token, manifests, bundles };
    let router =
        Router::new().route("/{*path}", get(answer)).fallback(async || refusal()).with_state(Arc::new(console));
    Ok(axum::serve(listener, router).await?)
}

fn keep_latest<T: Send + Sync + 'static>(first: Vec<Arc<T>>, changes: BoxStream<'static, Vec<Arc<T>>>) -> Latest<T> {
    let (sender, latest) = watch::channel(first);
    tokio::spawn(changes.for_each(move |all| {
        sender.send_replace(all);
        std::future::ready(())
    }));
    latest
}

fn refusal() -> Response {
    (StatusCode::FORBIDDEN, HEADERS, "Open the whole address that `keelson ui` has printed.\n").into_response()
}

async fn answer(State(console): State<Arc<Console>>, Path(path): Path<String>, RawQuery(query): RawQuery) -> Response {
    let mut segments = path.split('/').filter(|segment| !segment.is_empty());
    // Digests are compared, so that the time which it takes tells nothing of the token.
    if Digest::of(segments.next().unwrap_or_default()) != Digest::of(&*console.token) {
        return refusal();
    }
    let file = |kind: &'static str, text: &'static str| (HEADERS, [(header::CONTENT_TYPE, kind)], text).into_response();
    let page = match Vec::from_iter(segments)[..] {
        ["console.css"] => return file("text/css; charset=utf-8", include_str!("../../console/console.css")),
        ["console.js"] => return file("text/javascript; charset=utf-8", include_str!("../../console/console.js")),
        [] => console.fleet(&query.unwrap_or_default()).await.map(Some),
        ["manifests", namespace, manifest] => console.cluster(namespace, manifest, None).await,
        ["manifests", namespace, manifest, cluster] => console.cluster(namespace, manifest, Some(cluster)).await,
        _ => Ok(None),
    };
    let found = page.and_then(|page| match page {
        Some(page) => Ok((StatusCode::OK, page)),
        None => Ok((StatusCode::NOT_FOUND, console.pages.missing()?)),
    });
    match found {
        Ok((code, page)) => (code, HEADERS, Html(page)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, HEADERS, format!("{error:#}\n")).into_response(),
    }
}

impl Console {
    /// A watch that has lost its server just falls silent, so the server is asked.
    async fn outage(&self) -> Option<String> {
        let manifests = self.management.manifests(self.namespace.as_deref());
        call(manifests.list_metadata(&ListParams::default().limit(1))).await.err().map(|error| format!("{error:#}"))
    }

    async fn fleet(&self, query: &str) -> Result<String> {
        let (outage, views) = (self.outage().await, self.manifests.borrow().clone());
        self.pages.fleet(views.iter().map(|view| &**view), query, outage, Timestamp::now())
    }

    async fn cluster(&self, namespace: &str, manifest: &str, name: Option<&str>) -> Result<Option<String>> {
        let view =
            self.manifests.borrow().iter().find(|view| view.namespace == namespace && view.name == manifest).cloned();
        let Some(view) = view else { return Ok(None) };
        let chosen = view.status.clusters.iter().find(|(own, _)| name.is_none_or(|name| name == *own));
        if name.is_some() && chosen.is_none() {
            return Ok(None);
        }
        let (report, outage) = match chosen {
            Some((_, status)) => match self.management.report(status).await {
                Ok(report) => (Some(report), None),
                Err(error) => (None, Some(format!("{error:#}"))),
            },
            None => (None, self.outage().await),
        };
        let bundles = self.bundles.borrow().clone();
        let shown = cluster::describe(&view, chosen, report.as_ref(), &bundles, Timestamp::now());
        self.pages.cluster(shown, outage).map(Some)
    }
}
