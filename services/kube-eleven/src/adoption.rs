//! What an adopted cluster's control nodes, and kubeadm's objects in it, need before they are like Keelson's own.

use anyhow::{Context, Result};
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1::ConfigMap};
use keelson_kube_access::explain;
use keelson_model::job::{ClusterSetup, Target};
use keelson_ssh::{CONFIRM_OWNER, Procedure, step};
use keelson_worker::Task;
use kube::{Api, Client, api::Patch};
use serde_json::{Value, json};

use crate::{
    cluster_configuration::{self, Edit},
    config,
    upkeep::{self, CERTIFICATE, CHECK_SERVED, REPORT},
};

const SYSTEM: &str = "kube-system";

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
        roll_kube_proxy(&client).await.context("cannot restart kube-proxy")?;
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

/// It reads its kubeconfig only at its start. Its rules stay in the kernel meanwhile.
async fn roll_kube_proxy(client: &Client) -> Result<()> {
    let api = Api::<DaemonSet>::namespaced(client.clone(), SYSTEM);
    if api.get_opt("kube-proxy").await.map_err(explain)?.is_some() {
        let annotations = json!({"keelson.io/api-server": config::proxy_url()});
        let patch = Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
        api.patch("kube-proxy", &Default::default(), &patch).await.map_err(explain)?;
    }
    Ok(())
}
