//! The image of a host that has nothing of Kubernetes. Only tests run it.

use anyhow::Result;

use super::{BOOT_NODE, Contents, DPKG_CONFIG, INSTALL_PACKAGES, MAKE_BOOTABLE, Recipe, debian};
use crate::Cache;

#[derive(Debug, Clone, Copy)]
pub enum Debian {
    Bookworm,
    Trixie,
}

impl Debian {
    pub fn codename(self) -> &'static str {
        match self {
            Self::Bookworm => "bookworm",
            Self::Trixie => "trixie",
        }
    }
}

/// Boots like the node image, with the same flags.
pub async fn bare_host(cache: &Cache, release: Debian) -> Result<String> {
    let recipe = Recipe {
        name: "bare-host",
        dockerfile: include_str!("../../../../docker/bare-host/Dockerfile"),
        assets: &[
            ("dpkg.cfg", DPKG_CONFIG),
            ("install-packages.sh", INSTALL_PACKAGES),
            ("make-bootable.sh", MAKE_BOOTABLE),
            ("boot-node.sh", BOOT_NODE),
        ],
        arguments: &[("PARENT", &debian::tag(release.codename()))],
        inputs: &[],
    };
    let contents = async { debian::ensure(cache, release.codename()).await.map(|()| Contents::default()) };
    recipe.ensure(cache, contents).await
}
