//! What a plan calls destructive, beyond the nodes that it can name.

use serde_json::{Value, json};

use crate::{EXAMPLE, Run, fields::Sample, keelson, plan_between, shrunk};

const MANIFEST: &str = "InputManifest";
const COMPUTE: &str = "spec.nodePools.dynamic[1]";

fn guarded(old: &Sample, new: &Sample) -> Run {
    plan_between(&old.text(), &new.text(), "--deny destructive-change")
}

#[track_caller]
fn expect(run: Run, code: i32, words: &str) {
    let printed = run.stdout + &run.stderr;
    let squeezed = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(run.code == code && squeezed.contains(words), "exit {}:\n{printed}", run.code);
}

fn with_compute(sample: &Sample, field: &str, value: Value) -> Sample {
    sample.clone().with(MANIFEST, &format!("{COMPUTE}.{field}"), value)
}

fn without(sample: &Sample, kind: &str) -> Sample {
    Sample(sample.0.iter().filter(|object| object["kind"] != kind).cloned().collect())
}

#[test]
fn offline_an_autoscaled_pool_may_have_nodes() {
    let empty = with_compute(&Sample::new(), "count", json!(0));
    let scaled = with_compute(&empty, "autoscaler", json!({"min": 0, "max": 3}));
    let edited = |field, value| guarded(&scaled, &with_compute(&scaled, field, value));
    expect(edited("serverType", json!("t3.xlarge")), 1, "replace pool/compute serverType changes from t3.large to");
    expect(edited("spot", json!(true)), 1, "replace pool/compute spot changes");
    expect(edited("autoscaler.max", json!(2)), 1, "nodes beyond 2 go");
    expect(edited("autoscaler", Value::Null), 1, "nodes beyond 0 go");
    expect(edited("autoscaler.max", json!(4)), 0, "1 to update");
    expect(edited("labels", json!({"team": "web"})), 0, "update pool/compute label team is set to web");

    let surging = with_compute(&scaled, "upgrade.strategy", json!("Surge"));
    let upgraded =
        |sample: &Sample| sample.clone().with(MANIFEST, "spec.kubernetes.clusters[0].version", json!("1.35"));
    expect(guarded(&surging, &upgraded(&surging)), 1, "replace pool/compute version changes");
    expect(guarded(&scaled, &upgraded(&scaled)), 0, "update pool/compute version changes");

    let unserved = scaled.clone().with(MANIFEST, "spec.loadBalancers.roles[0].targetPools", json!(["rack"]));
    let dropped = unserved.clone().with(MANIFEST, "spec.kubernetes.clusters[0].pools.compute", json!(["box", "rack"]));
    expect(guarded(&unserved, &dropped), 1, "destroy pool/compute");
    expect(guarded(&dropped, &unserved), 0, "create pool/compute");
    expect(guarded(&empty, &with_compute(&empty, "image", json!("ami-2"))), 0, "update pool/compute image changes");
}

#[test]
fn a_bundle_that_leaves_a_cluster_is_destructive() {
    let old = Sample::new();
    let labelled = |labels| old.clone().with(MANIFEST, "spec.kubernetes.clusters[0].labels", labels);
    let reselected = old.clone().with("Bundle", "spec.clusterSelector", json!({"matchLabels": {"tier": "lab"}}));
    let deselection = "destroy bundle/app it no longer selects the cluster";
    expect(
        guarded(&old, &without(&old, "Bundle")),
        1,
        "Cluster shop of manifest sample - destroy bundle/app it is deleted",
    );
    expect(guarded(&old, &reselected), 1, deselection);
    expect(guarded(&old, &labelled(json!({"tier": "lab"}))), 1, deselection);
    expect(guarded(&old, &labelled(json!({"tier": "shop", "skip.keelson.io/app": ""}))), 1, deselection);
    expect(guarded(&reselected, &old), 0, "create bundle/app");
    expect(guarded(&old, &reselected.with("Bundle", "spec.keepObjects", json!(true))), 0, "keepObjects leaves");
}

#[test]
fn a_bundle_may_serve_the_clusters_of_other_files() {
    let alone = without(&Sample::new(), MANIFEST);
    let reselected = alone.clone().with("Bundle", "spec.clusterSelector", json!({"matchLabels": {"tier": "lab"}}));
    expect(guarded(&alone, &without(&alone, "Bundle")), 1, "clusters of other files");
    expect(guarded(&alone, &reselected), 1, "clusters of other files");
    expect(guarded(&alone, &alone.clone().with("TemplateGitReference", "spec.commit", json!("v2"))), 1, "are replaced");
    let neighbour = Sample::new().with("Bundle", "metadata.namespace", json!("other"));
    let relabelled = neighbour.clone().with(MANIFEST, "spec.kubernetes.clusters[0].labels", json!({}));
    expect(guarded(&neighbour, &relabelled), 0, "1 to update, 0 to replace, 0 to destroy");
}

#[test]
fn a_plan_shows_neither_the_objects_nor_the_values_of_a_bundle() {
    let secret = |token: &str| {
        let inline =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"a": token}});
        let sample = Sample::new().with("Bundle", "spec.source", json!({"inline": inline.to_string()}));
        sample.with("Bundle", "spec.values", json!({"token": token}))
    };
    let run = guarded(&secret("hunter1"), &secret("hunter2"));
    assert!(!run.stdout.contains("hunter"), "{}", run.stdout);
    expect(run, 0, "update bundle/app source.inline changes");
}

#[test]
fn a_denied_plan_says_what_it_would_destroy() {
    let run = keelson("plan -f new.yaml --from old.yaml --deny destructive-change", &shrunk());
    assert!(["not valid", "1:1", "keelson plan"].iter().all(|words| !run.stderr.contains(words)), "{}", run.stderr);
    expect(run, 1, "the plan is denied, since it would destroy or replace node/compute-???????-02; undo that edit");
    let run = keelson("plan -f new.yaml --from old.yaml --deny destructive-change -o json", &shrunk());
    let plan: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(json!([run.code, plan["valid"], plan["problems"][0]["rule"]]), json!([1, false, "destructive-change"]));
}

#[test]
fn a_file_that_was_cut_off_is_not_planned() {
    let cut = &EXAMPLE[..EXAMPLE.find("spec:").unwrap()];
    for text in
        [cut.to_owned(), format!("{cut}spec:\n"), format!("{cut}spec: {{}}\n"), format!("{cut}spec:\n  providers:")]
    {
        expect(keelson("validate -f new.yaml", &text), 1, "the spec is missing or empty");
        expect(keelson("plan -f new.yaml --from old.yaml", &text), 1, "the spec is missing or empty");
    }
    let explicit = format!("{cut}spec: {{kubernetes: {{clusters: []}}}}\n");
    expect(plan_between("", &explicit, "--detailed-exitcode"), 0, "No changes");
}

#[test]
fn what_was_applied_before_a_rule_existed_can_still_be_edited() {
    let good = Sample::new().with(
        "Bundle",
        "spec.source",
        json!({"inline": "{apiVersion: v1, kind: A, metadata: {name: a}}"}),
    );
    let misplaced = with_compute(&good, "providerSpec.zone", json!("us-east-1a"));
    expect(guarded(&good, &misplaced), 1, "not a zone of region eu-west-1");
    expect(guarded(&misplaced, &with_compute(&misplaced, "count", json!(2))), 0, "1 to create");
    let broken = good.clone().with("Bundle", "spec.source.inline", json!("a: b: c"));
    expect(guarded(&good, &broken), 1, "invalid YAML");
    expect(guarded(&broken, &good), 0, "update bundle/app");
}

#[test]
fn an_edit_that_changes_no_machine_replaces_none() {
    let pool = |cloud: &str, fields: &Value| {
        let sample = Sample::new().with(MANIFEST, "spec.providers[4].providerType", json!(cloud));
        let sample = with_compute(&sample, "providerSpec.name", json!("other"));
        let fields = fields.as_object().unwrap().iter();
        fields.fold(sample, |sample, (field, value)| with_compute(&sample, field, value.clone()))
    };
    let (zone, region) = ("providerSpec.zone", "providerSpec.region");
    let size = |cpus: u8| json!({"cpuCount": cpus, "memory": 8});
    let gpus = |count: u8| json!({"nvidiaGpuCount": count, "nvidiaGpuType": "nvidia-l4"});
    let mut alike = vec![
        ("ovh", json!({region: "GRA11"}), json!({zone: "a"})),
        ("azure", json!({region: "North Europe"}), json!({region: "northeurope"})),
        ("azure", json!({"serverType": "Standard_B2s"}), json!({"serverType": "standard_b2s"})),
        ("azure", json!({"image": "Canonical:a:b:latest"}), json!({"image": "canonical:a:b:latest"})),
        ("oci", json!({zone: "Abcd:EU-WEST-1-AD-1"}), json!({zone: "abcd:eu-west-1-ad-1"})),
        ("oci", json!({"serverType": "VM.Standard2.2"}), json!({"machineSpec": size(2)})),
        ("gcp", json!({}), json!({"machineSpec": gpus(0)})),
        (
            "gcp",
            json!({"image": "projects/a/global/images/b"}),
            json!({"image": "https://www.googleapis.com/compute/v1/projects/a/global/images/b"}),
        ),
        ("docker", json!({"image": "debian"}), json!({"image": "docker.io/library/debian:latest"})),
        ("docker", json!({}), json!({"nodeProfile": "container", "storageDiskSize": 0})),
        ("aws", json!({}), json!({"nodeProfile": "machine", "storageDiskSize": 50, "spot": false})),
    ];
    alike.extend(
        ["cloudrift", "docker", "exoscale", "hetzner", "verda"].map(|cloud| (cloud, json!({}), json!({zone: "a"}))),
    );
    let module = include_str!("../../../providers/gcp/machines/nodes.tf");
    let own_gpus = module.lines().find(|line| line.contains("series_with_gpus")).unwrap().split_once('=').unwrap().1;
    for series in serde_json::from_str::<Vec<String>>(own_gpus).unwrap() {
        alike.push(("gcp", json!({"serverType": format!("{series}-standard-4")}), json!({"machineSpec": gpus(1)})));
    }
    let unlike = vec![
        ("ovh", json!({region: "EU-WEST-PAR"}), json!({zone: "eu-west-par-a"})),
        ("oci", json!({"serverType": "VM.Standard.E4.Flex", "machineSpec": size(1)}), json!({"machineSpec": size(2)})),
        ("gcp", json!({"serverType": "n1-standard-4"}), json!({"machineSpec": gpus(1)})),
        ("docker", json!({"image": "debian:a"}), json!({"image": "debian:A"})),
        ("azure", json!({}), json!({zone: "1"})),
    ];
    for (cases, code) in [(alike, 0), (unlike, 1)] {
        for (cloud, old, mut new) in cases {
            for (field, value) in old.as_object().unwrap() {
                new.as_object_mut().unwrap().entry(field).or_insert(value.clone());
            }
            let (old, edited) = (pool(cloud, &old), pool(cloud, &new));
            for run in [guarded(&old, &edited), guarded(&edited, &old)] {
                let is_right = run.code == code && run.stdout.contains("-/+") == (code == 1);
                assert!(is_right, "{cloud} {new}:\n{}{}", run.stdout, run.stderr);
            }
        }
    }
    let relabelled = guarded(&pool("docker", &json!({zone: "a"})), &pool("docker", &json!({zone: "b"})));
    expect(relabelled, 0, "update pool/compute label topology.kubernetes.io/zone changes from a to b");
}

#[test]
fn another_name_for_the_same_templates_replaces_nothing() {
    let named = |name: &str| {
        let sample = Sample::new().with("TemplateGitReference", "metadata.name", json!(name));
        sample.with(MANIFEST, "spec.providers[0].templatesRef", json!({"name": name}))
    };
    let inline = |repository: &str| {
        let templates = json!({"repository": repository, "path": "./tofu/aws/", "tag": "v1.0.0"});
        Sample::new().with(MANIFEST, "spec.providers[0].templates", templates)
    };
    let tagged = |sample: Sample| sample.with("TemplateGitReference", "spec.commit", json!("v1.0.0"));
    expect(guarded(&named("a"), &named("b")), 0, "0 to replace");
    expect(guarded(&tagged(inline("https://Git.test/templates.git")), &tagged(named("playbooks"))), 0, "No changes");
    expect(guarded(&named("a"), &tagged(named("a"))), 1, "3 to replace");
}

fn with_cluster(sample: &Sample, field: &str, value: Value) -> Sample {
    sample.clone().with(MANIFEST, &format!("spec.kubernetes.clusters[0].{field}"), value)
}

#[test]
fn the_gate_on_data_passes_an_upgrade_and_stops_at_a_cluster_a_bundle_or_a_local_volume() {
    let gated = |old: &Sample, new: &Sample| plan_between(&old.text(), &new.text(), "--deny data-loss");
    let upgraded = |sample: &Sample| with_cluster(sample, "version", json!("1.35"));
    let (plain, surging) = (Sample::new(), with_compute(&Sample::new(), "upgrade.strategy", json!("Surge")));
    expect(gated(&plain, &upgraded(&plain)), 0, "nodes will be drained.");
    expect(gated(&surging, &upgraded(&surging)), 0, "[drained first] [destructive]");
    expect(gated(&plain, &without(&plain, "Bundle")), 1, "bundle/app; undo that edit");
    expect(gated(&plain, &without(&plain, MANIFEST)), 1, "lose data with cluster/");
    let local = with_cluster(&surging, "storage", json!("local"));
    expect(gated(&local, &upgraded(&local)), 1, "[loses data]");
    expect(gated(&local, &with_cluster(&local, "storage", json!("none"))), 1, "lose data with cluster/");
    let longhorn = EXAMPLE.replace("version: 1.34.3", "version: 1.34.3\n        storage: longhorn");
    let with_workers = |count: &str| plan_between(&longhorn, &longhorn.replace("count: 2", count), "--deny data-loss");
    expect(with_workers("count: 1"), 0, "1 to destroy");
    expect(with_workers("count: 0"), 1, "[loses data]");
}

#[test]
fn no_line_of_a_plan_is_json() {
    let surging = with_compute(&Sample::new(), "upgrade.strategy", json!("Surge"));
    let edited = with_cluster(&surging, "apiNames", json!(["a.test", "b.test"]));
    let run = plan_between(&Sample::new().text(), &edited.text(), "-n=claudie");
    assert!(!run.stdout.contains(['{', '"']), "{}", run.stdout);
    assert!(run.stdout.contains("apiNames is set to a.test and b.test"), "{}", run.stdout);
    expect(run, 0, "upgrade.strategy changes from InPlace to Surge");
}

#[test]
fn markdown_keeps_users_text_in_one_block_and_says_what_is_denied() {
    let text = "```\n# @everyone";
    let new = with_compute(&without(&Sample::new(), "Bundle"), "annotations", json!({"note": text}));
    let run = plan_between(&Sample::new().text(), &new.text(), "-o markdown --deny data-loss");
    assert!(
        run.stdout.starts_with("**The plan is denied.**\n\n````diff\n") && run.stdout.ends_with("\n````\n"),
        "{}",
        run.stdout
    );
    expect(run, 1, "[data-loss]");
    let slip = with_compute(&Sample::new(), "preBootstrapCommands", json!("echo hunter2"));
    let refused = plan_between(EXAMPLE, &slip.text(), "-o markdown").stdout;
    assert!(refused.contains("preBootstrapCommands") && !refused.contains("hunter2"), "{refused}");
    let same = plan_between(EXAMPLE, EXAMPLE, "-o markdown");
    assert_eq!((same.code, &*same.stdout), (0, "**No changes.**\n"));
}
