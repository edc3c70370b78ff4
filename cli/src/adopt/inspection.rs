//! Judges what any kubeadm cluster has: its control plane, its keys and its version.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use keelson_artifacts::{Image, Images, KUBERNETES_REGISTRY};
use keelson_manifest::{
    Adopt, Cluster, Component, KubernetesVersion, NodeProfile, Ranges, SecretRef, certificate_name,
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

/// The data of Secrets.
pub type Secrets = BTreeMap<SecretRef, BTreeMap<String, Secret>>;

pub struct Inspection {
    /// It is whole only if nothing is refused.
    pub manifest: Value,
    /// Those that the adoption makes, and deletes again if it is aborted.
    pub secrets: Secrets,
    /// The user's own in Claudie's management cluster, which Keelson's needs too.
    pub copies: Secrets,
    pub findings: Findings,
}

/// Of a manifest, or of the Secrets of one of its clusters.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
}

/// Who has built the cluster.
#[derive(Clone, Copy, PartialEq)]
pub enum Builder {
    Kubeadm,
    Claudie,
}

impl Place<'_> {
    pub fn secret(self, purpose: &str) -> SecretRef {
        SecretRef { name: format!("{}-{purpose}", self.name), namespace: self.namespace.to_owned() }
    }
}

impl Inspection {
    pub fn new(place: Place, mut spec: Value, mut secrets: Secrets, mut findings: Findings) -> Self {
        drop_empty(&mut spec);
        // Otherwise most of its errors would only repeat a refusal.
        if findings.refused.is_empty() {
            let checked = keelson_manifest::check(&spec);
            findings.refused.extend(checked.errors().map(|problem| format!("the manifest would have {problem}")));
        }
        secrets.retain(|_, data| !data.is_empty());
        let metadata = json!({"name": place.name, "namespace": place.namespace});
        let manifest =
            json!({"apiVersion": "claudie.io/v1beta1", "kind": "InputManifest", "metadata": metadata, "spec": spec});
        Self { manifest, secrets, copies: Secrets::new(), findings }
    }
}

/// Gives a cluster of the manifest the fields that keep its control plane as it is. Returns the Secrets that they name.
///
/// `endpoint` is the host that Keelson puts into the API's certificate for other reasons.
pub fn keep_control_plane(
    survey: &Survey,
    builder: Builder,
    place: Place,
    endpoint: Option<&str>,
    cluster: &mut Value,
    findings: &mut Findings,
) -> Secrets {
    let (keys, files, networking) = (place.secret("keys"), place.secret("files"), &survey.kubeadm["networking"]);
    check_kubeadm(survey, findings);
    nodes::check(survey, builder, findings);
    cluster["version"] = json!(version(survey, findings));
    cluster["adopt"] = json!({"secretRef": keys});
    (cluster["deletionProtection"], cluster["deferHardening"]) = (json!(true), json!(true));
    cluster["podCidr"] = json!(networking["podSubnet"].as_str());
    cluster["serviceCidr"] = json!(networking["serviceSubnet"].as_str());
    cluster["maxPodsPerNode"] = json!(max_pods(survey, findings));
    cluster["addons"]["metricsServer"] = json!({"enabled": false});
    let ranges = serde_json::from_value(cluster.clone()).map(|cluster: Cluster| cluster.ranges()).unwrap_or_default();
    cluster["apiNames"] = json!(api_names(survey, endpoint, ranges));
    let (imported, pki) = import(survey, builder, ranges, &files, findings);
    (cluster["controlPlane"], cluster["audit"]) = (json!(imported.control_plane), json!(imported.audit));
    describe(survey, &imported, findings);
    Secrets::from([(keys, pki), (files, imported.files)])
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
pub fn control_nodes(survey: &Survey) -> impl Iterator<Item = (&Member, &HostSurvey)> {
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

/// `None` for the default.
fn max_pods(survey: &Survey, findings: &mut Findings) -> Option<u16> {
    let mut all = BTreeSet::from_iter(survey.nodes.iter().filter_map(Member::max_pods));
    if all.len() > 1 {
        findings.refuse(format!("the nodes take {} pods", name_some(&all)), "give every kubelet the same maxPods");
    }
    all.pop_last().filter(|most| *most != 110)
}

/// Those in any API server's certificate that Keelson would not put there by itself.
fn api_names(survey: &Survey, endpoint: Option<&str>, ranges: Ranges) -> BTreeSet<String> {
    let mut usual = Vec::from(USUAL_NAMES.map(str::to_owned));
    usual.extend(ranges.services.hosts().next().map(|address| address.to_string()));
    usual.extend(endpoint.map(str::to_owned));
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
    builder: Builder,
    ranges: Ranges,
    files_secret: &SecretRef,
    findings: &mut Findings,
) -> (Imported, BTreeMap<String, Secret>) {
    let mut first: Option<(&str, Imported, BTreeMap<String, Secret>)> = None;
    for (node, host) in control_nodes(survey) {
        let Some(address) = node.address else { continue };
        let imported = ControlNode { builder, address, ranges, pods: &node.pods, files: &host.files, files_secret }
            .import(findings);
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
        "at the commit, any kube-proxy is rolled, the hosts get Keelson's sysctls, and the Nodes its labels",
    ];
    let of_flags = imported.changed.iter().map(|line| format!("at the commit, {line}"));
    changed.splice(..0, always.map(str::to_owned).into_iter().chain(of_flags));
    unmanaged.push("the pod network, storage, metrics-server, the hosts' own firewalls and containerd".into());
    let others = Vec::from_iter(survey.daemon_sets.iter().filter(|name| *name != "kube-system/kube-proxy"));
    unmanaged.extend((!others.is_empty()).then(|| format!("the DaemonSets {}", name_some(others))));
}
