//! Judges a survey: the cluster's manifest, its Secrets, and what an adoption would do.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use ipnet::Ipv4Net;
use keelson_artifacts::{Image, Images, KUBERNETES_REGISTRY};
use keelson_manifest::{
    Adopt, Cluster, Component, KubernetesVersion, NodeProfile, Ranges, SecretRef, api_endpoint, certificate_name,
};
use keelson_model::{Secret, access::KUBEADM_ADMINISTRATORS, work::name_some};
use serde_json::{Value, json};

use super::{
    components::{ControlNode, Imported},
    findings::Findings,
    nodes,
    survey::{HostSurvey, Member, Survey, pki_path},
};

const NO_SUCH_CLUSTER: &str = "such a cluster cannot be adopted";
const EDIT_CONFIG: &str = "set that in the ConfigMap kube-system/kubeadm-config";
/// kubeadm puts these into every API server's certificate.
const USUAL_NAMES: [&str; 5] =
    ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local", "127.0.0.1"];

/// Of the manifest in the management cluster.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// Also the name of its cluster.
    pub name: &'a str,
    pub namespace: &'a str,
}

pub struct Inspection {
    /// It is whole only if nothing is refused.
    pub manifest: Value,
    /// The data of each Secret that the manifest names.
    pub secrets: BTreeMap<SecretRef, BTreeMap<String, Secret>>,
    pub findings: Findings,
}

impl Place<'_> {
    fn secret(self, purpose: &str) -> SecretRef {
        SecretRef { name: format!("{}-{purpose}", self.name), namespace: self.namespace.to_owned() }
    }
}

impl Inspection {
    pub fn of(survey: &Survey, place: Place) -> Self {
        let (ssh, keys, files) = (place.secret("ssh"), place.secret("keys"), place.secret("files"));
        let mut findings = Findings::default();
        check_kubeadm(survey, &mut findings);
        nodes::check(survey, &mut findings);
        let pools = nodes::pools(survey, &ssh);
        let names = |control: bool| {
            Vec::from_iter(pools.iter().filter(|(own, _)| *own == control).map(|(_, pool)| &pool["name"]))
        };
        let networking = &survey.kubeadm["networking"];
        let mut cluster = json!({
            "name": place.name,
            "version": version(survey, &mut findings),
            "adopt": {"secretRef": keys},
            "deletionProtection": true,
            "deferHardening": true,
            "wireguard": false,
            "network": network(survey).unwrap_or_default(),
            "cni": "external",
            "podCidr": networking["podSubnet"].as_str(),
            "serviceCidr": networking["serviceSubnet"].as_str(),
            "maxPodsPerNode": max_pods(survey, &mut findings),
            "storage": "none",
            "addons": {"metricsServer": {"enabled": false}},
            "pools": {"control": names(true), "compute": names(false)},
        });
        let ranges =
            serde_json::from_value(cluster.clone()).map(|cluster: Cluster| cluster.ranges()).unwrap_or_default();
        let endpoint = endpoint(survey, &mut findings);
        cluster["apiNames"] = json!(api_names(survey, endpoint, ranges));
        cluster["apiEndpoint"] = json!(endpoint);
        let (imported, pki) = import(survey, ranges, &files, &mut findings);
        (cluster["controlPlane"], cluster["audit"]) = (json!(imported.control_plane), json!(imported.audit));

        let pools = Vec::from_iter(pools.iter().map(|(_, pool)| pool));
        let mut spec = json!({"nodePools": {"static": pools}, "kubernetes": {"clusters": [cluster]}});
        drop_empty(&mut spec);
        // Otherwise most of its errors would only repeat a refusal.
        if findings.refused.is_empty() {
            let checked = keelson_manifest::check(&spec);
            findings.refused.extend(checked.errors().map(|problem| format!("the manifest would have {problem}")));
        }
        describe(survey, &imported, &mut findings);

        let login = BTreeMap::from([("privatekey".to_owned(), survey.ssh_key.clone())]);
        let secrets = [(ssh, login), (keys, pki), (files, imported.files)];
        let metadata = json!({"name": place.name, "namespace": place.namespace});
        Self {
            manifest: json!({"apiVersion": "claudie.io/v1beta1", "kind": "InputManifest", "metadata": metadata, "spec": spec}),
            secrets: secrets.into_iter().filter(|(_, data)| !data.is_empty()).collect(),
            findings,
        }
    }
}

fn drop_empty(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(drop_empty);
            fields.retain(|_, field| !field.is_null() && *field != json!({}) && *field != json!([]));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        _ => {}
    }
}

/// Those whose hosts could be read.
fn control_nodes(survey: &Survey) -> impl Iterator<Item = (&Member, &HostSurvey)> {
    survey.nodes.iter().filter(|node| node.is_control).filter_map(|node| Some((node, node.host.as_ref().ok()?)))
}

fn check_kubeadm(survey: &Survey, findings: &mut Findings) {
    let (kubeadm, networking) = (&survey.kubeadm, &survey.kubeadm["networking"]);
    let differs = |value: &Value, usual: &str| value.as_str().is_some_and(|value| !value.is_empty() && value != usual);
    if kubeadm["apiVersion"] != "kubeadm.k8s.io/v1beta4" {
        findings
            .refuse("kubeadm's configuration is not v1beta4", "run `kubeadm upgrade apply` with the present version");
    }
    if !kubeadm["etcd"]["external"].is_null() {
        findings.refuse("etcd runs outside kubeadm", NO_SUCH_CLUSTER);
    }
    if differs(&networking["dnsDomain"], "cluster.local") {
        findings.refuse(format!("the cluster's DNS domain is {}", networking["dnsDomain"]), NO_SUCH_CLUSTER);
    }
    if differs(&kubeadm["certificatesDir"], "/etc/kubernetes/pki") {
        findings.refuse("the certificates are not in /etc/kubernetes/pki", NO_SUCH_CLUSTER);
    }
    let repositories = [kubeadm, &kubeadm["etcd"]["local"]].map(|part| &part["imageRepository"]);
    if repositories.into_iter().any(|repository| differs(repository, KUBERNETES_REGISTRY)) {
        let remedy = format!("give Keelson your mirror in KEELSON_REGISTRY_OVERRIDE, and {EDIT_CONFIG}");
        findings.refuse(format!("imageRepository must be {KUBERNETES_REGISTRY}"), &remedy);
    }
    let ranges = ["podSubnet", "serviceSubnet"].map(|field| networking[field].as_str().unwrap_or_default());
    if ranges.iter().any(|range| range.contains(':')) {
        findings.refuse("the cluster has IPv6 addresses for pods or Services", NO_SUCH_CLUSTER);
    } else if ranges.contains(&"") {
        findings.refuse("networking.podSubnet and serviceSubnet must be the ranges in use", EDIT_CONFIG);
    }
    if !survey.has_administrators {
        let group = KUBEADM_ADMINISTRATORS;
        let remedy =
            format!("run `kubectl create clusterrolebinding {group} --clusterrole=cluster-admin --group={group}`");
        findings.refuse("kubeadm's administrators have no ClusterRoleBinding", &remedy);
    }
}

fn tag_of(node: &Member, component: Component) -> Option<&str> {
    let image = node.pods.get(component.program())?.spec.as_ref()?.containers.first()?.image.as_ref()?;
    Some(image.split('@').next()?.rsplit_once(':')?.1)
}

fn version(survey: &Survey, findings: &mut Findings) -> String {
    let mut versions = BTreeSet::from_iter(survey.nodes.iter().map(|node| node.info().kubelet_version));
    versions.extend(survey.nodes.iter().filter_map(|node| tag_of(node, Component::ApiServer)).map(str::to_owned));
    if versions.len() > 1 {
        findings.refuse(
            format!("the nodes run {}", name_some(&versions)),
            "finish the upgrade, so that all have one version",
        );
    }
    let version = versions.pop_last().unwrap_or_default();
    if let Ok(parsed) = version.parse::<KubernetesVersion>() {
        let minor = |tag: &str| {
            Vec::from_iter(tag.trim_start_matches('v').split('.').take(2).map(|part| part.parse::<u32>().ok()))
        };
        let own = Images { version: &parsed, profile: NodeProfile::Machine }.tag(Image::Etcd);
        for tag in
            survey.nodes.iter().filter_map(|node| tag_of(node, Component::Etcd)).filter(|tag| minor(tag) > minor(&own))
        {
            let cause = format!("etcd is {tag}, and a restore would start the older {own}");
            findings.refuse(cause, "upgrade Kubernetes to the minor that comes with that etcd");
        }
    }
    version
}

/// The subnet of the first control node.
fn network(survey: &Survey) -> Option<Ipv4Net> {
    let (node, host) = control_nodes(survey).next()?;
    let own = host.subnets.iter().find(|subnet| Some(subnet.addr()) == node.address);
    own.map(Ipv4Net::trunc).or(node.address.map(Ipv4Net::from))
}

/// `None` for the default.
fn max_pods(survey: &Survey, findings: &mut Findings) -> Option<u16> {
    let mut all = BTreeSet::from_iter(survey.nodes.iter().filter_map(Member::max_pods));
    if all.len() > 1 {
        findings.refuse(format!("the nodes take {} pods", name_some(&all)), "give every kubelet the same maxPods");
    }
    all.pop_last().filter(|most| *most != 110)
}

/// `None` unless it outlasts any one node.
fn endpoint<'a>(survey: &'a Survey, findings: &mut Findings) -> Option<&'a str> {
    let is_node = |host: &str| {
        let is_it = |node: &Member| {
            node.name == host || node.door.endpoint == host || node.address.is_some_and(|own| own.to_string() == host)
        };
        host == "localhost" || host.starts_with("127.") || survey.nodes.iter().any(is_it)
    };
    let endpoint = survey.kubeadm["controlPlaneEndpoint"].as_str();
    let endpoint = endpoint.filter(|endpoint| api_endpoint(endpoint).is_some_and(|(host, _)| !is_node(&host)));
    findings.unmanaged.push(match endpoint {
        Some(endpoint) => format!("the API endpoint {endpoint}. Change its backends when control nodes come and go"),
        None => "whatever reaches the API at one control node, as a pod network may. Point it elsewhere before that node goes".into(),
    });
    endpoint
}

/// Those in any API server's certificate that Keelson would not put there by itself.
fn api_names(survey: &Survey, endpoint: Option<&str>, ranges: Ranges) -> BTreeSet<String> {
    let mut usual = Vec::from(USUAL_NAMES.map(str::to_owned));
    usual.extend(ranges.services.hosts().next().map(|address| address.to_string()));
    usual.extend(endpoint.and_then(api_endpoint).map(|(host, _)| host));
    let of_node = |(node, host): (&Member, &HostSurvey)| {
        let is_own = |name: &String| *name == node.name || node.address.is_some_and(|own| own.to_string() == *name);
        let names = host.api_names.iter().map(|name| certificate_name(name).unwrap_or_else(|| name.clone()));
        Vec::from_iter(names.filter(|name| !usual.contains(name) && !is_own(name)))
    };
    control_nodes(survey).flat_map(of_node).collect()
}

/// The control plane's settings and the data of the Secret with its keys. All control nodes must agree on both.
fn import(
    survey: &Survey,
    ranges: Ranges,
    files_secret: &SecretRef,
    findings: &mut Findings,
) -> (Imported, BTreeMap<String, Secret>) {
    let mut first: Option<(&str, Imported, BTreeMap<String, Secret>)> = None;
    for (node, host) in control_nodes(survey) {
        let Some(address) = node.address else { continue };
        let imported =
            ControlNode { address, ranges, pods: &node.pods, files: &host.files, files_secret }.import(findings);
        let mut keys = BTreeMap::new();
        for (key, path) in Adopt::PKI_KEYS {
            match host.files.get(&pki_path(path)) {
                Some(text) => drop(keys.insert(key.to_owned(), text.clone())),
                None => findings
                    .refuse(format!("{} lacks {}", node.name, pki_path(path)), "put it there; Keelson signs with it"),
            }
        }
        keys.extend(imported.encryption.clone().map(|text| (Adopt::ENCRYPTION_KEY.to_owned(), text)));
        let Some((other, settings, their_keys)) = &first else {
            first = Some((&node.name, imported, keys));
            continue;
        };
        let unlike = name_some(differences(settings, &imported).into_iter().chain(unequal(their_keys, &keys)));
        if !unlike.is_empty() {
            findings.refuse(format!("{other} and {} differ in {unlike}", node.name), "make them the same");
        }
    }
    let Some((_, imported, keys)) = first else { return Default::default() };
    if Adopt::PKI_KEYS.iter().all(|(key, _)| keys.contains_key(*key)) {
        let authorities = keelson_pki::import_authorities(|key| keys.get(key).cloned().context("a key is missing"));
        authorities
            .err()
            .into_iter()
            .for_each(|error| findings.refuse(format!("{error:#}"), "mend /etc/kubernetes/pki"));
    }
    if let Some(Err(error)) = imported.encryption.as_ref().map(keelson_pki::import_encryption) {
        let remedy = "move the Secrets to a key of aescbc, aesgcm or secretbox";
        findings.refuse(format!("the API server's EncryptionConfiguration cannot be kept: {error:#}"), remedy);
    }
    (imported, keys)
}

fn unequal<V: PartialEq>(one: &BTreeMap<String, V>, other: &BTreeMap<String, V>) -> BTreeSet<String> {
    one.keys().chain(other.keys()).filter(|key| one.get(*key) != other.get(*key)).cloned().collect()
}

/// The flags and files that differ, by name.
fn differences(one: &Imported, other: &Imported) -> BTreeSet<String> {
    let mut names = unequal(&one.files, &other.files);
    for component in Component::ALL {
        let (one, other) = (one.control_plane.of(component), other.control_plane.of(component));
        let flags = unequal(&one.extra_args, &other.extra_args)
            .into_iter()
            .chain(unequal(&one.feature_gates, &other.feature_gates));
        names.extend(flags.map(|name| format!("{name} of {}", component.program())));
    }
    names
}

fn describe(survey: &Survey, imported: &Imported, findings: &mut Findings) {
    let Findings { kept, changed, unmanaged, .. } = findings;
    kept.push(format!(
        "the names, addresses, provider ids, labels and taints of {}",
        name_some(survey.nodes.iter().map(|node| &node.name))
    ));
    kept.push(
        "etcd, the authorities and the service account key, so every kubeconfig and token goes on working".into(),
    );
    kept.extend(imported.encryption.is_some().then(|| "the keys that encrypt Secrets".to_owned()));
    kept.extend(imported.audit.policy.is_some().then(|| "the audit policy".to_owned()));
    for component in Component::ALL {
        let settings = imported.control_plane.of(component);
        let names = Vec::from_iter(settings.extra_args.keys().chain(settings.feature_gates.keys()).map(String::as_str));
        kept.extend((!names.is_empty()).then(|| format!("of {}: {}", component.program(), names.join(", "))));
    }
    let always = [
        "at the start, each host gets HAProxy and Keelson's kubelet of the same version. Only the kubelet restarts",
        "at that restart, a pod with a readiness probe leaves its Services for a moment. Spread CoreDNS and your replicas first",
        "at the commit, a program of the control plane that has flags of yours restarts, on one node at a time",
        "at the commit, kube-proxy is rolled, and the hosts get Keelson's sysctls and two labels",
    ];
    let of_flags = imported.changed.iter().map(|line| format!("at the commit, {line}"));
    changed.splice(..0, always.map(str::to_owned).into_iter().chain(of_flags));
    unmanaged.push("the pod network, storage, metrics-server, the hosts' firewalls and containerd".into());
    let others = Vec::from_iter(survey.daemon_sets.iter().filter(|name| *name != "kube-system/kube-proxy"));
    unmanaged.extend((!others.is_empty()).then(|| format!("the DaemonSets {}", name_some(others))));
}
