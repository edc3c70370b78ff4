use serde::{Deserialize, Serialize};

/// What the nodes of a pool are for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[strum(to_string = "control")]
    Control,
    #[strum(to_string = "compute")]
    Compute,
    #[strum(to_string = "balancer")]
    Balancer,
}
