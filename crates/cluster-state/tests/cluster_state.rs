//! What a record makes of a change and of the routine after it.
#![cfg(test)]

use jiff::{SignedDuration, Timestamp};
use keelson_cluster_state::{ClusterRecord, Intent, Timing};
use keelson_model::{
    names::ManifestKey,
    report::{Outcome, Report, TaskRef, TaskResult},
    spec::ClusterSpec,
    work::Step,
};
use keelson_planner::{Intervals, rehearsal::success_of};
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
            let (epoch, work) =
                record.claim(&task.id, task.pending.step.worker(), "crew", TIMING, *now + SECOND).unwrap();
            let found = success_of(&work, &record.blueprint, &record.inventory).into_iter().map(Report::Found);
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
    assert!((TIMING.intervals.recheck / 2..TIMING.intervals.recheck).contains(&span), "{span}");
}
