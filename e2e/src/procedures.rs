//! Runs a step on a host as the workers do.

use anyhow::Result;
use keelson_model::{
    job::Login,
    names::ManifestKey,
    work::{self, Subject, Work},
};
use keelson_ssh::{Facts, Host, Procedure, Step};
use keelson_worker::Task;
use tokio_util::sync::CancellationToken;

pub async fn run(login: &Login, step: Step) -> Result<Facts> {
    let cluster = ManifestKey { namespace: "claudie".into(), name: "test".into() }.cluster("test");
    let work = Work { step: work::Step::Prepare, subjects: [Subject::Cluster].into() };
    let (task, _reports) = Task::new(cluster, "test".into(), 1, work, CancellationToken::new());
    Host::connect(login).await?.run(&task, &Subject::Cluster, &Procedure::unfenced([step])).await
}
