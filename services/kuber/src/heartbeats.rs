//! Tells whether a kubelet that was just restarted is alive.
//!
//! Its Node stays Ready for most of a minute even if it is not. A live one renews its Lease every ten seconds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use keelson_model::names::NodeName;
use kube::{Api, Client};

use crate::explain;

/// Renewals are only compared with each other, so no two clocks have to agree.
pub struct Heartbeats<'a> {
    leases: Api<Lease>,
    /// The nodes that have not been heard yet, with the renewal that each had at the first look.
    unheard: BTreeMap<&'a NodeName, Option<MicroTime>>,
}

impl<'a> Heartbeats<'a> {
    pub async fn of(client: &Client, nodes: &'a BTreeSet<NodeName>) -> Result<Self> {
        let mut heartbeats =
            Self { leases: Api::namespaced(client.clone(), "kube-node-lease"), unheard: BTreeMap::new() };
        for node in nodes {
            let first = heartbeats.last_renewal(node).await?;
            heartbeats.unheard.insert(node, first);
        }
        Ok(heartbeats)
    }

    pub async fn listen(&mut self) -> Result<()> {
        for (node, first) in self.unheard.clone() {
            if self.last_renewal(node).await?.is_some_and(|latest| Some(latest) != first) {
                self.unheard.remove(node);
            }
        }
        Ok(())
    }

    pub fn is_unheard(&self, node: &NodeName) -> bool {
        self.unheard.contains_key(node)
    }

    async fn last_renewal(&self, node: &NodeName) -> Result<Option<MicroTime>> {
        let lease = self.leases.get_opt(node.as_str()).await.map_err(explain)?;
        Ok(lease.and_then(|lease| lease.spec?.renew_time))
    }
}
