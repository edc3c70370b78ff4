//! Images that only tests run, each with one Debian package.

use anyhow::Result;

use super::{Contents, Recipe, base};
use crate::Cache;

/// Serves a registry on port 5000, with its data in `/data`.
pub async fn registry(cache: &Cache) -> Result<String> {
    let recipe = Recipe {
        name: "registry",
        dockerfile: include_str!("../../../../docker/registry/Dockerfile"),
        assets: &[("config.yml", include_str!("../../../../docker/registry/config.yml"))],
        arguments: &[("PARENT", &base(cache).await?)],
        inputs: &[],
    };
    recipe.ensure(cache, async { Ok(Contents::default()) }).await
}

pub async fn promtool(cache: &Cache) -> Result<String> {
    of_packages(cache, "promtool", include_str!("../../../../docker/promtool/Dockerfile")).await
}

/// Has Debian's Chromium and `chromedriver`.
pub async fn browser(cache: &Cache) -> Result<String> {
    of_packages(cache, "browser", include_str!("../../../../docker/browser/Dockerfile")).await
}

async fn of_packages(cache: &Cache, name: &'static str, dockerfile: &'static str) -> Result<String> {
    let recipe = Recipe { name, dockerfile, assets: &[], arguments: &[("PARENT", &base(cache).await?)], inputs: &[] };
    recipe.ensure(cache, async { Ok(Contents::default()) }).await
}

/// Serves OpenID Connect on port 4593, once `/tls` has `tls.crt`, `tls.key` and, in `url`, the server's own URL.
pub async fn glewlwyd(cache: &Cache) -> Result<String> {
    let recipe = Recipe {
        name: "glewlwyd",
        dockerfile: include_str!("../../../../docker/glewlwyd/Dockerfile"),
        assets: &[("serve.sh", include_str!("../../../../docker/glewlwyd/serve.sh"))],
        arguments: &[("PARENT", &base(cache).await?)],
        inputs: &[],
    };
    recipe.ensure(cache, async { Ok(Contents::default()) }).await
}
