//! The webhook's warnings of what an update destroys.
//!
//! No refusal depends on a preview, so one that takes too long is left out.

use std::{sync::Arc, time::Duration};

use keelson_manifest::Spec;
use keelson_model::provider::Templates;
use keelson_planner::preview::{Existing, preview};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use crate::status::list_some;

/// With the look-ups before and after it, this stays within the API server's ten seconds.
const DEADLINE: Duration = Duration::from_secs(3);
/// A preview that is given up runs to its end, so this bounds the CPU that previews take.
const AT_ONCE: usize = 2;
const TOO_SLOW: &str = "there was no time to work out which nodes this update replaces; `keelson plan` shows it";

pub struct Update {
    pub in_force: Spec,
    pub wanted: Spec,
    pub templates: Templates,
    /// Empty if the clusters have no reports, or those could not be read.
    pub reported: Vec<Existing>,
}

#[derive(Clone)]
pub struct Previews(Arc<Semaphore>);

impl Default for Previews {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(AT_ONCE)))
    }
}

impl Previews {
    pub async fn warnings(&self, update: Update) -> Vec<String> {
        self.within(DEADLINE, move || update.warnings()).await
    }

    async fn within(&self, deadline: Duration, work: impl FnOnce() -> Vec<String> + Send + 'static) -> Vec<String> {
        let run = async {
            let permit = Arc::clone(&self.0).acquire_owned().await.ok()?;
            let work = move || {
                let _permit = permit;
                work()
            };
            spawn_blocking(work).await.ok()
        };
        timeout(deadline, run).await.ok().flatten().unwrap_or_else(|| vec![TOO_SLOW.to_owned()])
    }
}

impl Update {
    fn warnings(self) -> Vec<String> {
        let Self { in_force, wanted, templates, reported } = self;
        let existing = if reported.is_empty() { Existing::reached_by(&in_force, &templates) } else { reported };
        list_some(preview(&wanted, &templates, &existing).warnings())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_preview_that_never_ends_gives_a_warning_and_no_more_than_two_run() {
        let (previews, (started, starts)) = (Previews::default(), mpsc::channel());
        let mut releases = Vec::new();
        for _ in 0..=AT_ONCE {
            let ((release, released), started) = (mpsc::channel::<()>(), started.clone());
            releases.push(release);
            let endless = move || {
                started.send(()).unwrap();
                released.recv().unwrap_err();
                Vec::new()
            };
            assert_eq!(previews.within(Duration::from_millis(20), endless).await, [TOO_SLOW]);
        }
        drop((releases, started));
        assert_eq!(starts.iter().count(), AT_ONCE);
        assert_eq!(previews.within(Duration::from_mins(1), || vec!["done".to_owned()]).await, ["done"]);
    }
}
