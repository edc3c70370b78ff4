//! How users reach a cluster's API through something of their own.

use std::collections::BTreeSet;

use keelson_manifest::{Cluster, api_endpoint, certificate_name};
use serde::{Deserialize, Serialize};

/// The manifest's `apiEndpoint` and `apiNames`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ApiFront {
    pub host: Option<String>,
    /// Only where the manifest names one.
    pub port: Option<u16>,
    pub names: BTreeSet<String>,
}

impl ApiFront {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        let (host, port) = cluster.api_endpoint.as_deref().and_then(api_endpoint).unzip();
        let names = cluster.api_names.iter().filter_map(|name| certificate_name(name)).collect();
        Self { host, port: port.flatten(), names }
    }
}
