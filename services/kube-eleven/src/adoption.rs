//! What an adopted cluster's control nodes, and kubeadm's objects in it, need before they are like Keelson's own.

use std::fmt::Debug;

use anyhow::{Context, Result};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{DaemonSet, Deployment},
        core::v1::ConfigMap,
    },
    serde::de::DeserializeOwned,
};
use keelson_kube_access::explain;
use keelson_model::job::{API_PROXY_PORT, ClusterSetup, Target};
use keelson_ssh::{CONFIRM_OWNER, Procedure, step};
use keelson_worker::Task;
use kube::{
    Api, Client, Resource,
    api::{DeleteParams, Patch},
};
use serde_json::{Value, json};

use crate::{
    cluster_configuration::{self, Edit},
    config,
    upkeep::{self, CERTIFICATE, CHECK_SERVED, REPORT},
};

const SYSTEM: &str = "kube-system";
const APPROVER: &str = "kubelet-csr-approver";

pub fn extend_certificate(target: &Target, setup: &ClusterSetup) -> Procedure {
    let keep = step!("keep the other certificates", "adopt/keep_certificates.sh");
    upkeep::with_api_names(
        Procedure::on(target, [CONFIRM_OWNER, CERTIFICATE, CHECK_SERVED, keep, REPORT]),
        target,
        setup,
    )
    .with("MESH_ADDRESS", target.mesh_address)
    .with("RENEWAL", upkeep::renewal(setup))
}

pub fn leave_endpoint(target: &Target) -> Procedure {
    Procedure::on(
        target,
        [CONFIRM_OWNER, step!("point the kubeconfigs at the node's proxy", "adopt/leave_endpoint.sh")],
    )
    .with("PROXY_URL", config::proxy_url())
    .with("MESH_ADDRESS", target.mesh_address)
}

/// Also after a restore, since the snapshot may be from before the commit.
pub async fn take_over_objects(task: &Task, target: &Target, setup: &ClusterSetup) -> Result<()> {
    let (client, _tunnel) = cluster_configuration::administer(task, target, setup).await?;
    set_server(&client, "kube-public", "cluster-info", "kubeconfig").await?;
    if set_server(&client, SYSTEM, "kube-proxy", "kubeconfig.conf").await? {
        // It reads its kubeconfig only at its start. Its rules stay in the kernel meanwhile.
        roll::<DaemonSet>(&client, "kube-proxy").await?;
    }
    if setup.is_from_claudie {
        point_cilium_at_proxy(&client).await?;
        delete_approver(&client).await.with_context(|| format!("cannot delete the Deployment {SYSTEM}/{APPROVER}"))?;
    }
    cluster_configuration::edit_with(client, &Edit::TakeOver(config::cluster(setup))).await
}

/// Points the kubeconfig in a ConfigMap at each node's own proxy. Returns whether the cluster has it.
async fn set_server(client: &Client, namespace: &str, name: &str, key: &str) -> Result<bool> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let edit = async {
        let found = api.get_opt(name).await.map_err(explain)?;
        let Some(text) = found.and_then(|found| found.data?.remove(key)) else { return Ok(false) };
        let mut kubeconfig: Value = serde_saphyr::from_str(&text).with_context(|| format!("its {key} is not YAML"))?;
        let server = kubeconfig.pointer_mut("/clusters/0/cluster/server").context("it names no server")?;
        if *server != config::proxy_url() {
            *server = config::proxy_url().into();
            let patch = Patch::Merge(json!({"data": {key: kubeconfig.to_string()}}));
            api.patch(name, &Default::default(), &patch).await.map_err(explain)?;
        }
        anyhow::Ok(true)
    };
    edit.await.with_context(|| format!("cannot edit the ConfigMap {namespace}/{name}"))
}

/// Claudie's endpoint may be a node that is about to go. Nothing else of Cilium changes.
async fn point_cilium_at_proxy(client: &Client) -> Result<()> {
    let (api, name) = (Api::<ConfigMap>::namespaced(client.clone(), SYSTEM), "cilium-config");
    let edit = async {
        let data = api.get_opt(name).await?.and_then(|found| found.data).unwrap_or_default();
        if !data.contains_key("KUBERNETES_SERVICE_HOST") {
            return Ok(false);
        }
        let data =
            json!({"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": API_PROXY_PORT.to_string()});
        api.patch(name, &Default::default(), &Patch::Merge(json!({"data": data}))).await.map(|_| true)
    };
    if edit.await.map_err(explain).with_context(|| format!("cannot edit the ConfigMap {SYSTEM}/{name}"))? {
        // cilium-envoy has the two variables too, but never calls the API, and carries pods' connections.
        roll::<DaemonSet>(client, "cilium").await?;
        roll::<Deployment>(client, "cilium-operator").await?;
    }
    Ok(())
}

/// It approves any node's name for any address on the mesh. From now on Keelson approves each node's own.
async fn delete_approver(client: &Client) -> Result<()> {
    let api = Api::<Deployment>::namespaced(client.clone(), SYSTEM);
    if api.get_opt(APPROVER).await.map_err(explain)?.is_some() {
        api.delete(APPROVER, &DeleteParams::background()).await.map_err(explain)?;
    }
    Ok(())
}

/// Restarts the pods of a workload once, if the cluster has it.
async fn roll<K>(client: &Client, name: &str) -> Result<()>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug,
{
    let api = Api::<K>::namespaced(client.clone(), SYSTEM);
    let annotations = json!({"keelson.io/api-server": config::proxy_url()});
    let patch = Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    match api.patch(name, &Default::default(), &patch).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        patched => patched.map(drop).map_err(explain).with_context(|| format!("cannot restart {name}")),
    }
}
