//! The sizes past which input is refused. `docs/validation.md` lists them.

/// The size of a file, and of a spec as JSON.
pub const MANIFEST_BYTES: usize = 1 << 20;

pub const NODES_PER_POOL: usize = 1000;
pub const NODES_PER_CLUSTER: usize = 2000;

pub const CLUSTER_NAME_CHARS: usize = 28;

/// A Bundle's spec as JSON. Each of its clusters stores a copy.
pub const BUNDLE_BYTES: usize = 128 << 10;
/// That of a Helm release.
pub const BUNDLE_NAME_CHARS: usize = 53;

/// What Kubernetes allows for the annotations of one object.
pub const ANNOTATION_BYTES: usize = 256 << 10;

/// How deep the values of a file nest.
pub const YAML_DEPTH: usize = 32;

/// The keys and values in a file, with its aliases expanded.
pub const YAML_NODES: usize = 250_000;

/// The text in a file, with its aliases expanded.
pub const YAML_EXPANDED_BYTES: usize = 4 * MANIFEST_BYTES;

/// What a Bundle's source renders to: its text, how deep it nests, and its keys and values with the aliases expanded.
pub const SOURCE_BYTES: usize = 16 << 20;
pub const SOURCE_DEPTH: usize = 64;
pub const SOURCE_NODES: usize = 2_000_000;

/// The errors of a spec, or its warnings of one rule, that are listed.
pub const LISTED_PROBLEMS: usize = 1000;
