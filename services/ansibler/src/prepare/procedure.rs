//! The steps that prepare a host, chosen by what it lacks.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use keelson_artifacts::{Image, Images, KUBERNETES_REGISTRY, Location, packages};
use keelson_manifest::{NodeProfile, Storage};
use keelson_model::{
    addon::{LOCAL_VOLUMES_FOLDER, LOCAL_VOLUMES_PER_NODE},
    spec::Role,
};
use keelson_ssh::{CONFIRM_OWNER, Procedure, Record, Step, action, query, step};
use serde_json::json;
use strum::VariantArray;

use super::{
    Preparation,
    config::{hides_proxy, proxy_variables},
    containerd,
    facts::in_release,
    firewalls::host_firewall,
};
use crate::{
    adopt::{CONFIRM_TRIAL, END_TRIAL},
    host_config::{HostConfig, Phase},
    templates::render,
};

pub const CLAIM_HOST: Step = step!("claim the host", "claim_host.sh");
pub const MAKE_WIREGUARD_KEY: Step = step!("make the WireGuard key", "make_wireguard_key.sh");
pub const READ_WIREGUARD_KEY: Step = query!("read the WireGuard key", "read_wireguard_key.sh");
const INSTALL_PACKAGES: Step = step!("install packages", "install_packages.sh");
const DESCRIBE_LINK: Step = query!("look at the network", "describe_link.sh");

impl Preparation<'_> {
    pub(super) fn procedure(&self) -> Result<Procedure> {
        let steps = match self.target.role {
            _ if self.node_config.is_on_trial => self.trial_steps()?,
            Role::Balancer => self.balancer_steps()?,
            _ => self.kubernetes_steps()?,
        };
        let procedure = Procedure::on(self.target, steps).with_list("PROXY", proxy_variables(self.node_config));
        Ok(procedure.with_list("NEW_RUNTIME", self.new_runtime()))
    }

    fn balancer_steps(&self) -> Result<Vec<Step>> {
        let config = self.balancer_config()?;
        let mut steps = self.first_steps(&config, false)?;
        steps.push(config.apply_phase("load the configuration", Phase::Units));
        steps.extend(self.tuning_steps());
        Ok(steps)
    }

    /// For an inherited node before the commit. `give_back.sh` undoes all of this but the packages.
    fn trial_steps(&self) -> Result<Vec<Step>> {
        let config = (self.target.role != Role::Balancer).then(|| self.trial_config()).transpose()?;
        let packages = self.packages(config.as_ref().is_some_and(|config| !config.downloads.is_empty()));
        let mut steps =
            vec![CONFIRM_OWNER, CONFIRM_TRIAL, INSTALL_PACKAGES.with_list("PACKAGES", packages), DESCRIBE_LINK];
        steps.extend((!self.node_config.lacks_wireguard).then_some(READ_WIREGUARD_KEY));
        let Some(config) = config else { return Ok(steps) };
        steps.extend([
            // The binaries come first, since a kubelet that crashes would start on the new files.
            config.apply_phase("download binaries", Phase::Downloads),
            self.link_binaries(),
            config.apply_phase("write the configuration", Phase::Files),
            config.apply_phase("start the services", Phase::Units),
        ]);
        steps.extend(self.is_control().then(|| self.await_api()));
        steps.extend((!self.may_restart).then(|| config.list_deferred()));
        Ok(steps)
    }

    fn link_binaries(&self) -> Step {
        let step = step!("link the binaries", "link_binaries.sh").with("VERSION", &self.node_config.version);
        step.with("NEEDS_PLUGINS", self.needs_cni_plugins())
    }

    fn await_api(&self) -> Step {
        step!("wait for the API server", "await_api.sh").with("MESH_ADDRESS", self.target.mesh_address)
    }

    /// Those that every host gets. The files come early, since apt needs its proxy.
    fn first_steps(&self, config: &HostConfig, needs_curl: bool) -> Result<Vec<Step>> {
        let claim = CLAIM_HOST.with("EARLIER_INCARNATION", &self.host.incarnation);
        let environment = step!("set the proxy variables", "blocks.sh", "set_proxy_variables.sh");
        let mut steps = vec![
            if self.target.joined { CONFIRM_OWNER } else { claim },
            config.apply_phase("write the configuration", Phase::Files),
            // Every user's session gets what /etc/environment has, whatever its mode.
            if hides_proxy(self.node_config) { environment.with_list("PROXY", [""; 0]) } else { environment },
            step!("run preBootstrapCommands", "run_commands.sh").with("COMMANDS", self.commands()?),
            INSTALL_PACKAGES.with_list("PACKAGES", self.packages(needs_curl)),
        ];
        if self.target.is_inherited {
            steps.insert(1, END_TRIAL);
        }
        if let Some(ingress) = &self.node_config.ingress {
            let sources = &self.node_config.ssh_sources;
            if !sources.is_empty() {
                steps.push(query!("check sshSources", "check_ssh_sources.sh").with_list("SSH_SOURCES", sources));
            }
            steps.push(host_firewall(ingress, sources)?.apply("close the other ports"));
        }
        if self.has_data_disk() {
            steps.push(
                step!("mount the data disk", "mount_data_disk.sh").with_list("DATA_DISK", &self.target.data_disk),
            );
        }
        steps.push(DESCRIBE_LINK);
        if !self.node_config.lacks_wireguard {
            steps.extend([MAKE_WIREGUARD_KEY, READ_WIREGUARD_KEY]);
        }
        Ok(steps)
    }

    fn kubernetes_steps(&self) -> Result<Vec<Step>> {
        let (config, replacements) = (self.kubernetes_config()?, self.replacements());
        let version = &self.node_config.version;
        let has_images = self.is_container() && self.host.has(&in_release(version, "images"));
        let mut steps = self.first_steps(&config, !has_images || !config.downloads.is_empty())?;
        if !has_images {
            steps.push(action!("reach the registry", "reach_registry.sh").with("REGISTRY", self.registry()));
        }
        steps.extend([
            config.apply_phase("download binaries", Phase::Downloads),
            step!("stage the container runtime", "runtime.sh", "stage_runtime.sh"),
            self.link_binaries(),
            config.apply_phase("start the services", Phase::Units),
        ]);
        if self.has_storage(Storage::Longhorn) {
            steps.push(step!("prepare for Longhorn", "prepare_longhorn.sh"));
        }
        if self.has_storage(Storage::Local) {
            steps.push(step!("make the volumes' folders", "make_volumes.sh").with_list("VOLUMES", self.volumes()));
        }
        if has_images {
            let load = step!("load the images", "load_images.sh");
            steps.push(load.with("VERSION", version).with("CLUSTER_VERSION", &self.node_config.cluster_version));
        }
        if !replacements.is_empty() {
            let pull = step!("pull the replaced images", "pull_replacements.sh");
            steps.push(pull.with_records("each_replacement", replacements));
        }
        steps.extend(self.tuning_steps());
        if self.is_control() {
            steps.extend(self.control_plane_steps());
        }
        if !self.may_restart {
            steps.push(config.list_deferred());
        }
        Ok(steps)
    }

    fn control_plane_steps(&self) -> [Step; 3] {
        let given = |step: Step| step.with("MAY_RESTART", self.may_restart).with("VERSION", &self.node_config.version);
        [
            given(step!("renew the control plane's pods", "renew_control_plane.sh"))
                .with("NODE", &self.target.login.node),
            given(query!("check the control plane's pods", "renew_control_plane.sh")),
            self.await_api(),
        ]
    }

    pub(super) fn is_container(&self) -> bool {
        self.node_config.profile == NodeProfile::Container
    }

    pub(super) fn has_storage(&self, storage: Storage) -> bool {
        self.node_config.storage == Some(storage)
    }

    fn has_data_disk(&self) -> bool {
        !self.target.data_disk.is_empty()
    }

    fn volumes(&self) -> impl Iterator<Item = String> {
        let numbers = 1..=LOCAL_VOLUMES_PER_NODE;
        numbers.map(|number| format!("{LOCAL_VOLUMES_FOLDER}/{}/{number}", self.target.incarnation))
    }

    pub(super) fn is_control(&self) -> bool {
        self.target.role == Role::Control
    }

    pub(super) fn images(&self) -> Images<'_> {
        Images { version: &self.node_config.version, profile: self.node_config.cluster_profile }
    }

    fn packages(&self, needs_curl: bool) -> impl Iterator<Item = &'static str> {
        let needed = packages::ALWAYS
            .into_iter()
            .chain(packages::FOR_DOWNLOADS.into_iter().filter(move |_| needs_curl))
            .chain(packages::FOR_BALANCERS.into_iter().filter(|_| self.target.role == Role::Balancer))
            .chain(packages::FOR_LONGHORN.into_iter().filter(|_| self.has_storage(Storage::Longhorn)))
            .chain(self.is_control().then_some(packages::FOR_CONTROL_NODES))
            .chain(self.has_data_disk().then_some(packages::FOR_DATA_DISKS))
            .chain(self.node_config.runs_playbooks.then_some(packages::FOR_HOOKS))
            .chain((!self.host.kernel_wireguard).then_some(packages::WITHOUT_KERNEL_WIREGUARD));
        let is_useless = |package: &str| self.node_config.lacks_wireguard && package.starts_with("wireguard");
        needed
            .filter(move |(program, package)| self.host.lacks(program) && !is_useless(package))
            .map(|(_, package)| package)
    }

    fn replacements(&self) -> Vec<Record> {
        let needed = Image::VARIANTS.iter().filter(|image| self.is_control() || !image.is_for_control_nodes());
        // kube-proxy and CoreDNS are upgraded with the control plane, before the node itself.
        let newest = Images { version: &self.node_config.cluster_version, ..self.images() };
        let names: BTreeSet<String> =
            needed.flat_map(|image| [self.images(), newest].map(|images| images.pinned(*image))).collect();
        let record = |pinned: String| {
            let source = self.overrides.replaced_image(&pinned)?;
            let server = Location { path: String::new(), ..source.clone() };
            let hosts_file = containerd::hosts_file(&server, self.logins.encoded(&server.host));
            let record = Record::default().with("PINNED_IMAGE", pinned).with("SOURCE_IMAGE", source.image());
            Some(record.with("SOURCE_REGISTRY", server.host).with_secret("HOSTS_FILE", &hosts_file))
        };
        names.into_iter().filter_map(record).collect()
    }

    fn registry(&self) -> String {
        let mirror = self.overrides.registries.get(KUBERNETES_REGISTRY).cloned();
        let server = mirror.or_else(|| self.overrides.replaced_image(&self.images().pinned(Image::Pause)));
        server.map_or(format!("https://{KUBERNETES_REGISTRY}"), |server| format!("{}://{}", server.scheme, server.host))
    }

    fn commands(&self) -> Result<String> {
        let commands = self.node_config.pre_bootstrap_commands.iter().map(|command| shlex::try_quote(command));
        let commands = commands.collect::<Result<Vec<_>, _>>().context("a command holds a NUL character")?;
        if commands.is_empty() { Ok(String::new()) } else { render!("commands", json!({"commands": commands})) }
    }
}

#[cfg(test)]
mod tests {
    use keelson_artifacts::{Binary, Overrides};
    use keelson_model::node_config::{NodeConfig, Proxy};

    use super::super::{Logins, sample};
    use super::*;

    fn exposed(node_config: &NodeConfig, overrides: &Overrides, logins: &Logins) -> String {
        let (target, host) = (&sample::target(Role::Control, node_config.profile), &sample::bare());
        Preparation { target, node_config, host, overrides, logins, may_restart: true }.procedure().unwrap().expose()
    }

    fn plain(profile: NodeProfile) -> String {
        exposed(&sample::node_config(profile), &Overrides::default(), &Logins::default())
    }

    #[test]
    fn a_machine_gets_none_of_the_container_workarounds() {
        let (machine, container) = (plain(NodeProfile::Machine), plain(NodeProfile::Container));
        for workaround in [
            "restrict_oom_score_adj",
            "privileged_without_host",
            "-/usr/sbin/sysctl",
            r#""nodefs.available": "0%""#,
            "imageGC",
            "failSwapOn",
            r#""resolvConf": "/dev/null""#,
        ] {
            assert!(container.contains(workaround) && !machine.contains(workaround), "{workaround}");
        }
        insta::assert_snapshot!(machine);
    }

    #[test]
    fn only_a_hardened_machine_reserves_resources() {
        let deferred = NodeConfig { is_hardened: false, ..sample::node_config(NodeProfile::Machine) };
        let deferred = exposed(&deferred, &Overrides::default(), &Logins::default());
        let procedures = [plain(NodeProfile::Machine), plain(NodeProfile::Container), deferred];
        assert_eq!(procedures.map(|procedure| procedure.contains("kubeReserved")), [true, false, false]);
    }

    #[test]
    fn a_kubelet_that_leaves_the_kernel_alone_finds_it_set_after_a_reboot() {
        let kubelet = serde_json::from_value(json!({"protectKernelDefaults": true})).unwrap();
        let node_config = NodeConfig { kubelet, ..sample::node_config(NodeProfile::Machine) };
        assert!(exposed(&node_config, &Overrides::default(), &Logins::default()).contains("\nkernel.panic = 10\n"));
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
        let procedure = exposed(&sample::node_config(NodeProfile::Machine), &overrides, &logins);
        assert_eq!(procedure.matches("https://").count(), procedure.matches("https://m.test").count(), "{procedure}");
        // Each file, its checksums, and containerd.
        assert_eq!(procedure.matches("am86cHc=").count(), 2 * Binary::VARIANTS.len() + 1);
    }

    #[test]
    fn a_replaced_containerd_gets_the_format_that_every_version_reads() {
        let node_config = sample::node_config(NodeProfile::Machine);
        let pinned = Binary::Containerd.pinned(&node_config.version, sample::bare().architecture().unwrap());
        let replacements = [(pinned.url, "https://own.test/containerd.tar.gz".to_owned())].into();
        let replaced = exposed(&node_config, &Overrides { replacements, ..Default::default() }, &Logins::default());
        assert!(replaced.contains("version = 2") && plain(NodeProfile::Machine).contains("version = 3"), "{replaced}");
    }

    #[test]
    fn no_proxy_is_used_unless_asked_for() {
        let proxy = Some(Proxy { url: "http://proxy.test:3128".into(), exceptions: vec![".corp.test".into()] });
        let proxied = exposed(
            &NodeConfig { proxy, ..sample::node_config(NodeProfile::Machine) },
            &Default::default(),
            &Default::default(),
        );
        let direct = "127.0.0.1/8,localhost,cluster.local,10.244.0.0/16,10.96.0.0/12,.corp.test,192.168.2.0/24,";
        assert!(proxied.contains(&format!("PROXY+=no_proxy={direct}")), "{proxied}");
        assert!(!plain(NodeProfile::Machine).contains("_PROXY"));
    }
}
