//! What Claudie keeps of one InputManifest in its management cluster and its bucket. Nothing here writes.

use std::collections::{BTreeMap, btree_map::Entry};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{self, ConfigMap, Namespace, Pod},
};
use keelson_bucket::Bucket;
use keelson_manifest::Spec;
use keelson_model::{Secret, work::name_some};
use keelson_settings::Settings;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::Value;

use crate::adopt::{
    inspection::Secrets,
    source::{FromCluster, ask},
};

/// The first two decide, and are stopped first. The others may then finish their tasks.
const SERVICES: [&str; 6] = ["claudie-operator", "manager", "terraformer", "ansibler", "kube-eleven", "kuber"];
const IMAGES: &str = "/berops/claudie/";
const BUCKET_SETTINGS: [&str; 5] =
    ["BUCKET_URL", "BUCKET_NAME", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];

pub struct Installation {
    client: Client,
    /// The start of a command that acts on Claudie's namespace, whatever the user's current context is.
    kubectl: String,
    /// This and the four below are the InputManifest's.
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) spec: Value,
    pub(super) status: Value,
    pub(super) is_being_deleted: bool,
    /// The namespace that Claudie runs in.
    home: String,
    outputs: Vec<v1::Secret>,
}

impl Installation {
    pub async fn open(source: &FromCluster, name: &str, namespace: Option<&str>) -> Result<Self> {
        let client = source.client().await?;
        let all = ask(
            "list the InputManifests of the cluster that --from names",
            keelson_crds::manifests(&client, None).list(&Default::default()),
        )
        .await?;
        let known =
            name_some(all.iter().map(|one| format!("{}/{}", one.namespace().unwrap_or_default(), one.name_any())));
        let mut called = all.items;
        called.retain(|one| {
            one.name_any() == name && namespace.is_none_or(|wanted| one.namespace().as_deref() == Some(wanted))
        });
        let mut manifest = match (called.pop(), called.is_empty()) {
            (Some(manifest), true) => manifest,
            (Some(_), false) => bail!("several namespaces have an InputManifest {name}; choose one with -n"),
            (None, _) if known.is_empty() => {
                bail!("the cluster that --from names has no InputManifest; name Claudie's")
            }
            (None, _) => bail!("Claudie has no InputManifest {name} there; it has {known}"),
        };
        let namespace = manifest.namespace().unwrap_or_default();
        let of_project =
            ListParams::default().labels(&format!("claudie.io/project={namespace}-{name},claudie.io/output"));
        let outputs =
            ask("list Claudie's Secrets", Api::<v1::Secret>::all(client.clone()).list(&of_project)).await?.items;
        let home = outputs.first().and_then(ResourceExt::namespace);
        let is_being_deleted = manifest.metadata.deletion_timestamp.is_some();
        let home = home.with_context(|| match is_being_deleted {
            true => format!("Claudie is destroying the clusters of {name}; to save what is left, stop it at once"),
            false => format!("Claudie has no kubeconfig Secret for {name}; let it finish building"),
        })?;
        ensure!(
            outputs.iter().all(|secret| secret.namespace().as_ref() == Some(&home)),
            "several namespaces have Secrets with the label claudie.io/project={namespace}-{name}; take it off the copies"
        );
        let (spec, status) = (manifest.data["spec"].take(), manifest.data["status"].take());
        let kubectl = format!("{} -n {home}", source.kubectl());
        Ok(Self { client, kubectl, name: name.to_owned(), namespace, spec, status, is_being_deleted, home, outputs })
    }

    /// A cluster's id, its kubeconfig and its metadata. The Secrets' names differ between releases, and their labels do not.
    pub(super) fn outputs(&self, cluster: &str) -> Result<(String, Secret, Secret)> {
        let find = |output: &str| {
            let has = |secret: &v1::Secret, label: &str, value: &str| {
                secret.labels().get(label).is_some_and(|own| own == value)
            };
            let mut found = self
                .outputs
                .iter()
                .filter(|one| has(one, "claudie.io/cluster", cluster) && has(one, "claudie.io/output", output));
            let secret = found
                .next()
                .with_context(|| format!("Claudie has no {output} Secret for it; let it finish building"))?;
            ensure!(
                found.next().is_none(),
                "it has several {output} Secrets in namespace {}; delete the old one",
                self.home
            );
            let text = text_of(secret)
                .remove(output)
                .with_context(|| format!("Secret {} has no key {output}", secret.name_any()))?;
            Ok((secret.labels().get("claudie.io/cluster-id").cloned().unwrap_or_default(), text))
        };
        let ((id, kubeconfig), (_, metadata)) = (find("kubeconfig")?, find("metadata")?);
        Ok((id, kubeconfig, metadata))
    }

    /// Those of the providers and the static nodes.
    pub(super) async fn secrets_of(&self, spec: &Spec) -> Result<Secrets> {
        let mut secrets = Secrets::new();
        for used in spec.secret_uses() {
            if let Entry::Vacant(entry) = secrets.entry(used.secret_ref) {
                let (named, verb) = (entry.key(), format!("read Claudie's Secret {}", entry.key()));
                let secret =
                    ask(&verb, Api::<v1::Secret>::namespaced(self.client.clone(), &named.namespace).get(&named.name))
                        .await?;
                entry.insert(text_of(&secret));
            }
        }
        Ok(secrets)
    }

    /// The project's tofu states, by the rest of their keys.
    pub(super) async fn states(&self, url: Option<&str>) -> Result<BTreeMap<String, Value>> {
        let mut variables = self.bucket_variables().await?;
        variables.extend(url.map(|url| ("BUCKET_URL".to_owned(), Secret::new(url))));
        let pairs = Vec::from_iter(variables.iter().map(|(name, value)| (&**name, value.expose())));
        let advice = "if it is the bundled MinIO, run `kubectl port-forward` to its port 9000, and give --bucket-url http://127.0.0.1:9000";
        let bucket = Bucket::new(&keelson_settings::Bucket::from_pairs(&pairs)?).advising(advice);
        let (prefix, mut states) = (format!("{}-{}/", self.namespace, self.name), BTreeMap::new());
        for key in bucket.keys(&prefix).await.context("cannot list Claudie's tofu states")? {
            let Some(object) = bucket.get(&key).await?.filter(|_| !key.ends_with(".tflock")) else { continue };
            let state = serde_json::from_slice(&object.body).unwrap_or_default();
            states.insert(key.strip_prefix(&prefix).unwrap_or(&key).to_owned(), state);
        }
        Ok(states)
    }

    /// As the terraformer's container gets them.
    async fn bucket_variables(&self) -> Result<BTreeMap<String, Secret>> {
        let deployments = Api::<Deployment>::namespaced(self.client.clone(), &self.home);
        let deployment =
            ask(&format!("read the Deployment {}/terraformer", self.home), deployments.get("terraformer")).await?;
        let pod = deployment.spec.and_then(|spec| spec.template.spec).unwrap_or_default();
        let (container, mut variables) = (pod.containers.into_iter().next().unwrap_or_default(), BTreeMap::new());
        for source in container.env_from.unwrap_or_default() {
            let (config_map, secret) =
                (source.config_map_ref.map(|named| named.name), source.secret_ref.map(|named| named.name));
            variables.extend(self.values_of(config_map, secret).await?);
        }
        for variable in
            container.env.unwrap_or_default().into_iter().filter(|one| BUCKET_SETTINGS.contains(&&*one.name))
        {
            let source = variable.value_from.unwrap_or_default();
            let (config_map, key) = source.config_map_key_ref.map(|named| (named.name, named.key)).unzip();
            let (secret, secret_key) = source.secret_key_ref.map(|named| (named.name, named.key)).unzip();
            let referred = self.values_of(config_map, secret).await?.remove(&key.or(secret_key).unwrap_or_default());
            variables.extend(variable.value.map(Secret::new).or(referred).map(|value| (variable.name, value)));
        }
        variables.retain(|name, _| BUCKET_SETTINGS.contains(&&**name));
        Ok(variables)
    }

    async fn values_of(&self, config_map: Option<String>, secret: Option<String>) -> Result<BTreeMap<String, Secret>> {
        let mut values = BTreeMap::new();
        if let Some(name) = config_map {
            let api = Api::<ConfigMap>::namespaced(self.client.clone(), &self.home);
            let data = ask("read Claudie's settings", api.get_opt(&name)).await?.and_then(|found| found.data);
            values.extend(data.into_iter().flatten().map(|(key, value)| (key, Secret::new(value))));
        }
        if let Some(name) = secret {
            let api = Api::<v1::Secret>::namespaced(self.client.clone(), &self.home);
            values.extend(ask("read Claudie's settings", api.get_opt(&name)).await?.iter().flat_map(text_of));
        }
        Ok(values)
    }

    /// Fails while Claudie could still act on the clusters, or if Keelson would share its InputManifests.
    pub async fn require_stopped(&self, keelsons: &Client) -> Result<()> {
        let identity = async |client: &Client| {
            let found = ask("read a namespace", Api::<Namespace>::all(client.clone()).get("kube-system")).await;
            found.ok().and_then(|namespace| namespace.uid())
        };
        let own = identity(&self.client).await;
        ensure!(
            own.is_none() || own != identity(keelsons).await,
            "Claudie and Keelson would share their InputManifests; install Keelson in another management cluster, and name \
             that with --kubeconfig"
        );
        let running = self.running().await?;
        ensure!(
            running.is_empty(),
            "Claudie still runs {}, so nothing was changed. {}",
            running.join(", "),
            self.how_to_stop()
        );
        Ok(())
    }

    /// The services that have a replica or a pod. A worker's pod takes up to 22 minutes to end.
    async fn running(&self) -> Result<Vec<String>> {
        let (deployments, pods) = (
            Api::<Deployment>::namespaced(self.client.clone(), &self.home),
            Api::<Pod>::namespaced(self.client.clone(), &self.home),
        );
        let deployments = ask("list Claudie's Deployments", deployments.list(&Default::default())).await?;
        let pods = ask("list Claudie's pods", pods.list(&Default::default())).await?;
        let is_alive = |pod: &&Pod| {
            !matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
        };
        let runs = |deployment: &&Deployment| {
            let name = deployment.name_any();
            let has_pod = pods.iter().filter(is_alive).any(|pod| pod.name_any().starts_with(&format!("{name}-")));
            // A Kustomize overlay may have renamed it.
            let pod = deployment.spec.iter().flat_map(|spec| &spec.template.spec);
            let mut images = pod.flat_map(|pod| &pod.containers).flat_map(|container| &container.image);
            (SERVICES.contains(&&*name)
                || name.starts_with("autoscaler-")
                || images.any(|image| image.contains(IMAGES)))
                && (has_pod || deployment.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0)))
        };
        Ok(deployments.iter().filter(runs).map(ResourceExt::name_any).collect())
    }

    fn how_to_stop(&self) -> String {
        let (kubectl, (deciders, workers)) = (&self.kubectl, SERVICES.split_at(2));
        format!(
            "To stop it safely:\n  \
             1. Suspend any GitOps controller that would undo the next steps. Do not delete the InputManifest, its \
             namespace or its CRD: Claudie would destroy the clusters.\n  \
             2. Wait until every cluster is DONE. Save a dump of its MongoDB, its bucket and the commit of its templates.\n  \
             3. {kubectl} scale --replicas=0 deployment {}\n  \
             4. Look in MongoDB that no cluster has an inFlight task. If one has, scale those two up again, and wait.\n  \
             5. {kubectl} scale --replicas=0 deployment {}\n  \
             6. Do the same for any Deployment autoscaler-*, and wait until their pods are gone.",
            deciders.join(" "),
            workers.join(" ")
        )
    }
}

/// The keys that hold text.
pub fn text_of(secret: &v1::Secret) -> BTreeMap<String, Secret> {
    let data = secret.data.iter().flatten();
    data.filter_map(|(key, value)| Some((key.clone(), Secret::new(str::from_utf8(&value.0).ok()?)))).collect()
}
