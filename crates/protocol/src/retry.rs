//! When to call the manager again after a failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tonic::{Code, Status};

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(8);
/// From this many failures on the pause grows no more.
const MOST_COUNTED: usize = 5;

/// The pause after this many failures in a row: 0.5 s, doubling up to 8 s, and up to as much again at random.
pub fn backoff(failures: usize) -> Duration {
    let pauses = ExponentialBuilder::new().with_min_delay(FIRST).with_max_delay(LONGEST).with_jitter();
    pauses.without_max_times().build().nth(failures.clamp(1, MOST_COUNTED) - 1).unwrap_or(LONGEST)
}

/// Whether the manager has refused a call for a full queue, or has not answered it in time.
pub fn is_overloaded(status: &Status) -> bool {
    // tonic reports an expired deadline as `Cancelled`.
    matches!(status.code(), Code::ResourceExhausted | Code::DeadlineExceeded | Code::Cancelled)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pauses_grow_to_a_limit_and_differ_between_callers() {
        for (failures, least) in [(1, FIRST), (2, 2 * FIRST), (5, LONGEST), (usize::MAX, LONGEST)] {
            let pauses = BTreeSet::from_iter((0..20).map(|_| backoff(failures)));
            assert!(pauses.len() > 1 && pauses.iter().all(|pause| (least..=2 * least).contains(pause)), "{pauses:?}");
        }
    }
}
