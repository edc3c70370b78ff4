//! What a spec would do: the real planner is rehearsed to its end, and the outcome is compared.

mod change;
mod control_plane;
mod differences;
mod effects;
mod empty_pools;
mod existing;
mod managed;
mod node_request;
mod nodes;
mod postponed;
pub mod rehearsal;
mod shared;

use std::collections::BTreeMap;

use keelson_manifest::{FieldPath, Problem, Rule, Spec};
use keelson_model::{
    blueprint::Adoption,
    inventory::Inventory,
    provider::Reference,
    running::as_running,
    spec::{ClusterSpec, SpecKind},
    wait::WaitReason,
    work::name_some,
};

use self::{change::Changes, existing::unpaused, rehearsal::rehearse};
pub use self::{
    change::{Action, Change, Hold, Preview},
    existing::Existing,
    node_request::{RequestPreview, of_node_request},
    postponed::{Postponed, postponed},
    shared::{ANY_CLUSTER, Edit},
};
use crate::{adoption::held_edit, decide::empty_blueprint, handover::released, planning::paused};

const SEED: u64 = 2;

/// The rules on updates, judged against the versions that the clusters run.
pub fn check_update(in_force: &Spec, wanted: &Spec, existing: &[Existing]) -> Vec<Problem> {
    let running = |name: &str| {
        let cluster = existing.iter().find(|cluster| cluster.spec.name == name)?;
        Some((&cluster.blueprint, &cluster.inventory))
    };
    keelson_manifest::check_update(&as_running(in_force, wanted, running), wanted)
}

/// The same rules for clusters of which no report is known. They are taken to run what `in_force` asks for.
pub fn check_update_without_reports(in_force: &Spec, wanted: &Spec) -> Vec<Problem> {
    let (mut running, resolved) = (in_force.clone(), ClusterSpec::all(in_force, &[]));
    for cluster in &mut running.kubernetes.clusters {
        let spec = resolved.iter().find(|spec| spec.name.eq_ignore_ascii_case(&cluster.name));
        if let Some(spec) = spec.and_then(ClusterSpec::kubeadm) {
            cluster.version = spec.version.to_string();
        }
    }
    keelson_manifest::check_update(&running, wanted)
}

/// A TemplateGitReference that is not in `templates` is taken to be as the clusters know it.
pub fn preview(spec: &Spec, templates: &[Reference], existing: &[Existing]) -> Preview {
    let providers = existing.iter().flat_map(|cluster| cluster.spec.providers.values());
    let templates: Vec<_> =
        templates.iter().chain(providers.flat_map(|provider| &provider.reference)).cloned().collect();
    let mut dropped: BTreeMap<&str, &Existing> =
        existing.iter().map(|cluster| (&*cluster.spec.name, cluster)).collect();
    let mut preview = Preview::default();
    for mut wanted in ClusterSpec::all(spec, &templates) {
        dropped.get(&*wanted.name).into_iter().for_each(|before| wanted.assume_secrets_of(&before.spec));
        match dropped.remove(&*wanted.name) {
            Some(before) if before.blueprint.is_destroying() => {
                preview.add(&before.spec, true, Some(before));
                preview.add(&wanted, false, None);
            }
            Some(before) if before.blueprint.is_released() => {
                preview.holds.push(Hold::of(&wanted.name, released(wanted.deletion_protection)));
            }
            Some(before) if before.blueprint.adoption().is_some() => preview.add_during_adoption(&wanted, before),
            None if wanted.kubeadm().is_some_and(|spec| spec.adopt.is_some()) => {
                let machines = wanted.kubeadm().into_iter().flat_map(|spec| &spec.inherited.pools);
                let hosts = wanted.pools().iter().map(|pool| pool.hosts().len());
                let nodes: usize = machines.map(|pool| pool.nodes.len()).chain(hosts).sum();
                preview
                    .note(&wanted.name, format!("it is adopted with its {nodes} running nodes, and nothing is built"));
            }
            before => preview.add(&wanted, false, before),
        }
    }
    for before in dropped.into_values() {
        let (name, is_released) = (&before.spec.name, before.blueprint.is_released());
        match before.blueprint.adoption() {
            _ if is_released => {
                preview.note(name, "it is released, so Keelson forgets it and leaves it running".into())
            }
            None => preview.add(&before.spec, true, Some(before)),
            // An earlier file does not tell whether its adoption has been committed since.
            Some(phase) if phase == Adoption::Committing || !before.is_live => {
                preview.add(&before.spec, true, Some(&before.once_committed()))
            }
            Some(_) => preview.note(name, "its adoption is undone, and it is left running".into()),
        }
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

    /// An edit is shown with what it would do after the commit.
    fn add_during_adoption(&mut self, spec: &ClusterSpec, before: &Existing) {
        let earlier = self.changes.len();
        self.add(spec, false, Some(&before.once_committed()));
        if before.is_live && self.changes.len() > earlier {
            self.holds.push(Hold::of(&spec.name, held_edit(&before.blueprint.id)));
        }
    }

    /// A change of the cluster as a whole, which touches no node.
    fn note(&mut self, cluster: &str, reason: String) {
        let mut changes = Changes { cluster, list: Vec::new() };
        changes.add(Action::Update, format!("cluster/{cluster}"), None, reason);
        self.changes.append(&mut changes.list);
    }

    /// A paused cluster is shown with what it would do once it is let go.
    fn add(&mut self, spec: &ClusterSpec, removal_requested: bool, before: Option<&Existing>) {
        let (blueprint, inventory) = match before {
            Some(before) => (&before.blueprint, &before.inventory),
            None => (&empty_blueprint(spec, SEED), &Inventory::default()),
        };
        let end = rehearse(&unpaused(spec), removal_requested, blueprint, &mut inventory.clone(), SEED);
        let mut changes = Changes { cluster: &spec.name, list: Vec::new() };
        let cluster = format!("cluster/{}", spec.name);
        let managed = end.blueprint.managed().filter(|_| !end.blueprint.is_destroying());
        match before {
            None => {
                let description = match &spec.kind {
                    SpecKind::Kubeadm(spec) => format!("Kubernetes {} with cni {}", spec.version, spec.cni),
                    SpecKind::Managed(managed) => managed::describe(managed),
                };
                changes.add(Action::Create, cluster, None, description)
            }
            Some(_) if end.blueprint.is_destroying() => {
                changes.add(Action::Destroy, cluster, None, "the manifest no longer has it".to_owned())
            }
            Some(before) => {
                let differences = match before.blueprint.managed().zip(managed) {
                    Some((old, new)) => managed::differences(old, new),
                    None => [
                        differences::of_cluster(before, spec, &end.blueprint),
                        control_plane::differences(&before.blueprint, &end.blueprint),
                    ]
                    .concat(),
                };
                changes.update(cluster, None, differences)
            }
        }
        managed::compare_pools(before.and_then(|before| before.blueprint.managed()), managed, &mut changes);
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
        before.into_iter().for_each(|before| effects::note(&mut changes.list, before, &end.blueprint));

        let hold = |wait| Hold::of(&spec.name, wait);
        self.holds.extend(
            end.waits
                .into_iter()
                .filter(|wait| {
                    !matches!(
                        wait.reason,
                        WaitReason::Soaking | WaitReason::BlueprintNotReady | WaitReason::OldKeysAccepted
                    )
                })
                .map(hold),
        );
        if spec.paused && !changes.list.is_empty() {
            self.holds.push(hold(paused()));
        }
        self.changes.append(&mut changes.list);
    }
}
