//! What the manager hears of a task.

use anyhow::anyhow;
use keelson_model::{
    failure::FailureKind,
    report::{Finding, Outcome, Report},
    work::Subject::Cluster,
};
use keelson_worker::Blocked;

use crate::{
    manager::{PASSWORD, Script},
    rig::{Rig, until},
};

#[tokio::test]
async fn a_secret_is_scrubbed_from_errors_output_and_progress() {
    let mut rig = Rig::start(Script::default()).await;
    let running = rig.start_task().await;

    running.task.doing(&Cluster, &format!("trying {PASSWORD}"));
    until("a renewal", || !rig.script().progress.is_empty()).await;
    assert_eq!(rig.script().progress[0].activity, "trying [secret]");

    // Dropping the control character must not put the secret back together.
    let (start, end) = PASSWORD.split_at(5);
    running.task.output(&Cluster, &format!("login {PASSWORD}, again {start}\r{end}"));
    running.outcome.send(Err(anyhow!("{PASSWORD} is wrong").context("cannot log in"))).unwrap();
    let expected = [
        Report::Output(Cluster, "login [secret], again [secret]".into()),
        Report::Concluded(Cluster, Outcome::Failed(FailureKind::Other, "cannot log in: [secret] is wrong".into())),
    ];
    let (reports, effort) = rig.timed_result().await;
    assert_eq!((&*reports, &*effort.activities[0].text), (&expected[..], "trying [secret]"));
}

#[tokio::test]
async fn a_job_that_cannot_be_read_fails_without_being_quoted() {
    let mut rig = Rig::start(Script { job: format!("{PASSWORD:?}"), ..Script::default() }).await;
    rig.offer("only").await;

    let reports = rig.result().await;
    let [Report::Concluded(Cluster, Outcome::Failed(FailureKind::Other, message))] = &reports[..] else {
        panic!("{reports:?}")
    };
    assert!(message.contains("same release") && !message.contains(PASSWORD), "{message}");
}

#[tokio::test]
async fn a_long_result_arrives_whole_and_a_blocked_step_is_no_failure() {
    let mut rig = Rig::start(Script::default()).await;
    let running = rig.start_task().await;
    let findings = (0..100).map(|number| Finding::Provisioned(number.to_string().as_str().into()));

    findings.clone().for_each(|finding| running.task.found(finding));
    running.outcome.send(Err(Blocked("a budget forbids it".into()).into())).unwrap();

    let blocked = Report::Concluded(Cluster, Outcome::Failed(FailureKind::Blocked, "a budget forbids it".into()));
    assert_eq!(rig.result().await, findings.map(Report::Found).chain([blocked]).collect::<Vec<_>>());
}
