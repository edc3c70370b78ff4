//! What an inspection keeps of a cluster, and what it refuses.

use keelson_model::Secret;
use serde_json::{Value, json};

use super::{
    components::paths_named_by,
    inspection::{Inspection, Place},
    mismatches::mismatches,
    plain, sample,
    survey::Survey,
};

const API: &str = "kube-apiserver";
const ENCRYPTION: &str =
    "resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: a, secret: aGlkZGVu}]}}]}]";

fn inspect(survey: &Survey) -> Inspection {
    plain::inspect(survey, &Secret::new("the SSH key"), Place { name: "prod", namespace: "team" })
}

fn cluster(inspection: &Inspection) -> &Value {
    assert_eq!(inspection.findings.refused, [""; 0]);
    &inspection.manifest["spec"]["kubernetes"]["clusters"][0]
}

#[test]
fn a_plain_cluster_keeps_its_names_and_gets_no_flags() {
    let mut survey = sample::survey();
    survey.nodes[1].object.spec.as_mut().unwrap().taints = None;
    survey.nodes[2].door.endpoint = "mule.example.com".into();
    let inspection = inspect(&survey);
    let cluster = cluster(&inspection);
    assert_eq!(cluster["pools"], json!({"control": ["control", "control-2"], "compute": ["workers"]}));
    assert_eq!(
        (&cluster["apiEndpoint"], &cluster["apiNames"]),
        (&json!("api.example.com:8443"), &json!(["old.example.com"]))
    );
    assert_eq!((&cluster["network"], &cluster["controlPlane"]), (&json!("192.0.2.0/24"), &Value::Null));
    let pools = &inspection.manifest["spec"]["nodePools"]["static"];
    assert_eq!((pools[0]["taints"].is_array(), pools[1]["taints"].is_array()), (true, false));
    let secret = json!({"name": "prod-ssh", "namespace": "team"});
    assert_eq!(
        pools[2]["nodes"],
        json!([{"name": "mule", "endpoint": "mule.example.com", "address": "192.0.2.3", "providerId": "metal://3", "secretRef": secret}])
    );
}

#[test]
fn an_endpoint_that_is_a_node_is_kept_only_in_the_certificate() {
    let mut survey = sample::survey();
    survey.kubeadm["controlPlaneEndpoint"] = json!("192.0.2.1:6443");
    survey.nodes[1].host().api_names.push("192.0.2.1".into());
    let inspection = inspect(&survey);
    assert_eq!(cluster(&inspection)["apiEndpoint"], Value::Null);
    assert_eq!(cluster(&inspection)["apiNames"], json!(["192.0.2.1", "api.example.com", "old.example.com"]));
}

#[test]
fn flags_and_their_files_move_to_the_manifest_and_keys_stay_out_of_it() {
    let mut survey = sample::survey();
    survey.give_file("encryption-provider-config", ENCRYPTION);
    survey.give_file("audit-policy-file", "the policy");
    survey.give_file("oidc-ca-file", "the authority");
    for flag in
        ["--oidc-client-id=k8s", "--audit-log-path=/settings/log", "--feature-gates=A=true,B=False", "--profiling"]
    {
        survey.give_flag(API, flag);
    }
    survey.give_flag("etcd", "--experimental-corrupt-check-time=1h");
    survey.give_flag("kube-scheduler", "--bind-address=0.0.0.0");
    assert_eq!(paths_named_by(&survey.nodes[0].pods[API]).len(), 3);

    let inspection = inspect(&survey);
    let file =
        |flag: &str| json!({"secretRef": {"name": "prod-files", "namespace": "team"}, "key": format!("{API}.{flag}")});
    let flags = json!({"oidc-ca-file": format!("/etc/kubernetes/keelson/{API}/{API}.oidc-ca-file"), "oidc-client-id": "k8s", "profiling": "true"});
    let api_server =
        json!({"extraArgs": flags, "featureGates": {"A": true, "B": false}, "files": [file("oidc-ca-file")]});
    let scheduler = json!({"extraArgs": {"bind-address": "0.0.0.0"}});
    assert_eq!(cluster(&inspection)["controlPlane"], json!({"apiServer": api_server, "scheduler": scheduler}));
    assert_eq!(cluster(&inspection)["audit"], json!({"policy": file("audit-policy-file")}));
    let secrets = json!(Vec::from_iter(inspection.secrets.values()));
    assert_eq!(
        (&secrets[0][format!("{API}.oidc-ca-file")], &secrets[1]["encryption.yaml"]),
        (&json!("the authority"), &json!(ENCRYPTION))
    );
    let shown = format!("{}{}", inspection.manifest, inspection.findings);
    assert!(
        shown.contains("etcd loses --experimental-corrupt-check-time") && shown.contains("audit log moves"),
        "{shown}"
    );
    assert!(["aGlkZGVu", "PRIVATE KEY", "the SSH key"].iter().all(|key| !shown.contains(key)), "{shown}");
}

#[test]
fn what_a_join_or_a_restore_would_lose_is_refused() {
    type Spoil = fn(&mut Survey);
    let cases: [(&str, Spoil); 19] = [
        ("delete its static pod vip.yaml", |survey| survey.nodes[0].host().static_pods = vec!["vip.yaml".into()]),
        ("again with swap", |survey| survey.nodes[0].host().has_swap = true),
        ("give it 2 CPUs", |survey| survey.nodes[0].host().is_small = true),
        ("differ in event-ttl of kube-apiserver", |survey| survey.nodes[1].give_flag(API, "--event-ttl=2h")),
        ("owns the flag service-account-issuer", |survey| {
            survey.give_flag(API, "--service-account-issuer=https://id.test")
        }),
        ("owns the flag data-dir", |survey| survey.give_flag("etcd", "--data-dir=etcd")),
        ("no text file", |survey| survey.give_flag(API, "--token-auth-file=/settings/missing")),
        ("names a file in /settings", |survey| {
            survey.give_file("admission-control-config-file", "path: /settings/more")
        }),
        ("KMS", |survey| survey.give_file("encryption-provider-config", &ENCRYPTION.replace("aescbc", "kms"))),
        ("differ in encryption.yaml", |survey| {
            survey.give_file("encryption-provider-config", ENCRYPTION);
            survey.nodes[1]
                .host()
                .files
                .insert("/srv/settings/encryption-provider-config".into(), Secret::new("other"));
        }),
        ("lacks /etc/kubernetes/pki/ca.key", |survey| {
            drop(survey.nodes[0].host().files.remove("/etc/kubernetes/pki/ca.key"))
        }),
        ("no ready pod of etcd", |survey| drop(survey.nodes[1].pods.remove("etcd"))),
        ("a /26 for its pods", |survey| survey.give_flag("kube-controller-manager", "--node-cidr-mask-size=26")),
        ("outside kubeadm", |survey| survey.kubeadm["etcd"] = json!({"external": {}})),
        ("IPv6", |survey| survey.kubeadm["networking"]["podSubnet"] = json!("10.244.0.0/16,fd00::/56")),
        ("finish the upgrade", |survey| {
            survey.nodes[2].object.status.as_mut().unwrap().node_info.as_mut().unwrap().kubelet_version =
                "v1.33.4".into();
        }),
        ("mule: SSH fails: no route", |survey| survey.nodes[2].host = Err("no route".into())),
        ("mule: its kubelet has root-dir", |survey| {
            survey.nodes[2].host().kubelet_arguments = vec!["--root-dir=/data".into()]
        }),
        ("Claudie or Keelson has built it", |survey| {
            survey.nodes[2].object.metadata.labels = Some([("claudie.io/nodepool".to_owned(), "a".to_owned())].into());
        }),
    ];
    for (words, spoil) in cases {
        let mut survey = sample::survey();
        spoil(&mut survey);
        let refused = inspect(&survey).findings.refused;
        assert!(refused.iter().any(|line| line.contains(words)), "{words}: {refused:#?}");
    }
}

#[test]
fn a_file_that_lacks_a_node_or_a_flag_is_stale_and_one_with_other_labels_is_not() {
    let spec = |survey: &Survey| keelson_manifest::check(&inspect(survey).manifest["spec"]).spec.unwrap();
    let mut survey = sample::survey();
    let mut written = spec(&survey);
    written.node_pools.r#static[0].labels.insert("rack".into(), "7".into());
    assert_eq!(mismatches(&written, &spec(&survey)), [""; 0]);
    survey.give_flag(API, "--event-ttl=2h");
    written.node_pools.r#static[0].nodes.pop();
    assert_eq!(mismatches(&written, &spec(&survey)), ["controlPlane", "node beta.lab"]);
}

#[test]
fn what_would_replace_certificates_later_is_said_first() {
    let mut survey = sample::survey();
    let warns = |survey: &Survey| inspect(survey).findings.to_string().contains("a rotation of the authorities");
    assert!(!warns(&survey));
    survey.nodes[0].host().has_old_authority = true;
    assert!(warns(&survey));
}
