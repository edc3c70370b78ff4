//! Values for tests.

use jiff::SignedDuration;
use keelson_manifest::{Cni, NodeProfile};
use keelson_model::{
    Secret,
    certificates::Certification,
    control_plane::{ControlPlaneConfig, KubeletTrust},
    job::{ClusterSetup, ControlPlaneSetup},
    keys::{Authorities, EncryptionKeys, Identity, KeyPair, Trust},
};

pub fn control_plane(config: ControlPlaneConfig) -> ControlPlaneSetup {
    let identity =
        |name: &str| Identity { certificate: format!("{name} certificate"), key: Secret::new(format!("{name} key")) };
    ControlPlaneSetup {
        authorities: Authorities {
            kubernetes: identity("ca"),
            front_proxy: identity("front proxy"),
            etcd: identity("etcd"),
            service_account: KeyPair { public: "public".into(), private: Secret::new("private") },
        },
        encryption: EncryptionKeys::of(config.encryption.clone(), |_| b"encryption key".to_vec()),
        files: Vec::new(),
        config: config.into(),
    }
}

/// Of a new cluster.
pub fn setup(profile: NodeProfile) -> ClusterSetup {
    let config = ControlPlaneConfig { is_hardened: true, encryption: vec![1, 0], ..Default::default() };
    ClusterSetup {
        id: "prod-abc1234".into(),
        is_inherited: false,
        is_from_claudie: false,
        version: "1.34.3".parse().unwrap(),
        cni: Cni::Mesh,
        profile,
        ranges: Default::default(),
        certification: Certification {
            names: Default::default(),
            lifetime: SignedDuration::from_hours(24),
            request: None,
        }
        .into(),
        trust: Trust {
            kubernetes: "ca certificate".into(),
            front_proxy: "front proxy certificate".into(),
            etcd: "etcd certificate".into(),
            service_account: "public".into(),
            bridges: String::new(),
        },
        kubelet_trust: KubeletTrust::default().into(),
        control_plane: Some(Box::new(control_plane(config))),
    }
}
