//! Runs the upstream cluster-autoscaler beside Keelson, for each cluster that has an autoscaled pool.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
use keelson_artifacts::Images;
use keelson_crds::outputs::Output;
use keelson_manifest::STARTUP_TAINT;
use keelson_manifest::labels::{POOL, PROVIDER, PROVIDER_INSTANCE};
use keelson_model::{
    Digest,
    names::ManifestKey,
    scaling::AUTOSCALER_NAME_SUFFIX,
    state::{ClusterState, ManifestState, Outputs},
};
use kube::{Api, ResourceExt, api::Patch};
use serde_json::{Value, json};

use crate::{
    Operator,
    controller::applying,
    index::{self, Selector},
    installation::{AUTHORITY, LIFETIME, identity, is_fresh, text},
};

pub const OWNER: &str = "keelson.io/autoscaler-of";
const DIGEST: &str = "keelson.io/digest";
const FOLDER: &str = "/etc/keelson";

impl Operator {
    pub(crate) async fn run_autoscalers(
        &self,
        manifest: &ManifestKey,
        state: &ManifestState,
        outputs: &BTreeMap<String, Outputs>,
    ) -> Result<()> {
        let (deployments, secrets) = (self.own::<Deployment>(), self.own::<Secret>());
        let owned = Selector::new(OWNER, manifest);
        let listed = match state.clusters.is_empty() {
            true => index::search(&secrets, &owned).await?,
            false => self.secret_index.list(&secrets, &owned).await?,
        };
        let mut unwanted: BTreeMap<String, Secret> =
            listed.into_iter().map(|secret| (secret.name_any(), secret)).collect();
        let options = applying();
        for (name, cluster) in state.clusters.iter().filter(|(_, cluster)| cluster.spec.is_autoscaled()) {
            // An autoscaler drains nodes by itself, so it starts only after an adoption.
            let Some(outputs) = outputs.get(name).filter(|_| cluster.blueprint.adoption().is_none()) else { continue };
            let name = format!("autoscaler-{}", cluster.blueprint.id);
            let labels = json!({
                "app.kubernetes.io/part-of": "claudie",
                "app.kubernetes.io/name": "cluster-autoscaler",
                "claudie.io/cluster-id": cluster.blueprint.id,
                OWNER: manifest.label(),
            });
            let secret = self.configure_autoscaler(cluster, &name, &labels, unwanted.remove(&name)).await?;
            // It reads its files only when it starts.
            let files = Digest::of_any(&(&secret.data, &outputs.kubeconfig));
            let Some(own) = cluster.blueprint.kubeadm() else { continue };
            let image = Images { version: &own.version, profile: own.profile }.autoscaler();
            let mut wanted = self.autoscaler(cluster, &image, &labels, &name, &files);
            let digest = Digest::of_any(&wanted).to_string();
            if deployments
                .get_metadata_opt(&name)
                .await?
                .is_none_or(|present| present.annotations().get(DIGEST) != Some(&digest))
            {
                wanted["metadata"]["annotations"] = json!({DIGEST: digest});
                deployments
                    .patch(&name, &options, &Patch::Apply(wanted))
                    .await
                    .with_context(|| format!("cannot write Deployment {name}"))?;
            }
        }
        // The Secret last, since it is what finds the Deployment.
        for name in unwanted.keys() {
            if deployments.get_metadata_opt(name).await?.is_some() {
                deployments.delete(name, &Default::default()).await?;
            }
            secrets.delete(name, &Default::default()).await?;
        }
        Ok(())
    }

    /// Its certificate names its cluster, and is of no use for any other call.
    async fn configure_autoscaler(
        &self,
        cluster: &ClusterState,
        name: &str,
        labels: &Value,
        present: Option<Secret>,
    ) -> Result<Secret> {
        let (secrets, now) = (self.own::<Secret>(), Timestamp::now());
        let authority = secrets.get_opt(AUTHORITY).await?.with_context(|| {
            format!("there is no Secret {AUTHORITY}; create it with the tls.crt and tls.key of the services' authority")
        })?;
        let [cacert, cert, key] = ["ca.crt", "tls.crt", "tls.key"].map(|file| format!("{FOLDER}/provider/{file}"));
        let config =
            json!({"address": self.manager_address, "cacert": cacert, "cert": cert, "key": key, "grpc_timeout": "20s"})
                .to_string();
        let authority = identity(&authority);
        let is_good = |secret: &Secret| {
            (text(secret, "cloud-config"), text(secret, "ca.crt")) == (config.clone(), authority.certificate.clone())
                && is_fresh(text(secret, "tls.crt").as_bytes(), LIFETIME, now)
        };
        if let Some(present) = present.filter(is_good) {
            return Ok(present);
        }
        let user = format!("{}{AUTOSCALER_NAME_SUFFIX}", cluster.blueprint.id);
        let client = keelson_pki::client(&authority, &user, None, now, LIFETIME)?;
        let files = json!({"cloud-config": config, "ca.crt": authority.certificate, "tls.crt": client.certificate, "tls.key": client.key});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}, "stringData": files});
        let written = secrets.patch(name, &applying(), &Patch::Apply(secret)).await;
        written
            .inspect(|secret| self.secret_index.note_write(secret))
            .with_context(|| format!("cannot write Secret {name}"))
    }

    fn autoscaler(&self, cluster: &ClusterState, image: &str, labels: &Value, name: &str, files: &Digest) -> Value {
        let place_labels = [POOL, PROVIDER, PROVIDER_INSTANCE];
        let arguments = [
            "--cloud-provider=externalgrpc".to_owned(),
            format!("--cloud-config={FOLDER}/provider/cloud-config"),
            format!("--kubeconfig={FOLDER}/cluster/{}", Output::Kubeconfig.key()),
            format!("--startup-taint={STARTUP_TAINT}"),
            "--startup-taint=node.cilium.io/agent-not-ready".to_owned(),
            "--ignore-daemonsets-utilization=true".to_owned(),
            "--balance-similar-node-groups=true".to_owned(),
        ];
        let container = json!({
            "name": "cluster-autoscaler",
            "image": self.overrides.image(image),
            "command": ["/cluster-autoscaler"],
            "args": arguments.into_iter().chain(place_labels.map(|label| format!("--balancing-ignore-label={label}"))).collect::<Vec<_>>(),
            "ports": [{"name": "metrics", "containerPort": 8085}],
            "livenessProbe": {"httpGet": {"path": "/health-check", "port": "metrics"}},
            "resources": {"requests": {"cpu": "20m", "memory": "128Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [
                {"name": "provider", "mountPath": format!("{FOLDER}/provider")},
                {"name": "cluster", "mountPath": format!("{FOLDER}/cluster")},
            ],
        });
        let pod = json!({
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
            "imagePullSecrets": Vec::from_iter(self.image_pull_secrets.iter().map(|name| json!({"name": name}))),
            "volumes": [
                {"name": "provider", "secret": {"secretName": name}},
                {"name": "cluster", "secret": {"secretName": Output::Kubeconfig.name(&cluster.blueprint.id)}},
            ],
        });
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "labels": labels},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels, "annotations": {DIGEST: files}}, "spec": pod},
            },
        })
    }

    fn own<K>(&self) -> Api<K>
    where
        K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}
