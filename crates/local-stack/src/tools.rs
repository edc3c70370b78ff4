//! Installs pinned programs from conda-forge into the cache.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use keelson_versions::{
    LOCAL_COREDNS, LOCAL_KUBERNETES, LOCAL_OLDER_KUBERNETES, MINIO, MONGODB, OPENTOFU, TOFU_PROVIDER_DOCKER,
};
use walkdir::{DirEntry, WalkDir};

use crate::{Cache, Process, digest, files, prerequisites};

const INSTALL_WITHIN: Duration = Duration::from_secs(30 * 60);

/// Pinned packages that share one conda environment.
pub struct Tool {
    name: &'static str,
    packages: &'static [(&'static str, &'static str)],
}

/// `kubectl`, and the programs of a node and of a control plane.
pub const KUBERNETES: Tool = Tool {
    name: "kubernetes",
    packages: &[
        ("kubernetes-client", LOCAL_KUBERNETES),
        ("kubernetes-node", LOCAL_KUBERNETES),
        ("kubernetes-server", LOCAL_KUBERNETES),
        ("coredns", LOCAL_COREDNS),
    ],
};

/// The same for the minor before, from which a test upgrades.
pub(crate) const OLDER_KUBERNETES: Tool = Tool {
    name: "older-kubernetes",
    packages: &[
        ("kubernetes-client", LOCAL_OLDER_KUBERNETES),
        ("kubernetes-node", LOCAL_OLDER_KUBERNETES),
        ("kubernetes-server", LOCAL_OLDER_KUBERNETES),
        ("coredns", LOCAL_COREDNS),
    ],
};

pub(crate) const STORAGE: Tool = Tool { name: "storage", packages: &[("mongodb", MONGODB), ("minio-server", MINIO)] };

pub(crate) const OBJECT_STORE: Tool =
    Tool { name: "object-store", packages: &[("seaweedfs", keelson_versions::SEAWEEDFS)] };

pub(crate) const TOFU: Tool =
    Tool { name: "tofu", packages: &[("opentofu", OPENTOFU), ("terraform-provider-docker", TOFU_PROVIDER_DOCKER)] };

/// The providers of clouds that conda-forge has at the versions that Keelson pins.
pub(crate) const CLOUD_PROVIDERS: Tool = Tool {
    name: "cloud-providers",
    packages: &[
        ("terraform-provider-aws", keelson_versions::TOFU_PROVIDER_AWS),
        ("terraform-provider-azurerm", keelson_versions::TOFU_PROVIDER_AZURERM),
        ("terraform-provider-google", keelson_versions::TOFU_PROVIDER_GOOGLE),
        ("terraform-provider-oci", keelson_versions::TOFU_PROVIDER_OCI),
    ],
};

/// The provider with which modules ask an API themselves.
pub(crate) const HTTP_PROVIDER: Tool =
    Tool { name: "http-provider", packages: &[("terraform-provider-http", keelson_versions::TOFU_PROVIDER_HTTP)] };

/// `moto_server`, which stands in for AWS.
pub const MOTO: Tool = Tool { name: "moto", packages: &[("moto", keelson_versions::MOTO)] };

/// `aws`.
pub const AWS_CLI: Tool = Tool { name: "aws-cli", packages: &[("awscli", keelson_versions::AWS_CLI)] };

/// `helm`.
pub const HELM: Tool = Tool { name: "helm", packages: &[("kubernetes-helm", keelson_versions::HELM)] };

pub(crate) const KUSTOMIZE: Tool = Tool { name: "kustomize", packages: &[("kustomize", keelson_versions::KUSTOMIZE)] };

/// `prometheus`. The package has no `promtool`, which [`crate::images::promtool`] has.
pub const PROMETHEUS: Tool = Tool { name: "prometheus", packages: &[("prometheus", keelson_versions::PROMETHEUS)] };

impl Tool {
    fn specs(&self) -> Vec<String> {
        self.packages.iter().map(|(name, version)| format!("{name}={version}")).collect()
    }

    /// Changes whenever a pin does.
    pub fn id(&self) -> String {
        format!("{}-{}", self.name, digest::of_parts(self.specs()))
    }

    /// Installs the tool if need be, and returns the path of one of its programs.
    pub async fn program(&self, cache: &Cache, name: &str) -> Result<PathBuf> {
        Ok(self.install(cache).await?.join("bin").join(name))
    }

    /// Returns the environment's folder.
    pub async fn install(&self, cache: &Cache) -> Result<PathBuf> {
        let prefix = cache.folder("tools")?.join(self.id());
        // An environment cannot be moved into place, so a mark tells a whole one from an interrupted one.
        let mark = prefix.join(".installed");
        if mark.exists() {
            return Ok(prefix);
        }
        // One lock for all tools, since they share conda's package cache.
        let _lock = cache.lock("conda").await?;
        if mark.exists() {
            return Ok(prefix);
        }
        let conda = prerequisites::conda()?;
        let specs = self.specs();
        eprintln!("Installing {}", specs.join(", "));
        files::remove(&prefix)?;
        Process::new(conda)
            .args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"])
            .arg(&prefix)
            .args(&specs)
            .deadline(INSTALL_WITHIN)
            .logged(&cache.log(&format!("install-{}", self.name))?)
            .await
            .with_context(|| format!("cannot install {}; is conda-forge reachable?", specs.join(", ")))?;
        files::write(&mark, "", files::READABLE)?;
        Ok(prefix)
    }
}

pub(crate) fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries: Result<Vec<_>, _> = WalkDir::new(folder).follow_links(true).into_iter().collect();
    let entries = entries.with_context(|| format!("cannot list {}", folder.display()))?;
    Ok(entries.into_iter().filter(|entry| !entry.file_type().is_dir()).map(DirEntry::into_path).collect())
}
