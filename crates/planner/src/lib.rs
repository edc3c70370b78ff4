//! Decides what a cluster needs next.
//!
//! [`plan`] is pure: time and randomness come in as arguments, so the manager, a preview and a
//! test all get the same answer from the same input.
//!
//! | Module | Answers |
//! |---|---|
//! | [`desired`] | what nodes, firewalls and DNS should have, given a blueprint and an inventory |
//! | `decide` | which pools and nodes there are, and which of them leave |
//! | `operations` | how far an upgrade, a restore or a deletion has come |
//! | `rollout` | whose turn it is to be restarted, drained or replaced |
//! | `lifecycle` | in which order a node goes through its steps |
//! | `adoption` | how far the takeover of a running cluster has come, and its next steps |
//! | `handover` | what is left to do for a cluster that Keelson lets go of |
//! | [`tasks`] | all about one kind of task: when it is due, its job, and what it finds |
//! | [`check`] | whether a plan keeps the invariants |
//! | [`preview`] | where a spec leads |

mod adoption;
pub mod autoscaler;
pub mod bundles;
pub mod check;
mod decide;
pub mod desired;
pub mod events;
mod handover;
mod input;
mod lifecycle;
mod managed;
mod node_requests;
mod operations;
mod output;
mod planning;
pub mod preview;
mod rollout;
mod schedule;
pub mod tasks;

pub use decide::{built_in::wanted as built_in_addons, empty_blueprint};
pub use input::{Input, Intervals, Pace, Request, Share};
pub use output::{HealthChecks, Phase, Plan};
pub use planning::plan;
