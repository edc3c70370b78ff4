//! A cluster that a cloud runs. Keelson has no nodes in it, and reaches its API as any client does.

use jiff::{SignedDuration, Timestamp};
use keelson_manifest::{GkePool, ManagedCluster, SecretRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Dated, Digest, names::StackId};

/// The user of the kubeconfig Secret.
pub const ADMINISTRATOR: &str = "keelson-admin";
const LONGEST_LABEL: usize = 63;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Managed {
    pub cluster: ManagedCluster,
    /// That of its provider.
    pub secret_ref: SecretRef,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ManagedFacts {
    pub running: Option<Dated<Running>>,
    pub admin: Option<Dated<AdminCertificate>>,
    pub census: Option<Dated<Census>>,
    pub is_destroyed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Running {
    /// What was last applied.
    pub applied: Box<Managed>,
    pub endpoint: String,
    pub ca_certificate: String,
    pub version: String,
}

/// The cluster signs it, for a key that only the manager has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AdminCertificate {
    /// See [`ManagedFacts::occasion`].
    pub occasion: Digest,
    pub certificate: String,
    pub expires: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Census {
    pub total: usize,
    pub ready: usize,
    /// Some of them, those that are not ready first.
    pub nodes: Vec<SeenNode>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SeenNode {
    pub name: String,
    pub address: String,
    pub is_ready: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ManagedFinding {
    Running(Running),
    Admin(AdminCertificate),
    Census(Census),
    Destroyed,
}

impl Managed {
    pub fn stack() -> StackId {
        "gke".into()
    }

    /// All that the cloud is told: the module's variable `gke`.
    pub fn settings(&self) -> Value {
        let ManagedCluster { description, version, location, network, security, features, .. } = &self.cluster;
        let labels = self.cluster.labels.iter().filter(|(key, value)| {
            key.starts_with(|c: char| c.is_ascii_lowercase()) && is_resource_label(key) && is_resource_label(value)
        });
        json!({
            "description": description,
            "labels": Value::from_iter(labels.map(|(key, value)| (key, json!(value)))),
            "version": version.trim_start_matches('v'),
            "location": location,
            "network": network,
            "security": security,
            "features": features,
            "pools": Vec::from_iter(self.cluster.pools.iter().map(in_googles_spelling)),
        })
    }
}

fn is_resource_label(text: &str) -> bool {
    text.len() <= LONGEST_LABEL && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'))
}

fn in_googles_spelling(pool: &GkePool) -> GkePool {
    let mut spelt = GkePool { autoscaler: pool.autoscaling().cloned(), ..pool.clone() };
    spelt.count.take_if(|_| pool.autoscaling().is_some());
    spelt.version = pool.version.as_ref().map(|version| version.trim_start_matches('v').to_owned());
    spelt.taints.iter_mut().for_each(|taint| taint.time_added = None);
    for time in [&mut spelt.upgrade.soak, &mut spelt.upgrade.batch_soak] {
        *time = time.as_deref().and_then(keelson_manifest::duration).map(|time| format!("{}s", time.as_secs()));
    }
    spelt
}

impl ManagedFacts {
    pub fn running(&self) -> Option<&Running> {
        self.running.as_ref().map(|running| &running.value)
    }

    pub fn census(&self) -> Option<&Census> {
        self.census.as_ref().map(|census| &census.value)
    }

    /// A new authority or a user's request calls for a new certificate.
    pub fn occasion(&self, renewal: Option<Timestamp>) -> Digest {
        Digest::of(&(self.running().map(|running| &running.ca_certificate), renewal))
    }

    /// Since when it has had a certificate for this occasion, and for how long that will do.
    pub fn certified(&self, renewal: Option<Timestamp>) -> Option<(Timestamp, SignedDuration)> {
        let admin = self.admin.as_ref().filter(|admin| admin.value.occasion == self.occasion(renewal))?;
        // The cluster may sign for less than it is asked to.
        Some((admin.at, (admin.value.expires.duration_since(admin.at) / 2).max(SignedDuration::from_mins(1))))
    }

    pub(crate) fn learn(&mut self, finding: ManagedFinding, at: Timestamp) {
        match finding {
            ManagedFinding::Running(value) => {
                // Other settings may have brought other nodes.
                self.census.take_if(|_| {
                    self.running.as_ref().is_none_or(|old| old.value.applied.settings() != value.applied.settings())
                });
                self.running = Some(Dated { value, at });
            }
            ManagedFinding::Admin(value) => self.admin = Some(Dated { value, at }),
            ManagedFinding::Census(value) => self.census = Some(Dated { value, at }),
            ManagedFinding::Destroyed => *self = Self { is_destroyed: true, ..Self::default() },
        }
    }
}
