//! What a plan says.

use jiff::Timestamp;
use keelson_model::{blueprint::Blueprint, wait::Wait, work::Work};

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub blueprint: Blueprint,
    pub tasks: Vec<Work>,
    /// Positions in `Input::active` of the tasks that nothing needs any more.
    pub obsolete: Vec<usize>,
    pub waits: Vec<Wait>,
    /// When the answer will change by the mere passing of time.
    pub wake_at: Option<Timestamp>,
    pub phase: Phase,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Converging,
    Ready,
    /// Nothing of the cluster is left.
    Gone,
}
