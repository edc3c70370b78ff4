//! Turns what a control plane has beyond kubeadm's defaults into the manifest's `controlPlane` and `audit`.

use std::{collections::BTreeMap, net::Ipv4Addr, path::Path};

use k8s_openapi::api::core::v1::{Container, Pod};
use keelson_manifest::{Audit, Component, ComponentSettings, ControlPlane, Ranges, SecretFile, SecretRef};
use keelson_model::Secret;

use super::{findings::Findings, inspection::Builder, kubeadm_flags};

const EDIT: &str = "change that in /etc/kubernetes/manifests on each control node";
/// Every control node has these, also one that joins later.
const LASTING_FILES: [&str; 2] = ["/etc/kubernetes/pki/ca.crt", "/etc/kubernetes/scheduler.conf"];

/// What one control node's programs are given.
#[derive(Debug, Default, PartialEq)]
pub struct Imported {
    pub control_plane: ControlPlane,
    pub audit: Audit,
    /// By their keys in the Secret that the two above name.
    pub files: BTreeMap<String, Secret>,
    pub encryption: Option<Secret>,
    /// What is not carried over as it is.
    pub changed: Vec<String>,
}

/// One control node, as far as its flags need it.
pub struct ControlNode<'a> {
    pub builder: Builder,
    pub address: Ipv4Addr,
    pub ranges: Ranges,
    pub pods: &'a BTreeMap<&'static str, Pod>,
    /// By their paths on the host.
    pub files: &'a BTreeMap<String, Secret>,
    pub files_secret: &'a SecretRef,
}

fn container(pod: &Pod) -> Option<&Container> {
    pod.spec.as_ref()?.containers.first()
}

/// The words after the program's name.
fn arguments(pod: &Pod) -> impl Iterator<Item = &String> {
    container(pod).into_iter().flat_map(|one| one.command.iter().chain(&one.args).flatten()).skip(1)
}

/// Where the host has the file that the pod sees at `path`.
fn on_host(pod: &Pod, path: &str) -> Option<String> {
    let mounts = container(pod)?.volume_mounts.iter().flatten();
    let within = mounts.filter_map(|mount| Some((mount, Path::new(path).strip_prefix(&mount.mount_path).ok()?)));
    let (mount, rest) = within.max_by_key(|(mount, _)| mount.mount_path.len())?;
    let volume = pod.spec.as_ref()?.volumes.iter().flatten().find(|volume| volume.name == mount.name)?;
    let parts = [Path::new(&volume.host_path.as_ref()?.path), Path::new(mount.sub_path.as_deref().unwrap_or("")), rest];
    parts.iter().flat_map(|part| part.components()).collect::<std::path::PathBuf>().to_str().map(str::to_owned)
}

/// The files on the host that the pod's flags name, but for those of kubeadm's own flags and the audit log.
pub fn paths_named_by(pod: &Pod) -> Vec<String> {
    let own =
        Component::ALL.into_iter().flat_map(|one| kubeadm_flags::of(one, Ipv4Addr::UNSPECIFIED, Ranges::default()));
    let own = Vec::from_iter(own.map(|(name, value)| format!("--{name}={}", value.unwrap_or_default())));
    let foreign = arguments(pod).filter(|word| !own.contains(word) && !word.starts_with("--audit-log-path="));
    foreign.filter_map(|word| on_host(pod, word.split_once('=')?.1)).collect()
}

impl ControlNode<'_> {
    pub fn import(&self, findings: &mut Findings) -> Imported {
        let mut imported = Imported::default();
        for component in Component::ALL {
            let Some(pod) = self.pods.get(component.program()) else { continue };
            check_shape(component, pod, self.builder, findings);
            let mut program = Program { node: self, component, pod, settings: ComponentSettings::default() };
            for (name, value) in self.foreign_flags(component, pod, findings) {
                program.take(name, value, &mut imported, findings);
            }
            imported.changed.extend(
                program
                    .unnamed_mounts()
                    .map(|path| format!("{} loses its mount of {path}, which no flag names", component.program())),
            );
            let all = &mut imported.control_plane;
            *match component {
                Component::Etcd => &mut all.etcd,
                Component::ApiServer => &mut all.api_server,
                Component::ControllerManager => &mut all.controller_manager,
                Component::Scheduler => &mut all.scheduler,
            } = program.settings;
        }
        imported
    }

    fn foreign_flags<'p>(
        &self,
        component: Component,
        pod: &'p Pod,
        findings: &mut Findings,
    ) -> BTreeMap<&'p str, &'p str> {
        let (program, mut flags) = (component.program(), BTreeMap::new());
        for word in arguments(pod) {
            let Some(flag) = word.strip_prefix("--") else {
                findings.refuse(format!("{program} has an argument that is not written as --NAME=VALUE"), EDIT);
                continue;
            };
            let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
            if flags.insert(name, value).is_some_and(|earlier| earlier != value) {
                findings.refuse(format!("{program} has the flag {name} twice, and the manifest holds one value"), EDIT);
            }
        }
        for (name, own) in kubeadm_flags::of(component, self.address, self.ranges) {
            flags.retain(|other, value| *other != name || own.as_ref().is_some_and(|own| own != value));
        }
        if component == Component::ControllerManager {
            let size = flags.remove("node-cidr-mask-size").or(flags.remove("node-cidr-mask-size-ipv4")).unwrap_or("24");
            if size != self.ranges.node_prefix.to_string() {
                let own = self.ranges.node_prefix;
                let cause = format!("each node has a /{size} for its pods, and Keelson gives a /{own} for its maxPods");
                findings.refuse(
                    cause,
                    "bring the kubelets' maxPods into the range for that size; see podCidr in the manual",
                );
            }
        }
        flags
    }
}

fn check_shape(component: Component, pod: &Pod, builder: Builder, findings: &mut Findings) {
    let (program, spec) = (component.program(), pod.spec.clone().unwrap_or_default());
    if spec.containers.len() != 1 || spec.init_containers.is_some_and(|others| !others.is_empty()) {
        findings.refuse(format!("the pod of {program} has containers that a new control node would lack"), EDIT);
    }
    // Only someone who runs etcdctl in the pod needs the former. Claudie's manifest has the proxy.
    let is_needless = |name: &str| {
        name.starts_with("ETCDCTL_") || (builder == Builder::Claudie && name.to_lowercase().ends_with("_proxy"))
    };
    for variable in
        spec.containers.iter().flat_map(|one| one.env.iter().flatten()).filter(|one| !is_needless(&one.name))
    {
        let cause = format!("{program} has the variable {}, for which the manifest has no field", variable.name);
        findings.refuse(cause, &format!("{EDIT}; for a proxy, set installationProxy in the manifest afterwards"));
    }
}

struct Program<'a> {
    node: &'a ControlNode<'a>,
    component: Component,
    pod: &'a Pod,
    settings: ComponentSettings,
}

impl Program<'_> {
    fn take(&mut self, name: &str, value: &str, imported: &mut Imported, findings: &mut Findings) {
        let program = self.component.program();
        let mut file = |imported: &mut Imported| {
            let key = format!("{program}.{name}");
            imported.files.insert(key.clone(), self.read(name, value, findings)?);
            Some(SecretFile { secret_ref: self.node.files_secret.clone(), key })
        };
        match (self.component, name) {
            (Component::ApiServer, "encryption-provider-config") => {
                imported.encryption = self.read(name, value, findings)
            }
            (Component::ApiServer, "audit-policy-file") => imported.audit.policy = file(imported),
            (Component::ApiServer, "audit-webhook-config-file") => imported.audit.webhook = file(imported),
            (Component::ApiServer, "audit-log-path") => {
                imported
                    .changed
                    .push(format!("the audit log moves from {value} to /var/log/kubernetes/audit/audit.log"));
            }
            (
                Component::ApiServer,
                "kubelet-preferred-address-types" | "encryption-provider-config-automatic-reload",
            ) => {
                imported.changed.push(format!("{program} loses --{name}={value}, since Keelson sees to that"));
            }
            (Component::Etcd, _) if name.starts_with("experimental-") => {
                imported.changed.push(format!("etcd loses --{name}={value}, which a later version refuses"));
            }
            (Component::ApiServer, "service-node-port-range") if value == "30000-32767" => {}
            (Component::ApiServer, "enable-admission-plugins") if self.node.builder == Builder::Claudie => {
                let line = "kube-apiserver loses its list of admission plugins, which are on by default";
                imported.changed.push(line.into());
            }
            (Component::ControllerManager, "flex-volume-plugin-dir") if self.node.builder == Builder::Claudie => {
                imported.changed.push(format!("{program} loses --{name}={value}, which only FlexVolume drivers need"));
            }
            (_, "feature-gates") => self.take_gates(value, findings),
            _ if value.starts_with('/') && !LASTING_FILES.contains(&value) => {
                let Some(file) = file(imported) else { return };
                self.settings.extra_args.insert(name.to_owned(), format!("{}/{}", self.component.folder(), file.key));
                self.settings.files.push(file);
            }
            _ => drop(self.settings.extra_args.insert(name.to_owned(), value.to_owned())),
        }
    }

    fn take_gates(&mut self, list: &str, findings: &mut Findings) {
        for gate in list.split(',').map(str::trim).filter(|gate| !gate.is_empty()) {
            match gate.split_once('=').and_then(|(name, is_on)| Some((name, is_on.to_lowercase().parse().ok()?))) {
                Some((name, is_on)) => drop(self.settings.feature_gates.insert(name.to_owned(), is_on)),
                None => findings.refuse(format!("the feature gate {gate} is not set to true or false"), EDIT),
            }
        }
    }

    fn read(&self, flag: &str, path: &str, findings: &mut Findings) -> Option<Secret> {
        let about = format!("--{flag} of {} names {path}", self.component.program());
        let Some(text) = on_host(self.pod, path).and_then(|path| self.node.files.get(&path)) else {
            findings.refuse(format!("{about}, which is no text file of up to 128 KiB on the host"), EDIT);
            return None;
        };
        let rest = LASTING_FILES.into_iter().fold(text.expose().to_owned(), |text, path| text.replace(path, ""));
        if let Some(folder) = self.foreign_mounts().chain(["/etc/kubernetes/"]).find(|folder| rest.contains(folder)) {
            let cause = format!("{about}, which names a file in {folder} that a new control node would lack");
            findings.refuse(cause, "put that file's content into it, as with certificate-authority-data");
        }
        Some(text.clone())
    }

    fn foreign_mounts(&self) -> impl Iterator<Item = &str> {
        let mounts = container(self.pod).into_iter().flat_map(|one| one.volume_mounts.iter().flatten());
        mounts.map(|mount| mount.mount_path.as_str()).filter(|path| !kubeadm_flags::is_own_mount(path))
    }

    fn unnamed_mounts(&self) -> impl Iterator<Item = &str> {
        let names = |mount: &str, word: &String| {
            word.split_once('=').is_some_and(|(_, path)| Path::new(path).starts_with(mount))
        };
        self.foreign_mounts().filter(move |mount| !arguments(self.pod).any(|word| names(mount, word)))
    }
}
