//! The certificates of control nodes.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::digest::{Digest, digested};

/// What a control node's certificates should be like.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Certification {
    /// For the API server's certificate, beside the node's own address.
    pub names: BTreeSet<String>,
    pub lifetime: SignedDuration,
    pub request: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Certified {
    pub digest: Digest,
    /// Of the first of the node's certificates to expire.
    pub expires: Timestamp,
}

digested!(Certification { v1 { "names": names, "lifetime": lifetime, "request": request } });
