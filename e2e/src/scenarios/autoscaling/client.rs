//! Calls Keelson as cluster-autoscaler does, with the files that its Deployment mounts.

use anyhow::{Context, Result};
use keelson_protocol::autoscaler::wire::{self, Nothing, cloud_provider_client::CloudProviderClient, instance::State};
use serde_json::Value;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};

use crate::{
    checks::{TIMEOUT, eventually, same},
    installation::Installation,
};

pub struct Autoscaler(CloudProviderClient<Channel>);

impl Autoscaler {
    pub async fn connect(keelson: &Installation, secret: &str) -> Result<Self> {
        let read = async |key: &str| {
            let template = format!("-o=go-template={{{{index .data {key:?} | base64decode}}}}");
            keelson.kubectl(&["get", "secret", secret, &template]).text().await
        };
        let config: Value = serde_json::from_str(&read("cloud-config").await?)?;
        let (host, port) =
            config["address"].as_str().and_then(|address| address.split_once(':')).context("it has no address")?;
        // As Go's client does, this one insists that the server names HTTP/2 in its handshake.
        let tls = ClientTlsConfig::new()
            .domain_name(host)
            .ca_certificate(Certificate::from_pem(read("ca.crt").await?))
            .identity(Identity::from_pem(read("tls.crt").await?, read("tls.key").await?));
        let address = keelson.address("manager").await?;
        let channel = Channel::from_shared(format!("https://{address}:{port}"))?
            .timeout(TIMEOUT)
            .tls_config(tls)?
            .connect()
            .await?;
        Ok(Self(CloudProviderClient::new(channel)))
    }

    pub fn calls(&self) -> CloudProviderClient<Channel> {
        self.0.clone()
    }

    /// How each of its rounds begins.
    pub async fn groups(&self) -> Result<Vec<wire::Group>> {
        self.calls().refresh(Nothing {}).await?;
        Ok(self.calls().node_groups(Nothing {}).await?.into_inner().groups)
    }

    pub async fn target(&self, id: &str) -> Result<i32> {
        self.groups().await?;
        Ok(self.calls().node_group_target_size(wire::GroupId { id: id.into() }).await?.into_inner().size)
    }

    /// Waits until the group has that many instances, all in one state.
    pub async fn await_instances(
        &self,
        id: &str,
        count: usize,
        state: State,
        has_error: bool,
    ) -> Result<Vec<wire::Instance>> {
        eventually(&format!("{id} has {count} instances"), async || {
            self.groups().await?;
            let instances =
                self.calls().node_group_nodes(wire::GroupId { id: id.into() }).await?.into_inner().instances;
            let states = instances.iter().filter_map(|instance| instance.status.as_ref());
            let states: Vec<_> = states.map(|status| (status.state(), status.error.is_some())).collect();
            same("their states", states, vec![(state, has_error); count]).map(|()| instances)
        })
        .await
    }

    pub async fn grow(&self, id: &str, delta: i32) -> Result<(), tonic::Status> {
        self.calls().node_group_increase_size(wire::Delta { id: id.into(), delta }).await.map(drop)
    }

    pub async fn delete(&self, id: &str, instance: &wire::Instance) -> Result<(), tonic::Status> {
        let nodes = vec![wire::NodeRef { provider_id: instance.provider_id.clone() }];
        self.calls().node_group_delete_nodes(wire::GroupNodes { id: id.into(), nodes }).await.map(drop)
    }
}
