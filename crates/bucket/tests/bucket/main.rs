//! The bucket on real MinIO. The tests of terraformer cover its ordinary use.
#![cfg(test)]

use keelson_bucket::Bucket;
use keelson_settings::Settings;
use keelson_testbed::Minio;

fn open(minio: &Minio, secret_key: &str) -> Bucket {
    let pairs = [
        ("BUCKET_URL", &*minio.url()),
        ("AWS_ACCESS_KEY_ID", minio.access_key()),
        ("AWS_SECRET_ACCESS_KEY", secret_key),
    ];
    Bucket::new(&keelson_settings::Bucket::from_pairs(&pairs).unwrap())
}

#[tokio::test]
async fn a_write_that_expects_no_object_or_an_older_one_changes_nothing() {
    let minio = Minio::start().await.unwrap();
    let bucket = open(&minio, minio.secret_key());
    bucket.create_if_missing().await.unwrap();

    let first = bucket.put_if("key", "first".into(), None).await.unwrap().unwrap();
    let second = bucket.put_if("key", "second".into(), Some(&first)).await.unwrap().unwrap();
    for expected in [None, Some(&first)] {
        assert_eq!(bucket.put_if("key", "late".into(), expected).await.unwrap(), None);
    }

    let stored = bucket.get("key").await.unwrap().unwrap();
    assert_eq!((stored.body, stored.etag), ("second".into(), second));
}

#[tokio::test]
async fn a_read_that_fails_is_never_taken_for_a_missing_object() {
    let minio = Minio::start().await.unwrap();
    let bucket = open(&minio, minio.secret_key());
    let no_bucket = bucket.get("key").await.err().unwrap().to_string();
    assert!(no_bucket.contains("HTTP 404") && no_bucket.contains("BUCKET_NAME"), "{no_bucket}");

    bucket.create_if_missing().await.unwrap();
    assert!(bucket.get("key").await.unwrap().is_none());

    let refused = open(&minio, "planted-wrong-key").get("key").await.err().unwrap().to_string();
    assert!(refused.contains("HTTP 403") && !refused.contains("planted"), "{refused}");
}
