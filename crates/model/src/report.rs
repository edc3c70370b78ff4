//! What a worker tells the manager. Reports travel on JetStream, so they hold no secrets.

use serde::{Deserialize, Serialize};

pub use crate::inventory::{Finding, NodeFinding, PoolFinding};
use crate::{failure::FailureKind, names::ClusterKey, timeline::Effort, work::Subject};

/// Names a task. It is all that a ticket carries.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TaskRef {
    pub cluster: ClusterKey,
    pub id: String,
}

/// One message of a task's result.
#[derive(Debug, Clone, PartialEq)]
pub struct TaskResult {
    pub task: TaskRef,
    pub epoch: u64,
    /// Counts from 0 within an epoch, since manager replicas may receive messages out of order.
    pub sequence: u32,
    pub reports: Vec<Report>,
    /// The worker has let go of the task.
    pub last: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Found(Finding),
    /// The task is finished with this subject, and gives up its lock.
    Concluded(Subject, Outcome),
    /// The scrubbed end of what a tool printed.
    Output(Subject, String),
    /// The last report of a task.
    Worked(Effort),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Failed(FailureKind, String),
}
