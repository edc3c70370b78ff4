//! A cluster's stored state, and what each event does to it.
//!
//! Like the planner it does no I/O, so the simulator runs the very code that the manager does.

mod history;
mod record;
mod recovery;
mod renewal;
pub mod rest;
mod safekeeping;
pub mod stored;
mod task;
mod waits;

pub use record::{ClusterRecord, Intent, Receipt, Timing};
pub use safekeeping::{Checkpoint, Obstacle};
pub use task::{Lease, Task, Ticket};
