//! Which finished tasks a record keeps for `keelson logs`.

use keelson_model::{state::FinishedTask, work::Step};
use keelson_planner::tasks;

const KEPT: usize = 24;
/// When the history is full, add-ons' tasks beyond this many go first.
const KEPT_OF_ADDONS: usize = 8;

pub fn remember(history: &mut Vec<FinishedTask>, task: FinishedTask) {
    // Looking at a cluster is routine, and would push out the tasks that changed it.
    if tasks::of(task.step).is_routine && task.error.is_none() {
        return;
    }
    // A Bundle may fail for weeks, and only its last failure is news.
    if is_of_addon(&task) && task.error.is_some() {
        history.retain(|earlier| earlier.description != task.description || earlier.error.is_none());
    }
    history.push(task);
    while history.len() > KEPT {
        let is_crowded = history.iter().filter(|task| is_of_addon(task)).count() > KEPT_OF_ADDONS;
        history.remove(history.iter().position(|task| is_crowded && is_of_addon(task)).unwrap_or(0));
    }
}

fn is_of_addon(task: &FinishedTask) -> bool {
    matches!(task.step, Step::Deploy | Step::Inspect | Step::Withdraw | Step::Poll)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn failed(step: Step, description: String) -> FinishedTask {
        let (started_at, finished_at) = (Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH);
        FinishedTask { step, description, error: Some("no".into()), started_at, finished_at, output: Vec::new() }
    }

    #[test]
    fn failing_bundles_push_out_no_other_task() {
        for (bundles, kept) in [(1, 11), (50, KEPT)] {
            let mut history = Vec::from_iter((0..10).map(|node| failed(Step::Join, format!("join {node}"))));
            (0..100).for_each(|round| remember(&mut history, failed(Step::Deploy, format!("{}", round % bundles))));
            assert_eq!((history.len(), history.iter().filter(|task| task.step == Step::Join).count()), (kept, 10));
        }
    }

    #[test]
    fn the_newest_task_is_always_kept() {
        let mut history = Vec::from_iter((0..KEPT).map(|node| failed(Step::Join, format!("join {node}"))));
        remember(&mut history, failed(Step::Deploy, "deploy app".into()));
        assert_eq!((&*history[0].description, &*history[KEPT - 1].description), ("join 1", "deploy app"));
    }
}
