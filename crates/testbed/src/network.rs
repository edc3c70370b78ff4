//! A test's network.

use anyhow::Result;
use keelson_local_stack::docker::{self, Kind};

use crate::ownership::Owned;

/// An internal Docker network: the host reaches its containers, and they reach nothing outside.
/// Dropping it also removes the containers labelled `keelson.io/network=<name>`.
#[derive(Debug)]
pub struct Network(Owned);

impl Network {
    pub async fn create() -> Result<Self> {
        let owned = Owned::new(Kind::Network);
        docker::command(["network", "create", "--internal", &owned.label_flag(), owned.name()]).text().await?;
        Ok(Self(owned))
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }
}
