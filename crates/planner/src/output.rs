//! What a plan says.

use jiff::Timestamp;
use keelson_model::{
    blueprint::Blueprint,
    wait::Wait,
    work::{Step, Work},
};

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub blueprint: Blueprint,
    pub tasks: Vec<Work>,
    /// Positions in `Input::active` of the tasks that nothing needs any more.
    pub obsolete: Vec<usize>,
    pub waits: Vec<Wait>,
    /// When the answer will change by the mere passing of time.
    pub wake_at: Option<Timestamp>,
    pub health_checks: HealthChecks,
    pub phase: Phase,
}

/// The periodic checks of nodes that were all well.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HealthChecks {
    /// Each one that is not due yet, with the time of its last findings.
    pub upcoming: Vec<(Step, Timestamp)>,
    /// What [`Plan::wake_at`] would be without them.
    pub other_wake_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Converging,
    Ready,
    /// Nothing of the cluster is left.
    Gone,
}
