use keelson_model::{
    Digest,
    addon::{Addon, Content, Source},
    failure::FailureKind,
    names::ManifestKey,
    report::Outcome,
    work::{Step, Subject},
};
use keelson_planner::{
    desired::node::config,
    preview::{check_update, preview},
    tasks,
};
use serde_json::{Value, json};

use super::*;

const UID: &str = "5b1c0d1e-63a4-4f0e-9d52-0c6f3f1a7e88";
const MARKER: &str = "marker";
const PRIVATE_FIELDS: [&str; 8] = [
    "/providers/0/templates/repository",
    "/nodePools/dynamic/0/preBootstrapCommands/0",
    "/nodePools/static/0/preBootstrapCommands/0",
    "/kubernetes/clusters/0/installationProxy/endpoint",
    "/kubernetes/clusters/0/addons/cilium/values/token",
    "/kubernetes/clusters/0/addons/longhorn/values/token",
    "/kubernetes/clusters/0/addons/metricsServer/values/token",
    "/managedClusters/0/pools/0/metadata/token",
];

fn written() -> Value {
    let secret = json!({"name": "secret", "namespace": "team"});
    let templates = json!({"repository": "https://me:marker-1@git.test/infra/", "path": "hetzner"});
    let dynamic = |name, provider, region, commands| {
        json!({
            "name": name, "providerSpec": {"name": provider, "region": region}, "serverType": "small",
            "image": "ubuntu", "count": 1, "preBootstrapCommands": commands,
        })
    };
    let values = |token| json!({"values": {"token": token}});
    json!({
        "providers": [
            {"name": "inline", "providerType": "hetzner", "secretRef": secret, "templates": templates},
            {"name": "named", "providerType": "hetzner", "secretRef": secret, "templatesRef": {"name": "infra"}},
            {"name": "gcp", "providerType": "gcp", "secretRef": secret},
        ],
        "nodePools": {
            "dynamic": [
                dynamic("control", "inline", "fsn1", json!(["login marker-2"])),
                dynamic("compute", "named", "nbg1", json!([])),
            ],
            "static": [{
                "name": "rack", "nodes": [{"endpoint": "192.0.2.1", "secretRef": secret}],
                "preBootstrapCommands": ["login marker-3"],
            }],
        },
        "kubernetes": {"clusters": [{
            "name": "prod", "version": "1.34.3", "network": "192.168.2.0/24",
            "pools": {"control": ["control"], "compute": ["compute", "rack"]},
            "installationProxy": {"mode": "on", "endpoint": "me:marker-4@proxy.test:3128"},
            "addons": {
                "cilium": values("marker-5"), "longhorn": values("marker-6"), "metricsServer": values("marker-7"),
            },
        }]},
        "managedClusters": [{
            "name": "web", "type": "gke", "provider": "gcp", "version": "1.34", "location": {"region": "europe-west1"},
            "network": {"name": "net", "subnet": "sub"},
            "pools": [{"name": "main", "count": 1, "metadata": {"token": "marker-8"}}],
        }],
    })
}

fn spec(written: Value) -> Spec {
    serde_json::from_value(written).unwrap()
}

fn references() -> Vec<Reference> {
    let paths = json!({"terraformer": "a", "playbooks": "b", "configLb": "c", "configK8s": "d", "manifestsK8s": "e"});
    let endpoint = json!({"url": "marker-9@git.test/named", "protocol": "https"});
    serde_json::from_value(json!([[{"name": "infra"}, {"endpoint": endpoint, "commit": "main", "paths": paths}]]))
        .unwrap()
}

/// With every value in them, as the manager has them.
fn whole_reports() -> Vec<ClusterReport> {
    let manifest = spec(written());
    let report = |Existing { spec, mut blueprint, mut inventory, .. }| {
        let content = Content {
            source: Source::Inline("token: marker-10".into()),
            namespace: "default".into(),
            values: serde_json::from_value(json!({"marker-11": 1})).unwrap(),
            bundle: Some(ManifestKey { namespace: "team".into(), name: "app".into() }),
        };
        let bundle = Addon { content, handling: Default::default(), pinned: None, is_leaving: false };
        blueprint.addons.insert("app".into(), bundle);
        let failure =
            Outcome::Failed(FailureKind::Other, "cannot fetch HEAD of https://me:marker-1@git.test/infra".into());
        tasks::conclude(&mut inventory, Step::Provision, Subject::Cluster, failure, jiff::Timestamp::UNIX_EPOCH);
        ClusterReport {
            manifest: manifest.clone(),
            spec,
            blueprint,
            inventory,
            history: Vec::new(),
            timeline: None,
            key_check: String::new(),
        }
    };
    Existing::reached_by(&manifest, &references()).into_iter().map(report).collect()
}

fn published(uid: &str) -> Vec<ClusterReport> {
    whole_reports().into_iter().map(|report| report.withholding(uid)).collect()
}

fn plan(wanted: &Spec, templates: &[Reference]) -> String {
    let known = |report: ClusterReport| report.recognising(UID, wanted, templates).existing();
    let changes = preview(wanted, templates, &Vec::from_iter(published(UID).into_iter().map(known))).changes;
    changes.iter().map(|change| format!("{} {}: {}\n", change.action, change.object, change.reason)).collect()
}

#[test]
fn a_report_shows_no_withheld_value() {
    let whole = json!(whole_reports()).to_string();
    assert!((1..=11).all(|number| whole.contains(&format!("{MARKER}-{number}"))));
    let published = json!(published(UID)).to_string();
    assert!(!published.contains(MARKER) && !published.contains(UID), "{published}");
    assert!(published.contains("@proxy.test:3128"));
}

#[test]
fn a_guess_cannot_be_tried_against_the_report_alone() {
    let ClusterReport { blueprint, inventory, .. } = &whole_reports().remove(0);
    let of_software =
        blueprint.pools().iter().map(|pool| Digest::of(&config(blueprint.kubeadm().unwrap(), inventory, pool)));
    let of_cilium = blueprint.addons[&"cilium".into()].content.digest();
    let report = json!(published(UID)).to_string();
    for digest in of_software.chain([of_cilium]).map(|digest| digest.to_string()) {
        assert!(json!(inventory).to_string().contains(&digest) && !report.contains(&digest));
    }
    let command = |uid| published(uid)[0].blueprint.pools()[0].bootstrap.pre_bootstrap_commands.clone();
    assert_ne!(command(UID), command("another uid"));
}

#[test]
fn the_same_manifest_plans_no_change() {
    assert_eq!(plan(&spec(written()), &references()), "");
    assert_eq!(plan(&spec(written()), &[]), "");
}

#[test]
fn an_edit_of_each_withheld_field_is_planned_and_not_printed() {
    for field in PRIVATE_FIELDS {
        let mut edited = written();
        let value = edited.pointer_mut(field).unwrap();
        *value = value.as_str().unwrap().replace(MARKER, "marker-edited").into();
        let plan = plan(&spec(edited), &references());
        assert!(plan.starts_with("update ") && plan.lines().count() <= 2, "{field}: {plan}");
        assert!(!plan.contains(MARKER) && !plan.contains("withheld-"), "{field}: {plan}");
    }
}

#[test]
fn permanent_metadata_is_refused_unquoted_only_if_it_is_known_to_be_edited() {
    let refusals = |uid, written: &Value| {
        let wanted = spec(written.clone());
        let reports = Vec::from_iter(published(UID).into_iter().map(|report| report.recognising(uid, &wanted, &[])));
        let in_force = reports[0].manifest.clone();
        let existing = Vec::from_iter(reports.into_iter().map(ClusterReport::existing));
        let problems = check_update(&in_force, &wanted, &existing);
        String::from_iter(problems.iter().filter(|problem| problem.is_error()).map(ToString::to_string))
    };
    assert_eq!([refusals(UID, &written()), refusals("that of an object made anew", &written())], ["", ""]);
    let mut edited = written();
    edited["managedClusters"][0]["pools"][0]["metadata"]["token"] = json!("other");
    let refusal = refusals(UID, &edited);
    assert!(refusal.contains("metadata: GKE holds this permanent; restore what it was"), "{refusal}");
}
