//! The first and the last that an adoption does on a host: its claim, and the way back.

use anyhow::Result;
use keelson_model::{
    Secret,
    job::{Enrolment, Target},
    report::Finding,
    spec::Role,
};
use keelson_ssh::{Host, Procedure, Step, action, query, step};
use keelson_worker::Task;

/// What the unit of kubeadm's package starts the kubelet with.
pub const PACKAGED_KUBELET_ARGUMENTS: &str =
    "$KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS";

pub(crate) const CONFIRM_TRIAL: Step = query!("confirm the trial", "adopt/trial.sh", "adopt/confirm_trial.sh");
pub(crate) const END_TRIAL: Step =
    step!("delete the files from before the adoption", "adopt/trial.sh", "adopt/end_trial.sh");
pub(crate) const STOP_ENVOY: Step =
    step!("stop Claudie's load balancer", "ledger.sh", "adopt/trial.sh", "adopt/stop_envoy.sh");

pub(crate) async fn enrol(task: &Task, host: &Host, target: &Target, enrolment: &Enrolment) -> Result<()> {
    let (node, Enrolment { trust, encryption, has_mesh, .. }) = (&target.login.node, enrolment);
    let procedure = Procedure::on(target, [action!("check and claim the host", "adopt/trial.sh", "adopt/enrol.sh")])
        .with("NODE", node)
        .with("VERSION", &target.version)
        .with("ADDRESS", target.mesh_address)
        .with("HAS_MESH", has_mesh)
        .with("PACKAGED_ARGUMENTS", PACKAGED_KUBELET_ARGUMENTS)
        .with("CA", &trust.kubernetes)
        .with("FRONT_PROXY_CA", &trust.front_proxy)
        .with("ETCD_CA", &trust.etcd)
        .with("SERVICE_ACCOUNT", &trust.service_account)
        .with_secret(
            "ENCRYPTION",
            encryption.as_ref().filter(|_| target.role == Role::Control).unwrap_or(&Secret::new("")),
        );
    host.run(task, &node.into(), &procedure).await?;
    task.found(Finding::Initialised);
    enrolment.findings(target).for_each(|finding| task.found_on(node, finding));
    Ok(())
}

pub(crate) fn give_back(target: &Target) -> Procedure {
    let step =
        step!("put the host's files back", "ledger.sh", "tune/kubelet.sh", "adopt/trial.sh", "adopt/give_back.sh");
    Procedure::on(target, [step]).with("NODE", &target.login.node)
}
