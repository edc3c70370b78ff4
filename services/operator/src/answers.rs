//! The manager's last answer to each manifest, which its stream of status keeps current without another submission.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use keelson_crds::status::Status;
use keelson_model::{
    Digest,
    names::ManifestKey,
    state::{ManifestState, ManifestStatus},
};
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};

use crate::{controller::is_deleting, status::Refusal};

/// What came of a submission.
pub struct Answer {
    /// The [`fingerprint`] of the object that was submitted.
    pub object: Digest,
    pub generation: i64,
    /// The user has deleted the manifest, and not only its namespace or its CRD.
    pub is_deleted_by_user: bool,
    /// The manifest is being deleted, and the manager has nothing left of it.
    pub is_gone: bool,
    /// The operator's own. The manager's are in `state`.
    pub refusal: Option<Refusal>,
    pub state: ManifestState,
    /// When to submit again, even if nothing seems to have changed.
    pub expires_at: Instant,
}

/// Of all that a submission takes from the object, apart from its status.
pub fn fingerprint(object: &DynamicObject) -> Digest {
    let ObjectMeta { uid, generation, .. } = &object.metadata;
    Digest::of_any(&(uid, generation, object.annotations(), is_deleting(object), &object.data["spec"]))
}

/// A manifest has an entry from the start of a submission until something makes the answer outdated.
#[derive(Default)]
pub struct Answers(Mutex<BTreeMap<ManifestKey, Entry>>);

#[derive(Default)]
struct Entry {
    /// With the object's status as this replica left it. `None` while the manifest is being reconciled.
    answer: Option<(Answer, Status)>,
    streamed: Option<ManifestStatus>,
}

impl Answers {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<ManifestKey, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The last answer, with the latest status of its clusters. `None` if the manifest must be submitted.
    ///
    /// A status that another replica has written may be newer than anything that this one has heard, so it counts as a
    /// change too.
    pub fn take(&self, key: &ManifestKey, object: &Digest, status: &Status) -> Option<Answer> {
        let mut entries = self.lock();
        let entry = entries.entry(key.clone()).or_default();
        let Entry { answer, streamed } = std::mem::take(entry);
        let (mut answer, left) = answer?;
        if let Some(streamed) = streamed {
            streamed.basis.filter(|basis| answer.state.basis.as_ref() == Some(basis))?;
            answer.state.clusters = streamed.clusters;
        }
        (answer.object == *object && left == *status && Instant::now() < answer.expires_at).then_some(answer)
    }

    /// Keeps nothing if [`Self::forget`] was called since [`Self::take`].
    pub fn keep(&self, key: &ManifestKey, answer: Answer, status: Status) {
        if let Some(entry) = self.lock().get_mut(key) {
            entry.answer = Some((answer, status));
        }
    }

    pub fn note_status(&self, status: ManifestStatus) {
        if let Some(entry) = self.lock().get_mut(&status.manifest) {
            entry.streamed = Some(status);
        }
    }

    pub fn forget(&self, key: &ManifestKey) {
        self.lock().remove(key);
    }

    pub fn forget_all(&self) {
        self.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Whether the answer still counts after `meanwhile`, which runs between its submission and its being kept.
    fn is_reused(meanwhile: impl FnOnce(&Answers, &ManifestKey, &mut Answer, &mut Status)) -> bool {
        let (answers, key) = (Answers::default(), ManifestKey { namespace: "team".into(), name: "shop".into() });
        let (object, mut status) = (Digest::of_any(&"object"), Status::default());
        assert!(answers.take(&key, &object, &status).is_none());
        let mut answer = Answer {
            object: object.clone(),
            generation: 1,
            is_deleted_by_user: false,
            is_gone: false,
            refusal: None,
            state: ManifestState { basis: Some(Digest::of_any(&"basis")), ..ManifestState::default() },
            expires_at: Instant::now() + Duration::from_hours(1),
        };
        meanwhile(&answers, &key, &mut answer, &mut status);
        answers.keep(&key, answer, status);
        answers.take(&key, &object, &Status::default()).is_some()
    }

    #[test]
    fn progress_needs_no_submission_but_another_basis_or_a_missing_record_does() {
        for (basis, expected) in [(Some("basis"), true), (Some("other"), false), (None, false)] {
            let basis = basis.map(|basis| Digest::of_any(&basis));
            let status = |key: &ManifestKey| ManifestStatus { manifest: key.clone(), basis, clusters: BTreeMap::new() };
            assert_eq!(is_reused(|answers, key, _, _| answers.note_status(status(key))), expected);
        }
    }

    #[test]
    fn an_edit_a_changed_secret_another_replicas_status_and_the_resync_each_need_a_submission() {
        assert!(is_reused(|_, _, _, _| {}));
        assert!(!is_reused(|_, _, answer, _| answer.object = Digest::of_any(&"earlier")));
        assert!(!is_reused(|answers, key, _, _| answers.forget(key)));
        assert!(!is_reused(|_, _, _, status| status.observed_generation = Some(1)));
        assert!(!is_reused(|_, _, answer, _| answer.expires_at = Instant::now()));
    }
}
