//! The words that all services share.
//!
//! The [`spec`] is what the user asked for, the [`blueprint`] is what Keelson decided, and the
//! [`inventory`] is what workers observed. [`work`] closes the gap between the last two; a worker
//! receives it as a [`job`] and answers with a [`report`].

pub mod addon;
pub mod balancer;
pub mod blueprint;
pub mod bundle;
pub mod care;
pub mod consent;
mod digest;
pub mod dns;
pub mod evidence;
pub mod holdings;
pub mod infrastructure;
pub mod inventory;
pub mod job;
pub mod managed;
pub mod mesh;
pub mod metadata;
pub mod names;
pub mod placement;
pub mod provider;
pub mod report;
pub mod scaling;
mod secret;
mod shared_text;
pub mod software;
pub mod spec;
pub mod state;
pub mod timeline;
pub mod url;
pub mod work;

pub use digest::Digest;
pub use secret::Secret;
