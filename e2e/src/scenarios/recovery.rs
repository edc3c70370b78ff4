//! Short-lived certificates are renewed, and a snapshot outlives every control node.

use anyhow::{Result, ensure};
use keelson_local_stack::docker;
use serde_json::{Value, json};

use crate::{
    checks::{TIMEOUT, contains, eventually, same, step},
    client::Client,
    etcd::{check_members, control_containers},
    installation::{Installation, answer, on_node},
    manifest::Manifest,
    progress::{apply_and_follow, follow},
};

/// When the certificates that the API server and etcd serve expire, in seconds since 1970.
const EXPIRIES: &str = r#"for port in 6443 2379; do
    date +%s -d "$({ openssl s_client -connect 127.0.0.1:$port </dev/null 2>/dev/null || true; } | openssl x509 -noout -enddate | cut -d = -f 2)"
done"#;

pub async fn run(keelson: &Installation) -> Result<()> {
    let (manifest, secret) = Manifest::example()?;
    let mut manifest = manifest.with_workers(1);
    manifest.cluster()["certificateLifetime"] = json!("10m");
    manifest.cluster()["etcdSnapshots"] = json!({"every": "1m", "keep": 2});
    keelson.up(Some(&format!("{secret}\n---\n{}", manifest.0))).await?;
    let client = Client::new(keelson);
    client.during(renew(keelson, &mut manifest)).await?;

    step("three control nodes take a snapshot");
    manifest.control()["count"] = json!(3);
    client.during(apply_and_follow(keelson, &manifest)).await?;
    let before = client.acknowledged();
    let snapshot = keelson.keelson(&["etcd", "snapshot", "local"]).text().await?;
    keelson.cluster().await?.run(&["create", "configmap", "later"]).await?;

    step("all of them are destroyed, and a restore brings the objects back");
    docker::command(["rm", "--force", "--volumes"]).args(control_containers(keelson).await?).text().await?;
    contains(
        &answer(keelson.keelson(&["etcd", "restore", "local", &snapshot])).await?.text,
        &["loses every change", "--yes"],
    )?;
    let newcomer = Client::new(keelson).numbering_from(1_000_000);
    newcomer.during(restore(keelson, &snapshot)).await?;
    client.check_kept(&before).await?;
    newcomer.check_kept(&newcomer.acknowledged()).await?;
    same("whether a write after the snapshot is there", client.stored().await?.contains("later"), false)?;
    check_members(keelson, 3).await?;
    let cluster = keelson.cluster().await?;
    let [control, worker, ..] = cluster.ready_nodes::<4>().await?;
    cluster.check_traffic(&control, &worker).await?;

    step("the snapshots outlast the cluster, until they are purged");
    keelson.kubectl(&["delete", "inputmanifest/local", "--timeout=5m"]).text().await?;
    contains(&keelson.keelson(&["etcd", "list", "local"]).text().await?, &[&snapshot])?;
    keelson.keelson(&["etcd", "purge", "local", "--yes"]).text().await?;
    same("the objects in the bucket", keelson.bucket().await?.keys("").await?.len(), 0)
}

pub async fn restore(keelson: &Installation, snapshot: &str) -> Result<()> {
    keelson.keelson(&["etcd", "restore", "local", snapshot, "--yes"]).deadline(3 * TIMEOUT).text().await?;
    follow(keelson, |cluster| cluster["state"] == "DONE").await
}

async fn renew(keelson: &Installation, manifest: &mut Manifest) -> Result<()> {
    let control = control_containers(keelson).await?.swap_remove(0);
    let served = async || {
        let expiries = on_node(&control, EXPIRIES).await?.lines().map(str::parse).collect::<Result<Vec<i64>, _>>()?;
        anyhow::Ok((expiries, keelson.output("kubeconfig").await?))
    };
    let is_renewed = |old: &(Vec<i64>, String), new: &(Vec<i64>, String)| {
        old.1 != new.1 && old.0.iter().zip(&new.0).all(|(old, new)| new > old)
    };
    step("certificates of ten minutes are renewed on demand, and served");
    let first = served().await?;
    ensure!(
        first.0.iter().all(|expiry| *expiry <= jiff::Timestamp::now().as_second() + 600),
        "they last longer: {:?}",
        first.0
    );
    keelson.keelson(&["certificates", "renew", "local"]).text().await?;
    let second = served().await?;
    ensure!(is_renewed(&first, &second), "they were not renewed");

    step("and again after five minutes, with no request; meanwhile snapshots are taken and dropped");
    tokio::time::sleep(TIMEOUT / 2).await;
    eventually("they are renewed", async || same("renewed", is_renewed(&second, &served().await?), true)).await?;
    let listing: Value =
        serde_json::from_str(&keelson.keelson(&["etcd", "list", "local", "-o", "json"]).text().await?)?;
    same("the snapshots that are kept", listing["snapshots"].as_array().map(Vec::len), Some(2))?;
    manifest.cluster()["certificateLifetime"] = json!("365d");
    manifest.cluster()["etcdSnapshots"] = json!({"keep": 2});
    apply_and_follow(keelson, manifest).await?;
    let for_later_nodes =
        keelson.cluster().await?.run(&["get", "configmap/kubeadm-config", "-n=kube-system", "-o=yaml"]).await?;
    contains(&for_later_nodes, &[" certificateValidityPeriod: 31536000s"])?;
    let parts = async || keelson.bucket_objects(|key| key.contains("/etcd/")).await;
    eventually("the bucket holds no others", async || same("the snapshots' parts", parts().await?.len(), 2)).await
}
