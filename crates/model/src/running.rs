use keelson_manifest::{ManagedCluster, Spec};

use crate::{blueprint::Blueprint, inventory::Inventory};

/// The spec in force as its clusters run it, which is what an update starts from.
///
/// A cluster that is not initialised can still take any version, and nothing is permanent yet about such a managed one.
pub fn as_running<'a>(
    in_force: &Spec,
    wanted: &Spec,
    known: impl Fn(&str) -> Option<(&'a Blueprint, &'a Inventory)>,
) -> Spec {
    let mut spec = in_force.clone();
    for cluster in &mut spec.kubernetes.clusters {
        let name = cluster.name.to_lowercase();
        let asked = || {
            wanted
                .kubernetes
                .clusters
                .iter()
                .find(|wanted| wanted.name.to_lowercase() == name)
                .map(|wanted| wanted.version.clone())
        };
        if let Some(version) =
            known(&name).and_then(|(blueprint, inventory)| inventory.oldest_version(blueprint)).or_else(asked)
        {
            cluster.version = version;
        }
    }
    for cluster in &mut spec.managed_clusters {
        let asked = wanted.managed_clusters.iter().find(|wanted| wanted.name.eq_ignore_ascii_case(&cluster.name));
        match known(&cluster.name.to_lowercase()).and_then(|(_, inventory)| inventory.managed.running()) {
            Some(running) => {
                let (version, deletion_protection) = (running.version.clone(), cluster.deletion_protection);
                *cluster = ManagedCluster { version, deletion_protection, ..running.applied.cluster.clone() };
            }
            None => *cluster = asked.unwrap_or(cluster).clone(),
        }
    }
    spec
}
