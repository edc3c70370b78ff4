//! The words that all services share.
//!
//! The [`spec`] is what the user asked for, the [`blueprint`] is what Keelson decided, and the
//! [`inventory`] is what workers observed. [`work`] closes the gap between the last two; a worker
//! receives it as a [`job`] and answers with a [`report`].
//!
//! These types can be renamed freely. What is stored, and what a digest covers, is listed by name apart from them.

pub mod access;
pub mod addon;
pub mod api_front;
pub mod backoff;
pub mod balancer;
pub mod blueprint;
pub mod bundle;
pub mod by_step;
pub mod certificates;
pub mod consent;
pub mod control_plane;
mod dated;
mod digest;
pub mod dns;
pub mod evidence;
pub mod failure;
pub mod firewall;
pub mod holdings;
pub mod impact;
pub mod infrastructure;
pub mod inheritance;
pub mod inventory;
pub mod job;
pub mod keys;
pub mod managed;
pub mod mesh;
pub mod metadata;
pub mod names;
pub mod node_config;
pub mod node_request;
pub mod overview;
pub mod patching;
pub mod placement;
pub mod policy;
pub mod provider;
pub mod report;
pub mod reservation;
mod role;
pub mod rotation;
pub mod running;
pub mod scaling;
mod secret;
pub mod service;
mod shared_text;
pub mod snapshot;
pub mod spec;
pub mod state;
pub mod timeline;
pub mod url;
pub mod wait;
pub mod window;
pub mod work;

pub use dated::Dated;
pub use digest::{Digest, Digested, WithDigest};
pub use secret::Secret;
