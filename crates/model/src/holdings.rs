//! What the CLI asks the manager, by way of the operator, about the clusters and snapshots that it holds.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Dated, Secret,
    access::AccessRole,
    infrastructure::TofuAction,
    job::Login,
    keys::RecoveryKeys,
    names::{ClusterId, ClusterKey, ManifestKey, StackId},
    snapshot::Snapshot,
};

/// Each is answered in JSON, with the type that it names.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Inquiry {
    /// A [`RecordedCluster`] for every cluster that has a record.
    Clusters,
    /// A [`SnapshotList`] for each running or deleted cluster of the namespace that is called so, or for all.
    Snapshots { namespace: String, cluster: Option<String> },
    /// A [`SnapshotPart`].
    Part { owner: Owner, snapshot: String, index: usize },
    /// The cluster's [`RecoveryKeys`](crate::keys::RecoveryKeys).
    Keys(Owner),
    /// Deletes all of a cluster's snapshots, and a deleted cluster's keys. The answer is null.
    Purge(Owner),
    /// A [`UserCertificate`]. Only the operator asks this, once it knows who the user is.
    Certificate(CertificateOrder),
    /// The cluster's [`Belongings`].
    Belongings(Owner),
}

/// All that someone needs to run a cluster without Keelson.
#[derive(Debug, Serialize, Deserialize)]
pub struct Belongings {
    pub kubeconfig: Option<Secret>,
    /// A managed cluster's are its cloud's.
    pub keys: Option<RecoveryKeys>,
    /// Of the nodes that Keelson has reached.
    pub logins: Vec<Login>,
    pub state_passphrase: Secret,
    pub stacks: BTreeMap<StackId, StoredStack>,
    /// The bucket's keys of the states that should be there, and are not.
    pub lost_states: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredStack {
    /// As the terraformer keeps it in the bucket.
    pub object: Secret,
    /// What the terraformer would be asked to make of it. `None` for external templates, for an inherited state, and if nothing could be asked.
    pub action: Option<TofuAction>,
}

/// For a short-lived kubeconfig.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CertificateOrder {
    pub owner: Owner,
    /// As the management cluster names them.
    pub user: String,
    pub role: AccessRole,
    /// In PEM.
    pub public_key: String,
    pub lifetime: SignedDuration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UserCertificate {
    pub server: String,
    /// What a client should trust, in PEM.
    pub authorities: String,
    pub certificate: String,
    /// As the cluster names them.
    pub user: String,
    pub expires: Timestamp,
}

/// Nothing but a new authority ends a certificate early, so none lasts long.
pub fn check_lifetime(lifetime: SignedDuration) -> Result<(), &'static str> {
    let is_allowed = (SignedDuration::from_mins(1)..=SignedDuration::from_hours(24)).contains(&lifetime);
    is_allowed.then_some(()).ok_or("a kubeconfig lasts from 1 minute to 24 hours; choose a time within that")
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecordedCluster {
    pub key: ClusterKey,
    pub is_destroying: bool,
}

/// The cluster that some snapshots, or a certificate, are of. Its name may since have gone to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub manifest: ManifestKey,
    pub id: ClusterId,
}

impl Owner {
    /// By its name, its id, or `MANIFEST/CLUSTER`.
    pub fn is_called(&self, wanted: &str) -> bool {
        let name = self.id.name_and_hash().0;
        [name, self.id.as_str(), &format!("{}/{name}", self.manifest.name)].contains(&&*wanted.to_lowercase())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SnapshotList {
    pub owner: Owner,
    /// Only a deleted cluster has it.
    pub kept_until: Option<Timestamp>,
    /// Those that are whole in the bucket, oldest first.
    pub snapshots: Vec<Dated<Snapshot>>,
}

/// A piece of a gzipped snapshot.
#[derive(Debug, Serialize, Deserialize)]
pub struct SnapshotPart {
    pub base64: Secret,
    pub is_last: bool,
}
