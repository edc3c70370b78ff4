//! `keelson adopt start`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use k8s_openapi::api::core::v1;
use keelson_crds::status::{ACCEPTED, Status};
use keelson_manifest::{Cluster, SecretRef, Spec, file::Resource};
use keelson_model::{
    Secret,
    blueprint::Adoption,
    work::{Step, name_some},
};
use kube::{Api, ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{
    inspection::{Inspection, Place},
    survey::{Door, Source},
};
use crate::{
    management::{Connection, Management, call},
    manifest_file::ManifestFile,
    output,
    requests::Asking,
};

/// On the Secrets that the command has made. Its value is the manifest's name.
pub const MADE_FOR: &str = "keelson.io/adoption";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const PAUSE: Duration = Duration::from_secs(1);
const LOOKS_FOR_STATUS: usize = 120;

#[derive(Args)]
#[command(after_help = "Keelson goes on if this is cut off. Run it again to follow the adoption.")]
pub struct Options {
    /// The manifest that `keelson adopt inspect` has written
    #[arg(short, long, value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    source: Source,
}

pub async fn run(connection: &Connection, options: &Options) -> Result<()> {
    let file = ManifestFile::read(&options.file)?;
    file.require_valid()?;
    let (resource, spec, cluster) = adopted_in(&file.report.manifests).with_context(|| {
        format!(
            "{} must hold one InputManifest with one cluster, which has `adopt`; write it with `keelson adopt inspect`",
            file.report.file
        )
    })?;
    let mut management = connection.open().await?;
    if let Some(namespace) = &resource.namespace {
        ensure!(
            connection.namespace.as_ref().is_none_or(|asked| asked == namespace),
            "the file is for namespace {namespace}; inspect again with -n, or leave -n out"
        );
        management.namespace.clone_from(namespace);
    }
    let manifests = management.manifests(Some(&management.namespace));
    match call(manifests.get_opt(&resource.name)).await.context("cannot read the InputManifests")? {
        Some(existing) => ensure!(
            existing.data["spec"]["kubernetes"]["clusters"][0]["adopt"] == json!(cluster.adopt),
            "InputManifest {} exists, and is not this adoption's; inspect again with another --name",
            resource.name
        ),
        None => {
            create(&management, resource, spec, inspect_again(&management, spec, cluster, &options.source).await?)
                .await?
        }
    }
    follow(await_status(&management, &resource.name).await?).await
}

fn adopted_in(manifests: &[Resource<Spec>]) -> Option<(&Resource<Spec>, &Spec, &Cluster)> {
    let [resource] = manifests else { return None };
    let spec = resource.checked.spec.as_ref().filter(|spec| spec.cluster_names().count() == 1)?;
    Some((resource, spec, spec.kubernetes.clusters.first().filter(|cluster| cluster.adopt.is_some())?))
}

/// The cluster may have changed since the file was written, and the file may have been edited.
async fn inspect_again(management: &Management, spec: &Spec, cluster: &Cluster, source: &Source) -> Result<Inspection> {
    let pools = cluster.pools.names().filter_map(|name| spec.static_pool(name));
    let listed = Vec::from_iter(pools.flat_map(|pool| pool.nodes.iter().map(move |node| (pool, node))));
    let door = |name: &str, address: &str| {
        let (pool, node) = listed.iter().find(|(_, node)| node.name.as_deref() == Some(name)).copied().unzip();
        Door {
            endpoint: node.map_or(address, |node| &node.endpoint).to_owned(),
            port: pool.and_then(|pool| pool.ssh_port).unwrap_or(22),
            username: node.and_then(|node| node.username.clone()).unwrap_or_else(|| "root".to_owned()),
            host_key: node.and_then(|node| keelson_manifest::host_key(node.host_key.as_ref()?)),
        }
    };
    let place = Place { name: &cluster.name, namespace: &management.namespace };
    let inspection = Inspection::of(&source.survey(door).await?, place);
    let refused = inspection.findings.refused.join("\n  - ");
    ensure!(refused.is_empty(), "the cluster cannot be adopted, so nothing was changed:\n  - {refused}");
    let found =
        keelson_manifest::check(&inspection.manifest["spec"]).spec.context("the inspection gives no valid manifest")?;
    let stale = name_some(mismatches(spec, &found));
    ensure!(
        stale.is_empty(),
        "the file and the cluster differ in {stale}, so nothing was changed; inspect again, and make such edits after the commit"
    );
    Ok(inspection)
}

/// What the cluster would lose or be refused for, if it were adopted with `given` and is as `found`.
pub(super) fn mismatches(given: &Spec, found: &Spec) -> Vec<String> {
    let facts = |spec: &Spec| {
        let mut facts = BTreeMap::new();
        for cluster in &spec.kubernetes.clusters {
            let fields = [
                ("version", json!(cluster.version.trim_start_matches('v'))),
                ("podCidr or serviceCidr", json!(cluster.ranges())),
                ("maxPodsPerNode", json!(cluster.max_pods())),
                ("controlPlane", json!(cluster.control_plane)),
                ("audit", json!(cluster.audit)),
                ("adopt", json!(cluster.adopt)),
            ];
            facts.extend(fields.map(|(name, value)| (name.to_owned(), value)));
            for pool in cluster.pools.names().filter_map(|name| spec.static_pool(name)) {
                for node in &pool.nodes {
                    let is_control = cluster.pools.control.contains(&pool.name);
                    let value = json!((
                        is_control,
                        pool.node_profile.unwrap_or_default(),
                        node.own_address(),
                        &node.provider_id
                    ));
                    facts.insert(format!("node {}", node.name.as_ref().unwrap_or(&node.endpoint)), value);
                }
            }
        }
        facts
    };
    let (given, found) = (facts(given), facts(found));
    let names = BTreeSet::from_iter(given.keys().chain(found.keys()));
    names.into_iter().filter(|name| given.get(*name) != found.get(*name)).cloned().collect()
}

/// The Secrets come first, since the webhook looks for them. They hold the cluster's keys, so none outlasts a failure.
async fn create(management: &Management, resource: &Resource<Spec>, spec: &Spec, inspection: Inspection) -> Result<()> {
    let used = BTreeSet::from_iter(spec.secret_uses().into_iter().map(|used| used.secret_ref));
    let create_all = async {
        delete_secrets(management, &resource.name).await?;
        for (secret, data) in inspection.secrets.iter().filter(|(secret, _)| used.contains(secret)) {
            create_secret(management, &resource.name, secret, data).await?;
        }
        let metadata =
            json!({"name": resource.name, "namespace": management.namespace, "annotations": resource.annotations});
        let mut object = json!({"apiVersion": "claudie.io/v1beta1", "kind": "InputManifest", "metadata": metadata, "spec": resource.written});
        // So that `kubectl apply` of the file works as if it had made the object.
        object["metadata"]["annotations"][LAST_APPLIED] = Value::from(object.to_string());
        let (api, object) =
            (management.manifests(Some(&management.namespace)), serde_json::from_value::<DynamicObject>(object)?);
        call(api.create(&Default::default(), &object))
            .await
            .with_context(|| format!("cannot create InputManifest {}", resource.name))
    };
    let Err(error) = create_all.await else { return Ok(()) };
    // A call that has timed out may have worked all the same.
    if matches!(call(management.manifests(Some(&management.namespace)).get_opt(&resource.name)).await, Ok(None)) {
        delete_secrets(management, &resource.name).await.with_context(|| format!("{error:#}"))?;
    }
    Err(error)
}

async fn create_secret(
    management: &Management,
    manifest: &str,
    secret: &SecretRef,
    data: &BTreeMap<String, Secret>,
) -> Result<()> {
    let object = json!({"metadata": {"name": secret.name, "labels": {MADE_FOR: manifest}}, "stringData": data});
    let api = Api::<v1::Secret>::namespaced(management.client.clone(), &secret.namespace);
    let created = call(api.create(&Default::default(), &serde_json::from_value(object)?)).await;
    created.map(drop).map_err(|error| anyhow!("cannot create Secret {secret}: {error:#}; create the namespace if it is missing, or inspect again with another --name"))
}

/// Only those that `start` has made for this manifest.
pub async fn delete_secrets(management: &Management, manifest: &str) -> Result<()> {
    let api = Api::<v1::Secret>::namespaced(management.client.clone(), &management.namespace);
    let own = kube::api::ListParams::default().labels(&format!("{MADE_FOR}={manifest}"));
    for secret in call(api.list_metadata(&own)).await.context("cannot list the Secrets")? {
        let name = secret.name_any();
        call(api.delete(&name, &Default::default())).await.with_context(|| format!("cannot delete Secret {name}"))?;
    }
    Ok(())
}

/// Until the cluster has a status and a report.
async fn await_status<'a>(management: &'a Management, manifest: &str) -> Result<Asking<'a>> {
    let (manifests, mut said) = (management.manifests(Some(&management.namespace)), String::new());
    for _ in 0..LOOKS_FOR_STATUS {
        let status =
            Status::of(&call(manifests.get(manifest)).await.with_context(|| format!("cannot read {manifest}"))?);
        said = status.condition(ACCEPTED).map(|accepted| accepted.message.clone()).unwrap_or_default();
        if let Some(cluster) = status.clusters.into_values().next()
            && management.report(&cluster).await.is_ok()
        {
            return Ok(Asking { management, manifest: manifest.to_owned(), cluster });
        }
        tokio::time::sleep(PAUSE).await;
    }
    bail!("Keelson has not taken InputManifest {manifest} up after two minutes; see `keelson status`. {said}")
}

async fn follow(asking: Asking<'_>) -> Result<()> {
    let id = &asking.cluster.id;
    eprintln!("Adopting {id}. `keelson status --watch` shows each step, and `keelson adopt abort {id}` undoes them.");
    let steps = [Step::Enrol, Step::Prepare, Step::Connect, Step::ExtendCertificate, Step::Snapshot, Step::Observe];
    let converted = asking.follow(&steps, |report| match report.blueprint.adoption() {
        Some(Adoption::Aborting) => {
            Some(Err(anyhow!("the adoption is aborted; finish that with `keelson adopt abort {id}`")))
        }
        _ if report.blueprint.is_released() => Some(Err(anyhow!("{id} is released"))),
        Some(Adoption::Converting) if report.spec.paused => Some(Err(anyhow!("{id} is paused; set `paused: false`"))),
        Some(Adoption::Converting) => None,
        Some(Adoption::Trial | Adoption::Checking(_)) => Some(Ok(())),
        Some(Adoption::Committing) | None => Some(Err(anyhow!("the adoption of {id} is committed already"))),
    });
    converted.await?;
    output::print(format_args!(
        "{id} is adopted on trial. Check your workloads, then run `keelson adopt commit {id}` or `keelson adopt abort {id}`."
    ))
}
