//! The images of an installation in Kubernetes: each holds only what its component runs.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;

use super::{
    BUCKET_SCRIPTS, Contents, NATS_INSTALLER, Recipe, add_mongod, add_object_stores, base,
    services::{ansible, stripped, with_renderers, with_tofu},
};
use crate::{
    Cache, SERVICES, digest,
    tools::{OBJECT_STORE, STORAGE},
};

/// The local tag for each of the six services, `nats`, `mongodb` and `minio`. The services that
/// need no tool share one image. None has an entrypoint, and all run as user and group 10001.
pub async fn release(cache: &Cache, binary: &Path) -> Result<BTreeMap<&'static str, String>> {
    let base = base(cache).await?;
    let (tofu, ansible, renderers) = tokio::try_join!(
        with_tofu(cache, "release-tofu", &base),
        ansible(cache),
        with_renderers(cache, "release-renderers", &base)
    )?;
    let (plain, terraformer, ansibler, kuber, nats, mongodb, minio) = tokio::try_join!(
        service(cache, "release-service", &base, binary),
        service(cache, "release-terraformer", &tofu, binary),
        service(cache, "release-ansibler", &ansible, binary),
        service(cache, "release-kuber", &renderers, binary),
        nats(cache, &base),
        mongodb(cache, &base),
        minio(cache, &base),
    )?;
    let mut tags = BTreeMap::from(SERVICES.map(|name| (name, plain.clone())));
    tags.extend([("terraformer", terraformer), ("ansibler", ansibler), ("kuber", kuber)]);
    tags.extend([("nats", nats), ("mongodb", mongodb), ("minio", minio)]);
    Ok(tags)
}

async fn service(cache: &Cache, name: &'static str, parent: &str, binary: &Path) -> Result<String> {
    let contents = async {
        let mut contents = Contents::default();
        contents.program("", stripped(binary, &cache.workspace(&format!("{name}-binary"))?).await?);
        Ok(contents)
    };
    let recipe = Recipe {
        name,
        dockerfile: include_str!("../../../../docker/release/service.Dockerfile"),
        assets: &[],
        arguments: &[("PARENT", parent)],
        inputs: &[&digest::of_file(binary)?],
    };
    recipe.ensure(cache, contents).await
}

async fn nats(cache: &Cache, parent: &str) -> Result<String> {
    let recipe = Recipe {
        name: "release-nats",
        dockerfile: include_str!("../../../../docker/release/nats.Dockerfile"),
        assets: &NATS_INSTALLER,
        arguments: &[("PARENT", parent), ("OLDEST_NATS", keelson_versions::OLDEST_NATS)],
        inputs: &[],
    };
    recipe.ensure(cache, async { Ok(Contents::default()) }).await
}

async fn mongodb(cache: &Cache, parent: &str) -> Result<String> {
    let contents = async {
        let mut contents = Contents::default();
        add_mongod(&mut contents, &STORAGE.install(cache).await?).await?;
        Ok(contents)
    };
    let recipe = Recipe {
        name: "release-mongodb",
        dockerfile: include_str!("../../../../docker/release/mongodb.Dockerfile"),
        assets: &[],
        arguments: &[("PARENT", parent)],
        inputs: &[&STORAGE.id()],
    };
    recipe.ensure(cache, contents).await
}

async fn minio(cache: &Cache, parent: &str) -> Result<String> {
    let contents = async {
        let mut contents = Contents::default();
        add_object_stores(&mut contents, cache).await?;
        Ok(contents)
    };
    let recipe = Recipe {
        name: "release-minio",
        dockerfile: include_str!("../../../../docker/release/minio.Dockerfile"),
        assets: &BUCKET_SCRIPTS,
        arguments: &[("PARENT", parent)],
        inputs: &[&STORAGE.id(), &OBJECT_STORE.id()],
    };
    recipe.ensure(cache, contents).await
}
