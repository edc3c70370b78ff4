//! `keelson artifacts`. It works offline, with the settings of the environment and of the folder's `.env`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::{Args, builder::PossibleValuesParser, builder::TypedValueParser};
use keelson_artifacts::{Architecture, Binary, Chart, Image, Images, Overrides, packages};
use keelson_local_stack::{SERVICES, env_file};
use keelson_manifest::Cni;
use keelson_model::{addon::Source, spec::ClusterSpec};
use keelson_settings::{Downloads, Settings};
use serde::Serialize;
use strum::VariantArray;

use crate::{
    manifest_file::ManifestFile,
    output::{self, Format},
};

#[derive(Args)]
pub struct Options {
    /// A file with InputManifests; - is standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    filename: PathBuf,
    /// List binaries for this processor only
    #[arg(long, value_parser = PossibleValuesParser::new(["amd64", "arm64"]).try_map(|name| name.parse::<Architecture>()))]
    arch: Option<Architecture>,
    /// Print data instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Kind {
    Binary,
    Checksums,
    Chart,
    Image,
    Package,
    Provider,
    OwnImage,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Artifact {
    kind: Kind,
    name: String,
    pinned: String,
    source: String,
}

pub fn run(options: &Options) -> Result<()> {
    let mut file = ManifestFile::read(&options.filename)?;
    file.expect_manifest();
    file.require_valid()?;
    let overrides = read_settings()?.overrides;
    let architectures = options.arch.as_ref().map_or(Architecture::VARIANTS, std::slice::from_ref);

    let mut artifacts = BTreeSet::new();
    let specs = file.report.manifests.iter().flat_map(|manifest| &manifest.checked.spec);
    for cluster in specs.flat_map(|spec| ClusterSpec::all(spec, &[])) {
        artifacts.extend(of_cluster(&cluster, architectures, &overrides));
    }
    for component in SERVICES.into_iter().chain(["nats", "mongodb", "minio"]) {
        let (pinned, source) = overrides.own_image(component);
        artifacts.insert(Artifact { kind: Kind::OwnImage, name: component.to_owned(), pinned, source });
    }
    if let Some(format) = options.output {
        return format.print(&serde_json::json!({"artifacts": artifacts}));
    }
    artifacts.iter().try_for_each(|Artifact { kind, name, pinned, source }| {
        // A chart's two URLs are those of its repository.
        let words = [(*kind == Kind::Chart).then_some(&**name), Some(pinned), (pinned != source).then_some(source)];
        output::print(format_args!("{kind:9}  {}", words.into_iter().flatten().collect::<Vec<&str>>().join("  ")))
    })
}

fn read_settings() -> Result<Downloads> {
    let mut variables = env_file::in_folder(Path::new("."))?;
    variables.extend(
        Downloads::variables()
            .into_iter()
            .filter_map(|known| Some((known.name.clone(), std::env::var(known.name).ok()?))),
    );
    Ok(Downloads::from_pairs(&variables.iter().map(|(name, value)| (&**name, &**value)).collect::<Vec<_>>())?)
}

fn of_cluster(cluster: &ClusterSpec, architectures: &[Architecture], overrides: &Overrides) -> Vec<Artifact> {
    let mut artifacts = Vec::new();
    let mut add = |kind, name: String, pinned, source| artifacts.push(Artifact { kind, name, pinned, source });
    for provider in cluster.providers.values() {
        for plugin in provider.provider_type.descriptor().plugins {
            let version = if provider.templates.is_some() { plugin.for_templates } else { plugin.version };
            let pinned = format!("{} {version}", plugin.source);
            add(Kind::Provider, plugin.local_name().to_owned(), pinned.clone(), pinned);
        }
    }
    let Some(own) = cluster.kubeadm() else { return artifacts };
    for binary in Binary::VARIANTS.iter().filter(|binary| **binary != Binary::Cni || own.cni != Cni::Cilium) {
        for architecture in architectures {
            let pinned = binary.pinned(&own.version, *architecture);
            let source = overrides.download(&pinned);
            add(Kind::Binary, binary.to_string(), pinned.url, source.url);
            add(Kind::Checksums, binary.to_string(), pinned.checksums, source.checksums);
        }
    }
    let images = Images { version: &own.version, profile: own.profile() };
    for image in Image::VARIANTS {
        add(Kind::Image, image.to_string(), images.pinned(*image), overrides.image(&images.pinned(*image)));
    }
    if let Some(etcd) = images.etcd_on_the_way() {
        add(Kind::Image, "etcd-before-3.6".to_owned(), etcd.clone(), overrides.image(&etcd));
    }
    if cluster.is_autoscaled() {
        add(Kind::Image, "cluster-autoscaler".to_owned(), images.autoscaler(), overrides.image(&images.autoscaler()));
    }
    let blueprint = keelson_planner::empty_blueprint(cluster, 0);
    for addon in keelson_planner::built_in_addons(&blueprint, cluster, &Default::default()).into_values() {
        let Source::Chart(chart) = addon.content.source else { continue };
        for image in Chart::VARIANTS
            .iter()
            .filter(|known| known.to_string() == chart.name)
            .flat_map(|known| known.images(&chart.version))
        {
            add(Kind::Image, chart.name.clone(), image.to_owned(), overrides.image(image));
        }
        add(
            Kind::Chart,
            format!("{}-{}", chart.name, chart.version),
            chart.repository.clone(),
            overrides.repository(&chart.repository).0,
        );
    }
    for (_, package) in packages::all() {
        add(Kind::Package, package.to_owned(), package.to_owned(), package.to_owned());
    }
    artifacts
}
