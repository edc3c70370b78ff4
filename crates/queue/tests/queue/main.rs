//! The work queue on real NATS. The tests of the manager and the worker loop cover its ordinary use.
#![cfg(test)]

use std::time::Duration;

use futures::StreamExt;
use keelson_model::{
    names::ManifestKey,
    report::TaskRef,
    work::Worker::{Ansibler, Kuber},
};
use keelson_queue::{Inbox, Queue};
use keelson_settings::Settings;
use keelson_testbed::Nats;
use tokio::time::{sleep, timeout};

const TIMEOUT: Duration = Duration::from_secs(60);

fn settings(nats: &Nats) -> keelson_settings::Queue {
    let url = format!("nats://127.0.0.1:{}", nats.port());
    keelson_settings::Kuber::from_pairs(&[("NATS_CLUSTER_URL", &url)]).unwrap().worker.queue
}

async fn connect(nats: &Nats) -> Queue {
    let queue = Queue::connect(&settings(nats)).await.unwrap();
    let ready = async {
        while queue.ensure_stream().await.is_err() {
            sleep(Duration::from_millis(25)).await;
        }
    };
    timeout(TIMEOUT, ready).await.unwrap();
    queue
}

fn task(id: &str) -> TaskRef {
    TaskRef { cluster: ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod"), id: id.into() }
}

async fn next_id(tickets: &mut Inbox<TaskRef>) -> String {
    let ticket = timeout(TIMEOUT, tickets.receive(1)).await.unwrap().remove(0);
    ticket.acknowledge().await;
    ticket.value.id
}

#[tokio::test]
async fn a_worker_gets_each_issue_of_its_own_tickets_once() {
    let nats = Nats::start().await.unwrap();
    let queue = connect(&nats).await;
    for (worker, id, issue) in [(Ansibler, "x", 1), (Kuber, "a", 1), (Kuber, "a", 1), (Kuber, "b", 1), (Kuber, "a", 2)]
    {
        queue.publish_ticket(worker, &task(id), issue).await.unwrap();
    }

    let mut tickets = queue.tickets(Kuber);
    for expected in ["a", "b", "a"] {
        assert_eq!(next_id(&mut tickets).await, expected);
    }
}

#[tokio::test]
async fn a_malformed_message_is_dropped_and_holds_up_nothing() {
    let nats = Nats::start().await.unwrap();
    let (queue, settings) = (connect(&nats).await, settings(&nats));
    let jetstream = async_nats::jetstream::new(async_nats::connect(&settings.url).await.unwrap());
    let sent = jetstream.publish(format!("{}.tickets.kuber", settings.stream), "no ticket".into()).await;
    sent.unwrap().await.unwrap();
    queue.publish_ticket(Kuber, &task("a"), 1).await.unwrap();

    assert_eq!(next_id(&mut queue.tickets(Kuber)).await, "a");
    let emptied = async {
        while jetstream.get_stream(&settings.stream).await.unwrap().cached_info().state.messages > 0 {
            sleep(Duration::from_millis(25)).await;
        }
    };
    timeout(TIMEOUT, emptied).await.expect("the message stays in the stream");
}

#[tokio::test]
async fn an_announcement_reaches_the_other_replicas_and_not_its_sender() {
    let nats = Nats::start().await.unwrap();
    let (first, second) = (connect(&nats).await, connect(&nats).await);
    let (mut at_first, mut at_second) =
        (first.announcements().await.unwrap().boxed(), second.announcements().await.unwrap().boxed());
    // A round trip on the same connection, so the server has the subscription.
    second.ensure_stream().await.unwrap();
    let manifest = |name: &str| ManifestKey { namespace: "team".into(), name: name.into() };

    first.announce(&manifest("one")).await.unwrap();
    assert_eq!(timeout(TIMEOUT, at_second.next()).await.unwrap(), Some(manifest("one")));
    second.announce(&manifest("two")).await.unwrap();
    assert_eq!(timeout(TIMEOUT, at_first.next()).await.unwrap(), Some(manifest("two")));
}
