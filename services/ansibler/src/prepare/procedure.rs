//! The steps that prepare a host, chosen by what it lacks.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use keelson_artifacts::{Binary, Image, Images, KUBERNETES_REGISTRY, Location, packages};
use keelson_manifest::{Cni, NodeProfile, Storage};
use keelson_model::{
    addon::{LOCAL_VOLUMES_FOLDER, LOCAL_VOLUMES_PER_NODE},
    spec::Role,
};
use keelson_ssh::{CONFIRM_OWNER, Procedure, Step, step};
use serde_json::json;
use strum::VariantArray;

use super::{
    Preparation, containerd,
    facts::{CNI_PLUGINS, in_release},
    files::{File, proxy_variables},
};
use crate::templates::render;

pub const CLAIM_HOST: Step = step!("claim the host", "claim_host.sh");
pub const MAKE_WIREGUARD_KEY: Step = step!("make the WireGuard key", "make_wireguard_key.sh");

impl Preparation<'_> {
    pub(super) fn procedure(&self) -> Result<Procedure> {
        let first_steps = [
            Some(if self.target.joined { CONFIRM_OWNER } else { CLAIM_HOST }),
            Some(step!("write the configuration", "owned_files.sh", "write_files.sh")),
            Some(step!("run preBootstrapCommands", "run_commands.sh")),
            Some(step!("install packages", "install_packages.sh")),
            self.software.ingress.as_ref().map(|_| step!("close the other ports", "close_ports.sh")),
            self.has_data_disk().then_some(step!("mount the data disk", "mount_data_disk.sh")),
            Some(step!("look at the network", "describe_link.sh")),
            Some(MAKE_WIREGUARD_KEY),
        ];
        let first_steps: Vec<Step> = first_steps.into_iter().flatten().collect();
        let procedure = match self.target.role {
            Role::Balancer => Procedure::on(self.target, first_steps)
                .with_list("FILES", [""; 0])
                .with_list("PACKAGES", self.packages(false)),
            _ => self.for_kubernetes(&first_steps)?,
        };
        Ok(procedure
            .with("EARLIER_INCARNATION", &self.host.incarnation)
            .with("HOST_FIREWALL", self.host_firewall()?)
            .with_list("DATA_DISK", &self.target.data_disk)
            .with("COMMANDS", self.commands()?)
            .with_list("PROXY", proxy_variables(self.software)))
    }

    fn for_kubernetes(&self, first_steps: &[Step]) -> Result<Procedure> {
        let (downloads, replacements) = (self.downloads()?, self.replacements());
        let has_images = self.is_container() && self.host.has(&in_release(&self.software.version, "images"));
        let steps = [
            (!has_images).then_some(step!("reach the registry", "reach_registry.sh")),
            Some(step!("download binaries", "download_binaries.sh")),
            Some(step!("link the binaries", "link_binaries.sh")),
            Some(step!("start the services", "owned_files.sh", "start_services.sh")),
            self.has_storage(Storage::Longhorn).then_some(step!("prepare for Longhorn", "prepare_longhorn.sh")),
            self.has_storage(Storage::Local).then_some(step!("make the volumes' folders", "make_volumes.sh")),
            has_images.then_some(step!("load the images", "load_images.sh")),
            (!replacements.is_empty()).then_some(step!("pull the replaced images", "pull_replacements.sh")),
            self.is_control().then_some(step!("renew the control plane's pods", "renew_control_plane.sh")),
            self.is_control().then_some(step!("wait for the API server", "await_api.sh")),
        ];
        Ok(Procedure::on(self.target, first_steps.iter().copied().chain(steps.into_iter().flatten()))
            .with("CLUSTER_VERSION", &self.software.cluster_version)
            .with("VERSION", &self.software.version)
            .with("CNI", self.software.cni)
            .with("MESH_ADDRESS", self.target.mesh_address)
            .with("NODE", &self.target.login.node)
            .with("REGISTRY", self.registry())
            .with_list("FILES", self.files()?.iter().flat_map(File::items))
            .with_list("PACKAGES", self.packages(!has_images || !downloads.is_empty()))
            .with_list("VOLUMES", self.volumes())
            .with_list("DOWNLOADS", downloads)
            .with_list("REPLACEMENTS", replacements))
    }

    pub(super) fn is_container(&self) -> bool {
        self.software.profile == NodeProfile::Container
    }

    pub(super) fn has_storage(&self, storage: Storage) -> bool {
        self.software.storage == Some(storage)
    }

    fn has_data_disk(&self) -> bool {
        !self.target.data_disk.is_empty()
    }

    fn host_firewall(&self) -> Result<String> {
        let script =
            self.software.ingress.as_ref().map(|ingress| render!("host-firewall", json!({"ingress": ingress})));
        Ok(script.transpose()?.unwrap_or_default())
    }

    fn volumes(&self) -> impl Iterator<Item = String> {
        let numbers = (1..=LOCAL_VOLUMES_PER_NODE).filter(|_| self.has_storage(Storage::Local));
        numbers.map(|number| format!("{LOCAL_VOLUMES_FOLDER}/{}/{number}", self.target.incarnation))
    }

    fn is_control(&self) -> bool {
        self.target.role == Role::Control
    }

    pub(super) fn images(&self) -> Images<'_> {
        Images { version: &self.software.version, profile: self.software.cluster_profile }
    }

    fn packages(&self, downloads: bool) -> impl Iterator<Item = &'static str> {
        let needed = packages::ALWAYS
            .into_iter()
            .chain(packages::FOR_DOWNLOADS.into_iter().filter(move |_| downloads))
            .chain(packages::FOR_BALANCERS.into_iter().filter(|_| self.target.role == Role::Balancer))
            .chain(packages::FOR_LONGHORN.into_iter().filter(|_| self.has_storage(Storage::Longhorn)))
            .chain(self.is_control().then_some(packages::FOR_CONTROL_NODES))
            .chain(self.has_data_disk().then_some(packages::FOR_DATA_DISKS))
            .chain(self.software.runs_playbooks.then_some(packages::FOR_HOOKS))
            .chain((!self.host.kernel_wireguard).then_some(packages::WITHOUT_KERNEL_WIREGUARD));
        needed.filter(|(program, _)| self.host.lacks(program)).map(|(_, package)| package)
    }

    /// What a host has is kept, so a new release of Keelson replaces nothing on a running node.
    fn downloads(&self) -> Result<Vec<String>> {
        let (host, version) = (self.host, &self.software.version);
        let architecture =
            host.architecture().with_context(|| format!("there are no binaries for {}", host.machine))?;
        let is_missing = |binary: &&Binary| match binary {
            Binary::Kubeadm | Binary::Kubelet | Binary::Kubectl => {
                !host.has(&in_release(version, &format!("bin/{binary}")))
            }
            Binary::Containerd => host.containerd.is_none(),
            Binary::Runc => host.lacks("runc"),
            Binary::Cni => self.software.cni == Cni::Mesh && !CNI_PLUGINS.iter().any(|path| host.has(path)),
            Binary::Etcd => self.is_control() && host.lacks("etcdctl"),
        };
        let items = |binary: &Binary| {
            let pinned = binary.pinned(version, architecture);
            let source = self.overrides.download(&pinned);
            let [login, checksums_login] =
                [&source.url, &source.checksums].map(|url| self.logins.for_curl(url).expose().to_owned());
            [binary.to_string(), source.url, login, source.checksums, checksums_login, pinned.file_name().to_owned()]
        };
        Ok(Binary::VARIANTS.iter().filter(is_missing).flat_map(items).collect())
    }

    fn replacements(&self) -> Vec<String> {
        let needed = Image::VARIANTS.iter().filter(|image| self.is_control() || !image.is_for_control_nodes());
        // kube-proxy and CoreDNS are upgraded with the control plane, before the node itself.
        let newest = Images { version: &self.software.cluster_version, ..self.images() };
        let names: BTreeSet<String> =
            needed.flat_map(|image| [self.images(), newest].map(|images| images.pinned(*image))).collect();
        let items = |pinned: String| {
            let source = self.overrides.replaced_image(&pinned)?;
            let server = Location { path: String::new(), ..source.clone() };
            let hosts_file = containerd::hosts_file(&server, self.logins.encoded(&server.host));
            Some([pinned, source.image(), server.host, hosts_file.expose().to_owned()])
        };
        names.into_iter().filter_map(items).flatten().collect()
    }

    fn registry(&self) -> String {
        let mirror = self.overrides.registries.get(KUBERNETES_REGISTRY).cloned();
        let server = mirror.or_else(|| self.overrides.replaced_image(&self.images().pinned(Image::Pause)));
        server.map_or(format!("https://{KUBERNETES_REGISTRY}"), |server| format!("{}://{}", server.scheme, server.host))
    }

    fn commands(&self) -> Result<String> {
        let commands = self.software.pre_bootstrap_commands.iter().map(|command| shlex::try_quote(command));
        let commands = commands.collect::<Result<Vec<_>, _>>().context("a command holds a NUL character")?;
        if commands.is_empty() { Ok(String::new()) } else { render!("commands", json!({"commands": commands})) }
    }
}

#[cfg(test)]
mod tests {
    use keelson_artifacts::Overrides;
    use keelson_model::software::{Proxy, Software};

    use super::super::{Logins, sample};
    use super::*;

    fn exposed(software: &Software, overrides: &Overrides, logins: &Logins) -> String {
        let (target, host) = (&sample::target(Role::Control, software.profile), &sample::bare());
        Preparation { target, software, host, overrides, logins }.procedure().unwrap().expose()
    }

    fn plain(profile: NodeProfile) -> String {
        exposed(&sample::software(profile), &Overrides::default(), &Logins::default())
    }

    #[test]
    fn a_machine_gets_none_of_the_container_workarounds() {
        let (machine, container) = (plain(NodeProfile::Machine), plain(NodeProfile::Container));
        for workaround in [
            "restrict_oom_score_adj",
            "privileged_without_host",
            "-/usr/sbin/sysctl",
            "evictionHard",
            "imageGC",
            "failSwapOn",
            "/dev/null",
        ] {
            assert!(container.contains(workaround) && !machine.contains(workaround), "{workaround}");
        }
        insta::assert_snapshot!(machine);
    }

    #[test]
    fn a_container_leaves_the_kernel_of_its_host_alone() {
        let container = plain(NodeProfile::Container);
        assert!(!container.contains("\nfs.") && !container.contains("modules-load"), "{container}");
    }

    #[test]
    fn a_mirror_and_its_password_reach_every_download() {
        let registries =
            format!("{{dl.k8s.io: m.test/k8s, github.com: m.test/hub, {KUBERNETES_REGISTRY}: m.test/images}}");
        let overrides =
            Overrides { registries: Overrides::parse_registries(&registries).unwrap(), ..Default::default() };
        let logins = Logins::parse(r#"{"auths": {"m.test": {"auth": "am86cHc="}}}"#).unwrap();
        let procedure = exposed(&sample::software(NodeProfile::Machine), &overrides, &logins);
        assert_eq!(procedure.matches("https://").count(), procedure.matches("https://m.test").count(), "{procedure}");
        // Each file, its checksums, and containerd.
        assert_eq!(procedure.matches("am86cHc=").count(), 2 * Binary::VARIANTS.len() + 1);
    }

    #[test]
    fn a_replaced_containerd_gets_the_format_that_every_version_reads() {
        let software = sample::software(NodeProfile::Machine);
        let pinned = Binary::Containerd.pinned(&software.version, sample::bare().architecture().unwrap());
        let replacements = [(pinned.url, "https://own.test/containerd.tar.gz".to_owned())].into();
        let replaced = exposed(&software, &Overrides { replacements, ..Default::default() }, &Logins::default());
        assert!(replaced.contains("version = 2") && plain(NodeProfile::Machine).contains("version = 3"), "{replaced}");
    }

    #[test]
    fn no_proxy_is_used_unless_asked_for() {
        let proxy = Some(Proxy { url: "http://proxy.test:3128".into(), exceptions: vec![".corp.test".into()] });
        let proxied = exposed(
            &Software { proxy, ..sample::software(NodeProfile::Machine) },
            &Default::default(),
            &Default::default(),
        );
        let direct = "127.0.0.1/8,localhost,cluster.local,10.244.0.0/16,10.96.0.0/12,.corp.test,192.168.2.0/24,";
        assert!(proxied.contains(&format!("PROXY+=no_proxy={direct}")), "{proxied}");
        assert!(!plain(NodeProfile::Machine).contains("_PROXY"));
    }
}
