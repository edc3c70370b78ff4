//! The DNS records of load balancers.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use keelson_manifest::ProviderType;
use serde::{Deserialize, Serialize};

use crate::{
    Digest,
    names::{ClusterId, NodeName},
    provider::{Secrets, TemplateSource},
};

/// How long a resolver may keep an address. No module sets a longer time.
pub const LONGEST_TTL: SignedDuration = SignedDuration::from_secs(300);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DnsSpec {
    pub provider: String,
    pub zone: String,
    /// Relative to the zone. `None` asks for a random one.
    pub label: Option<String>,
    pub alternative_names: BTreeSet<String>,
}

/// One name at one provider, with its aliases. Each has a tofu state of its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Records {
    pub balancer: String,
    pub owner: ClusterId,
    pub provider: String,
    pub provider_type: ProviderType,
    pub secrets: Secrets,
    pub templates: Option<TemplateSource>,
    pub zone: String,
    pub label: String,
    pub alternative_names: BTreeSet<String>,
    pub is_leaving: bool,
}

/// What the provider was last given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PublishedRecords {
    pub digest: Digest,
    /// `None` once the records are deleted.
    pub hostname: Option<String>,
    pub nodes: BTreeSet<NodeName>,
}

impl Records {
    /// Whether the provider would take both for one record.
    pub fn has_name_of(&self, other: &Self) -> bool {
        (self.provider_type, &self.zone, &self.label) == (other.provider_type, &other.zone, &other.label)
    }

    /// `None` where only the provider knows it: a zone on gcp is not named by its domain.
    pub fn expected_hostname(&self) -> Option<String> {
        let name = if self.label == "@" { self.zone.clone() } else { format!("{}.{}", self.label, self.zone) };
        (self.provider_type != ProviderType::Gcp).then_some(name)
    }
}
