//! What the bundled server must get over by itself.

use std::time::Duration;

use keelson_bucket::Bucket;
use keelson_testbed::S3Server;

use crate::open;

async fn until(what: &str, check: impl AsyncFn() -> bool) {
    let wait = async {
        while !check().await {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(3), wait).await.expect(what);
}

async fn holds(bucket: &Bucket, key: &str, body: &[u8]) -> bool {
    bucket.get(key).await.is_ok_and(|object| object.unwrap().body == body)
}

/// The object `kept` lies behind a deleted one, so a compaction moves it.
async fn with_objects(flags: &[&str]) -> (S3Server, Bucket) {
    let s3 = S3Server::start_with(flags).await.unwrap();
    let bucket = open(&s3, s3.secret_key());
    bucket.create_if_missing().await.unwrap();
    for key in ["gone", "kept"] {
        bucket.put_if(key, key.into(), None).await.unwrap().unwrap();
    }
    bucket.delete("gone").await.unwrap();
    // SeaweedFS deletes in the background. An entry of its index that ends with the size -1 takes another one back.
    let living =
        "od -An -v -w16 -tx4 /data/.seaweedfs.links/*_1.idx | awk '{ n += /ffffffff$/ ? -1 : 1 } END { print n + 0 }'";
    s3.exec(&format!("until (($({living}) == 1)); do sleep 0.2; done")).await.unwrap();
    (s3, bucket)
}

#[tokio::test]
async fn files_that_seaweedfs_deletes_after_an_io_error_come_back() {
    let (s3, _) = with_objects(&[]).await;
    s3.exec("cd /data/.seaweedfs; rm ./*_1.*; until ls ./*_1.dat; do sleep 0.2; done").await.unwrap();
    let s3 = s3.succeed().await.unwrap();
    s3.await_health().await.unwrap();
    assert!(holds(&open(&s3, s3.secret_key()), "kept", b"kept").await);
}

#[tokio::test]
async fn a_kill_between_the_renames_of_a_compaction_loses_nothing() {
    let (s3, _) = with_objects(&[]).await;
    let half = r#"cd /data/.seaweedfs; volume=$(basename ./*_1.dat .dat)
        weed compact -dir=. -collection="${volume%_1}" -volumeId=1 -method=index; mv "$volume".{cpd,dat}"#;
    s3.exec(half).await.unwrap();
    let s3 = s3.succeed().await.unwrap();
    s3.await_health().await.unwrap();
    assert!(holds(&open(&s3, s3.secret_key()), "kept", b"kept").await);
}

#[tokio::test]
async fn half_a_write_is_cleared_out_by_the_second_start() {
    let (mut s3, bucket) = with_objects(&[]).await;
    bucket.put_if("last", "last".into(), None).await.unwrap().unwrap();
    s3.exec("printf 'half a write' | tee -a /data/.seaweedfs/*_1.dat").await.unwrap();
    for frozen in ["1", "0"] {
        s3 = s3.succeed().await.unwrap();
        s3.await_health().await.unwrap();
        assert!(holds(&open(&s3, s3.secret_key()), "last", b"last").await);
        assert_eq!(s3.exec("find /data/.seaweedfs -name '*.sdx' | wc -l").await.unwrap(), frozen);
    }
}

#[tokio::test]
async fn a_full_volume_takes_writes_again_once_objects_are_deleted() {
    let (s3, bucket) = with_objects(&["--tmpfs=/data:size=300m,uid=10001"]).await;
    let mut noise = 1u64;
    let snapshot = Vec::from_iter((0..8 << 20).flat_map(|_| {
        noise = noise.wrapping_mul(6364136223846793005).wrapping_add(1);
        noise.to_le_bytes()
    }));
    let _refused_or_not = bucket.put_if("snapshot", snapshot, None).await;
    until("it is full", async || s3.exec("(($(df --output=avail -m /data | tail -1) < 256))").await.is_ok()).await;
    let write = async || bucket.delete("probe").await.is_ok() && bucket.put_if("probe", "x".into(), None).await.is_ok();
    until("writes are refused", async || !write().await && holds(&bucket, "kept", b"kept").await).await;

    until("the snapshot is deleted", async || bucket.delete("snapshot").await.is_ok()).await;
    until("writes are taken", write).await;
    assert!(holds(&bucket, "kept", b"kept").await);
}

/// A filer that is redirected may lose its subscription to the volumes, and then frees no room.
#[tokio::test]
async fn the_filer_connects_to_the_master_only_once() {
    let s3 = S3Server::start().await.unwrap();
    let container = s3.exec("cat /etc/hostname").await.unwrap();
    let log = std::process::Command::new("docker").args(["logs", &container]).output().unwrap().stderr;
    assert_eq!(String::from_utf8_lossy(&log).matches("+ client .filer").count(), 1);
}
