//! Every way in which a task is stopped. None of them is a failure of its step.

use std::time::Duration;

use anyhow::anyhow;
use keelson_model::{
    report::{Finding, Report},
    work::Subject,
};
use keelson_protocol::Verdict;
use tokio::time::sleep;

use crate::{
    manager::{Answer, Script},
    rig::{Rig, soon, until},
};

const SHORT_LEASE: Duration = Duration::from_secs(2);

#[tokio::test]
async fn a_cancelled_task_stops_and_keeps_its_lease_meanwhile() {
    let mut rig = Rig::start(Script { renewal: Answer::With(Verdict::Cancel), ..Script::default() }).await;
    let mut running = rig.start_task().await;
    running.task.doing(&Subject::Cluster, "prompting a renewal");

    soon("the handler to be dropped", running.outcome.closed()).await;
    assert!(running.task.is_stopped() && !running.task.lease_is_lost());
    assert_eq!(rig.result().await, []);
}

#[tokio::test]
async fn a_task_that_went_to_another_worker_stops() {
    let mut rig = Rig::start(Script { renewal: Answer::With(Verdict::Lost), ..Script::default() }).await;
    let mut running = rig.start_task().await;
    running.task.doing(&Subject::Cluster, "prompting a renewal");

    soon("the handler to be dropped", running.outcome.closed()).await;
    assert!(running.task.lease_is_lost());
    assert_eq!(rig.result().await, []);
}

#[tokio::test]
async fn a_task_stops_when_the_manager_is_silent_for_a_lease() {
    let mut rig = Rig::start(Script { lease: SHORT_LEASE, renewal: Answer::Never, ..Script::default() }).await;
    let mut running = rig.start_task().await;

    soon("the handler to be dropped", running.outcome.closed()).await;
    assert!(running.task.lease_is_lost());
    assert_eq!(rig.result().await, []);
}

#[tokio::test]
async fn a_task_outlives_its_first_lease_while_the_manager_renews_it() {
    let lease = 2 * SHORT_LEASE;
    let mut rig = Rig::start(Script { lease, ..Script::default() }).await;
    let running = rig.start_task().await;

    sleep(lease).await;
    assert!(!running.task.is_stopped());
}

#[tokio::test]
async fn a_handler_that_is_first_to_see_the_lease_end_reports_no_failure() {
    let mut rig = Rig::start(Script { lease: SHORT_LEASE, renewal: Answer::Unavailable, ..Script::default() }).await;
    let running = rig.start_task().await;

    until("the lease to end", || running.task.is_stopped()).await;
    running.task.conclude(&Subject::Cluster, &Err(anyhow!("the task was stopped")));
    assert_eq!(rig.result().await, []);
}

#[tokio::test]
async fn a_stopping_service_hands_its_task_back_with_what_it_found() {
    let mut rig = Rig::start(Script::default()).await;
    let running = rig.start_task().await;
    running.task.found(Finding::Initialised);

    rig.stop.cancel();
    soon("the loop to end", &mut rig.worker).await.unwrap();
    assert_eq!(rig.result().await, [Report::Found(Finding::Initialised)]);
}

#[tokio::test]
async fn a_claim_that_took_a_whole_lease_does_not_stop_its_task() {
    let lease = 2 * SHORT_LEASE;
    let mut rig = Rig::start(Script { lease, claim_takes: lease, ..Script::default() }).await;
    let running = rig.start_task().await;

    sleep(SHORT_LEASE).await;
    assert!(!running.task.is_stopped());
}
