//! Lets a user's edit overtake the reconciliations that only follow progress, of which a fleet may have thousands waiting.
//!
//! Edits and the rest have a queue each. Both take their turns here, so an edit waits for a few others at most.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use keelson_model::names::ManifestKey;
use kube::{ResourceExt, api::DynamicObject};
use tokio::sync::{Mutex as Lock, Semaphore};

use crate::controller::is_deleting;

pub struct Turns {
    runners: Semaphore,
    objects: Mutex<HashMap<ManifestKey, Weak<Lock<()>>>>,
}

impl Turns {
    pub fn new(runners: u16) -> Self {
        Self { runners: Semaphore::new(runners.into()), objects: Mutex::default() }
    }

    /// Runs `work` once a runner is free, and no other work on the object is under way.
    pub async fn run<T>(&self, object: &ManifestKey, work: impl Future<Output = T>) -> T {
        let lock = self.lock_of(object);
        let _alone = lock.lock().await;
        let _runner = self.runners.acquire().await;
        work.await
    }

    fn lock_of(&self, object: &ManifestKey) -> Arc<Lock<()>> {
        let mut objects = self.objects.lock().unwrap_or_else(PoisonError::into_inner);
        objects.retain(|_, lock| lock.strong_count() > 0);
        let lock = objects.get(object).and_then(Weak::upgrade).unwrap_or_default();
        objects.insert(object.clone(), Arc::downgrade(&lock));
        lock
    }
}

/// Requests such as a restore are annotations, which leave the generation as it is.
pub fn is_edit(before: Option<&DynamicObject>, after: &DynamicObject) -> bool {
    before.is_none_or(|before| {
        (before.metadata.generation, before.annotations(), is_deleting(before))
            != (after.metadata.generation, after.annotations(), is_deleting(after))
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn one_object_has_one_turn_at_a_time_and_all_share_the_runners() {
        let turns = Turns::new(2);
        let [one, two, three] = ["1", "2", "3"].map(|name| ManifestKey { namespace: "team".into(), name: name.into() });
        let can_run = |object| turns.run(object, async {}).now_or_never().is_some();
        let mut first = turns.run(&one, std::future::pending::<()>()).boxed();
        assert!((&mut first).now_or_never().is_none());
        assert_eq!([can_run(&one), can_run(&two)], [false, true]);
        let mut second = turns.run(&two, std::future::pending::<()>()).boxed();
        assert!((&mut second).now_or_never().is_none() && !can_run(&three));
        drop(first);
        assert!(can_run(&one) && can_run(&three));
    }
}
