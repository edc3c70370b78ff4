//! The image of what surrounds the hosts in a test: mirror, registry, git server, proxy and router.

use anyhow::Result;

use super::{Contents, Debian, FETCH_PACKAGES, Recipe, bare_host, base, node};
use crate::Cache;

/// It starts no server. `/srv/apt/<codename>` is a flat apt repository, and `/srv/stock` holds the
/// files of `binary/<name>` and the archives of `image/<name>.tar`.
pub async fn support(cache: &Cache) -> Result<String> {
    let (base, node, bookworm, trixie) = tokio::try_join!(
        base(cache),
        node(cache),
        bare_host(cache, Debian::Bookworm),
        bare_host(cache, Debian::Trixie)
    )?;
    let recipe = Recipe {
        name: "support",
        dockerfile: include_str!("../../../../docker/support/Dockerfile"),
        assets: &[
            ("fetch-packages.sh", FETCH_PACKAGES),
            ("pack-releases.sh", include_str!("../../../../docker/support/pack-releases.sh")),
        ],
        arguments: &[("PARENT", &base), ("NODE", &node), ("BOOKWORM", &bookworm), ("TRIXIE", &trixie)],
        inputs: &[],
    };
    recipe.ensure(cache, async { Ok(Contents::default()) }).await
}
