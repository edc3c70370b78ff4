//! The terraformer's jobs.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use ipnet::Ipv4Net;
use jiff::Timestamp;
use keelson_manifest::{ProviderType, Role as BalancerRole};
use keelson_providers::RateLimit;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Secret, WithDigest,
    bundle::SourceLogin,
    dns::Records,
    firewall::Ingress,
    inventory::PoolFinding,
    job::Job,
    managed::Managed,
    names::{ClusterId, NodeName, PoolId, StackId},
    provider::TemplateSource,
    service::Port,
    spec::{MachineTemplate, Role},
};

/// The mirror in the terraformer's image, which has the Docker provider.
pub const BUNDLED_PROVIDERS: &str = "/opt/keelson/tofu-providers";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TofuJob {
    pub stack: StackId,
    pub state_passphrase: Secret,
    pub action: TofuAction,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum TofuAction {
    Provision(ProvisionJob),
    UpdateDns(Box<RecordsJob>),
    Manage(Box<ManagedJob>),
    /// By the name of the provider, and then of the engine. It runs no tofu.
    SurveyEngines(BTreeMap<String, BTreeMap<String, Account>>),
}

/// A provider, with the present values of its Secrets.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub provider_type: ProviderType,
    pub credentials: BTreeMap<String, Secret>,
    pub templates: Option<TemplateSource>,
    pub git_login: Option<SourceLogin>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProvisionJob {
    /// The cluster or, for external templates, the load balancer that the pools make up.
    pub owner: ClusterId,
    /// For the cloud's own network.
    pub network_range: Ipv4Net,
    /// Only if the owner is a load balancer.
    pub roles: Option<Vec<BalancerRole>>,
    pub api_is_closed: bool,
    /// At least one.
    pub ssh_sources: Vec<Ipv4Net>,
    /// How many machines the cluster has at this stack's provider, in all regions. They share its rate limit.
    pub machines_of_account: usize,
    /// The Docker engine of the stack, if its provider has several.
    pub engine: Option<String>,
    pub pools: BTreeMap<PoolId, MachinePool>,
    /// The machines that must exist afterwards, by full name. With none, the stack is destroyed.
    pub machines: BTreeMap<String, WantedMachine>,
    /// The machines that must not.
    pub remove: BTreeMap<String, WantedMachine>,
    /// It is believable that every machine has vanished: the user has asked for a restore, or they are one engine's share.
    pub all_may_be_gone: bool,
    /// The user says to leave behind what cannot be destroyed. Only with no `machines`.
    pub gives_up: bool,
    /// The user has dealt with the leftovers up to this time.
    pub checked: Option<Timestamp>,
    /// Claudie's state, gzipped and in base64. Only for an inherited stack, until the adoption is committed.
    pub inherited_state: Option<Secret>,
}

impl ProvisionJob {
    pub fn follows_services(&self) -> bool {
        self.pools.values().any(MachinePool::follows_services)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MachinePool {
    pub role: Role,
    pub template: MachineTemplate,
    pub account: Account,
    pub rate_limit: Option<RateLimit>,
    pub public_key: String,
    /// The digest also covers the sources of SSH and the tags.
    pub ingress: WithDigest<Vec<Ingress>>,
    /// Those of its ports that are Services'.
    pub service_ports: BTreeSet<Port>,
    pub change: PoolChange,
    /// This field and those below it are for external templates only.
    pub private_key: Option<Secret>,
    pub subnet: Option<Ipv4Net>,
    /// The least, the most and the target.
    pub autoscaling: Option<[usize; 3]>,
    /// What the templates were pinned to.
    pub commit: Option<String>,
}

impl MachinePool {
    pub fn is_changed_by_user(&self) -> bool {
        self.change == PoolChange::Manifest
    }

    pub fn follows_services(&self) -> bool {
        matches!(self.change, PoolChange::Services | PoolChange::HeldBack)
    }

    pub fn opened(&self) -> PoolFinding {
        PoolFinding::Opened(self.ingress.digest.clone(), self.service_ports.clone())
    }
}

/// Why a pool's firewall or tags differ from what was last applied. Only the manifest overrules an edit at the provider.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PoolChange {
    None,
    Manifest,
    /// Services have taken or freed ports.
    Services,
    /// Such a change has met an edit, which may still be there.
    HeldBack,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WantedMachine {
    pub node: NodeName,
    pub pool: PoolId,
    /// Known once it has been reported to exist.
    pub address: Option<String>,
    /// Its node does not answer, so it may have vanished or changed its address.
    pub is_failing: bool,
}

impl WantedMachine {
    /// It may hold data, and must never be replaced.
    pub fn is_established(&self) -> bool {
        self.address.is_some()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecordsJob {
    pub records: Records,
    pub account: Account,
    /// With none, the records are deleted.
    pub addresses: BTreeSet<Ipv4Addr>,
    /// The user says to leave behind what cannot be deleted.
    pub gives_up: bool,
    /// The user has dealt with the leftovers up to this time.
    pub checked: Option<Timestamp>,
    /// Records of the same name from another maker, which wait for these to go.
    pub successor: Option<Box<RecordsJob>>,
    /// The nodes that have the addresses. The worker reports them back.
    pub nodes: BTreeSet<NodeName>,
    /// The worker reports it back.
    pub digest: Digest,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ManagedJob {
    pub account: Account,
    pub managed: Managed,
    /// What has been reported to exist, and so may hold data.
    pub applied: Option<Managed>,
    pub is_deletion: bool,
    /// The user says to leave behind what cannot be destroyed.
    pub gives_up: bool,
}

impl Job for TofuJob {
    fn secrets(&self) -> Vec<&Secret> {
        let (accounts, keys): (Vec<&Account>, Vec<&Secret>) = match &self.action {
            TofuAction::Provision(job) => (
                job.pools.values().map(|pool| &pool.account).collect(),
                job.pools.values().flat_map(|pool| &pool.private_key).chain(&job.inherited_state).collect(),
            ),
            TofuAction::UpdateDns(job) => {
                ([job].into_iter().chain(&job.successor).map(|job| &job.account).collect(), Vec::new())
            }
            TofuAction::Manage(job) => (vec![&job.account], Vec::new()),
            TofuAction::SurveyEngines(providers) => {
                (providers.values().flat_map(BTreeMap::values).collect(), Vec::new())
            }
        };
        let credentials = accounts
            .into_iter()
            .flat_map(|account| account.credentials.values().chain(account.git_login.iter().map(|login| &login.token)));
        credentials.chain(keys).chain([&self.state_passphrase]).collect()
    }
}
