//! Hands Bundles to the manager, and turns its answer into their status.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use keelson_crds::{
    bundle::{self, BundleStatus, DeliveryStatus, FINALIZER},
    status::READY,
};
use keelson_manifest::{BundleSpec, Problem, check_bundle, check_dependencies};
use keelson_model::{
    bundle::{BundleSubmission, Delivery, DeliveryState, SourceLogin},
    names::ManifestKey,
};
use kube::{Api, ResourceExt, api::DynamicObject};
use serde::Deserialize;

use crate::{
    Operator,
    cascade::way_back,
    controller::{Scope, get_with_finalizer, is_deleting, set_finalizer, write_status},
    credentials::{Secrets, keys_of},
    retries::ManagerError,
    rewind,
    status::{condition, with_kstatus},
};

/// Long, since every change of any cluster in its namespace triggers a Bundle.
const DEBOUNCE: Duration = Duration::from_secs(1);
/// A Bundle's Secret is not watched, so a change of it takes this long to count.
const RESYNC: Duration = Duration::from_mins(1);
const RECHECK: Duration = Duration::from_secs(10);
const LISTED_CLUSTERS: usize = 200;
const REFUSED: &str = "Refused";

pub async fn control(scope: Scope<'_>) {
    let triggers = |bundles| scope.operator.triggers.subscribe_neighbours(bundles, bundle::resource());
    let reconcile = |operator: Arc<Operator>, key| async move { operator.reconcile_bundle(key).await };
    scope.control(bundle::resource(), DEBOUNCE, triggers, reconcile).await;
}

impl Operator {
    async fn reconcile_bundle(&self, key: ManifestKey) -> Result<Duration> {
        let api = keelson_crds::api(&self.client, Some(&key.namespace), &bundle::resource());
        let Some(object) = get_with_finalizer(&api, &key.name, FINALIZER).await? else { return Ok(RESYNC) };
        let (spec, deleting) = (&object.data["spec"], is_deleting(&object));
        let checked = check_bundle(&key.name, spec);
        let uses = Vec::from_iter(checked.spec.as_ref().and_then(|spec| spec.secret_use(&key.namespace)));
        let wanted = keys_of(&uses);
        let secrets = Secrets::read(self, &self.secret_cache, &key.namespace, &wanted).await?;
        // Nothing is fetched for a removal.
        let lacks = secrets.lacks(if deleting { &[] } else { &uses });
        let cycle = match checked.spec.as_ref().filter(|spec| !deleting && !spec.depends_on.is_empty()) {
            Some(spec) => find_cycle(&api, &key.name, spec).await?,
            None => None,
        };
        let problems = checked.errors().chain(lacks.iter().map(|lack| &lack.problem)).chain(&cycle);
        let mut refusals: Vec<String> = problems.map(Problem::to_string).collect();
        let mut keys = secrets.credentials(&wanted, &uses).pop().map(|secret| secret.keys).unwrap_or_default();
        let cascade = if deleting { self.cascade(&object, &bundle::resource()).await } else { None };
        let mut submission = BundleSubmission {
            bundle: key,
            uid: object.uid().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or_default(),
            // Its Secret may have gone with the namespace, and the login on record belongs to the spec on record.
            spec: (refusals.is_empty() && cascade.is_none()).then(|| spec.clone()),
            deleting: deleting && cascade.is_none(),
            cascaded: cascade.is_some(),
            read_after: None,
            login: keys.remove("token").map(|token| SourceLogin::new(keys.remove("username"), token)),
        };
        let before = BundleStatus::deserialize(&object.data["status"]).unwrap_or_default();
        let mut answer = self.manager.submit_bundle(&submission).await;
        if let Some(version) = rewind::version_to_reread_after(&answer) {
            if !rewind::is_unchanged(&api, &object).await? {
                return Ok(Duration::ZERO);
            }
            submission.read_after = Some(version);
            // Going back to this spec would prune what every edit since has added.
            if was_in_force(&before, submission.generation) {
                (submission.spec, submission.cascaded, submission.deleting) = (None, deleting, false);
                refusals = vec![rewind::BEHIND.to_owned()];
            }
            answer = self.manager.submit_bundle(&submission).await;
        }
        let deliveries = answer.map_err(|status| ManagerError { action: "take the Bundle", status })?;
        if deleting && deliveries.is_empty() {
            return set_finalizer(&api, object, FINALIZER, false).await.map(|_| RESYNC);
        }
        // A removal that the user had begun goes on.
        let is_kept = deliveries.iter().any(|delivery| delivery.state != DeliveryState::Removing);
        if let Some(cascade) = cascade.filter(|_| is_kept) {
            let way_back = way_back(&object, &bundle::resource());
            refusals = vec![format!("the clusters keep its objects, since {cascade}; {way_back}")];
        }
        // A Secret may still come by itself, as from another controller.
        let needs_user = refusals.len() > lacks.len();
        let status = describe(&before, submission.generation, &refusals, needs_user, deliveries);
        if status != before {
            write_status(&api, &bundle::resource(), &object, &status).await?;
        }
        Ok(if status.state == READY { RESYNC } else { RECHECK })
    }
}

/// Cycles are checked here, since the webhook would refuse the first of two edits that reverse a dependency.
async fn find_cycle(bundles: &Api<DynamicObject>, name: &str, spec: &BundleSpec) -> Result<Option<Problem>> {
    let needs_of =
        |bundle: DynamicObject| (bundle.name_any(), Vec::deserialize(&bundle.data["spec"]["dependsOn"]).ok());
    let listed = bundles.list(&Default::default()).await?;
    let needs: BTreeMap<String, Option<Vec<String>>> = listed.into_iter().map(needs_of).collect();
    Ok(check_dependencies(name, spec, |other| needs.get(other).and_then(Option::as_deref).unwrap_or_default()))
}

/// Whether the spec of this generation has been in force, so that it is no new edit.
fn was_in_force(status: &BundleStatus, generation: i64) -> bool {
    let is_behind = status.conditions.iter().any(|condition| condition.message == rewind::BEHIND);
    status.observed_generation == generation && (status.state != REFUSED || is_behind)
}

fn describe(
    before: &BundleStatus,
    generation: i64,
    refusals: &[String],
    needs_user: bool,
    mut deliveries: Vec<Delivery>,
) -> BundleStatus {
    deliveries.sort_by(|one, other| (one.state, &one.cluster).cmp(&(other.state, &other.cluster)));
    let (state, message) = match deliveries.first() {
        _ if !refusals.is_empty() => (REFUSED.to_owned(), crate::status::list_some(refusals).join("\n")),
        None => (READY.to_owned(), "it selects no cluster".to_owned()),
        Some(worst) if worst.state == DeliveryState::Ready => {
            (READY.to_owned(), "every selected cluster has it".to_owned())
        }
        Some(worst) if worst.message.is_empty() => (worst.state.to_string(), format!("on {}", worst.cluster.name)),
        Some(worst) => (worst.state.to_string(), format!("on {}: {}", worst.cluster.name, worst.message)),
    };
    let count = |is_counted: fn(DeliveryState) -> bool| {
        deliveries.iter().filter(|delivery| is_counted(delivery.state)).count().try_into().unwrap_or(i32::MAX)
    };
    let listed = |delivery: &Delivery| DeliveryStatus {
        manifest: delivery.cluster.manifest.name.clone(),
        name: delivery.cluster.name.clone(),
        commit: delivery.commit.clone(),
        state: delivery.state.to_string(),
        message: delivery.message.clone(),
    };
    let is_ready = if state == READY { "True" } else { "False" };
    let ready = condition(&before.conditions, generation, READY, is_ready, &state, &message);
    BundleStatus {
        conditions: with_kstatus(&before.conditions, ready, needs_user).collect(),
        state,
        ready_clusters: count(|state| state == DeliveryState::Ready),
        wanted_clusters: count(|state| state != DeliveryState::Removing),
        clusters: deliveries.iter().take(LISTED_CLUSTERS).map(listed).collect(),
        observed_generation: generation,
    }
}
