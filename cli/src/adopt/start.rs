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
use keelson_manifest::{Cluster, SecretRef, Spec, file::Resource, listed_clusters};
use keelson_model::{
    Secret,
    blueprint::Adoption,
    work::{Step, name_some},
};
use kube::{Api, ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{
    claudie::{Installation, text_of},
    inspection::{Inspection, Place},
    mismatches::mismatches,
    plain,
    source::Source,
    survey::{self, Door},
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
    let (resource, spec) = adopted_in(&file.report.manifests).with_context(|| {
        format!(
            "{} must hold one InputManifest, whose clusters all have `adopt`; write it with `keelson adopt inspect`",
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
    let adoptions = |spec: &Value| Vec::from_iter(listed_clusters(spec).map(|(_, cluster)| cluster["adopt"].clone()));
    match call(manifests.get_opt(&resource.name)).await.context("cannot read the InputManifests")? {
        Some(existing) if adoptions(&existing.data["spec"]) == adoptions(&json!(spec)) => {
            if options.source.claudie {
                let claudie = Installation::open(&options.source.cluster, &resource.name, Some(&management.namespace));
                claudie.await?.require_stopped(&management.client).await?;
            }
        }
        Some(_) if options.source.claudie => bail!(
            "InputManifest {} exists, and is not this adoption's; Keelson needs another management cluster than Claudie's, \
             which --kubeconfig names",
            resource.name
        ),
        Some(_) => bail!(
            "InputManifest {} exists, and is not this adoption's; inspect again with another --name",
            resource.name
        ),
        None => {
            let inspection = inspect_again(&management, &resource.name, spec, &options.source).await?;
            create(&management, resource, spec, inspection).await?
        }
    }
    for cluster in spec.cluster_names() {
        follow(await_status(&management, &resource.name, &cluster).await?).await?;
    }
    Ok(())
}

fn adopted_in(manifests: &[Resource<Spec>]) -> Option<(&Resource<Spec>, &Spec)> {
    let [resource] = manifests else { return None };
    let spec = resource.checked.spec.as_ref()?;
    let adopted = spec.kubernetes.clusters.iter().filter(|cluster| cluster.adopt.is_some()).count();
    (adopted > 0 && adopted == spec.cluster_names().count()).then_some((resource, spec))
}

/// The clusters may have changed since the file was written, and the file may have been edited.
async fn inspect_again(management: &Management, name: &str, spec: &Spec, source: &Source) -> Result<Inspection> {
    let inspection = match &spec.kubernetes.clusters[..] {
        [cluster] if !cluster.has_wireguard() => inspect_plain(&management.namespace, spec, cluster, source).await?,
        _ => {
            ensure!(source.claudie, "the file has clusters of Claudie's; give --claudie in place of --ssh-key");
            let claudie = Installation::open(&source.cluster, name, Some(&management.namespace)).await?;
            claudie.require_stopped(&management.client).await?;
            claudie.inspect(source.bucket_url.as_deref()).await?
        }
    };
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

async fn inspect_plain(namespace: &str, spec: &Spec, cluster: &Cluster, source: &Source) -> Result<Inspection> {
    let (pools, key) = (cluster.pools.names().filter_map(|name| spec.static_pool(name)), source.key()?);
    let listed = Vec::from_iter(pools.flat_map(|pool| pool.nodes.iter().map(move |node| (pool, node))));
    let door = |name: &str, address: &str| {
        let (pool, node) = listed.iter().find(|(_, node)| node.name.as_deref() == Some(name)).copied().unzip();
        Some(Door {
            endpoint: node.map_or(address, |node| &node.endpoint).to_owned(),
            port: pool.and_then(|pool| pool.ssh_port).unwrap_or(22),
            other_port: None,
            username: node.and_then(|node| node.username.clone()).unwrap_or_else(|| "root".to_owned()),
            key: key.clone(),
            host_key: node.and_then(|node| keelson_manifest::host_key(node.host_key.as_ref()?)),
        })
    };
    let survey =
        survey::survey(&source.cluster.client().await?, door).await.context("the cluster that --from names")?;
    Ok(plain::inspect(&survey, &key, Place { name: &cluster.name, namespace }))
}

/// The Secrets come first, since the webhook looks for them. They hold the cluster's keys, so none outlasts a failure.
async fn create(management: &Management, resource: &Resource<Spec>, spec: &Spec, inspection: Inspection) -> Result<()> {
    let used = BTreeSet::from_iter(spec.secret_uses().into_iter().map(|used| used.secret_ref));
    let create_all = async {
        delete_secrets(management, &resource.name).await?;
        for (secret, data) in inspection.secrets.iter().filter(|(secret, _)| used.contains(secret)) {
            create_secret(management, secret, json!({MADE_FOR: resource.name}), data).await?;
        }
        for (secret, data) in inspection.copies.iter().filter(|(secret, _)| used.contains(secret)) {
            copy_secret(management, secret, data).await?;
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

/// Other manifests may come to use it, so it is the user's from now on. One that is there already must be the same.
async fn copy_secret(management: &Management, secret: &SecretRef, data: &BTreeMap<String, Secret>) -> Result<()> {
    let api = Api::<v1::Secret>::namespaced(management.client.clone(), &secret.namespace);
    let Some(existing) =
        call(api.get_opt(&secret.name)).await.with_context(|| format!("cannot read Secret {secret}"))?
    else {
        create_secret(management, secret, json!({}), data).await?;
        eprintln!("Copied Secret {secret} from Claudie's management cluster.");
        return Ok(());
    };
    let own = text_of(&existing);
    let differs = |key: &&String| own.get(*key).map(|text| text.expose().trim()) != Some(data[*key].expose().trim());
    let different = name_some(data.keys().filter(differs));
    ensure!(
        different.is_empty(),
        "Keelson's management cluster has a Secret {secret} that differs from Claudie's in {different}, and may be for \
         another account; delete it, or copy Claudie's under another name and give that in the file"
    );
    Ok(())
}

async fn create_secret(
    management: &Management,
    secret: &SecretRef,
    labels: Value,
    data: &BTreeMap<String, Secret>,
) -> Result<()> {
    let object = json!({"metadata": {"name": secret.name, "labels": labels}, "stringData": data});
    let api = Api::<v1::Secret>::namespaced(management.client.clone(), &secret.namespace);
    let created = call(api.create(&Default::default(), &serde_json::from_value(object)?)).await;
    created.map(drop).map_err(|error| anyhow!("cannot create Secret {secret}: {error:#}; create its namespace if that is missing, or delete the Secret of that name"))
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
async fn await_status<'a>(management: &'a Management, manifest: &str, cluster: &str) -> Result<Asking<'a>> {
    let (manifests, mut said) = (management.manifests(Some(&management.namespace)), String::new());
    for _ in 0..LOOKS_FOR_STATUS {
        let mut status =
            Status::of(&call(manifests.get(manifest)).await.with_context(|| format!("cannot read {manifest}"))?);
        said = status.condition(ACCEPTED).map(|accepted| accepted.message.clone()).unwrap_or_default();
        if let Some(cluster) = status.clusters.remove(cluster)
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
    let steps = [
        Step::Provision,
        Step::Enrol,
        Step::Prepare,
        Step::Connect,
        Step::ExtendCertificate,
        Step::Snapshot,
        Step::Observe,
    ];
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
