//! What a record makes of a change and of the routine after it.
#![cfg(test)]

use jiff::{SignedDuration, Timestamp};
use keelson_cluster_state::{ClusterRecord, Intent, Timing, rest::HealthCheck, stored::Stored};
use keelson_model::{
    Digest,
    failure::FailureKind,
    inventory::EtcdAlarm,
    names::ManifestKey,
    report::{Finding, NodeFinding, Outcome, Report, TaskRef, TaskResult},
    spec::ClusterSpec,
    wait::WaitReason,
    work::{Step, Subject, Worker},
};
use keelson_planner::{Intervals, preview::rehearsal::success_of};
use serde_json::json;

const SECOND: SignedDuration = SignedDuration::from_secs(1);
const TIMING: Timing = Timing {
    lease: SignedDuration::from_secs(30),
    intervals: Intervals {
        recheck: SignedDuration::from_secs(15),
        refresh: SignedDuration::from_mins(25),
        repair: SignedDuration::from_mins(10),
    },
};

struct Cluster {
    record: ClusterRecord<()>,
    now: Timestamp,
}

impl Cluster {
    fn intent(revision: u64, workers: u8) -> Intent {
        let pool = |name, count| json!({"name": name, "providerSpec": {"name": "docker", "region": "local"}, "serverType": "container", "image": "node", "count": count});
        let spec = json!({
            "providers": [{"name": "docker", "providerType": "docker", "secretRef": {"name": "docker", "namespace": "team"}}],
            "nodePools": {"dynamic": [pool("control", 1), pool("compute", workers)]},
            "kubernetes": {"clusters": [{"name": "prod", "version": "1.34.3", "network": "10.77.0.0/24", "pools": {"control": ["control"], "compute": ["compute"]}}]},
        });
        let spec = ClusterSpec::all(&serde_json::from_value(spec).unwrap(), &[]).remove(0);
        Intent { revision, spec, removal_requested: false }
    }

    fn ready(seed: u64) -> Self {
        let key = ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod");
        let mut cluster =
            Self { record: ClusterRecord::new(key, Self::intent(1, 1), seed), now: Timestamp::UNIX_EPOCH };
        cluster.work_off();
        cluster
    }

    /// Each task waits for a second, and takes another.
    fn work_off(&mut self) {
        let Self { record, now } = self;
        while let Some(task) = record.replan(TIMING, *now, 1).then(|| record.tasks.first().cloned()).flatten() {
            let (epoch, work) = record.claim(&task.id, task.worker(), "crew", TIMING, *now + SECOND).unwrap();
            let found = success_of(&work, &record.intent.spec, &record.blueprint, &record.inventory, *now)
                .into_iter()
                .map(Report::Found);
            let reports = found
                .chain(work.subjects.into_iter().map(|subject| Report::Concluded(subject, Outcome::Done)))
                .collect();
            *now += 2 * SECOND;
            let task = TaskRef { cluster: record.key.clone(), id: task.id };
            record.receive(&TaskResult { task, epoch, sequence: 0, reports, last: true }, *now);
        }
        assert!(record.ready);
    }

    fn steps(&self) -> Vec<Step> {
        self.record.timeline.iter().flat_map(|timeline| &timeline.tasks).map(|task| task.step).collect()
    }
}

#[test]
fn the_timeline_is_of_the_last_change_and_outlasts_the_routine() {
    let mut cluster = Cluster::ready(1);
    let creation = cluster.record.timeline.clone().unwrap();
    assert_eq!(creation.finished_at, Some(Timestamp::UNIX_EPOCH + 2 * creation.worked()));
    assert!(cluster.steps().contains(&Step::Init));

    cluster.now += SignedDuration::from_hours(1);
    cluster.work_off();
    assert_eq!(cluster.record.timeline, Some(creation));

    cluster.record.adopt(Cluster::intent(2, 3), cluster.now);
    cluster.record.replan(TIMING, cluster.now, 1);
    let edited_at = cluster.now + SECOND;
    cluster.now = edited_at;
    cluster.record.adopt(Cluster::intent(3, 2), cluster.now);
    cluster.work_off();
    assert!(cluster.steps().contains(&Step::Join) && !cluster.steps().contains(&Step::Init));
    assert_eq!(cluster.record.timeline.unwrap().started_at, edited_at);
}

#[test]
fn a_look_at_a_ready_cluster_is_routine_and_a_drift_check_is_news() {
    let mut cluster = Cluster::ready(1);
    for (minutes, is_routine) in [(3, true), (30, false)] {
        let before = cluster.record.clone();
        cluster.now += SignedDuration::from_mins(minutes);
        cluster.work_off();
        assert_ne!(cluster.record, before);
        assert_eq!(cluster.record.is_routine_since(&before), is_routine);
    }
}

#[test]
fn clusters_that_became_ready_together_fall_due_apart() {
    let due: Vec<Timestamp> = (0..50).map(|seed| Cluster::ready(seed).record.due_at().unwrap()).collect();
    let span = due.iter().max().unwrap().duration_since(*due.iter().min().unwrap());
    assert!((TIMING.intervals.refresh / 8..TIMING.intervals.refresh / 4).contains(&span), "{span}");
}

#[test]
fn a_task_that_nobody_takes_is_a_wait_with_its_age_and_leaves_a_ready_cluster_ready() {
    let Cluster { mut record, now } = Cluster::ready(1);
    let planned_at = now + SignedDuration::from_mins(3);
    let mut waits_at = |now| {
        record.replan(TIMING, now, 1);
        record.issue_tickets(TIMING, now);
        assert!(record.ready);
        (Vec::from_iter(record.waits.iter().map(|aged| (aged.wait.blocker.clone(), aged.since))), record.due_at())
    };
    assert_eq!(waits_at(planned_at), (vec![], Some(planned_at + TIMING.lease)));
    let later = planned_at + SignedDuration::from_mins(5);
    assert_eq!(waits_at(later).0, [("no kuber has taken the task \"observe the cluster\"".to_owned(), planned_at)]);

    let id = record.tasks[0].id.clone();
    record.claim(&id, Worker::Kuber, "crew", TIMING, later).unwrap();
    record.replan(TIMING, later, 1);
    assert_eq!(record.waits, []);
}

#[test]
fn a_step_that_succeeds_and_is_wanted_again_unchanged_backs_off_and_says_so() {
    let Cluster { mut record, mut now } = Cluster::ready(1);
    let name = record.blueprint.nodes().last().unwrap().1.name.clone();
    let other_digest = Finding::Node(name, NodeFinding::Prepared(Digest::of("what another release made of the job")));
    record.inventory.learn(other_digest.clone(), now);
    let (end, mut attempts) = (now + SignedDuration::from_mins(1), 0);
    while now < end && attempts < 100 {
        record.replan(TIMING, now, 1);
        let Some(task) = record.tasks.iter().find(|task| task.pending.step == Step::Prepare).cloned() else {
            now += SECOND;
            continue;
        };
        let (epoch, work) = record.claim(&task.id, task.worker(), "crew", TIMING, now).unwrap();
        let done = work.subjects.into_iter().map(|subject| Report::Concluded(subject, Outcome::Done));
        let reports = [Report::Found(other_digest.clone())].into_iter().chain(done).collect();
        let task = TaskRef { cluster: record.key.clone(), id: task.id };
        record.receive(&TaskResult { task, epoch, sequence: 0, reports, last: true }, now);
        attempts += 1;
    }
    assert_eq!(attempts, 12);
    assert_eq!(Vec::from_iter(record.waits.iter().map(|aged| aged.wait.reason)), [WaitReason::NoProgress]);
}

#[test]
fn a_record_is_read_as_it_was_stored_and_an_unknown_field_anywhere_in_it_is_refused() {
    let mut record = Cluster::ready(1).record;
    record.keys = None;
    let stored = record.store();
    assert_eq!(ClusterRecord::load(stored.clone()), Ok(record));
    for place in
        ["", "/blueprint/kind/kubeadm/pools/0/nodes/0", "/intent/spec/providers/docker/secret_ref", "/inventory"]
    {
        let mut newer = stored.clone();
        newer.pointer_mut(place).unwrap()["novelty"] = json!(1);
        let refusal = ClusterRecord::<()>::load(newer).unwrap_err().to_string();
        let path = format!("{place}/novelty")[1..].replace('/', ".");
        assert_eq!(refusal, format!("{path} is unknown to this release of Keelson"));
    }
}

fn check_of(record: &ClusterRecord<()>) -> (HealthCheck, Vec<Report>) {
    let check = HealthCheck { step: Step::Observe, due: 7 };
    let found = success_of(&check.work(), &record.intent.spec, &record.blueprint, &record.inventory, Timestamp::MIN);
    (check, found.into_iter().map(Report::Found).chain([Report::Concluded(Subject::Cluster, Outcome::Done)]).collect())
}

#[test]
fn a_health_check_at_rest_is_news_only_if_it_fails_or_finds_something_else() {
    let Cluster { record, now } = Cluster::ready(1);
    assert!(record.due_at().unwrap() > now + 5 * TIMING.intervals.watch());
    let (check, well) = check_of(&record);
    assert_eq!(HealthCheck::from_id(&check.id(&record.blueprint.id)), Some(check));
    assert!(record.has_check(check) && !record.is_news(check, &well));

    let node = record.blueprint.nodes().next().unwrap().1.name.clone();
    let of_node = [NodeFinding::Silent, NodeFinding::Ready(false), NodeFinding::Unregistered, NodeFinding::Unlabelled];
    let findings = of_node.map(|finding| Finding::Node(node.clone(), finding));
    let others = [Finding::DnsReady(false), Finding::EtcdAlarm(Some(EtcdAlarm::NoSpace))];
    let failure = Report::Concluded(Subject::Cluster, Outcome::Failed(FailureKind::Other, "no answer".into()));
    for report in findings.into_iter().chain(others).map(Report::Found).chain([failure]) {
        assert!(record.is_news(check, std::slice::from_ref(&report)), "{report:?}");
    }
}

#[test]
fn news_is_followed_by_one_stored_task_even_before_the_next_check_is_due() {
    let mut cluster = Cluster::ready(1);
    let (check, _) = check_of(&cluster.record);
    cluster.record.repeat_as_task(check, cluster.now);
    cluster.record.repeat_as_task(check, cluster.now);
    cluster.record.replan(TIMING, cluster.now, 1);
    assert_eq!(Vec::from_iter(cluster.record.tasks.iter().map(|task| &task.pending)), [&check.work()]);
    assert!(!cluster.record.has_check(check) && HealthCheck::from_id(&cluster.record.tasks[0].id).is_none());
    cluster.work_off();
    assert!(cluster.record.has_check(check));

    cluster.record.intent.spec.paused = true;
    cluster.record.replan(TIMING, cluster.now, 1);
    cluster.record.repeat_as_task(check, cluster.now);
    assert!(cluster.record.tasks.is_empty() && !cluster.record.has_check(check));
}

#[test]
fn a_check_is_not_enough_while_the_buckets_copy_lacks_the_last_result() {
    let mut cluster = Cluster::ready(1);
    let needs_only_checks = |cluster: &Cluster| {
        let mut planned = cluster.record.clone();
        planned.replan(TIMING, cluster.now + SignedDuration::from_mins(3), 1);
        cluster.record.needs_only_checks(&planned)
    };
    cluster.record.inventory.restored = Some(cluster.now);
    assert!(!needs_only_checks(&cluster));
    cluster.record.repeat_as_task(check_of(&cluster.record).0, cluster.now);
    cluster.work_off();
    assert!(needs_only_checks(&cluster));
}
