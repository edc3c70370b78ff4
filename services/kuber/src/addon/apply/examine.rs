//! What applying an object would do, as a dry run tells.

use anyhow::{Context, Result, bail};
use kube::{
    api::{DynamicObject, Patch, PostParams},
    core::Status,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Applier,
    normalise::{cleans_itself_up, restore_ttl},
    ownership::{self, Additions, Owners},
    policy,
};
use crate::{
    addon::{
        cluster::Place,
        marks::{OWNER, other_owner},
        object::Object,
    },
    explain, status_code,
};

/// A controller may write to an object between two calls.
const TRIES: usize = 5;

pub enum Verdict {
    InStep,
    Apply,
    /// This live object must go first.
    Recreate(Object),
    /// It may work once other objects are there, such as its namespace, or the server of a webhook.
    Doubtful,
    Unserved,
    Invalid(String),
    /// It is valid, but the live object cannot become it.
    Immutable(String),
}

impl Applier<'_> {
    /// With the object as it is to be sent. Of the live object, only the owners of fields may change.
    pub async fn examine(&self, object: &Object) -> Result<(Object, Verdict)> {
        let Some(place) = self.cluster.place(object).await? else {
            return Ok((self.as_new(object, None), Verdict::Unserved));
        };
        let (new, live) = (self.as_new(object, Some(&place)), self.cluster.get(object).await?);
        if self.is_left_alone(object, live.as_ref())? {
            return Ok((new, Verdict::InStep));
        }
        let Some(live) = live else {
            let verdict = match self.dry_run(&place, &new).await? {
                Ok(_) => Verdict::Apply,
                Err(refusal) if is_invalid(&refusal) => Verdict::Invalid(refusal.message),
                Err(_) => Verdict::Doubtful,
            };
            return Ok((new, verdict));
        };
        let mut live = self.change_owners(&place, live, |live| self.settled(object, live)).await?;
        let mut sent = self.sparing(new.clone(), &live).await?;
        let mut outcome = self.dry_run(&place, &sent).await?;
        if let Err(refusal) = &outcome {
            // An item whose key was edited, such as a Service's port, would stand beside the one that is put back.
            let has_twin = refusal.message.contains("Duplicate value") && !policy::keeps_additions(object, &live);
            let claim = |live: &Object| match has_twin {
                true => ownership::settle(live, &sent, self.style.manager, true, Additions::Remove),
                false => ownership::claim_defaults(live, &sent, self.style.manager, &fields_of(refusal)),
            };
            if claim(&live).is_some() {
                live = self.change_owners(&place, live, claim).await?;
                outcome = self.dry_run(&place, &sent).await?;
            }
        }
        let verdict = match outcome {
            Ok(applied) if comparable_fields(&applied) == comparable_fields(&live) => Verdict::InStep,
            Ok(_) => Verdict::Apply,
            Err(refusal) if is_invalid(&refusal) => {
                let verdict = self.judge_refusal(&place, &new, live, *refusal).await?;
                if matches!(verdict, Verdict::Recreate(_)) {
                    sent = new;
                }
                verdict
            }
            Err(_) => Verdict::Doubtful,
        };
        Ok((sent, verdict))
    }

    /// Writes nothing.
    pub async fn drifted<'o>(&self, objects: &'o [Object]) -> Result<Vec<&'o Object>> {
        let mut drifted = Vec::new();
        for object in objects {
            if self.has_drifted(object).await? {
                drifted.push(object);
            }
        }
        Ok(drifted)
    }

    async fn has_drifted(&self, object: &Object) -> Result<bool> {
        let live = self.cluster.get(object).await?;
        if self.is_left_alone(object, live.as_ref())? {
            return Ok(false);
        }
        let Some((place, live)) = self.cluster.place(object).await?.zip(live) else { return Ok(true) };
        let sent = self.sparing(self.as_new(object, Some(&place)), &live).await?;
        let Ok(applied) = self.dry_run(&place, &sent).await? else { return Ok(true) };
        // Somebody wrote in between. The next check will tell.
        let is_comparable = applied.text("/metadata/resourceVersion") == live.text("/metadata/resourceVersion");
        // With no owners, each ignored field gets its live value, and so is no addition.
        let mut unowned = live.clone();
        unowned.take("/metadata", "managedFields");
        let expected = self.sparing(object.clone(), &unowned).await?;
        let has_additions = self.settled(&expected, &live).is_some_and(|owners| owners.removes_additions);
        Ok(has_additions || (is_comparable && comparable_fields(&applied) != comparable_fields(&live)))
    }

    /// Changes only the owners of fields, and only of an object that is this add-on's.
    pub async fn settle_owners(&self, object: &Object) -> Result<()> {
        let live = self.cluster.get(object).await?.filter(|live| self.is_labelled(live));
        if let Some((place, live)) = self.cluster.place(object).await?.zip(live) {
            self.change_owners(&place, live, |live| self.settled(object, live)).await?;
        }
        Ok(())
    }

    fn is_labelled(&self, live: &Object) -> bool {
        live.label_value(OWNER) == Some(self.job.name.as_str())
    }

    fn is_left_alone(&self, object: &Object, live: Option<&Object>) -> Result<bool> {
        let Some(live) = live else {
            return Ok(policy::is_skipped(object) || (cleans_itself_up(object) && self.is_finished(object)));
        };
        if policy::is_skipped(object) || policy::is_skipped(live) || policy::is_only_created(object) {
            return Ok(true);
        }
        match other_owner(live, self.job) {
            // Several add-ons may well declare the namespace that they share.
            Some(_) if object.is("", "Namespace") => Ok(true),
            Some(owner) => bail!("{object} belongs to {owner}; keep it in one of the two"),
            None => Ok(false),
        }
    }

    pub(super) fn is_finished(&self, object: &Object) -> bool {
        self.finished.contains(&object.identity())
    }

    fn as_new(&self, object: &Object, place: Option<&Place>) -> Object {
        let mut new = object.clone();
        if self.is_finished(object) {
            restore_ttl(&mut new);
        }
        if place.is_some_and(|place| place.namespace.is_none()) {
            new.take("/metadata", "namespace");
        }
        new
    }

    fn settled(&self, object: &Object, live: &Object) -> Option<Owners> {
        let additions = self.style.additions.unless(policy::keeps_additions(object, live));
        ownership::settle(live, object, self.style.manager, self.is_labelled(live), additions)
    }

    /// Returns the live object as it is afterwards.
    async fn change_owners(
        &self,
        place: &Place,
        mut live: Object,
        change: impl Fn(&Object) -> Option<Owners>,
    ) -> Result<Object> {
        for _ in 0..TRIES {
            let Some(Owners { entries, .. }) = change(&live) else { return Ok(live) };
            let version = &live.0["metadata"]["resourceVersion"];
            let patch = Patch::Merge(json!({"metadata": {"managedFields": entries, "resourceVersion": version}}));
            let outcome = match place.api.patch(live.name(), &Default::default(), &patch).await {
                Ok(changed) => return Ok(Object(json!(changed))),
                Err(error) if status_code(&error) == Some(409) => place.api.get(live.name()).await,
                Err(error) => Err(error),
            };
            live = Object(json!(outcome.map_err(explain).with_context(|| format!("cannot take over {live}"))?));
        }
        bail!("{live} keeps changing while Keelson takes over its fields; stop what writes to it")
    }

    /// The inner error is the API server's refusal.
    async fn dry_run(&self, place: &Place, sent: &Object) -> Result<Result<Object, Box<Status>>> {
        match place.api.patch(sent.name(), &self.options().dry_run(), &Patch::Apply(&sent.0)).await {
            Ok(applied) => Ok(Ok(Object(json!(applied)))),
            Err(kube::Error::Api(status)) => Ok(Err(status)),
            Err(error) => Err(explain(error)).with_context(|| format!("cannot try {sent}")),
        }
    }

    /// The server validates a new object before it finds that the name is taken. So nothing is deleted for a typo.
    async fn judge_refusal(&self, place: &Place, new: &Object, live: Object, refusal: Status) -> Result<Verdict> {
        let trial = PostParams { dry_run: true, ..Default::default() };
        let created = place.api.create(&trial, &DynamicObject::deserialize(&new.0)?).await;
        // A creation drops unknown fields, for which an apply answers 500.
        let is_valid = refusal.code != 500 && created.is_err_and(|error| status_code(&error) == Some(409));
        let cause = refusal.message;
        Ok(if !is_valid {
            Verdict::Invalid(cause)
        } else if live.is("batch", "Job") {
            Verdict::Recreate(live)
        } else if policy::may_hold_data(&live, self.style.manager) {
            Verdict::Immutable(format!("{cause}; it may hold data, so revert the change, or delete it yourself"))
        } else if self.job.addon.handling.recreates || policy::is_forced(new) || policy::is_forced(&live) {
            Verdict::Recreate(live)
        } else {
            Verdict::Immutable(format!("{cause}; revert the change, or set recreate to have it made anew"))
        })
    }
}

/// Whether the fault is in the object itself. For one that does not fit its schema, the server answers 500.
fn is_invalid(refusal: &Status) -> bool {
    matches!(refusal.code, 400 | 422) || refusal.message.contains("failed to create typed patch object")
}

fn fields_of(refusal: &Status) -> Vec<&str> {
    refusal.details.iter().flat_map(|details| &details.causes).map(|cause| &*cause.field).collect()
}

fn comparable_fields(object: &Object) -> (Vec<(&String, &Value)>, [&Value; 2]) {
    let fields = object.0.as_object().into_iter().flatten();
    let mut content: Vec<_> = fields.filter(|(name, _)| !["metadata", "status"].contains(&name.as_str())).collect();
    content.sort_by_key(|(name, _)| *name);
    (content, ["labels", "annotations"].map(|map| &object.0["metadata"][map]))
}
