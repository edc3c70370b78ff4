//! From a host that has the packages to one on which kubeadm can run.

use anyhow::Result;
use keelson_host::{Procedure, step};
use keelson_manifest::NodeProfile;
use keelson_model::{
    job::{Software, Target},
    spec::Role,
};
use serde_json::json;

use crate::templates::render;

const PROGRAMS: &str = "containerd ctr runc wg wg-quick haproxy ip iptables sysctl";

pub fn procedure(target: &Target, software: &Software) -> Result<Procedure> {
    let container = target.profile == NodeProfile::Container;
    let steps = [
        Some(step!("check the requirements", "check_requirements.sh")),
        Some(step!("claim the host", "claim_host.sh")),
        Some(step!("make the WireGuard key", "make_wireguard_key.sh")),
        Some(step!("link the binaries", "link_binaries.sh")),
        (!container).then_some(step!("load the kernel modules", "load_kernel_modules.sh")),
        Some(step!("set the kernel parameters", "set_kernel_parameters.sh")),
        Some(step!("configure containerd", "configure_containerd.sh")),
        Some(step!("install the kubelet unit", "install_kubelet_unit.sh")),
        container.then_some(step!("load the images", "load_images.sh")),
    ];
    let programs = match target.role {
        Role::Control => format!("{PROGRAMS} etcdctl"),
        Role::Compute => PROGRAMS.to_owned(),
    };
    let values = json!({"container": container});
    Ok(Procedure::fenced(steps.into_iter().flatten())
        .with("PROGRAMS", programs)
        .with("VERSION", &software.version)
        .with("CNI", software.cni)
        .with("INCARNATION", &target.incarnation)
        .with("ROLE", target.role)
        .with("KERNEL_PARAMETERS", render!("sysctl.conf", values)?)
        .with("CONTAINERD_CONFIG", render!("containerd.toml", values)?)
        .with("KUBELET_UNIT", render!("kubelet.service", values)?))
}

#[cfg(test)]
mod tests {
    use keelson_manifest::Cni;
    use keelson_model::{Secret, job::Login};

    use super::*;

    fn exposed(profile: NodeProfile) -> String {
        let login = Login {
            node: "control-01".into(),
            address: "192.0.2.1".into(),
            port: 22,
            username: "root".into(),
            private_key: Secret::new("key"),
            host_key: None,
        };
        let target = Target {
            login,
            incarnation: "abcdefg".into(),
            role: Role::Control,
            profile,
            mesh_address: [192, 168, 2, 1].into(),
        };
        procedure(&target, &Software { version: "1.34.3".parse().unwrap(), cni: Cni::Mesh }).unwrap().expose()
    }

    #[test]
    fn a_machine_gets_none_of_the_container_workarounds() {
        let (machine, container) = (exposed(NodeProfile::Machine), exposed(NodeProfile::Container));
        for workaround in
            ["restrict_oom_score_adj", "privileged_without_host_devices", "load the images", "ExecStartPre"]
        {
            assert!(container.contains(workaround) && !machine.contains(workaround), "{workaround}");
        }
        insta::assert_snapshot!(machine);
    }

    #[test]
    fn a_container_leaves_the_kernel_of_its_host_alone() {
        let container = exposed(NodeProfile::Container);
        assert!(!container.contains("fs.") && !container.contains("kernel modules"), "{container}");
    }
}
