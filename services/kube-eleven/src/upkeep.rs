//! The procedures that renew a node's certificates and upgrade it.

use keelson_artifacts::{Image, Images};
use keelson_model::{
    Digest, Secret,
    job::{ClusterSetup, Target},
    keys::{Identity, KubeletIdentities},
};
use keelson_ssh::{CONFIRM_OWNER, Procedure, Step, action, query, step};

use crate::{cluster_configuration::Edit, config};

pub const CERTIFICATE: Step =
    step!("issue the API server's certificate", "certificate_chain.sh", "issue_api_certificate.sh");
pub const CHECK_SERVED: Step = step!("check what is served", "check_served.sh");
/// Gives the node's version, and on a control node when its certificates expire.
pub const REPORT: Step = query!("look at the result", "report_node.sh");

pub fn certify(target: &Target, setup: &ClusterSetup, is_due: bool) -> Procedure {
    let steps = [
        CONFIRM_OWNER,
        CERTIFICATE,
        action!("renew the certificates", "restart_static_pod.sh", "certificate_chain.sh", "renew_certificates.sh"),
        CHECK_SERVED,
        REPORT,
    ];
    with_api_names(Procedure::on(target, steps), target, setup)
        .with("MESH_ADDRESS", target.mesh_address)
        .with("IS_DUE", is_due)
        .with("NODE", &target.login.node)
        .with("RENEWAL", renewal(setup))
        .with("RENEWAL_CONFIG", config::init(target, setup))
}

pub fn certify_kubelet(target: &Target, setup: &ClusterSetup, identities: &KubeletIdentities) -> Procedure {
    let pair =
        |identity: &Identity, chain: &str| Secret::new([&identity.certificate, chain, identity.key.expose()].concat());
    Procedure::on(target, [CONFIRM_OWNER, step!("give the kubelet new certificates", "certify_kubelet.sh")])
        .with("NODE", &target.login.node)
        .with("KUBELET_TRUST", &setup.kubelet_trust.digest)
        .with("AUTHORITIES", &setup.trust.kubernetes)
        .with_secret("CLIENT", &pair(&identities.client, ""))
        .with_secret("SERVER", &pair(&identities.server, &setup.trust.bridges))
}

/// A host stores this digest, and renews its certificates when it changes.
pub fn renewal(setup: &ClusterSetup) -> Digest {
    Digest::of_any(&(setup.certification.lifetime, setup.certification.request))
}

pub fn with_api_names(procedure: Procedure, target: &Target, setup: &ClusterSetup) -> Procedure {
    procedure
        .with("CERTIFICATE_CONFIG", config::api_certificate(target, setup))
        .with("API_NAMES", config::api_names(target, setup).join(" "))
}

/// `kubeadm upgrade apply` takes these from the cluster's configuration, so they are set before the first node's upgrade.
pub fn image_tags(target: &Target, setup: &ClusterSetup) -> Edit {
    let images = Images { version: &target.version, profile: setup.profile };
    Edit::ImageTags { etcd: images.tag(Image::Etcd), coredns: images.tag(Image::Coredns) }
}

pub fn upgrade(target: &Target, setup: &ClusterSetup, is_first: bool) -> Procedure {
    let images = Images { version: &target.version, profile: setup.profile };
    let steps = [
        CONFIRM_OWNER,
        step!("run kubeadm upgrade", "run_upgrade.sh"),
        step!("restart the kubelet", "switch_kubelet.sh"),
        REPORT,
    ];
    Procedure::on(target, steps)
        .with("VERSION", &target.version)
        .with("IS_FIRST", is_first)
        .with("NODE", &target.login.node)
        .with("MESH_ADDRESS", target.mesh_address)
        .with("ETCD_TAG", images.tag(Image::Etcd))
        .with("COREDNS_PATCH", config::coredns_patch())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    /// Another value would restart every control plane with new certificates.
    #[test]
    fn the_digest_of_a_renewal_never_changes() {
        let mut setup = crate::sample::setup(Default::default());
        setup.certification.value.request = Some(Timestamp::UNIX_EPOCH);
        assert_eq!(renewal(&setup).to_string(), "4636be76834ba24f2ec6d995");
    }
}
