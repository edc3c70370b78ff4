//! The stack's images. Each function returns a tag, and builds the image if Docker lacks it.

mod bare_host;
mod debian;
mod machines;
mod node;
mod recipe;
mod release;
mod services;
mod support;
mod test_tools;

use std::path::{Path, PathBuf};

use anyhow::Result;
use keelson_versions::{DEBIAN_RELEASE, OLDEST_NATS};

use self::recipe::{Contents, Recipe};
pub(crate) use self::services::services;
pub use self::{
    bare_host::{Debian, bare_host},
    machines::machines,
    node::{BUSYBOX_IMAGE, NODE_IMAGE, node, node_with_ansible, upgradable_node},
    release::release,
    support::support,
    test_tools::{browser, glewlwyd, promtool, registry},
};
use crate::{
    Cache, Process,
    tools::{KUBERNETES, OBJECT_STORE, STORAGE},
};

const DPKG_CONFIG: &str = include_str!("../../../../docker/base/dpkg.cfg");
const INSTALL_PACKAGES: &str = include_str!("../../../../docker/base/install-packages.sh");
const UNPACK_FROM_TESTING: &str = include_str!("../../../../docker/base/unpack-from-testing.sh");
const NATS_INSTALLER: [(&str, &str); 2] = [
    ("unpack-from-testing.sh", UNPACK_FROM_TESTING),
    ("install-nats.sh", include_str!("../../../../docker/servers/install-nats.sh")),
];
const BUCKET_SCRIPTS: [(&str, &str); 3] = [
    ("root/usr/local/bin/serve-bucket", include_str!("../../../../docker/bucket/serve-bucket.sh")),
    ("root/usr/local/lib/keelson/carry-over.sh", include_str!("../../../../docker/bucket/carry-over.sh")),
    ("root/usr/local/lib/keelson/volume-files.sh", include_str!("../../../../docker/bucket/volume-files.sh")),
];
const FETCH_PACKAGES: &str = include_str!("../../../../docker/support/fetch-packages.sh");
const BOOT_NODE: &str = include_str!("../../../../docker/node/boot-node.sh");
const MAKE_BOOTABLE: &str = include_str!("../../../../docker/node/make-bootable.sh");

fn base_tag() -> String {
    base_recipe(&[("PARENT", &debian::tag(DEBIAN_RELEASE))]).tag()
}

fn base_recipe<'a>(arguments: &'a [(&'static str, &'a str)]) -> Recipe<'a> {
    Recipe {
        name: "base",
        dockerfile: include_str!("../../../../docker/base/Dockerfile"),
        assets: &[("dpkg.cfg", DPKG_CONFIG), ("install-packages.sh", INSTALL_PACKAGES)],
        arguments,
        inputs: &[],
    }
}

async fn base(cache: &Cache) -> Result<String> {
    let contents = async { debian::ensure(cache, DEBIAN_RELEASE).await.map(|()| Contents::default()) };
    base_recipe(&[("PARENT", &debian::tag(DEBIAN_RELEASE))]).ensure(cache, contents).await
}

/// NATS, MongoDB, SeaweedFS, etcd and kube-apiserver. They run as the owner of `/data`.
pub async fn servers(cache: &Cache) -> Result<String> {
    let contents = async {
        let (_, kubernetes, storage) =
            tokio::try_join!(base(cache), KUBERNETES.install(cache), STORAGE.install(cache))?;
        let mut contents = Contents::default();
        contents.program("root/usr/local/bin", kubernetes.join("bin/kube-apiserver"));
        add_object_stores(&mut contents, cache).await?;
        add_mongod(&mut contents, &storage).await?;
        Ok(contents)
    };
    let nats_config = ("root/etc/keelson/nats.conf", include_str!("../../../../docker/servers/nats.conf"));
    let recipe = Recipe {
        name: "servers",
        dockerfile: include_str!("../../../../docker/servers/Dockerfile"),
        assets: &[&[nats_config][..], &NATS_INSTALLER, &BUCKET_SCRIPTS].concat(),
        arguments: &[("PARENT", &base_tag()), ("OLDEST_NATS", OLDEST_NATS)],
        inputs: &[&KUBERNETES.id(), &STORAGE.id(), &OBJECT_STORE.id()],
    };
    recipe.ensure(cache, contents).await
}

/// SeaweedFS, and MinIO to read what it stored for an earlier release.
async fn add_object_stores(contents: &mut Contents, cache: &Cache) -> Result<()> {
    contents.program("root/usr/local/bin", OBJECT_STORE.program(cache, "weed").await?);
    contents.program("root/usr/local/bin", STORAGE.program(cache, "minio").await?);
    Ok(())
}

async fn add_mongod(contents: &mut Contents, storage: &Path) -> Result<()> {
    let mongod = storage.join("bin/mongod");
    // mongod looks for them in ../lib. Outside /usr/local, no other program picks them up.
    for library in libraries_within(storage, &mongod).await? {
        contents.program("root/opt/mongodb/lib", library);
    }
    contents.program("root/opt/mongodb/bin", mongod);
    Ok(())
}

/// The libraries of a conda environment that `program` loads: a small part of all that it holds.
async fn libraries_within(prefix: &Path, program: &Path) -> Result<Vec<PathBuf>> {
    let listing = Process::new("ldd").arg(program).text().await?;
    let names = listing.lines().filter_map(|line| Some(line.split_once(" => ")?.0.trim()));
    Ok(names
        .map(|name| prefix.join("lib").join(name))
        .filter(|path| path.starts_with(prefix) && path.exists())
        .collect())
}
