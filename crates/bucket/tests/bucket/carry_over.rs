//! The bundled server takes over a volume that MinIO wrote.

use std::collections::BTreeMap;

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
    let has_begun = "until [[ -d /data/.minio && $(du --summarize --bytes /data/.seaweedfs/*_*.idx 2>/dev/null) == [1-9]* ]]; do sleep 0.05; done";
    interrupted.exec(has_begun).await.unwrap();
    // Going back must fail, since MinIO would say that some states do not exist.
    let going_back =
        "MINIO_UPDATE=off timeout 20 minio server --address=127.0.0.1:9002 /data >/dev/null 2>&1 || echo $?";
    let s3 = interrupted.succeed().await.unwrap();
    assert_eq!(s3.exec("ls -d /data/.minio").await.ok().as_deref(), Some("/data/.minio"), "the kill came too late");
    assert_eq!(s3.exec(going_back).await.unwrap(), "1");
    s3.await_health().await.unwrap();

    let bucket = open(&s3, s3.secret_key());
    assert_eq!(bucket.keys("").await.unwrap(), Vec::from_iter(objects.keys().cloned()));
    for (key, body) in &objects {
        let stored = bucket.get(key).await.unwrap().unwrap();
        assert!(stored.body == *body && stored.etag == etags[key], "{key} has changed");
    }
}
