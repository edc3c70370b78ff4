//! The bundled server takes over a volume that MinIO wrote.

use std::{collections::BTreeMap, time::Duration};

use keelson_testbed::S3Server;

use crate::open;

#[tokio::test]
async fn every_object_is_carried_over_though_the_first_attempt_is_killed() {
    let mut objects = BTreeMap::from_iter((0..300).map(|n| (format!("claudie/m/c{n}/state"), vec![n as u8; n * 10])));
    objects.insert(
        "claudie/m/c1/etcd/2026-01-01T00:00:00Z +%é".into(),
        Vec::from_iter((0..20 << 20).map(|n| (n % 251) as u8)),
    );
    let minio = S3Server::start_minio().await.unwrap();
    let bucket = open(&minio, minio.secret_key());
    bucket.create_if_missing().await.unwrap();
    let mut etags = BTreeMap::new();
    for (key, body) in &objects {
        etags.insert(key, bucket.put_if(key, body.clone(), None).await.unwrap().unwrap());
    }

    let interrupted = minio.succeed().await.unwrap();
    let count_left = async || interrupted.exec("find /data/* -name xl.meta 2>/dev/null | wc -l || true").await.unwrap();
    while count_left().await == objects.len().to_string() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let s3 = interrupted.succeed().await.unwrap();
    assert_eq!(s3.exec("stat --format=%F /data/.minio.sys").await.unwrap(), "directory", "the kill came too late");
    s3.await_health().await.unwrap();

    let bucket = open(&s3, s3.secret_key());
    assert_eq!(bucket.keys("").await.unwrap(), Vec::from_iter(objects.keys().cloned()));
    for (key, body) in &objects {
        let stored = bucket.get(key).await.unwrap().unwrap();
        assert!(stored.body == *body && stored.etag == etags[key], "{key} has changed");
    }

    // Going back must fail, since MinIO would say that there are no states.
    let refusal =
        s3.exec("MINIO_UPDATE=off timeout 20 minio server --address=127.0.0.1:9001 /data 2>&1 || echo ended with $?");
    assert!(refusal.await.unwrap().ends_with("ended with 1"));
}
