//! No credential shows anywhere that it should not, with every log and trace turned up.

mod free_text;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::StreamExt;
use keelson_local_stack::{SERVICES, docker};
use keelson_testbed::Node as Host;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    checks::{contains, eventually, same, step},
    collector::Collector,
    installation::{Installation, answer},
    manifest::Manifest,
};

/// The provider's error quotes this path, so only scrubbing keeps it out of the status.
const WRONG_ENGINE: &str = "unix:///tmp/marker-7f3a9c51.sock";
const CLOUD_TOKEN: &str = "marker0b64e2d9marker0b64e2d9marker0b64e2d9marker0b64e2d9marker0b";

pub async fn run(keelson: &Installation) -> Result<()> {
    let collector = start_observed(keelson).await?;
    let messages = record_nats(keelson).await?;

    step("a cluster is built on a dynamic and a static node, after a credential that fails");
    let key = keelson_pki::ssh_key()?;
    let host = Host::start(&key.public, Some(&keelson.stack.nodes_network())).await?;
    let secret = |name: &str, data: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    let reference = |name: &str| json!({"name": name, "namespace": "claudie"});
    keelson.apply(&secret("host", json!({"privatekey": key.private}))).await?;
    keelson.apply(&secret("cloud", json!({"credentials": CLOUD_TOKEN}))).await?;
    keelson.apply(&secret("docker", json!({"host": WRONG_ENGINE}))).await?;
    let (manifest, engine) = Manifest::example()?;
    let mut manifest = manifest.with_workers(0);
    let cloud = json!({"name": "cloud", "providerType": "hetzner", "secretRef": reference("cloud")});
    manifest.0["spec"]["providers"].as_array_mut().context("the example has no providers")?.push(cloud);
    free_text::plant(keelson, &mut manifest).await?;
    keelson.apply(&manifest.0).await?;
    let failure = eventually("the provider fails", async || {
        let status = keelson.status().await?.to_string();
        contains(&status, &["provision failed", "[secret]"]).map(|()| status)
    });
    let failure = failure.await?;
    keelson.apply(&engine).await?;
    keelson.wait_until_ready().await?;
    let node = json!({"endpoint": host.address(), "secretRef": reference("host")});
    manifest.0["spec"]["nodePools"]["static"] = json!([{"name": "rack", "nodeProfile": "container", "nodes": [node]}]);
    manifest.static_pool(0)["preBootstrapCommands"] = free_text::commands("static");
    manifest.compute()["count"] = json!(1);
    manifest.cluster()["pools"]["compute"] = json!(["compute", "rack"]);
    keelson.apply_and_wait(&manifest).await?;

    step("one trace follows the last edit from the operator into the steps of all four workers");
    let trace_id = eventually("the trace is complete", async || check_trace(&collector).await).await?;
    let logs = service_logs(keelson).await?;
    let line = logs
        .lines()
        .find(|line| line.contains(&trace_id) && line.contains("keelson_worker"))
        .context("no worker's log has the trace id")?;
    let span = serde_json::from_str::<Value>(line)?["span"].take();
    ensure!(
        span["cluster"] == "claudie/local/local" && span["task"].is_string(),
        "the log line lacks its cluster or task: {line}"
    );

    step("the gauges count the cluster");
    let gauges = [
        "keelson_nodes{stage=\"Ready\"} 3",
        "keelson_clusters{state=\"ready\"} 1",
        "keelson_queue_depth{worker=\"kuber\"} 0",
        "keelson_ready 1",
        "{certificate=\"control-plane\"}",
        "{certificate=\"service\"}",
    ];
    eventually("the census has seen it", async || contains(&keelson.metrics("manager").await?, &gauges)).await?;

    step("a command and a Bundle fail, and a plan notices an edit of each withheld field");
    let failure = failure + &free_text::provoke_errors(keelson, &manifest).await?;
    let plans = free_text::plan_edits(keelson, &manifest).await?;
    free_text::check_stored(keelson).await?;
    free_text::add_managed_cluster(keelson).await?;

    step("no secret is in logs, events, status, metrics, traces, NATS, MongoDB, the bucket, the report or a plan");
    let mut markers = generated_secrets(keelson, &host).await?;
    markers.extend([free_text::MARKER, "marker-7f3a9c51", CLOUD_TOKEN, "docker.sock", "PRIVATE KEY"].map(String::from));
    markers.extend(pem_lines(key.private.expose()));
    let metrics = futures::future::try_join_all(SERVICES.map(|service| keelson.metrics(service))).await?.concat();
    let places = [
        ("the logs", service_logs(keelson).await?, "DEBUG"),
        ("the events", keelson.events().await?, "[secret]"),
        ("the status", failure + &keelson.status().await?.to_string(), "rack-01"),
        ("keelson logs", keelson.keelson(&["logs", "local"]).text().await?, "kubeadm join"),
        ("the metrics", metrics, "keelson_task_duration_seconds"),
        ("the traces", collector.spans().await.into_iter().map(|span| span.text).collect(), "tofu apply"),
        ("NATS", messages.lock().await.clone(), "This node has joined"),
        ("MongoDB", format!("{:?}", keelson.records().await?), "claudie/local/local"),
        ("the bucket", keelson.bucket_objects(|_| true).await?.concat(), "encrypted_data"),
        ("the report", free_text::reports(keelson).await?, "@127.0.0.1:9"),
        ("the plans", plans, "bundle/app"),
    ];
    for (place, text, witness) in places {
        ensure!(text.contains(witness), "{place} must hold {witness:?}, or the search proves nothing");
        for (number, marker) in markers.iter().enumerate() {
            let found =
                text.lines().find(|line| line.contains(marker) || line.contains(&BASE64_STANDARD.encode(marker)));
            ensure!(found.is_none(), "secret {number} is in {place}: {:.600}", found.unwrap_or_default());
        }
    }

    step("an author who may not read a Secret cannot name it");
    refuse_stranger(keelson, &manifest).await?;

    step("the sealing key is rotated, and the cluster can still be changed");
    rotate_sealing_key(keelson).await?;
    keelson.apply_and_wait(&manifest.with_workers(0)).await?;
    keelson.cluster().await?.ready_nodes::<2>().await.map(drop)
}

async fn start_observed(keelson: &Installation) -> Result<Collector> {
    keelson.up(None).await?;
    let collector = Collector::beside(keelson).await?;
    let settings = format!("GOLANG_LOG=trace\nKEELSON_LOG_FORMAT=json\n{}\n", collector.setting);
    std::fs::write(keelson.folder.path().join(".env"), settings)?;
    keelson.up(None).await.map(|_| collector)
}

/// A work queue keeps nothing that was acknowledged, so every message is caught as it passes.
async fn record_nats(keelson: &Installation) -> Result<Arc<Mutex<String>>> {
    let (address, login) =
        (keelson.stack.published("nats", 4222).await?.to_string(), keelson.stack.credentials()?.nats);
    ensure!(async_nats::connect(&address).await.is_err(), "NATS must refuse a client without the password");
    let options =
        async_nats::ConnectOptions::with_user_and_password(login.user.into(), login.password.expose_secret().into());
    let mut messages = options.connect(&address).await?.subscribe(">").await?;
    let seen = Arc::<Mutex<String>>::default();
    let record = Arc::clone(&seen);
    tokio::spawn(async move {
        while let Some(message) = messages.next().await {
            *record.lock().await += &format!("{:?} {}\n", message.headers, String::from_utf8_lossy(&message.payload));
        }
    });
    Ok(seen)
}

async fn check_trace(collector: &Collector) -> Result<String> {
    let spans = collector.spans().await;
    let change = spans
        .iter()
        .rfind(|span| span.name == "change" && span.service == "operator")
        .context("the operator sent no span")?;
    let expected = [
        ("manager", "submit"),
        ("manager", "ticket"),
        ("terraformer", "tofu apply"),
        ("ansibler", "configure WireGuard"),
        ("kube-eleven", "run kubeadm join"),
        ("kuber", "task"),
    ];
    for (service, name) in expected {
        let found =
            spans.iter().any(|span| span.trace_id == change.trace_id && span.name == name && span.service == service);
        ensure!(found, "the trace has no span {name:?} from {service}");
    }
    Ok(change.trace_id.clone())
}

async fn service_logs(keelson: &Installation) -> Result<String> {
    let mut logs = String::new();
    for service in SERVICES {
        logs += &answer(docker::command(["logs", &keelson.stack.container(service).await?])).await?.text;
    }
    Ok(logs)
}

/// The lines that differ between any two keys.
fn pem_lines(pem: &str) -> impl Iterator<Item = String> {
    pem.lines().filter(|line| line.len() == 64).skip(1).map(String::from)
}

/// What Keelson made itself: passwords, the sealing key, and the cluster's keys and token.
async fn generated_secrets(keelson: &Installation, worker: &Host) -> Result<Vec<String>> {
    let stack = keelson.stack.credentials()?;
    let passwords = [&stack.mongodb.password, &stack.bucket_secret_key, &stack.nats.password, &stack.sealing_key];
    let mut secrets: Vec<String> = passwords.map(|password| password.expose_secret().to_owned()).into();
    let metadata: Value = serde_json::from_str(&keelson.output("metadata").await?)?;
    for pool in metadata["dynamic_nodepools"].as_object().into_iter().flat_map(|pools| pools.values()) {
        secrets.extend(pem_lines(pool["nodepool_private_key"].as_str().unwrap_or_default()));
    }
    let control =
        keelson.status().await?["clusters"]["local"]["nodes"][0]["name"].as_str().unwrap_or_default().to_owned();
    let authorities = keelson
        .keelson(&["ssh", &control, "cd /etc/kubernetes/pki; cat ca.key sa.key etcd/ca.key front-proxy-ca.key"])
        .text()
        .await?;
    secrets.extend(authorities.split("-----END").flat_map(pem_lines));
    secrets.push(worker.exec("cat /etc/wireguard/privatekey").await?);
    secrets.push(worker.exec("grep -oP 'tlsBootstrapToken.*[.]\\K[a-z0-9]{16}' /var/lib/keelson/kubeadm.yaml").await?);
    Ok(secrets)
}

async fn refuse_stranger(keelson: &Installation, manifest: &Manifest) -> Result<()> {
    let grant = async |role: &str, rule: &[&str]| {
        keelson.kubectl(&["create", "role", role]).args(rule).text().await?;
        keelson.kubectl(&["create", "rolebinding", role, "--role", role, "--user=author"]).text().await
    };
    let edit = manifest.clone().with_workers(2).0.to_string();
    let apply =
        async || answer(keelson.kubectl(&["apply", "--as=author", "--dry-run=server", "-f", "-"]).input(&*edit)).await;
    grant("manifests", &["--verb=get,patch", "--resource=inputmanifests,templategitreferences"]).await?;
    grant("some-secrets", &["--verb=get", "--resource=secrets", "--resource-name=docker", "--resource-name=host"])
        .await?;
    let refusal =
        ["denied the request: \nspec.providers[1].secretRef = claudie/cloud: author may not read this Secret"];
    eventually("the webhook refuses the one Secret", async || contains(&apply().await?.text, &refusal)).await?;
    grant("all-secrets", &["--verb=get", "--resource=secrets"]).await?;
    eventually("the webhook admits the author", async || same("the exit code", apply().await?.code, Some(0))).await
}

async fn rotate_sealing_key(keelson: &Installation) -> Result<()> {
    let (old, new) = (keelson.stack.credentials()?.sealing_key, keelson_pki::random_hex(32)?);
    let file = keelson.folder.path().join(".keelson/credentials.json");
    let original = std::fs::read_to_string(&file)?;
    let restart_with = async |keys: &str| {
        std::fs::write(&file, original.replace(old.expose_secret(), keys))?;
        keelson.up(None).await
    };
    restart_with(&format!("{new},{}", old.expose_secret())).await?;
    eventually("both clusters and the Bundle are sealed anew", async || {
        let logs = service_logs(keelson).await?;
        let is_sealed = |cluster| logs.lines().any(|line| line.contains(cluster) && line.contains("now sealed with"));
        ensure!(is_sealed("claudie/local/local") && is_sealed("claudie/managed/web"), "the log does not say so");
        // The operator submits a Bundle apart from the manifests, and its login is sealed inside its record.
        let documents = keelson.records().await?;
        let bundle = documents.first().context("MongoDB has no record")?;
        let key = bundle.get_document("sealed")?.get_str("key")?;
        same("the key of the Bundle's login", keelson.unseal(bundle)?["login"]["key"].as_str(), Some(key))
    })
    .await?;
    restart_with(&new).await.map(drop)
}
