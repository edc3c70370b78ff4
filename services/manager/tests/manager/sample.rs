//! The manifest that the tests submit. Nothing ever connects to its machines.

use keelson_manifest::SecretRef;
use keelson_model::{
    Secret,
    names::{ClusterKey, ManifestKey},
    state::{Credential, Submission},
};
use serde_json::{Value, json};

pub const ENGINE: &str = "planted-engine-address";
pub const HOST_KEY: &str = "planted-key-of-the-static-host";
pub const HOST_ENDPOINT: &str = "192.0.2.200";

pub fn cluster() -> ClusterKey {
    ManifestKey { namespace: "team".into(), name: "shop".into() }.cluster("prod")
}

/// One control node and `workers` more, all in one stack, so the first task is the only one.
pub fn spec(workers: i64) -> Value {
    let pool = |name: &str, count: i64| {
        json!({
            "name": name,
            "providerSpec": {"name": "docker", "region": "local"},
            "serverType": "container",
            "image": "node",
            "count": count,
        })
    };
    json!({
        "providers": [{"name": "docker", "providerType": "docker", "secretRef": {"name": "engine", "namespace": "team"}}],
        "nodePools": {"dynamic": [pool("control", 1), pool("compute", workers)]},
        "kubernetes": {"clusters": [{
            "name": "prod",
            "version": "1.34.3",
            "network": "192.168.77.0/24",
            "pools": {"control": ["control"], "compute": ["compute"]},
        }]},
    })
}

pub fn submission(generation: i64, spec: Value) -> Submission {
    Submission {
        manifest: cluster().manifest,
        uid: "first".into(),
        generation,
        spec: Some(spec),
        deleting: false,
        cascaded: false,
        consents: Default::default(),
        read_after: None,
        credentials: vec![engine(ENGINE)],
        templates: Vec::new(),
        requests: Default::default(),
        evidence: Default::default(),
    }
}

pub fn first() -> Submission {
    submission(1, spec(1))
}

/// As `first`, with the static pool `rack` of one host.
pub fn hybrid() -> Submission {
    let mut spec = spec(1);
    let host = json!({"endpoint": HOST_ENDPOINT, "secretRef": {"name": "rack", "namespace": "team"}});
    spec["nodePools"]["static"] = json!([{"name": "rack", "nodeProfile": "container", "nodes": [host]}]);
    spec["kubernetes"]["clusters"][0]["pools"]["compute"] = json!(["compute", "rack"]);
    Submission { credentials: vec![engine(ENGINE), credential("rack", "privatekey", HOST_KEY)], ..submission(1, spec) }
}

/// The cluster is on GKE instead, with one pool.
pub fn managed(generation: i64, pool: &str) -> Submission {
    let spec = json!({
        "providers": [{"name": "gcp", "providerType": "gcp", "secretRef": {"name": "gcp", "namespace": "team"}}],
        "managedClusters": [{
            "name": "prod", "type": "gke", "provider": "gcp", "version": "1.34", "location": {"region": "europe-west1"},
            "network": {"name": "net", "subnet": "sub"}, "pools": [{"name": pool, "count": 1}],
        }],
    });
    let mut account = credential("gcp", "gcpproject", "example");
    account.keys.insert("credentials".to_owned(), Secret::new("{}"));
    Submission { credentials: vec![account], ..submission(generation, spec) }
}

/// The manifest is being deleted, and its Secrets are gone already.
pub fn deletion() -> Submission {
    Submission { generation: 9, spec: None, deleting: true, credentials: Vec::new(), ..first() }
}

pub fn engine(address: &str) -> Credential {
    credential("engine", "host", address)
}

fn credential(secret: &str, key: &str, value: &str) -> Credential {
    Credential {
        secret_ref: SecretRef { name: secret.into(), namespace: "team".into() },
        keys: [(key.to_owned(), Secret::new(value))].into(),
    }
}
