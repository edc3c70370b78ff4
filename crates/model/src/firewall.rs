use ipnet::Ipv4Net;
use keelson_manifest::Protocol;
use serde::{Deserialize, Serialize};

use crate::digest::digested;

/// A port that is open beside SSH and WireGuard.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ingress {
    pub protocol: Protocol,
    pub port: u16,
    pub sources: Vec<Ipv4Net>,
}

digested!(Ingress { v1 { "protocol": protocol, "port": port, "sources": sources } });
