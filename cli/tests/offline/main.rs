//! The commands that need no cluster, run as a user runs them.
#![cfg(test)]

mod consent;
mod fields;
mod folders;
mod plans;

use std::{fs, process::Command};

use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../../../examples/local.yaml");

const MIRRORS: &str =
    "KEELSON_REGISTRY_OVERRIDE='{dl.k8s.io: \"http://files.test/k8s\", DEFAULT_REGISTRY: images.test}'
KEELSON_REGISTRY_BASE_PATH=platform";

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

/// Runs in a folder where `old.yaml` is the example, and `new.yaml` and standard input are `new`.
fn keelson(arguments: &str, new: &str) -> Run {
    keelson_beside(EXAMPLE, new, arguments)
}

fn plan_between(old: &str, new: &str, flags: &str) -> Run {
    keelson_beside(old, new, &format!("plan -f new.yaml --from old.yaml {flags}"))
}

fn keelson_beside(old: &str, new: &str, arguments: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old.yaml"), old).unwrap();
    fs::write(folder.path().join("new.yaml"), new).unwrap();
    fs::write(folder.path().join(".env"), MIRRORS).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_keelson"))
        .args(arguments.split(' '))
        .current_dir(&folder)
        .env_clear()
        .env("HOME", folder.path())
        .stdin(fs::File::open(folder.path().join("new.yaml")).unwrap())
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().unwrap(), stdout, stderr }
}

fn shrunk() -> String {
    EXAMPLE.replace("count: 2", "count: 1")
}

#[test]
fn the_example_is_valid_without_a_warning() {
    let run = keelson("validate -f new.yaml", EXAMPLE);
    assert_eq!((run.code, &*run.stdout, &*run.stderr), (0, "new.yaml is valid\n", ""));
}

#[test]
fn every_error_is_shown_with_its_line_and_remedy() {
    let run = keelson("validate -f -", &EXAMPLE.replace("count: 2", "cuont: 2").replace("1.34.3", "1.20.1"));
    assert_eq!((run.code, &*run.stdout), (1, "<stdin> is not valid: 2 errors\n"));
    insta::assert_snapshot!(run.stderr);
}

#[test]
fn a_warning_goes_to_standard_error_and_can_be_denied() {
    let even = EXAMPLE.replace("count: 1", "count: 2");
    let run = keelson("validate -f new.yaml", &even);
    assert!(run.code == 0 && run.stderr.contains("[even-etcd-members]"), "{}", run.stderr);
    let run = keelson("validate -f new.yaml --deny even-etcd-members -o json", &even);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!((run.code, json!([report["valid"], report["problems"][0]["severity"]])), (1, json!([false, "error"])));
}

#[test]
fn a_file_without_a_manifest_is_an_error() {
    for command in ["validate -f new.yaml", "plan -f new.yaml --from old.yaml", "up -f new.yaml"] {
        let run = keelson(command, "apiVersion: v1\nkind: Secret\n");
        assert!(run.code == 1 && run.stderr.contains("holds no InputManifest"), "{command}: {}", run.stderr);
    }
}

#[test]
fn endless_input_is_refused() {
    let run = keelson("validate -f /dev/zero", "");
    assert!(run.code == 1 && run.stderr.contains("larger than 1 MiB"), "{}", run.stderr);
}

#[test]
fn a_plan_marks_what_it_destroys() {
    let new = shrunk().replace("cell: local", "cell: local\n        labels: {team: web}");
    insta::assert_snapshot!(keelson("plan -f new.yaml --from old.yaml", &new).stdout);
    let plan: Value = serde_json::from_str(&keelson("plan -f - --from old.yaml -o json", &shrunk()).stdout).unwrap();
    let change = &plan["changes"][0];
    assert_eq!(
        json!([change["action"], change["object"], change["destructive"]]),
        json!(["destroy", "node/compute-???????-02", true])
    );
}

#[test]
fn the_detailed_exit_code_is_opentofus() {
    let code = |arguments: &str, new: &str| keelson(&format!("plan -f new.yaml {arguments}"), new).code;
    assert_eq!(code("--from old.yaml", &shrunk()), 0);
    assert_eq!(code("--from old.yaml --detailed-exitcode", EXAMPLE), 0);
    assert_eq!(code("--from old.yaml --detailed-exitcode", &shrunk()), 2);
    assert_eq!(code("--from /dev/null --detailed-exitcode", EXAMPLE), 2);
    assert_eq!(code("--from old.yaml --detailed-exitcode", ""), 2);
    assert_eq!(code("--from old.yaml --detailed-exitcode", &EXAMPLE.replace("77.0.0/24", "77.1.0/24")), 1);
    assert_eq!(code("--from old.yaml --detailed-exitcode --deny destructive-change", &shrunk()), 1);
    assert_eq!(code("--from old.yaml --detailed-exitcode --mistyped", EXAMPLE), 1);
}

#[test]
fn a_live_plan_without_a_cluster_points_to_the_offline_one() {
    let run = keelson("plan -f new.yaml", EXAMPLE);
    assert!(run.code == 1 && run.stderr.contains("--from OLD") && run.stderr.contains("KUBECONFIG"), "{}", run.stderr);
}

#[test]
fn a_starter_can_be_planned_and_never_overwrites_a_file() {
    let plan = keelson("plan -f - --from /dev/null", &keelson("init --provider docker", "").stdout);
    assert!(plan.stdout.ends_with("Plan: 4 to create, 0 to update, 0 to replace, 0 to destroy.\n"), "{}", plan.stderr);
    assert_eq!(keelson("init --provider docker --out old.yaml", "").code, 1);
}

#[test]
fn completions_know_the_commands() {
    assert!(keelson("completions bash", "").stdout.contains("--detailed-exitcode"));
}

#[test]
fn a_service_with_bad_settings_stops_before_it_connects() {
    let run = keelson("serve manager", "");
    assert!(run.code == 1 && run.stderr.contains("KEELSON_SEALING_KEY") && run.stdout.is_empty(), "{}", run.stderr);
}

#[test]
fn an_impossible_update_is_shown_at_its_line() {
    let run = keelson("plan -f new.yaml --from old.yaml", &EXAMPLE.replace("77.0.0/24", "77.1.0/24"));
    assert!(run.stderr.contains("46 |         network: 10.77.1.0/24"), "{}", run.stderr);
}

#[test]
fn what_can_never_work_is_refused_and_a_password_is_never_echoed() {
    let starter = keelson("init --provider static", "").stdout;
    let hosts = starter.replacen("endpoint: REPLACE", "endpoint: 192.0.2.1", 1).replace("REPLACE", "own");
    let cases = [
        (hosts.replace("192.0.2.1", "10.77.0.9"), "the host 10.77.0.9 is in it"),
        (hosts.replace("# taints: [{ key: dedicated", "taints: [{ key: keelson.io/uninitialized"), "use another key"),
        (
            hosts.replace("cni: mesh", "installationProxy: {mode: 'on', endpoint: 'http://u:plan ted@proxy'}"),
            "...@proxy",
        ),
    ];
    for (text, cause) in cases {
        let run = keelson("validate -f new.yaml", &text);
        assert!(run.code == 1 && run.stderr.contains(cause) && !run.stderr.contains("plan ted"), "{}", run.stderr);
    }
}

#[test]
fn a_closed_pipe_does_not_hide_a_denied_plan() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/local.yaml");
    let mut plan = Command::new(env!("CARGO_BIN_EXE_keelson"));
    plan.args(["plan", "-f", "/dev/null", "--from", example, "--deny", "destructive-change"]).stdout(writer);
    assert_eq!(plan.output().unwrap().status.code(), Some(1));
}

#[test]
fn artifacts_are_listed_for_each_processor_and_after_the_overrides() {
    let sources = |arguments: &str, name: &str| -> Vec<String> {
        let listing: Value = serde_json::from_str(&keelson(arguments, EXAMPLE).stdout).unwrap();
        let named = listing["artifacts"].as_array().unwrap().iter().filter(|artifact| artifact["name"] == name);
        named.map(|artifact| artifact["source"].as_str().unwrap().to_owned()).collect()
    };
    let kubelet = "http://files.test/k8s/release/v1.34.3/bin/linux/arm64/kubelet";
    assert_eq!(sources("artifacts -f - --arch arm64 -o json", "kubelet"), [kubelet, &format!("{kubelet}.sha256")]);
    assert_eq!(sources("artifacts -f - -o json", "kubelet").len(), 4);
    assert!(sources("artifacts -f - -o json", "manager")[0].starts_with("images.test/platform/manager:"));
}

#[test]
fn each_providers_example_is_valid_and_renders() {
    let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/providers")).unwrap();
    let pages: Vec<String> = pages.map(|page| fs::read_to_string(page.unwrap().path()).unwrap()).collect();
    assert_eq!(pages.len(), keelson_providers::ProviderType::all().count());
    for page in pages {
        let example = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
        let run = keelson("validate -f new.yaml --deny no-effect", example);
        assert_eq!(run.code, 0, "{}", run.stderr);
        let run = keelson("render -f new.yaml --out roots", example);
        assert!(run.code == 0 && run.stdout.starts_with("roots/"), "{example}{}", run.stderr);
    }
}

/// The files that `keelson render` writes, by their paths.
fn rendered(options: &str, manifest: &str) -> std::collections::BTreeMap<String, String> {
    let out = tempfile::tempdir().unwrap();
    let run = keelson(format!("render -f new.yaml --out {} {options}", out.path().display()).trim_end(), manifest);
    assert_eq!(run.code, 0, "{}", run.stderr);
    let files = run.stdout.lines().flat_map(|root| fs::read_dir(root).unwrap()).map(|file| file.unwrap().path());
    files
        .map(|path| (path.strip_prefix(&out).unwrap().display().to_string(), fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn render_gives_the_same_files_each_time() {
    let page = include_str!("../../../docs/providers/aws.md");
    let example = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(rendered("", example), rendered("", example));
}

#[test]
fn templates_with_their_own_versions_give_a_module_for_the_network_and_one_for_each_pool() {
    let options = concat!("--templates ", env!("CARGO_MANIFEST_DIR"), "/../examples/templates-0.16");
    let files = rendered(options, include_str!("../../../examples/local.yaml"));
    let settings = Vec::from_iter(files.iter().filter(|(path, _)| path.ends_with("terraform.tf.json")));
    assert_eq!(settings.len(), 3, "{:?}", files.keys());
    assert!(settings.iter().all(|(_, text)| text.contains("~> 4.2")));
    assert_eq!(files.values().filter(|text| text.contains("volume_name    = \"known-after-apply\"")).count(), 2);
}

#[test]
fn the_optional_fields_of_a_pool_reach_tofu() {
    let variables = |page: &str, after: &str, more: &str| {
        let example = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
        let out = tempfile::tempdir().unwrap();
        let manifest = example.replace(after, &format!("{after}\n        {more}"));
        let run = keelson(&format!("render -f new.yaml --out {}", out.path().display()), &manifest);
        let read = |root| fs::read(format!("{root}/terraform.tfvars.json")).unwrap();
        let roots: Vec<Value> = run.stdout.lines().map(|root| serde_json::from_slice(&read(root)).unwrap()).collect();
        let mut pools = roots.iter().filter_map(|root| root["pools"].as_object()).flatten();
        pools.find(|(id, _)| id.starts_with("compute-")).expect(&run.stderr).1.clone()
    };
    let sized =
        "spot: true\n        machineSpec: {cpuCount: 6, memory: 24, nvidiaGpuCount: 2, nvidiaGpuType: nvidia-tesla-t4}";
    let pool = variables(include_str!("../../../docs/providers/gcp.md"), "storageDiskSize: 50", sized);
    assert_eq!(
        json!(
            ["zone", "data_disk_gb", "spot", "cpu_count", "memory_gb", "gpu_count", "gpu_type"].map(|name| &pool[name])
        ),
        json!(["europe-west1-c", 50, true, null, null, 2, "nvidia-tesla-t4"])
    );
    let pool = variables(include_str!("../../../docs/providers/openstack.md"), "storageDiskSize: 100", "");
    assert_eq!((&pool["external_network"], &pool["spot"]), (&json!("public"), &json!(false)));
}

#[test]
fn a_checkout_of_templates_is_rendered_into_the_contracts_files() {
    let out = tempfile::tempdir().unwrap();
    let templates = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/templates");
    let run = keelson(&format!("render -f old.yaml --out {} --templates {templates}", out.path().display()), "");
    assert_eq!(run.code, 0, "{}", run.stderr);
    let files = fs::read_dir(run.stdout.trim()).unwrap().map(|file| file.unwrap().path());
    let text: String =
        files.map(|file| format!("{}\n{}", file.display(), fs::read_to_string(&file).unwrap())).collect();
    assert_eq!(text.matches("resource \"docker_container\"").count(), 3);
    assert!(text.contains("-docker-nodes-") && text.contains("/control-") && !text.contains("docker.sock"), "{text}");
}

#[test]
fn a_plan_takes_a_minor_that_has_lost_support_only_where_it_is_in_force() {
    let old = tempfile::NamedTempFile::new().unwrap();
    fs::write(&old, EXAMPLE.replace("1.34.3", "1.20.1")).unwrap();
    let plan = |from: &str| keelson(&format!("plan -f new.yaml --from {from}"), &shrunk().replace("1.34.3", "1.20.1"));
    let run = plan(old.path().to_str().unwrap());
    assert!(run.code == 0 && run.stdout.contains("1 to destroy"), "{}{}", run.stdout, run.stderr);
    let run = plan("/dev/null");
    assert!(run.code == 1 && run.stderr.contains("1.20 is not supported"), "{}", run.stderr);
}
