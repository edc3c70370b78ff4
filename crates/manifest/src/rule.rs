//! The stable ids of warnings.

use std::str::FromStr;

use serde::{Serialize, Serializer};

/// A kind of warning. Users name these in `--deny`, so an id never changes.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    StatefulNodeWithoutZoneRedundancy,
    EvenEtcdMembers,
    QuorumInOneFailureDomain,
    SingleApiLoadBalancerNode,
    ProxyProtocolByDefault,
    StorageOnEphemeralNodes,
    AutoscalerBeyondCapacity,
    MixedNodeProfiles,
    ThirdPartyProxy,
    HetznerWithoutProxy,
    UnusedPool,
    BuiltInLabel,
    NoEffect,
    RefusedByClaudie,
    /// Raised by `keelson validate` alone, since it depends on the date.
    EndOfSupport,
    /// Raised by a preview of the change, which the validator alone cannot make.
    DestructiveChange,
    /// Raised by `keelson plan` alone, for the destructive changes that no new node makes good.
    DataLoss,
}

impl Rule {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn id(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("there is no rule {0:?}; use one of {ids}", ids = Vec::from_iter(Rule::ALL.iter().map(|rule| rule.id())).join(", "))]
pub struct UnknownRule(String);

impl FromStr for Rule {
    type Err = UnknownRule;

    fn from_str(id: &str) -> Result<Self, UnknownRule> {
        Self::ALL.iter().copied().find(|rule| rule.id() == id).ok_or_else(|| UnknownRule(id.to_owned()))
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id())
    }
}
