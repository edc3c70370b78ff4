//! Whether each node can be adopted, and the pools that list them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{NodeSystemInfo, Pod};
use keelson_manifest::{API_PROXY_PORT, Component, SecretRef, labels::POOL};
use keelson_model::work::name_some;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    findings::Findings,
    inspection::Builder,
    survey::{HostSurvey, Member, Survey},
};

const CONTROL_TAINT: &str = "node-role.kubernetes.io/control-plane";
/// The kubelet's flags that kubeadm or its package sets.
const USUAL_FLAGS: [&str; 8] = [
    "bootstrap-kubeconfig",
    "kubeconfig",
    "config",
    "container-runtime-endpoint",
    "pod-infra-container-image",
    "hostname-override",
    "node-ip",
    "provider-id",
];

impl Member {
    pub fn info(&self) -> NodeSystemInfo {
        self.object.status.as_ref().and_then(|status| status.node_info.clone()).unwrap_or_default()
    }

    pub fn max_pods(&self) -> Option<u16> {
        self.object.status.as_ref()?.capacity.as_ref()?.get("pods")?.0.parse().ok()
    }

    fn is_ready(&self) -> bool {
        let mut conditions = self.object.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    fn has_control_taint(&self) -> bool {
        let mut taints = self.object.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        taints.any(|taint| taint.key == CONTROL_TAINT && taint.effect == "NoSchedule")
    }
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Nodes with the same fault share a line.
pub fn check(survey: &Survey, builder: Builder, findings: &mut Findings) {
    let mut refusals = BTreeMap::<_, Vec<&str>>::new();
    let (mut foreign_pods, mut foreign_flags, mut own_settings) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for node in &survey.nodes {
        let of_host = match &node.host {
            Ok(host) => faults_of_host(host, node.is_control),
            Err(error) => vec![ssh_fault(error, builder)],
        };
        for fault in faults_of_node(node, builder).into_iter().chain(of_host) {
            refusals.entry(fault).or_default().push(&node.name);
        }
        let Ok(host) = &node.host else { continue };
        let is_kubeadms = |file: &&String| Component::ALL.iter().any(|one| **file == format!("{}.yaml", one.program()));
        for file in host.static_pods.iter().filter(|file| !is_kubeadms(file)) {
            if node.is_control {
                let cause = format!("a restore of etcd would delete its static pod {file}");
                refusals.entry((cause, "run that as a DaemonSet")).or_default().push(&node.name);
            } else {
                foreign_pods.insert(file);
            }
        }
        foreign_flags.extend(flag_names(host).filter(|name| !USUAL_FLAGS.contains(name)));
        let settings = host.kubelet.as_object().into_iter().flatten();
        let is_per_host = |name: &str| matches!(name, "containerRuntimeEndpoint" | "resolvConf");
        own_settings.extend(
            settings
                .filter(|(name, value)| !is_per_host(name) && survey.kubelet[name] != **value)
                .map(|(name, _)| name),
        );
    }
    warn_of_certificates(survey, findings);
    for ((cause, remedy), nodes) in refusals {
        findings.refuse(format!("{}: {cause}", name_some(nodes)), remedy);
    }
    findings
        .unmanaged
        .extend(foreign_pods.into_iter().map(|file| format!("the static pod {file}. A new node lacks it")));
    findings.unmanaged.extend(
        foreign_flags.into_iter().map(|name| {
            format!("the kubelet's flag --{name}. The nodes that have it keep it, and a new node lacks it")
        }),
    );
    findings.changed.extend(own_settings.into_iter().map(|name| {
        format!(
            "at an upgrade, kubeadm replaces a node's own {name} with that of kubelet-config; set the pool's kubelet"
        )
    }));
}

fn warn_of_certificates(survey: &Survey, findings: &mut Findings) {
    if survey.nodes.iter().any(|node| node.host.as_ref().is_ok_and(|host| host.has_old_authority)) {
        let line = "at the commit, a rotation of the authorities begins, since they expire within two years. It restarts \
                    the control plane and every kubelet, and the old ones work until you finish it";
        findings.changed.push(line.into());
    }
}

fn flag_names(host: &HostSurvey) -> impl Iterator<Item = &str> {
    host.kubelet_arguments.iter().filter_map(|word| word.strip_prefix("--")?.split('=').next())
}

pub type Fault = (String, &'static str);

pub fn ssh_fault(error: &str, builder: Builder) -> Fault {
    let remedy = match builder {
        Builder::Kubeadm => "check --ssh-key, --ssh-user, --ssh-port and --host",
        Builder::Claudie => "let this machine reach it, or have Claudie replace it",
    };
    (format!("SSH fails: {error}"), remedy)
}

/// For a node of any role.
pub fn fault_of_system(host: &HostSurvey) -> Option<Fault> {
    if !host.owner.is_empty() {
        return Some((
            format!("it belongs to Keelson's cluster {}", host.owner),
            "see `keelson status`, or abort there",
        ));
    }
    (!keelson_ansibler::is_supported_system(&host.system, &host.release))
        .then(|| (format!("it runs {} {}", host.system, host.release), "use Ubuntu 22.04 or Debian 12, or later"))
}

fn faults_of_node(node: &Member, builder: Builder) -> Vec<Fault> {
    let runtime = node.info().container_runtime_version;
    let is_old = |version: &str| {
        ["0.", "1.0.", "1.1.", "1.2.", "1.3.", "1.4.", "1.5.", "1.6."].iter().any(|old| version.starts_with(old))
    };
    let unwell = Component::ALL.map(Component::program).into_iter().filter(|_| node.is_control);
    let unwell = name_some(unwell.filter(|program| !node.pods.get(program).is_some_and(is_ready)));
    let faults = [
        (!node.is_ready()).then(|| ("it is not ready".into(), "mend it, or delete its Node")),
        node.address.is_none().then(|| ("it has no IPv4 InternalIP".into(), "Keelson runs only IPv4 clusters")),
        (builder == Builder::Kubeadm && node.object.labels().contains_key(POOL)).then(|| {
            (
                "Claudie or Keelson has built it".into(),
                "for Claudie's, give --claudie and the kubeconfig of its management cluster",
            )
        }),
        runtime
            .strip_prefix("containerd://")
            .is_none_or(|version| is_old(version.trim_start_matches('v')))
            .then(|| (format!("its runtime is {runtime}"), "move it to containerd 1.7 or later")),
        (!unwell.is_empty()).then(|| (format!("it has no ready pod of {unwell}"), "mend that; etcd must be kubeadm's")),
    ];
    faults.into_iter().flatten().collect()
}

fn faults_of_host(host: &HostSurvey, is_control: bool) -> Vec<Fault> {
    if let Some(fault) = fault_of_system(host) {
        return vec![fault];
    }
    let flags = name_some(flag_names(host).filter(|name| matches!(*name, "config-dir" | "root-dir" | "cert-dir")));
    let socket = host.kubelet_arguments.iter().find_map(|word| word.strip_prefix("--container-runtime-endpoint="));
    let socket = socket.or(host.kubelet["containerRuntimeEndpoint"].as_str()).unwrap_or_default();
    let faults = [
        (is_control && host.is_small)
            .then(|| ("a restore could not start it again".into(), "give it 2 CPUs and 1,700 MiB")),
        (is_control && host.has_swap && !host.is_container)
            .then(|| ("a restore could not start it again with swap".into(), "turn that off")),
        (!host.has_openssl).then(|| ("it has no openssl".into(), "install that package")),
        host.is_proxy_port_taken.then(|| (format!("port {API_PROXY_PORT} is in use"), "move what listens there")),
        (!host.is_kubelet_packaged).then(|| {
            ("its kubelet's unit is not that of kubeadm's package".into(), "move its own flags to KUBELET_EXTRA_ARGS")
        }),
        (!flags.is_empty())
            .then(|| (format!("its kubelet has {flags}"), "use the default folders; a link may lead elsewhere")),
        (host.kubelet["cgroupDriver"] != "systemd")
            .then(|| ("its cgroupDriver is not systemd".into(), "switch it to that")),
        (!socket.is_empty() && !socket.ends_with("/run/containerd/containerd.sock"))
            .then(|| (format!("containerd listens at {socket}"), "use /run/containerd/containerd.sock")),
    ];
    faults.into_iter().flatten().collect()
}

/// The static pools, each with whether it is a control pool. Nodes share one if all that a pool says is true of them.
pub fn pools(survey: &Survey, ssh_secret: &SecretRef) -> Vec<(bool, Value)> {
    let mut groups = BTreeMap::<_, Vec<Value>>::new();
    for node in &survey.nodes {
        let (door, address) = (&node.door, node.address.map(|address| address.to_string()));
        let entry = json!({
            "name": node.name,
            "endpoint": door.endpoint,
            "address": address.filter(|address| *address != door.endpoint),
            "providerId": node.object.spec.as_ref().and_then(|spec| spec.provider_id.as_ref()),
            "username": Some(&door.username).filter(|name| *name != "root"),
            "secretRef": ssh_secret,
            "hostKey": door.host_key,
        });
        let is_container = node.host.as_ref().is_ok_and(|host| host.is_container);
        let is_tainted = node.is_control && node.has_control_taint();
        groups.entry((!node.is_control, !is_tainted, is_container, door.port)).or_default().push(entry);
    }
    let mut counts = BTreeMap::<&str, usize>::new();
    let pool = |((is_compute, is_open, is_container, port), nodes): ((bool, bool, bool, u16), Vec<Value>)| {
        let kind = if is_compute { "workers" } else { "control" };
        let count = *counts.entry(kind).and_modify(|count| *count += 1).or_insert(1);
        let pool = json!({
            "name": if count == 1 { kind.to_owned() } else { format!("{kind}-{count}") },
            "sshPort": (port != 22).then_some(port),
            "nodeProfile": is_container.then_some("container"),
            "taints": (!is_open).then(|| json!([{"key": CONTROL_TAINT, "effect": "NoSchedule"}])),
            "nodes": nodes,
        });
        (!is_compute, pool)
    };
    groups.into_iter().map(pool).collect()
}
