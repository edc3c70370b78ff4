//! The programs that a Kubernetes node downloads, and where each is installed.

use anyhow::{Context, Result};
use keelson_artifacts::Binary;
use keelson_manifest::Cni;
use keelson_model::spec::Role;
use keelson_versions::{CONTAINERD, RUNC};
use semver::Version;
use strum::VariantArray;

use super::{
    Preparation,
    facts::{CNI_PLUGINS, in_release},
};
use crate::host_config::{Download, Source};

const RUNTIME_FOLDER: &str = "/opt/keelson/containerd";

impl Preparation<'_> {
    /// What the host lacks, and a newer release of a containerd or runc that Keelson has installed.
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

    /// The programs of containerd and runc that are downloaded and not in use yet.
    pub(super) fn new_runtime(&self) -> Vec<String> {
        let programs = |binary: Binary| match self.destination(binary) {
            (folder, []) => vec![format!("{folder}/{binary}")],
            (folder, unpacked) => unpacked.iter().map(|program| format!("{folder}/{program}")).collect(),
        };
        let is_new = |binary: &Binary| self.target.role != Role::Balancer && self.lacks(*binary);
        [Binary::Runc, Binary::Containerd].into_iter().filter(is_new).flat_map(programs).collect()
    }

    /// Cilium brings its own, and an inherited host has what its pod network needs.
    pub(super) fn needs_cni_plugins(&self) -> bool {
        self.node_config.cni != Cni::Cilium && !self.target.is_inherited
    }

    fn lacks(&self, binary: Binary) -> bool {
        let host = self.host;
        // Never back, so that going back to an earlier Keelson restarts nothing.
        let is_older = |own: &Option<Version>, pinned: &str| {
            let is_in_use = host.containerd.as_ref().is_some_and(|containerd| containerd.is_keelsons);
            is_in_use
                && !self.is_users_choice(binary)
                && own.as_ref().zip(pinned.parse().ok()).is_some_and(|(own, pinned)| *own < pinned)
        };
        match binary {
            Binary::Kubeadm | Binary::Kubelet | Binary::Kubectl => {
                !host.has(&in_release(&self.node_config.version, &format!("bin/{binary}")))
            }
            Binary::Containerd => host.containerd.is_none() || is_older(&host.own_containerd, CONTAINERD),
            Binary::Runc => host.lacks("runc") || is_older(&host.own_runc, RUNC),
            Binary::Cni => self.needs_cni_plugins() && !CNI_PLUGINS.iter().any(|path| host.has(path)),
            Binary::Etcd => self.is_control() && host.lacks("etcdctl"),
        }
    }

    /// Whether the user has replaced an earlier pin's download with a build of their own, and named none for this pin.
    fn is_users_choice(&self, binary: Binary) -> bool {
        let pinned = self.host.architecture().map(|chip| binary.pinned(&self.node_config.version, chip));
        let is_of_binary =
            |url: &String| url.rsplit('/').next().is_some_and(|file| file.starts_with(&binary.to_string()));
        self.overrides.replacements.keys().any(is_of_binary)
            && pinned.is_some_and(|pinned| !self.overrides.replaces(&pinned))
    }

    /// The folder, and the programs of an archive. The one that `lacks` looks for comes last, so that an installation
    /// that was cut short is repeated.
    fn destination(&self, binary: Binary) -> (String, &'static [&'static str]) {
        match binary {
            Binary::Kubeadm | Binary::Kubelet | Binary::Kubectl => (in_release(&self.node_config.version, "bin"), &[]),
            Binary::Containerd => {
                (format!("{RUNTIME_FOLDER}/{binary}-{CONTAINERD}"), &["ctr", "containerd-shim-runc-v2", "containerd"])
            }
            Binary::Runc => (format!("{RUNTIME_FOLDER}/{binary}-{RUNC}"), &[]),
            Binary::Cni => ("/opt/cni/bin".into(), &["loopback", "host-local", "portmap", "bridge"]),
            Binary::Etcd => ("/opt/keelson/etcd".into(), &["etcdutl", "etcdctl"]),
        }
    }
}
