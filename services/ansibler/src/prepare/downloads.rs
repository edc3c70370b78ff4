//! The programs that a Kubernetes node downloads, and where each is installed.

use anyhow::{Context, Result};
use keelson_artifacts::Binary;
use keelson_manifest::Cni;
use strum::VariantArray;

use super::{
    Preparation,
    facts::{CNI_PLUGINS, in_release},
};
use crate::host_config::{Download, Source};

const CONTAINERD_FOLDER: &str = "/opt/keelson/containerd/bin";

impl Preparation<'_> {
    /// Only what the host lacks, so a new release of Keelson replaces nothing on a running node.
    pub(super) fn downloads(&self) -> Result<Vec<Download>> {
        let (host, version) = (self.host, &self.node_config.version);
        let architecture =
            host.architecture().with_context(|| format!("there are no binaries for {}", host.machine))?;
        let source = |url: String| Source { login: self.logins.for_curl(&url), url };
        let download = |binary: &Binary| {
            let (pinned, (folder, unpack)) = (binary.pinned(version, architecture), self.destination(*binary));
            let mirrored = self.overrides.download(&pinned);
            Download {
                name: binary.to_string(),
                file: source(mirrored.url),
                checksums: source(mirrored.checksums),
                listed_as: pinned.file_name().to_owned(),
                folder,
                unpack,
            }
        };
        Ok(Binary::VARIANTS.iter().filter(|binary| self.lacks(**binary)).map(download).collect())
    }

    fn lacks(&self, binary: Binary) -> bool {
        let host = self.host;
        match binary {
            Binary::Kubeadm | Binary::Kubelet | Binary::Kubectl => {
                !host.has(&in_release(&self.node_config.version, &format!("bin/{binary}")))
            }
            Binary::Containerd => host.containerd.is_none(),
            Binary::Runc => host.lacks("runc"),
            Binary::Cni => self.node_config.cni == Cni::Mesh && !CNI_PLUGINS.iter().any(|path| host.has(path)),
            Binary::Etcd => self.is_control() && host.lacks("etcdctl"),
        }
    }

    /// The folder, and the programs of an archive. The one that `lacks` looks for comes last, so that an installation
    /// that was cut short is repeated.
    fn destination(&self, binary: Binary) -> (String, &'static [&'static str]) {
        match binary {
            Binary::Kubeadm | Binary::Kubelet | Binary::Kubectl => (in_release(&self.node_config.version, "bin"), &[]),
            Binary::Containerd => (CONTAINERD_FOLDER.into(), &["ctr", "containerd-shim-runc-v2", "containerd"]),
            Binary::Runc => (CONTAINERD_FOLDER.into(), &[]),
            Binary::Cni => ("/opt/cni/bin".into(), &["loopback", "host-local", "portmap", "bridge"]),
            Binary::Etcd => ("/opt/keelson/etcd".into(), &["etcdutl", "etcdctl"]),
        }
    }
}
