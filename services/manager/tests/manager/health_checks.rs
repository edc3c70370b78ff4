//! A cluster at rest is checked with no write, until a check has news or nobody takes it.

use std::time::Duration;

use keelson_cluster_state::rest::HealthCheck;
use keelson_model::{
    report::{Finding, NodeFinding, Report, TaskRef},
    wait::WaitReason,
    work::{Step, Worker},
};
use keelson_protocol::{Grant, ManagerClient, Verdict};
use keelson_queue::Inbox;
use mongodb::bson::{Document, doc};

use crate::{
    crew,
    replica::Replica,
    rig::{Rig, eventually, next_ticket},
    sample,
};

/// A ready cluster that is checked every three seconds.
async fn at_rest(rig: &mut Rig) -> Replica {
    (rig.settings.recheck, rig.settings.repair) = (Duration::from_secs(1), Duration::from_secs(15));
    let replica = rig.replica().await;
    replica.client.submit(&sample::first()).await.unwrap();
    crew::work_off(rig, &replica.client).await;
    settle(rig, &replica.client).await;
    replica
}

async fn settle(rig: &Rig, manager: &ManagerClient) {
    eventually("the cluster to be at rest", async || {
        let record = rig.record().await?;
        for task in &record.tasks {
            let reference = TaskRef { cluster: record.key.clone(), id: task.id.clone() };
            if let Some(grant) = manager.claim(&reference, task.worker(), "crew").await.unwrap() {
                rig.queue.publish_as("crew", &crew::success(&reference, &grant)).await;
            }
        }
        (!record.health_checks.is_empty()).then_some(())
    })
    .await;
}

/// On a busy machine a check may be too late, and become a task.
async fn next_check(rig: &Rig, manager: &ManagerClient, tickets: &mut Inbox<TaskRef>) -> (TaskRef, Grant) {
    loop {
        let ticket = next_ticket(tickets).await;
        if HealthCheck::from_id(&ticket.id).is_some()
            && let Some(grant) = manager.claim(&ticket, Worker::Kuber, "crew").await.unwrap()
        {
            return (ticket, grant);
        }
        settle(rig, manager).await;
    }
}

#[tokio::test]
async fn a_check_that_finds_nothing_writes_nothing_and_one_with_news_is_repeated_as_a_task() {
    let mut rig = Rig::start().await;
    let manager = &at_rest(&mut rig).await.client;
    let tickets = &mut rig.tickets(Worker::Kuber).await;

    let (ticket, grant) = next_check(&rig, manager, tickets).await;
    let before = rig.documents().await;
    assert_eq!(manager.renew(&ticket, grant.epoch, "crew", &[]).await.unwrap(), Verdict::Continue);
    assert!(manager.claim(&ticket, Worker::Ansibler, "crew").await.unwrap().is_none());
    rig.queue.publish_as("crew", &crew::success(&ticket, &grant)).await;
    rig.results_taken().await;
    assert_eq!(rig.documents().await, before);

    let (ticket, grant) = next_check(&rig, manager, tickets).await;
    let known = rig.record().await.unwrap().inventory;
    let mut result = crew::success(&ticket, &grant);
    result.reports.push(Report::Found(Finding::Node(known.nodes.keys().next().unwrap().clone(), NodeFinding::Silent)));
    rig.queue.publish_as("anybody", &result).await;
    rig.results_taken().await;
    let record = rig.record().await.unwrap();
    assert_eq!(Vec::from_iter(record.tasks.iter().map(|task| task.pending.step)), [Step::Observe]);
    assert_eq!(record.inventory.nodes, known.nodes);
    assert!(manager.claim(&ticket, Worker::Kuber, "crew").await.unwrap().is_none());
}

#[tokio::test]
async fn checks_that_nobody_takes_show_as_a_wait() {
    let mut rig = Rig::start().await;
    at_rest(&mut rig).await.stop().await;
    rig.settings.lease = Duration::from_secs(2);
    let _replica = rig.replica().await;
    eventually("the wait", async || {
        rig.record().await?.waits.iter().any(|aged| aged.wait.reason == WaitReason::TaskUnclaimed).then_some(())
    })
    .await;
}

/// Claims the next check, which must become a stored task.
async fn await_stored_check(rig: &Rig, manager: &ManagerClient) {
    let tickets = &mut rig.tickets(Worker::Kuber).await;
    eventually("a stored task", async || {
        let ticket = next_ticket(tickets).await;
        HealthCheck::from_id(&ticket.id)?;
        let grant = manager.claim(&ticket, Worker::Kuber, "crew").await.unwrap();
        assert!(grant.is_none(), "the check was handed out");
        (!rig.record().await?.tasks.is_empty()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn no_check_is_handed_out_for_a_record_from_an_old_dump() {
    let mut rig = Rig::start().await;
    let manager = &at_rest(&mut rig).await.client;
    next_check(&rig, manager, &mut rig.tickets(Worker::Kuber).await).await;
    let clusters = rig.database.collection::<Document>("clusters");
    let dump = clusters.find_one(doc! {}).await.unwrap().unwrap();
    manager.submit(&sample::submission(2, sample::spec(2))).await.unwrap();
    crew::work_off(&rig, manager).await;
    settle(&rig, manager).await;

    clusters.replace_one(doc! {}, dump).await.unwrap();
    await_stored_check(&rig, manager).await;
    assert!(manager.claim(&rig.only_task().await, Worker::Kuber, "crew").await.unwrap().is_none());
    assert!(rig.record().await.unwrap().waits.iter().any(|aged| aged.wait.reason == WaitReason::RecordBehind));
}

#[tokio::test]
async fn a_shorter_period_of_the_drift_check_counts_from_the_next_health_check() {
    let mut rig = Rig::start().await;
    let replica = at_rest(&mut rig).await;
    next_check(&rig, &replica.client, &mut rig.tickets(Worker::Kuber).await).await;
    replica.stop().await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    rig.settings.refresh = Duration::from_secs(3);
    let replica = rig.replica().await;
    await_stored_check(&rig, &replica.client).await;
    assert!(rig.record().await.unwrap().tasks.iter().any(|task| task.pending.step == Step::Provision));
}
