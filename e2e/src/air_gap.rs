//! Sends every download to a depot, and fills the depot from `keelson artifacts` alone.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use keelson_local_stack::images::BUSYBOX_IMAGE;
use keelson_testbed::Depot;
use serde_json::{Value, json};

use crate::{depot, installation::Installation, manifest::Manifest};

/// A test image that names no registry.
pub const SHORT_IMAGE: &str = "tools/busybox:1";
/// The path and tag of CoreDNS in the registry. Nothing is where the mirror would have it.
pub const REPLACED_DNS: &str = "patched/dns:7";

pub struct Artifact {
    pub kind: String,
    pub name: String,
    pub pinned: String,
    pub source: String,
}

pub struct AirGap<'a> {
    depot: &'a Depot,
    artifacts: Vec<Artifact>,
}

impl<'a> AirGap<'a> {
    /// The stack must be up. It is brought up again with the new settings.
    pub async fn close(keelson: &Installation, depot: &'a Depot, manifest: &Manifest) -> Result<Self> {
        let pinned = list(keelson, manifest).await?;
        depot::redirect(keelson, depot, &mirrors(depot, &pinned), &replacements(depot, &pinned)?).await?;
        Self::start(keelson, depot, manifest).await
    }

    /// Like [`Self::close`], with every download under its pinned name.
    pub async fn close_with_mirrors_alone(
        keelson: &Installation,
        depot: &'a Depot,
        manifest: &Manifest,
    ) -> Result<Self> {
        depot::redirect(keelson, depot, &mirrors(depot, &list(keelson, manifest).await?), &json!({})).await?;
        Self::start(keelson, depot, manifest).await
    }

    /// Adds what an edited manifest needs to the depot of a gap that is closed.
    pub async fn restock(keelson: &Installation, depot: &'a Depot, manifest: &Manifest) -> Result<()> {
        Self { depot, artifacts: list(keelson, manifest).await? }.fill().await
    }

    async fn start(keelson: &Installation, depot: &'a Depot, manifest: &Manifest) -> Result<Self> {
        let gap = Self { depot, artifacts: list(keelson, manifest).await? };
        tokio::try_join!(keelson.up(None), gap.fill())?;
        Ok(gap)
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Artifact> {
        self.artifacts.iter().filter(move |artifact| artifact.kind == kind)
    }

    /// Puts a binary on the mirror with its checksum.
    pub async fn offer(&self, name: &str) -> Result<()> {
        let (binary, checksums) = (self.path("binary", name)?, self.path("checksums", name)?);
        let hash = self.depot.offer_binary(name, binary).await?;
        let file = binary.rsplit('/').next().unwrap_or(binary);
        // As publishers write them: a bare hash, a line for one file, or a list of several.
        let text = match checksums.strip_prefix(binary) {
            Some(_) if file == name => hash,
            Some(_) => format!("{hash}  {file}"),
            None => format!("{}  {file}.asc\n{hash}  {file}", "0".repeat(hash.len())),
        };
        self.depot.offer_text(&text, checksums).await
    }

    /// Replaces a binary, and leaves its checksum as it is.
    pub async fn spoil(&self, name: &str, content: &str) -> Result<()> {
        self.depot.offer_text(content, self.path("binary", name)?).await
    }

    async fn fill(&self) -> Result<()> {
        try_join_all(self.of_kind("binary").map(|binary| self.offer(&binary.name))).await?;
        for image in self.of_kind("image") {
            let stocked = image.name.strip_suffix("-before-3.6").unwrap_or(&image.name);
            self.depot.offer_image(stocked, self.path("image", &image.name)?).await?;
        }
        self.depot.offer_image("busybox", BUSYBOX_IMAGE).await?;
        self.depot.offer_image("busybox", &format!("default/{SHORT_IMAGE}")).await
    }

    /// Where in the depot Keelson says that it will look.
    fn path(&self, kind: &str, name: &str) -> Result<&str> {
        let artifact = self.of_kind(kind).find(|artifact| artifact.name == name);
        let source = &artifact.with_context(|| format!("`keelson artifacts` lists no {kind} {name}"))?.source;
        let server = if kind == "image" { self.depot.registry() } else { format!("http://{}", self.depot.mirror()) };
        source.strip_prefix(&format!("{server}/")).with_context(|| format!("{source} is not at {server}"))
    }
}

async fn list(keelson: &Installation, manifest: &Manifest) -> Result<Vec<Artifact>> {
    fs::write(keelson.folder.path().join("hosts.yaml"), manifest.0.to_string())?;
    let listing = keelson.keelson(&["artifacts", "-f", "hosts.yaml", "--arch", "amd64", "-o", "json"]).bytes().await?;
    let listing: Value = serde_json::from_slice(&listing)?;
    let artifact = |entry: &Value| {
        let [kind, name, pinned, source] =
            ["kind", "name", "pinned", "source"].map(|key| entry[key].as_str().unwrap_or_default().to_owned());
        Artifact { kind, name, pinned, source }
    };
    Ok(listing["artifacts"].as_array().context("`keelson artifacts` printed no list")?.iter().map(artifact).collect())
}

fn mirrors(depot: &Depot, artifacts: &[Artifact]) -> Value {
    let (mirror, registry) = (depot.mirror(), depot.registry());
    let mut overrides = BTreeMap::from([("DEFAULT_REGISTRY", format!("http://{registry}/default"))]);
    let places = artifacts.iter().filter_map(|artifact| match &*artifact.kind {
        "binary" | "checksums" => Some((&*artifact.pinned, &mirror)),
        "image" => Some((&*artifact.pinned, &registry)),
        _ => None,
    });
    for (pinned, server) in places.chain([(BUSYBOX_IMAGE, &registry)]) {
        let host = pinned.trim_start_matches("https://").split('/').next().unwrap_or_default();
        overrides.insert(host, format!("http://{server}/{host}"));
    }
    json!(overrides)
}

fn replacements(depot: &Depot, artifacts: &[Artifact]) -> Result<Value> {
    let (mirror, registry) = (depot.mirror(), depot.registry());
    let pinned = |kind: &str, name: &str| {
        let found = artifacts.iter().find(|artifact| artifact.kind == kind && artifact.name == name);
        found.map(|artifact| &artifact.pinned).with_context(|| format!("`keelson artifacts` lists no {kind} {name}"))
    };
    Ok(json!({
        pinned("image", "coredns")?: format!("{registry}/{REPLACED_DNS}"),
        // The depot has Debian's, of another major version than the pinned one.
        pinned("binary", "containerd")?: format!("http://{mirror}/debian/containerd.tar.gz"),
    }))
}
