//! A handler that passes each task to the test, and ends as the test says.

use anyhow::Result;
use keelson_model::{Secret, job::Job, work::Worker};
use keelson_worker::{Handler, Task};
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};

#[derive(Deserialize)]
pub struct Errand {
    password: Secret,
}

impl Job for Errand {
    fn secrets(&self) -> Vec<&Secret> {
        vec![&self.password]
    }
}

pub struct Running {
    pub task: Task,
    /// It closes when the loop drops the handler.
    pub outcome: oneshot::Sender<Result<()>>,
}

pub struct Remote(pub mpsc::UnboundedSender<Running>);

impl Handler for Remote {
    type Job = Errand;
    const WORKER: Worker = Worker::Kuber;

    async fn run(&self, _: Errand, task: &Task) -> Result<()> {
        let (outcome, ended) = oneshot::channel();
        assert!(self.0.send(Running { task: task.clone(), outcome }).is_ok());
        ended.await?
    }
}
