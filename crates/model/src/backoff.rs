//! How soon a step may be tried again. Nothing else is decided from these counts.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    by_step::ByStep,
    work::{Step, Subject},
};

const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(2);
/// A build repeats some steps this often with good reason, as nodes arrive one after the other.
const FREE_REPEATS: u32 = 5;
const LONGEST_PAUSE_BETWEEN_REPEATS: SignedDuration = SignedDuration::from_secs(30);
/// A step that is claimed this soon after its pause was wanted again at once.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    /// The failed attempts since the spec or a credential last changed.
    pub failed: ByStep<u32>,
    /// Steps that have just succeeded, since the blueprint last changed.
    pub repeated: ByStep<Repeats>,
}

/// How often in a row a step has succeeded and was wanted again at once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Repeats {
    pub count: u32,
    /// `None` while it runs again.
    pub succeeded_at: Option<Timestamp>,
}

fn doubled(times: u32) -> SignedDuration {
    FIRST_PAUSE.saturating_mul(1 << times.min(16))
}

impl Repeats {
    pub fn pause(&self) -> SignedDuration {
        self.count.checked_sub(FREE_REPEATS).map_or(SignedDuration::ZERO, doubled).min(LONGEST_PAUSE_BETWEEN_REPEATS)
    }

    /// Whether it has gone on for so long that something must be wrong.
    pub fn is_endless(&self) -> bool {
        self.pause() == LONGEST_PAUSE_BETWEEN_REPEATS
    }

    fn is_over(&self, now: Timestamp) -> bool {
        self.succeeded_at.is_some_and(|at| now.duration_since(at) > self.pause().saturating_add(AT_ONCE))
    }
}

impl Backoff {
    /// It doubles with each failed attempt. The planner caps it, by the kind of the failure.
    pub fn pause_after_failure(&self, step: Step, subject: &Subject) -> SignedDuration {
        self.failed.get(step, subject).and_then(|count| count.checked_sub(1)).map_or(SignedDuration::ZERO, doubled)
    }

    pub(crate) fn note_failure(&mut self, step: Step, subject: &Subject) {
        let count = self.failed.get(step, subject).map_or(1, |count| count.saturating_add(1));
        self.failed.insert(step, subject.clone(), count);
        self.repeated.remove(step, subject);
    }

    pub fn note_claim(&mut self, step: Step, subject: &Subject, now: Timestamp) {
        if let Some(earlier) = self.repeated.remove(step, subject).filter(|earlier| !earlier.is_over(now)) {
            let count = earlier.count.saturating_add(u32::from(earlier.succeeded_at.is_some()));
            self.repeated.insert(step, subject.clone(), Repeats { count, succeeded_at: None });
        }
    }

    pub fn note_success(&mut self, step: Step, subject: &Subject, now: Timestamp) {
        let count = self.repeated.get(step, subject).map_or(0, |earlier| earlier.count);
        self.repeated.insert(step, subject.clone(), Repeats { count, succeeded_at: Some(now) });
    }

    pub fn drop_ended_repeats(&mut self, now: Timestamp) {
        self.repeated.retain(|_, _, repeats| !repeats.is_over(now));
    }
}
