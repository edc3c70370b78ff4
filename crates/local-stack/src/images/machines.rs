//! The image that runs a test's virtual machines and their depot.

use anyhow::Result;

use super::{Contents, FETCH_PACKAGES, Recipe, UNPACK_FROM_TESTING, base, support, upgradable_node};
use crate::Cache;

/// The support image with QEMU and nmap. `/srv/machine` holds a Debian disk and its kernel, `/srv/apt/machine` the
/// packages that it lacks, and `/srv/kubernetes/<version>` the stock for each of the two versions.
pub async fn machines(cache: &Cache) -> Result<String> {
    let (base, support, node) = tokio::try_join!(base(cache), support(cache), upgradable_node(cache))?;
    let recipe = Recipe {
        name: "machines",
        dockerfile: include_str!("../../../../docker/machines/Dockerfile"),
        assets: &[
            ("fetch-packages.sh", FETCH_PACKAGES),
            ("unpack-from-testing.sh", UNPACK_FROM_TESTING),
            ("make-disk.sh", include_str!("../../../../docker/machines/make-disk.sh")),
            ("pack-stock.sh", include_str!("../../../../docker/machines/pack-stock.sh")),
            ("etcd", include_str!("../../../../docker/machines/etcd.sh")),
            ("start-coredns", include_str!("../../../../docker/machines/start-coredns.sh")),
        ],
        arguments: &[("BASE", &base), ("SUPPORT", &support), ("NODE", &node)],
        inputs: &[],
    };
    recipe.ensure(cache, async { Ok(Contents::default()) }).await
}
