//! The procedures by which a host becomes a member of a cluster, and stops being one.

use anyhow::Result;
use keelson_artifacts::{Image, Images};
use keelson_manifest::{Cni, NodeProfile};
use keelson_model::{
    Secret,
    job::{ClusterSetup, Target},
    spec::Role,
};
use keelson_ssh::{CONFIRM_OWNER, Procedure, Step, action, step};

use crate::{
    config,
    control_plane::ControlNode,
    snapshots::RESTORE_FOLDER,
    upkeep::{self, CERTIFICATE, REPORT},
};

const CLEAR: Step =
    step!("clear the remains of an earlier join", "unmount_volumes.sh", "reset_kubeadm.sh", "clear_remains.sh");
const CONFIGURE: Step = action!("write kubeadm's configuration", "write_configuration.sh");
const TRUST_ALL: Step = action!("trust both authorities", "certificate_chain.sh", "trust_all_authorities.sh");
const INIT: Step = step!("run kubeadm init", "configured_kubeadm.sh", "explain_kubeadm.sh", "run_kubeadm.sh");

pub fn init(target: &Target, setup: &ClusterSetup) -> Result<Procedure> {
    let check = action!("run kubeadm's checks", "configured_kubeadm.sh", "run_preflight.sh");
    let (before, after) = match setup.profile {
        NodeProfile::Machine => (
            action!("let kubeadm found etcd", "allow_new_etcd.sh"),
            step!("keep etcd from being founded again", "forbid_new_etcd.sh"),
        ),
        NodeProfile::Container => (
            action!("found etcd", "found_etcd_outside_pod.sh")
                .with("ETCD_IMAGE", Images { version: &setup.version, profile: setup.profile }.pinned(Image::Etcd)),
            step!("replace the Corefile", "replace_corefile.sh")
                .with("COREFILE_PATCH", config::corefile_without_upstream()),
        ),
    };
    let files = ControlNode::of(setup)?.write();
    let steps = [CONFIRM_OWNER, CLEAR, CONFIGURE, files, CERTIFICATE, check, before, INIT, after, REPORT];
    let procedure = Procedure::on(target, steps);
    let skipped = if setup.cni == Cni::Cilium { "preflight,addon/kube-proxy" } else { "preflight" };
    Ok(for_first_node(
        procedure.with_list("COMMAND", ["init", "--skip-token-print", "--skip-phases", skipped]),
        target,
        setup,
    ))
}

/// Starts a control plane on restored data, which already has all that kubeadm would put into the cluster.
pub fn init_from_snapshot(target: &Target, setup: &ClusterSetup) -> Result<Procedure> {
    let place = action!("put the snapshot in place", "place_snapshot.sh");
    let delete =
        action!("forget the other control nodes", "delete_control_nodes.sh").with("KEEPS_NODES", setup.is_inherited);
    let command = [
        "init",
        "--skip-phases=upload-config,bootstrap-token,addon,show-join-command",
        "--ignore-preflight-errors=DirAvailable--var-lib-etcd",
    ];
    let files = ControlNode::of(setup)?.write();
    let mut steps = vec![CONFIRM_OWNER, CLEAR, CONFIGURE, files, CERTIFICATE, place, INIT, TRUST_ALL];
    steps.extend(
        setup.is_inherited.then_some(action!("take the cluster's kubelet settings", "adopt/take_kubelet_config.sh")),
    );
    steps.extend([delete, REPORT]);
    let procedure = Procedure::on(target, steps).with_list("COMMAND", command).with("FOLDER", RESTORE_FOLDER);
    Ok(for_first_node(procedure, target, setup))
}

fn for_first_node(procedure: Procedure, target: &Target, setup: &ClusterSetup) -> Procedure {
    let procedure = with_files(procedure, setup).with("KUBEADM_CONFIG", config::init(target, setup));
    upkeep::with_api_names(procedure, target, setup)
        .with("MESH_ADDRESS", target.mesh_address)
        .with("NODE", &target.login.node)
}

pub fn join(target: &Target, setup: &ClusterSetup, token: &Secret) -> Result<Procedure> {
    let run = step!("run kubeadm join", "configured_kubeadm.sh", "explain_kubeadm.sh", "run_kubeadm.sh");
    let procedure = if target.role == Role::Control {
        let steps =
            [CONFIRM_OWNER, CLEAR, CONFIGURE, ControlNode::of(setup)?.write(), CERTIFICATE, run, TRUST_ALL, REPORT];
        upkeep::with_api_names(Procedure::on(target, steps), target, setup)
    } else {
        Procedure::on(target, [CONFIRM_OWNER, CLEAR, CONFIGURE, run, REPORT])
    };
    Ok(with_files(procedure, setup)
        .with_list("COMMAND", ["join"])
        .with_secret("KUBEADM_CONFIG", &config::join(target, token)))
}

pub fn reset(target: &Target) -> Procedure {
    Procedure::on(target, [action!("run kubeadm reset", "unmount_volumes.sh", "reset_kubeadm.sh", "reset_node.sh")])
}

/// Resets a control node before a restore, and keeps etcd's data in `etcd-before-restore`.
pub fn stop_control_plane(target: &Target) -> Procedure {
    Procedure::on(
        target,
        [
            CONFIRM_OWNER,
            step!("stop the control plane", "unmount_volumes.sh", "reset_kubeadm.sh", "stop_control_plane.sh"),
        ],
    )
}

fn with_files(procedure: Procedure, setup: &ClusterSetup) -> Procedure {
    procedure
        .with("COREDNS_PATCH", config::coredns_patch())
        .with("DISCOVERY", config::discovery(setup))
        .with("RENEWAL", upkeep::renewal(setup))
        .with("KUBELET_TRUST", &setup.kubelet_trust.digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exposed(profile: NodeProfile) -> String {
        let setup = crate::sample::setup(profile);
        let target = |role| Target {
            login: keelson_testbed::sample_login(),
            incarnation: "abcdefg".into(),
            pool: "pool".into(),
            joined: false,
            version: setup.version.clone(),
            role,
            profile,
            mesh_address: [192, 168, 2, 1].into(),
            provider_id: Some(keelson_testbed::sample_login().node.provider_id()),
            is_inherited: false,
            data_disk: Vec::new(),
        };
        let worker = join(&target(Role::Compute), &setup, &Secret::new("abcdef.token")).unwrap().expose();
        assert!(!worker.contains("ca key"), "a worker must not get the cluster's keys");
        format!("{}\n{worker}", init(&target(Role::Control), &setup).unwrap().expose())
    }

    #[test]
    fn a_control_node_takes_no_pods_while_it_joins() {
        // Only the control node needs the flag. kubeadm gives it to a worker's kubelet by itself.
        let procedures = exposed(NodeProfile::Machine);
        let (_, configurations) = procedures.split_once("KUBEADM_CONFIG=").unwrap();
        assert_eq!(configurations.matches("keelson.io/uninitialized:NoSchedule").count(), 1);
    }

    #[test]
    fn a_machine_gets_none_of_the_container_workarounds() {
        let (machine, container) = (exposed(NodeProfile::Machine), exposed(NodeProfile::Container));
        let workarounds = ["v1.8.4", "maxPerCore", "Corefile", "ignorePreflight", "ETCD_IMAGE"];
        for workaround in workarounds {
            assert!(container.contains(workaround) && !machine.contains(workaround), "{workaround}");
        }
        insta::assert_snapshot!(machine);
    }
}
