//! Kubernetes versions, as manifests spell them.

use std::{fmt, str::FromStr};

use jiff::civil::Date;
use keelson_versions::{KUBERNETES_PATCHES, KUBERNETES_SUPPORT_ENDS, LOCAL_KUBERNETES};
use serde::{Deserialize, Serialize};

use crate::NodeProfile;

/// A release of a supported Kubernetes minor.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct KubernetesVersion(semver::Version);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum VersionError {
    #[error("this is not a Kubernetes version")]
    Malformed,
    #[error("Kubernetes {major}.{minor} is not supported")]
    Unsupported { major: u64, minor: u64 },
}

impl KubernetesVersion {
    /// The pinned patch of each supported minor, oldest first.
    pub fn pinned() -> impl Iterator<Item = Self> {
        KUBERNETES_PATCHES.split(',').filter_map(|patch| patch.parse().ok()).map(Self)
    }

    pub fn minor(&self) -> u64 {
        self.0.minor
    }

    pub(crate) fn has_minor_of(&self, other: &Self) -> bool {
        (self.0.major, self.0.minor) == (other.0.major, other.0.minor)
    }

    /// The patch that Keelson pins for this minor. Containers get the node image's, which they need not download.
    pub fn pin(&self, profile: NodeProfile) -> Option<Self> {
        let local = Self::parse_exact(LOCAL_KUBERNETES).ok().filter(|_| profile == NodeProfile::Container);
        local.into_iter().chain(Self::pinned()).find(|pinned| pinned.has_minor_of(self))
    }

    /// The last day on which Kubernetes mends this minor.
    pub fn end_of_support(&self) -> Option<Date> {
        let mut ends = Self::pinned().zip(KUBERNETES_SUPPORT_ENDS.split(','));
        ends.find(|(pinned, _)| pinned.has_minor_of(self))?.1.parse().ok()
    }

    pub fn is_prerelease(&self) -> bool {
        !self.0.pre.is_empty()
    }

    // Stored state is read with this, so that it stays readable once its minor is no longer supported.
    fn parse_exact(text: &str) -> Result<Self, VersionError> {
        let number = text.strip_prefix('v').unwrap_or(text);
        number.parse().map(Self).map_err(|_| VersionError::Malformed)
    }
}

impl FromStr for KubernetesVersion {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let has_patch = text.split('.').nth(2).is_some();
        let written = if has_patch { Self::parse_exact(text)? } else { Self::parse_exact(&format!("{text}.0"))? };
        let semver::Version { major, minor, .. } = written.0;
        let pinned = Self::pinned()
            .find(|pinned| pinned.has_minor_of(&written))
            .ok_or(VersionError::Unsupported { major, minor })?;
        Ok(if has_patch { written } else { pinned })
    }
}

impl TryFrom<String> for KubernetesVersion {
    type Error = VersionError;

    fn try_from(text: String) -> Result<Self, VersionError> {
        // A bare minor that has lost its support has no pinned patch. Its cluster stays on the one that it runs.
        Self::parse_exact(&text).or_else(|_| text.parse()).or_else(|_| Self::parse_exact(&format!("{text}.0")))
    }
}

impl From<KubernetesVersion> for String {
    fn from(version: KubernetesVersion) -> Self {
        version.to_string()
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "v{}", self.0)
    }
}
