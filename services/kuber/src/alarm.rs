//! Finds out whether etcd takes writes. With an alarm it still answers reads, and the API server calls itself ready.

use anyhow::Result;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use keelson_model::inventory::EtcdAlarm;
use kube::{Api, Client};
use serde_json::json;

use crate::explain;

/// It creates an object that every API server has made for itself. That goes to etcd as a write, and changes nothing.
pub async fn probe(client: &Client) -> Result<Option<EtcdAlarm>> {
    let class = json!({"metadata": {"name": "system-node-critical"}, "value": 2_000_001_000});
    let classes = Api::<PriorityClass>::all(client.clone());
    match classes.create(&Default::default(), &serde_json::from_value(class)?).await {
        Ok(_) => Ok(None),
        Err(kube::Error::Api(status)) if status.message.contains("database space exceeded") => {
            Ok(Some(EtcdAlarm::NoSpace))
        }
        Err(kube::Error::Api(status)) if status.message.contains("etcdserver: corrupt cluster") => {
            Ok(Some(EtcdAlarm::Corrupt))
        }
        // "Already exists", or the refusal of an admission webhook, which says nothing about etcd.
        Err(kube::Error::Api(_)) => Ok(None),
        Err(error) => Err(explain(error)),
    }
}
