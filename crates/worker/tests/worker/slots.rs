//! How tickets become tasks.

use keelson_model::work::Subject;

use crate::{
    manager::Script,
    rig::{Rig, SLOTS, until},
};

#[tokio::test]
async fn tickets_beyond_the_free_slots_stay_in_the_queue() {
    let mut rig = Rig::start(Script::default()).await;
    let jetstream = async_nats::jetstream::new(async_nats::connect(&rig.settings.url).await.unwrap());
    let (stream, consumer) =
        (jetstream.get_stream(&rig.settings.stream).await.unwrap(), rig.settings.durable_name.clone());
    let undelivered = async || stream.consumer_info(&consumer).await.unwrap().num_pending;
    for id in ["a", "b", "c", "d"] {
        rig.offer(id).await;
    }

    let (first, second) = (rig.next_started().await, rig.next_started().await);
    // A renewal comes after a pause, in which a greedy loop would have pulled again.
    second.task.doing(&Subject::Cluster, "waiting");
    until("a renewal", || !rig.script().progress.is_empty()).await;
    assert_eq!(undelivered().await, 2);
    assert_eq!(rig.script().holders.len(), SLOTS);

    first.outcome.send(Ok(())).unwrap();
    let _third = rig.next_started().await;
    assert_eq!(undelivered().await, 1);
}

#[tokio::test]
async fn a_task_that_steps_aside_holds_up_no_other() {
    let mut rig = Rig::start(Script::default()).await;
    for id in ["a", "b", "c"] {
        rig.offer(id).await;
    }
    let (first, _second) = (rig.next_started().await, rig.next_started().await);
    first.task.step_aside();
    let _third = rig.next_started().await;
    assert_eq!(rig.script().holders.len(), SLOTS + 1);
}

#[tokio::test]
async fn a_claim_whose_answer_was_lost_is_repeated_as_the_same_holder() {
    let mut rig = Rig::start(Script { lost_claims: 1, ..Script::default() }).await;
    let _running = rig.start_task().await;
    rig.offer("another").await;
    let _another = rig.next_started().await;

    let holders = rig.script().holders.clone();
    assert_eq!(holders[0], holders[1]);
    assert_ne!(holders[1], holders[2]);
}

#[tokio::test]
async fn a_ticket_that_was_handed_back_unanswered_is_claimed_as_the_same_holder_again() {
    let mut rig = Rig::start(Script { lost_claims: 4, ..Script::default() }).await;
    let _running = rig.start_task().await;

    let holders = rig.script().holders.clone();
    assert_eq!(holders, [holders[0].as_str(); 5]);
}
