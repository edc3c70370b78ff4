//! `keelson down`.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use keelson_crds::status::Status;
use keelson_local_stack::Stack;
use keelson_manager::record::ClusterRecord;
use keelson_manifest::ProviderType;
use keelson_model::{
    Secret,
    blueprint::{Node, Origin, Pool},
};
use kube::ResourceExt;

use crate::management::Connection;

const LOOK_DEADLINE: Duration = Duration::from_secs(20);

pub async fn run(abandon: bool) -> Result<()> {
    let stack = crate::stack::here()?;
    if !abandon && stack.has_data().await? {
        confirm(&stack).await?;
    }
    let folder = stack.kubeconfig().with_file_name("");
    for file in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if file.path().extension().is_some_and(|extension| extension == "kubeconfig") {
            std::fs::remove_file(file.path())?;
        }
    }
    stack.down().await
}

async fn confirm(stack: &Stack) -> Result<()> {
    let findings = tokio::time::timeout(LOOK_DEADLINE, look(stack)).await;
    let Findings { outside, released } = findings.context("it takes too long").flatten().context(
        "nothing was removed, since the stack does not say whether it has the keys of machines outside it; start it \
         with `keelson up`, or discard whatever it has with --abandon",
    )?;
    if !outside.is_empty() {
        eprintln!("These clusters have machines outside the stack, which would stay running: {}", outside.join(", "));
        ensure!(
            crate::output::confirm("Discard their keys and state?")?,
            "nothing was removed; delete their manifests first, or discard their keys and state with --abandon, after \
             `keelson backup` if you want them back"
        );
    }
    if !released.is_empty() {
        eprintln!("These nodes belong to no cluster that Keelson runs, as after a release: {}", released.join(", "));
        ensure!(
            crate::output::confirm("Remove them with the stack?")?,
            "nothing was removed; save their data first, and remove them with --abandon"
        );
    }
    Ok(())
}

/// What is not the stack's to remove unasked.
struct Findings {
    /// The clusters that have more than containers of the stack.
    outside: Vec<String>,
    /// The containers that no cluster in Keelson's care has.
    released: Vec<String>,
}

/// By the records, since a manifest may be gone or may no longer list what runs.
async fn look(stack: &Stack) -> Result<Findings> {
    let sealing_keys = Secret::from(stack.credentials()?.sealing_key);
    let sealing_keys = Vec::from_iter(sealing_keys.expose().split(',').map(|key| Secret::new(key.trim())));
    let records = keelson_manager::stored_clusters(&stack.database_url().await?.into(), &sealing_keys).await?;
    let containers = BTreeSet::from_iter(stack.node_containers().await?);
    let outside = records.iter().filter(|record| is_outside(record, &containers));
    let mut names: Vec<String> = outside.map(|record| record.key.to_string()).collect();
    // The bucket may have the keys of a cluster whose record is lost, and nothing says where its machines are.
    let management = Connection { kubeconfig: Some(stack.kubeconfig()), ..Default::default() }.open().await?;
    for manifest in management.list(None).await? {
        for (name, cluster) in Status::of(&manifest).clusters {
            if !records.iter().any(|record| record.blueprint.id.as_str() == cluster.id) {
                names.push(format!("{}/{}/{name}", manifest.namespace().unwrap_or_default(), manifest.name_any()));
            }
        }
    }
    let tended = records.iter().filter(|record| !record.blueprint.is_released());
    let tended =
        BTreeSet::from_iter(tended.flat_map(|record| record.blueprint.nodes()).map(|(_, node)| node.full_name()));
    let released = containers.iter().filter(|name| !tended.contains(name.as_str())).cloned().collect();
    Ok(Findings { outside: names, released })
}

/// Whether the cluster may be more than these containers, which go with the stack.
fn is_outside(ClusterRecord { blueprint, inventory, .. }: &ClusterRecord, containers: &BTreeSet<String>) -> bool {
    let is_inside = |(pool, node): (&Pool, &Node)| match (&pool.dynamic, &node.origin) {
        (Some(origin), Origin::Machine(name)) if origin.template.provider_type == ProviderType::Docker => {
            containers.contains(name) || (inventory.of(node).machine.is_none() && node.placement.is_none())
        }
        (_, Origin::Inherited(inherited)) => containers.contains(&inherited.machine.id),
        _ => false,
    };
    blueprint.managed().is_some() || blueprint.records().next().is_some() || !blueprint.nodes().all(is_inside)
}
