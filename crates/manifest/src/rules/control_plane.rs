//! The rules on the control plane's flags and files.

use std::collections::BTreeSet;

use super::check_secret_ref;
use crate::{Cluster, Component, ComponentSettings, FieldPath, Problem, Spec, findings::Findings};

const REMOVE: &str = "remove it";

/// The flags that Keelson sets or relies on, each list with its remedy. A name that ends in `-` stands for all that start so.
fn owned_flags(component: Component) -> &'static [(&'static str, &'static str)] {
    match component {
        Component::ApiServer => &[
            (
                "advertise-address bind-address secure-port cert-dir client-ca-file tls-cert-file tls-private-key-file \
                 etcd-cafile etcd-certfile etcd-keyfile etcd-servers etcd-servers-overrides etcd-prefix \
                 kubelet-certificate-authority kubelet-client- kubelet-preferred-address-types proxy-client- \
                 requestheader- service-account-issuer service-account-key-file service-account-signing- \
                 enable-bootstrap-token-auth anonymous-auth authorization-mode authorization-config storage-media-type",
                REMOVE,
            ),
            ("encryption-provider-", "remove it; Secrets are encrypted already"),
            ("service-cluster-ip-range", "set the cluster's serviceCidr"),
            ("service-node-port-range", "remove it; the nodes' firewalls know only 30000 to 32767"),
            ("authentication-config oidc-", "remove it, or the cluster's oidc"),
            ("audit-policy-file audit-log-path audit-webhook-config-file", "use the cluster's audit"),
        ],
        Component::ControllerManager => &[
            (
                "kubeconfig authentication-kubeconfig authorization-kubeconfig secure-port client-ca-file root-ca-file \
                 requestheader-client-ca-file service-account-private-key-file cluster-signing-cert-file \
                 cluster-signing-key-file cluster-name leader-elect allocate-node-cidrs",
                REMOVE,
            ),
            ("cluster-cidr node-cidr-mask-size node-cidr-mask-size-", "set the cluster's podCidr and maxPodsPerNode"),
            ("service-cluster-ip-range", "set the cluster's serviceCidr"),
        ],
        Component::Scheduler => {
            &[("kubeconfig authentication-kubeconfig authorization-kubeconfig secure-port leader-elect", REMOVE)]
        }
        Component::Etcd => &[(
            "name data-dir wal-dir config-file force-new-cluster initial-cluster initial-cluster- \
             initial-advertise-peer-urls advertise-client-urls listen-client-urls listen-peer-urls discovery discovery- \
             cert-file key-file trusted-ca-file client-cert-auth auto-tls peer-cert-file peer-key-file \
             peer-trusted-ca-file peer-client-cert-auth peer-auto-tls",
            REMOVE,
        )],
    }
}

/// Whether the cluster does without the feature for which Keelson would own this flag of the API server.
fn is_left_to_user(cluster: &Cluster, name: &str) -> bool {
    match name {
        "kubelet-certificate-authority" => cluster.defer_hardening,
        "service-node-port-range" => !cluster.has_wireguard(),
        _ => (name == "authentication-config" || name.starts_with("oidc-")) && cluster.oidc.is_none(),
    }
}

pub(super) fn check(spec: &Spec, findings: &mut Findings) {
    for (path, cluster) in spec.clusters_with_paths() {
        check_secrets(cluster, &path, findings);
        for component in Component::ALL {
            let (settings, path) =
                (cluster.control_plane.of(component), path.field("controlPlane").field(component.field()));
            check_files(settings, &path, findings);
            for (name, value) in &settings.extra_args {
                let is_free = component == Component::ApiServer && is_left_to_user(cluster, name);
                let flag = Flag { component, name, value, is_free };
                check_flag(flag, settings, path.field("extraArgs").field(name), findings);
            }
            for name in settings.feature_gates.keys().filter(|name| !is_gate(name)) {
                let (cause, remedy) = ("no feature gate has such a name", "write it like SomeFeature: true");
                findings.add(Problem::error(path.field("featureGates").field(name), cause, remedy));
            }
        }
    }
}

fn is_gate(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric())
}

fn check_secrets(cluster: &Cluster, path: &FieldPath, findings: &mut Findings) {
    cluster.registry_logins.iter().for_each(|secret| check_secret_ref(secret, path.field("registryLogins"), findings));
    for (path, file) in cluster.files_with_paths(path) {
        check_secret_ref(&file.secret_ref, path.field("secretRef"), findings);
        let is_key = (1..=200).contains(&file.key.len())
            && file.key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && file.key != "."
            && !file.key.starts_with("..");
        if !is_key {
            let remedy = "use up to 200 letters, digits, '-', '_' and '.'";
            findings.refuse(path.field("key"), &file.key, "this is not the key of a file in a Secret", remedy);
        }
    }
}

fn check_files(settings: &ComponentSettings, path: &FieldPath, findings: &mut Findings) {
    let mut seen = BTreeSet::new();
    for (path, file) in path.field("files").items(&settings.files) {
        let remedy = "give it another key in its Secret";
        if file.key.starts_with(Component::OWN_FILES) {
            findings.refuse(path.field("key"), &file.key, "such names are for Keelson's own files", remedy);
        } else if !seen.insert(&file.key) {
            findings.refuse(path.field("key"), &file.key, "another file of this program has the name", remedy);
        }
    }
}

struct Flag<'a> {
    component: Component,
    name: &'a str,
    value: &'a str,
    /// It is the user's in this cluster, although `owned_flags` lists it.
    is_free: bool,
}

fn check_flag(flag: Flag, settings: &ComponentSettings, path: FieldPath, findings: &mut Findings) {
    let Flag { component, name, value, is_free } = flag;
    let mut refuse = |cause: &str, remedy: &str| findings.add(Problem::error(path.clone(), cause, remedy));
    let covers = |owned: &str| !is_free && (name == owned || (owned.ends_with('-') && name.starts_with(owned)));
    let folder = format!("{}/", component.folder());
    // Kubernetes reads `_` in a flag as `-`, which would be a way round the list.
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if name.starts_with('-') {
        refuse("Keelson adds the dashes itself", &format!("write {}", name.trim_start_matches('-')));
    } else if !is_name {
        refuse("no flag has such a name", "write it like event-ttl: 2h, in lower case and with '-'");
    } else if name == "feature-gates" {
        refuse("this flag has a field of its own", "use featureGates");
    } else if let Some((_, remedy)) = owned_flags(component).iter().find(|(names, _)| names.split(' ').any(covers)) {
        refuse(&format!("Keelson owns the flag {name}"), remedy);
    } else if value.contains(char::is_control) {
        refuse("a flag's value cannot hold a line break or a control character", "put such text into `files`");
    } else if value.starts_with("/etc/kubernetes/keelson/")
        && !value
            .split([',', ':'])
            .any(|part| settings.files.iter().any(|file| part == format!("{folder}{}", file.key)))
    {
        refuse("the program has no such file", &format!("list it under `files`, and write {folder}KEY"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Why the flag is refused, for a program that has the file `admission.yaml`.
    fn refusal(component: Component, name: &str, value: &str) -> Option<String> {
        let (settings, mut findings) = (with_files(&["admission.yaml"]), Findings::default());
        check_flag(Flag { component, name, value, is_free: false }, &settings, FieldPath::spec(), &mut findings);
        findings.into_problems().pop().map(|problem| format!("{}; {}", problem.cause, problem.remedy))
    }

    fn with_files(keys: &[&str]) -> ComponentSettings {
        let file = |key| json!({"secretRef": {"name": "files", "namespace": "claudie"}, "key": key});
        serde_json::from_value(json!({"files": Value::from_iter(keys.iter().map(file))})).unwrap()
    }

    #[test]
    fn a_flag_that_keelson_owns_is_refused_by_name_and_its_neighbours_are_not() {
        for (component, owned, free) in [
            (Component::ApiServer, "oidc-issuer-url", "api-audiences"),
            (Component::ApiServer, "audit-log-path", "audit-log-maxage"),
            (Component::ApiServer, "service-account-issuer", "service-account-extend-token-expiration"),
            (Component::ControllerManager, "leader-elect", "leader-elect-lease-duration"),
            (Component::Scheduler, "secure-port", "bind-address"),
            (Component::Etcd, "initial-cluster-state", "initial-election-tick-advance"),
        ] {
            let refused = refusal(component, owned, "x").unwrap();
            assert!(refused.starts_with(&format!("Keelson owns the flag {owned};")), "{refused}");
            assert_eq!(refusal(component, free, "x"), None);
        }
    }

    #[test]
    fn no_other_spelling_gets_an_owned_flag_through() {
        for name in ["--etcd-servers", "etcd_servers", "Etcd-Servers", "etcd-servers=x", "feature-gates", ""] {
            assert!(refusal(Component::ApiServer, name, "x").is_some(), "{name}");
        }
        assert!(refusal(Component::ApiServer, "v", "2\n--etcd-servers=x").is_some());
    }

    #[test]
    fn a_flag_names_only_the_files_that_its_own_program_has() {
        let is_refused = |path: &str| {
            refusal(Component::ApiServer, "some-file", &format!("/etc/kubernetes/keelson/{path}")).is_some()
        };
        let paths = ["kube-apiserver/admission.yaml", "kube-apiserver/other.yaml", "etcd/admission.yaml"];
        assert_eq!(paths.map(is_refused), [false, true, true]);
    }

    #[test]
    fn a_file_takes_the_name_of_no_other() {
        let mut findings = Findings::default();
        check_files(&with_files(&["a", "b", "a", "keelson-encryption.json"]), &FieldPath::spec(), &mut findings);
        let paths = Vec::from_iter(findings.into_problems().iter().map(|problem| problem.path.to_string()));
        assert_eq!(paths, ["spec.files[2].key", "spec.files[3].key"]);
    }
}
