//! What a spec would do: the real planner is rehearsed to its end, and the outcome is compared.

mod differences;
mod empty_pools;
mod managed;
mod nodes;
mod shared;

use std::{collections::BTreeMap, fmt};

use keelson_manifest::{FieldPath, Problem, Rule, Spec};
use keelson_model::{
    blueprint::Blueprint,
    inventory::Inventory,
    names::ClusterId,
    provider::Reference,
    spec::{ClusterSpec, as_running},
    work::{Wait, WaitReason, name_some},
};
use serde::Serialize;

pub use self::shared::{ANY_CLUSTER, Edit};
use crate::{empty_blueprint, rehearsal::rehearse};

/// Stands for a hash that is not drawn yet, or that an offline preview cannot know.
const UNKNOWN_HASH: &str = "???????";
/// Two seeds, so that a pool that replaces another never draws its hash.
const SEED_BEFORE: u64 = 1;
const SEED_AFTER: u64 = 2;

/// A cluster as it is.
#[derive(Debug, Clone)]
pub struct Existing {
    pub spec: ClusterSpec,
    pub blueprint: Blueprint,
    pub inventory: Inventory,
    /// False if it was inferred from an earlier spec.
    pub is_live: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Preview {
    pub changes: Vec<Change>,
    /// What would keep the changes from being made.
    pub holds: Vec<Hold>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    pub cluster: String,
    pub action: Action,
    /// `cluster/NAME`, `loadbalancer/NAME`, `pool/NAME`, `node/NAME`, `bundle/NAME` or `templategitreference/NAME`.
    pub object: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    pub destructive: bool,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Destroy,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub cluster: String,
    /// That of the wait, or of the condition, that the status would have.
    pub reason: String,
    pub blocker: String,
    pub way_out: String,
}

impl Existing {
    pub fn id(&self) -> ClusterId {
        if self.is_live { self.blueprint.id.clone() } else { ClusterId::new(&self.spec.name, UNKNOWN_HASH) }
    }

    /// The clusters that `spec` leads to from nothing.
    pub fn reached_by(spec: &Spec, templates: &[Reference]) -> Vec<Self> {
        let reach = |spec: ClusterSpec| {
            let mut inventory = Inventory::default();
            let blueprint =
                rehearse(&unpaused(&spec), false, &empty_blueprint(&spec, SEED_BEFORE), &mut inventory, SEED_BEFORE)
                    .blueprint;
            Self { spec, blueprint, inventory, is_live: false }
        };
        ClusterSpec::all(spec, templates).into_iter().map(reach).collect()
    }
}

/// The rules on updates, judged against the versions that the clusters run.
pub fn check_update(in_force: &Spec, wanted: &Spec, existing: &[Existing]) -> Vec<Problem> {
    let running = |name: &str| {
        let cluster = existing.iter().find(|cluster| cluster.spec.name == name)?;
        Some((&cluster.blueprint, &cluster.inventory))
    };
    keelson_manifest::check_update(&as_running(in_force, wanted, running), wanted)
}

fn unpaused(spec: &ClusterSpec) -> ClusterSpec {
    ClusterSpec { paused: false, ..spec.clone() }
}

/// A TemplateGitReference that is not in `templates` is taken to be as the clusters know it.
pub fn preview(spec: &Spec, templates: &[Reference], existing: &[Existing]) -> Preview {
    let providers = existing.iter().flat_map(|cluster| cluster.spec.providers.values());
    let templates: Vec<_> =
        templates.iter().chain(providers.flat_map(|provider| &provider.reference)).cloned().collect();
    let mut dropped: BTreeMap<&str, &Existing> =
        existing.iter().map(|cluster| (&*cluster.spec.name, cluster)).collect();
    let mut preview = Preview::default();
    for wanted in ClusterSpec::all(spec, &templates) {
        match dropped.remove(&*wanted.name) {
            Some(before) if before.blueprint.destroying => {
                preview.add(&before.spec, true, Some(before));
                preview.add(&wanted, false, None);
            }
            before => preview.add(&wanted, false, before),
        }
    }
    for before in dropped.into_values() {
        preview.add(&before.spec, true, Some(before));
    }
    preview
}

impl Preview {
    /// One for each pool that loses nodes, and for each cluster that goes.
    pub fn warnings(&self) -> Vec<Problem> {
        let mut groups = BTreeMap::<_, Vec<&str>>::new();
        for change in self.changes.iter().filter(|change| change.destructive) {
            groups.entry((&change.cluster, &change.pool, change.action)).or_default().push(&change.object);
        }
        let warning = |((cluster, _, action), objects)| {
            let cause = format!("in cluster {cluster}, this will {action} {}", name_some(objects));
            Problem::warning(Rule::DestructiveChange, FieldPath::default(), cause, "`keelson plan` says why")
        };
        groups.into_iter().map(warning).collect()
    }

    /// A paused cluster is shown with what it would do once it is let go.
    fn add(&mut self, spec: &ClusterSpec, removal_requested: bool, before: Option<&Existing>) {
        let (blueprint, inventory) = match before {
            Some(before) => (&before.blueprint, &before.inventory),
            None => (&empty_blueprint(spec, SEED_AFTER), &Inventory::default()),
        };
        let end = rehearse(&unpaused(spec), removal_requested, blueprint, &mut inventory.clone(), SEED_AFTER);
        let mut changes = Changes { cluster: &spec.name, list: Vec::new() };
        let cluster = format!("cluster/{}", spec.name);
        let managed = end.blueprint.managed.as_deref().filter(|_| !end.blueprint.destroying);
        match before {
            None => {
                let own = || format!("Kubernetes {} with cni {}", spec.version, spec.cni);
                changes.add(Action::Create, cluster, None, managed.map_or_else(own, managed::describe))
            }
            Some(_) if end.blueprint.destroying => {
                changes.add(Action::Destroy, cluster, None, "the manifest no longer has it".to_owned())
            }
            Some(before) => {
                let differences = match before.blueprint.managed.as_deref().zip(managed) {
                    Some((old, new)) => managed::differences(old, new),
                    None => differences::of_cluster(before, spec, &end.blueprint),
                };
                changes.update(cluster, None, differences)
            }
        }
        managed::compare_pools(before.and_then(|before| before.blueprint.managed.as_deref()), managed, &mut changes);
        differences::of_balancers(blueprint, spec, &end.blueprint, &mut changes);
        empty_pools::compare(spec, before, &end.blueprint, &mut changes);
        nodes::compare(
            spec,
            blueprint,
            inventory,
            &end.blueprint,
            before.is_some_and(|before| before.is_live),
            &mut changes,
        );

        let hold = |Wait { reason, blocker, way_out, .. }| Hold {
            cluster: spec.name.clone(),
            reason: reason.to_string(),
            blocker,
            way_out,
        };
        self.holds.extend(
            end.waits
                .into_iter()
                .filter(|wait| !matches!(wait.reason, WaitReason::Soaking | WaitReason::BlueprintNotReady))
                .map(hold),
        );
        if spec.paused && !changes.list.is_empty() {
            self.holds.push(hold(crate::paused()));
        }
        self.changes.append(&mut changes.list);
    }
}

struct Changes<'a> {
    cluster: &'a str,
    list: Vec<Change>,
}

impl Changes<'_> {
    fn add(&mut self, action: Action, object: String, pool: Option<&str>, reason: String) {
        let destructive = matches!(action, Action::Replace | Action::Destroy);
        self.list.push(Change {
            cluster: self.cluster.to_owned(),
            action,
            object,
            pool: pool.map(str::to_owned),
            destructive,
            reason,
        });
    }

    fn update(&mut self, object: String, pool: Option<&str>, differences: Vec<String>) {
        if !differences.is_empty() {
            self.add(Action::Update, object, pool, differences.join(", "));
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Destroy => "destroy",
        })
    }
}
