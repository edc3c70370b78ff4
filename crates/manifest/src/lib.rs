//! The InputManifest schema, its validator and the reader of manifest files.
//!
//! The CLI, the webhook and the manager all call [`check`], so they agree on what is valid.

mod capacity;
mod catalog;
mod check;
mod cycles;
mod field_path;
pub mod file;
mod findings;
mod gke_version;
mod grammar;
pub mod labels;
pub mod limits;
pub mod objects;
mod precedent;
mod problem;
mod ranges;
mod rule;
mod rules;
mod schema;
mod secret_use;
mod spelling;
mod structure;
mod update;
mod version;
mod warnings;
pub mod yaml;

pub use check::{Checked, check, check_after, check_bundle, check_stored, check_stored_bundle, check_template};
pub use cycles::check_dependencies;
pub use field_path::FieldPath;
use gke_version::GkeVersion;
pub use grammar::{
    address_range, api_endpoint, certificate_name, dns_spelling, host_identity, host_key, is_chart_version,
};
pub use keelson_providers::{MachineSize, MachineSpec, ProviderType};
pub use problem::{Problem, Severity};
pub use ranges::Ranges;
pub use rule::{Rule, UnknownRule};
pub use schema::*;
pub use secret_use::SecretUse;
pub use update::check_update;
pub use version::{KubernetesVersion, VersionError};
pub use warnings::check_support;

pub const WIREGUARD_PORT: u16 = 51820;
/// Every node reaches the API through its own proxy on this loopback port.
pub const API_PROXY_PORT: u16 = 7443;

/// What keeps this port from Services on every load balancer.
pub fn port_reserved_for(protocol: Protocol, port: u16) -> Option<&'static str> {
    match (protocol, port) {
        (Protocol::Tcp, 22 | 22522) => Some("SSH"),
        (Protocol::Tcp, Role::API_PORT | API_PROXY_PORT) => Some("the Kubernetes API"),
        (Protocol::Udp, WIREGUARD_PORT) => Some("the mesh"),
        (Protocol::Udp, 68) => Some("DHCP"),
        _ => None,
    }
}

/// A node registers with this taint, so nothing is scheduled on it before it has its real ones.
pub const STARTUP_TAINT: &str = "keelson.io/uninitialized";

/// The annotation from which Longhorn takes a node's tags, as a JSON list.
pub const LONGHORN_TAGS: &str = "node.longhorn.io/default-node-tags";

/// Spells text as it appears in a node label: lower case, with `-` for each space, `:` and `_`.
pub fn normalise(text: &str) -> String {
    text.to_lowercase().replace([' ', ':', '_'], "-")
}
