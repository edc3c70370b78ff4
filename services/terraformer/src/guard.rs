//! Refuses a saved plan that would delete or replace anything that the task did not name.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use keelson_model::{
    infrastructure::PoolChange,
    infrastructure::{ManagedJob, ProvisionJob, WantedMachine},
    work::name_some,
};

use crate::{
    managed,
    ownership::{Naming, established, is_machine, texts},
    saved_plan::{ResourceChange, SavedPlan},
};

/// For a built-in module, whose keys say what each resource belongs to.
pub fn check_module(plan: &SavedPlan, job: &ProvisionJob, replaced: &BTreeSet<String>) -> Result<()> {
    let vanished = vanished(plan, job, Naming::ByKey);
    let is_in_use =
        |pool: &str| job.machines.values().any(|machine| machine.pool.as_str() == pool && machine.is_established());
    refuse_surplus(plan, |resource| {
        let key = resource.index.as_str().unwrap_or_default();
        match job.machines.get(key) {
            // A machine that was never reported holds nothing, and a half-made one can only be replaced.
            Some(machine) => !machine.is_established() || vanished.contains(key),
            None if job.remove.contains_key(key) || key.starts_with("rule/") => true,
            None if resource.is_half_made() && !is_machine(resource, job) => true,
            None if job.pools.contains_key(&key.into()) => !is_in_use(key) || replaced.contains(&resource.address),
            None => established(job).next().is_none() && !is_machine(resource, job),
        }
    })
}

/// For external templates, where a resource is a machine's if it has its name or its address.
pub fn check_templates(plan: &SavedPlan, job: &ProvisionJob) -> Result<()> {
    let vanished = vanished(plan, job, Naming::ByMention);
    let stays =
        |name: &str| !vanished.contains(name) && job.machines.get(name).is_some_and(|machine| machine.is_established());
    let kept = job.machines.iter().filter(|(name, _)| stays(name));
    let addresses: BTreeSet<&str> = kept.filter_map(|(_, machine)| machine.address.as_deref()).collect();
    refuse_surplus(plan, |resource| match Naming::ByMention.owner(resource, job) {
        Some(name) => !stays(name),
        None => !texts(resource).any(|text| addresses.contains(text)),
    })
}

/// For a copy of Claudie's state. Only the parts of the machines that leave may go, and what they share once none stays.
pub fn check_inherited(plan: &SavedPlan, job: &ProvisionJob) -> Result<()> {
    let made = name_some(plan.managed().filter(|one| one.is_new() || one.is_update()).map(|one| &one.address));
    ensure!(
        made.is_empty(),
        "tofu's plan would make or change {made} in Claudie's state, so none of it was applied; report this as a bug in Keelson"
    );
    refuse_surplus(plan, |resource| match Naming::ByMention.owner(resource, job) {
        Some(name) => job.remove.contains_key(name),
        None => job.machines.is_empty() && !is_machine(resource, job),
    })
}

/// What has never been reported holds nothing, and may be replaced: a creation that fails leaves it half-made.
pub fn check_managed(plan: &SavedPlan, job: &ManagedJob) -> Result<()> {
    let is_cluster = |resource: &ResourceChange| resource.kind == managed::CLUSTER;
    let Some(applied) = &job.applied else { return Ok(()) };
    ensure!(
        !plan.managed().any(|resource| is_cluster(resource) && resource.is_new()),
        "GKE no longer shows the cluster, and an empty one is not made in its place; check that the Secret still names \
         the same project, or drop the cluster from the manifest and add it again"
    );
    refuse_surplus(plan, |resource| match resource.index.as_str() {
        Some(pool) => [applied, &job.managed].iter().any(|one| one.cluster.pools.iter().all(|kept| kept.name != pool)),
        None => !is_cluster(resource),
    })
}

/// The network of users' templates, which is a module of its own. What is in it may go, but not be made anew.
pub fn check_networking(plan: &SavedPlan, job: &ProvisionJob) -> Result<()> {
    let is_asked = job.pools.values().any(|pool| pool.change != PoolChange::None) || established(job).next().is_none();
    refuse_surplus(plan, |resource| is_asked || resource.is_deletion() || resource.is_half_made())
}

/// One machine may vanish. When all do with their network, tofu is more likely looking in the wrong place.
pub fn check_presence(plan: &SavedPlan, job: &ProvisionJob) -> Result<()> {
    ensure!(
        job.all_may_be_gone || established(job).next().is_none() || plan.finds_any(),
        "the provider shows none of {}, so nothing was applied; check that its Secret still names the same account or engine",
        name_some(established(job))
    );
    Ok(())
}

/// The machines that were reported, and that the plan makes again.
pub fn vanished(plan: &SavedPlan, job: &ProvisionJob, naming: Naming) -> BTreeSet<String> {
    let remade = plan.managed().filter(|resource| resource.is_new() && is_machine(resource, job));
    let remade: BTreeSet<&str> = remade.filter_map(|resource| naming.owner(resource, job)).collect();
    established(job).filter(|name| remade.contains(name)).map(str::to_owned).collect()
}

/// The inherited machines that a plan to destroy everything does not find.
pub fn missing<'a>(plan: &SavedPlan, job: &'a ProvisionJob) -> impl Iterator<Item = &'a WantedMachine> + use<'a> {
    let found = plan.managed().filter(|resource| is_machine(resource, job));
    let found: BTreeSet<&str> = found.filter_map(|resource| Naming::ByMention.owner(resource, job)).collect();
    job.machines.iter().filter(move |(name, _)| !found.contains(&***name)).map(|(_, machine)| machine)
}

fn refuse_surplus(plan: &SavedPlan, may_go: impl Fn(&ResourceChange) -> bool) -> Result<()> {
    let surplus = plan.managed().filter(|resource| resource.is_harmed() && !may_go(resource));
    let surplus: Vec<&str> = surplus.map(|resource| &*resource.address).collect();
    ensure!(
        surplus.is_empty(),
        "tofu's plan would destroy or replace {}, which this change does not call for, so none of it was applied; \
         undo what changed at the provider or in its Secret",
        name_some(surplus)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `n-10d` stays and `n-10` goes, both behind one address.
    fn job() -> ProvisionJob {
        crate::sample::job(keelson_providers::ProviderType::Aws, ["n-10d"], ["n-10"])
    }

    /// Each change is an address and its actions.
    fn check(changes: &[(&str, &str)]) -> Result<Vec<String>> {
        let change = |(address, actions): &(&str, &str)| {
            let change = json!({"actions": Vec::from_iter(actions.split(' ')), "before": {"public_ip": "192.0.2.1"}});
            json!({"address": address, "mode": "managed", "type": address.split('.').next(), "change": change})
        };
        let changes = Vec::from_iter([("aws_vpc.main", "no-op")].iter().chain(changes).map(change));
        let plan = serde_json::from_value(json!({"resource_changes": changes}))?;
        check_templates(&plan, &job()).map(|()| Vec::from_iter(vanished(&plan, &job(), Naming::ByMention)))
    }

    /// Each change is a pool's name, or nothing for the cluster, and its actions. The manifest lists the pools `a` and `new`.
    fn check_gke(established: &[&str], changes: &[(Option<&str>, &str)]) -> Result<()> {
        let managed = |pools: &[&str]| {
            let cluster = json!({
                "name": "c", "type": "gke", "provider": "g", "version": "1.34", "location": {},
                "network": {"name": "n", "subnet": "s"}, "pools": Vec::from_iter(pools.iter().map(|name| json!({"name": name}))),
            });
            json!({"cluster": cluster, "secret_ref": {"name": "g", "namespace": "team"}})
        };
        let job = json!({
            "account": {"name": "g", "provider_type": "gcp", "credentials": {}}, "managed": managed(&["a", "new"]),
            "applied": (!established.is_empty()).then(|| managed(established)), "is_deletion": false, "gives_up": false,
        });
        let change = |(pool, actions): &(Option<&str>, &str)| {
            let kind = pool.map_or(managed::CLUSTER, |_| "google_container_node_pool");
            let change = json!({"actions": Vec::from_iter(actions.split(' '))});
            json!({"address": kind, "mode": "managed", "type": kind, "index": pool, "change": change})
        };
        let plan = json!({"resource_changes": Vec::from_iter(changes.iter().map(change))});
        check_managed(&serde_json::from_value(plan)?, &serde_json::from_value(job)?)
    }

    #[test]
    fn of_a_gke_cluster_only_a_dropped_pool_or_what_was_never_reported_may_go() {
        check_gke(&[], &[(None, "delete create"), (Some("a"), "delete create")]).unwrap();
        check_gke(&["a", "old"], &[(None, "update"), (Some("old"), "delete"), (Some("new"), "delete create")]).unwrap();
        for change in [(None, "delete create"), (None, "delete"), (Some("a"), "delete create")] {
            assert!(check_gke(&["a"], &[change]).unwrap_err().to_string().contains("would destroy or replace"));
        }
        assert!(check_gke(&["a"], &[(None, "create")]).unwrap_err().to_string().contains("no longer shows"));
    }

    #[test]
    fn a_half_made_shared_resource_may_be_replaced_but_no_part_of_a_machine_that_stays() {
        let check = |kind: &str, key: &str, reason: &str| {
            let change = json!({
                "mode": "managed", "type": kind, "index": key, "action_reason": reason,
                "change": {"actions": ["delete", "create"], "before": {}},
            });
            check_module(&serde_json::from_value(json!({"resource_changes": [change]}))?, &job(), &BTreeSet::new())
        };
        check("aws_subnet", "zone-c", "replace_because_tainted").unwrap();
        for (kind, key, reason) in [
            ("aws_subnet", "zone-c", "replace_because_cannot_update"),
            ("aws_instance", "n-10d", "replace_because_tainted"),
            ("aws_ebs_volume", "n-10d", "replace_because_tainted"),
            ("aws_instance", "unknown", "replace_because_tainted"),
        ] {
            assert!(check(kind, key, reason).unwrap_err().to_string().contains("would destroy or replace"));
        }
    }

    #[test]
    fn an_inherited_machine_is_missing_if_its_disk_is_all_that_is_left() {
        let missing = |address: &str| {
            let change = json!({"actions": ["delete"], "before": {}});
            let change =
                json!({"address": address, "mode": "managed", "type": address.split('.').next(), "change": change});
            missing(&serde_json::from_value(json!({"resource_changes": [change]})).unwrap(), &job()).count()
        };
        assert_eq!(["aws_instance.n-10d_x", "aws_ebs_volume.n-10d_x"].map(missing), [0, 1]);
    }

    #[test]
    fn templates_may_delete_only_what_belongs_to_a_machine_that_goes() {
        assert_eq!(check(&[("aws_instance.n-10_x", "delete")]).unwrap().len(), 0);
        for kept in ["aws_instance.n_10d_x", "aws_ebs_volume.n-10dd", "aws_eip.unnamed"] {
            assert!(check(&[(kept, "delete create")]).unwrap_err().to_string().contains(kept));
        }
    }

    #[test]
    fn of_claudies_state_only_a_leaving_machine_goes_and_the_shared_parts_with_the_last() {
        let allows = |job: &ProvisionJob, address: &str, action: &str| {
            let change = json!({"address": address, "mode": "managed", "type": address.split('.').next(), "change": {"actions": [action]}});
            check_inherited(&serde_json::from_value(json!({"resource_changes": [change]})).unwrap(), job).is_ok()
        };
        let last = ProvisionJob { machines: Default::default(), ..job() };
        for (address, with_others, as_last) in [
            ("aws_instance.n-10_x", true, true),
            ("aws_ebs_volume.n-10_x_volume", true, true),
            ("aws_vpc.shared", false, true),
            ("aws_instance.stranger", false, false),
        ] {
            assert_eq!([&job(), &last].map(|job| allows(job, address, "delete")), [with_others, as_last], "{address}");
        }
        assert!(!allows(&job(), "aws_instance.n-10d_x", "delete") && !allows(&last, "aws_vpc.main", "create"));
    }

    #[test]
    fn only_a_machine_that_is_made_again_has_vanished_and_takes_its_parts_with_it() {
        let attachment = ("aws_volume_attachment.n-10d", "delete create");
        assert_eq!(check(&[("aws_instance.n-10d", "create"), attachment]).unwrap(), ["n-10d"]);
        assert!(check(&[("aws_eip.n-10d", "create"), attachment]).is_err());
    }
}
