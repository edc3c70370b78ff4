//! The types of the custom resources. Their doc comments are what `kubectl explain` prints.
//!
//! A field with a serde default is also skipped at that default, which keeps defaults out of the
//! CRD: the API server would write them into the user's object.

mod addon;
mod adopt;
mod care;
mod cluster;
mod control_plane;
mod load_balancer;
mod maintenance;
mod managed;
mod pool;
mod provider;
mod spec;
mod template;

pub use addon::*;
pub use adopt::*;
pub use care::*;
pub use cluster::*;
pub use control_plane::*;
pub use load_balancer::*;
pub use maintenance::*;
pub use managed::*;
pub use pool::*;
pub use provider::*;
pub use spec::*;
pub use template::*;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Implements `Display` for enums of plain variants, with the spelling that a manifest uses.
macro_rules! display_as_written {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    )+};
}

display_as_written!(
    Cni,
    GkeStrategy,
    NodeProfile,
    Protocol,
    ProxyMode,
    Storage,
    Strategy,
    TaintEffect,
    TemplateProtocol
);
