//! From a bare host to one on which kubeadm can run.

#[cfg(test)]
mod cloud_tests;
mod config;
mod containerd;
mod downloads;
mod facts;
#[cfg(test)]
mod firewall_tests;
mod firewalls;
mod hardening;
mod needs;
#[cfg(test)]
mod obstacle_tests;
mod procedure;
#[cfg(test)]
mod restart_tests;
#[cfg(test)]
mod rig;
#[cfg(test)]
mod runtime_tests;
#[cfg(test)]
mod sample;
#[cfg(test)]
mod security_tests;
mod tuning;
#[cfg(test)]
mod update_tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use keelson_artifacts::{Logins, Overrides};
use keelson_model::{
    Secret, WithDigest,
    job::Target,
    mesh::Link,
    names::NodeName,
    node_config::{NodeConfig, Proxy},
    report::NodeFinding,
    spec::Role,
    work::Subject,
};
use keelson_settings::Downloads;
use keelson_ssh::Host;
use keelson_worker::Task;

use self::facts::HostFacts;
pub use self::{
    needs::is_supported_system,
    procedure::{CLAIM_HOST, MAKE_WIREGUARD_KEY, READ_WIREGUARD_KEY},
};
use crate::rekey::is_public_key;

struct Preparation<'a> {
    target: &'a Target,
    node_config: &'a NodeConfig,
    host: &'a HostFacts,
    overrides: &'a Overrides,
    logins: &'a Logins,
    may_restart: bool,
}

/// Where a host gets its files and images, and the cluster's own logins there.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub downloads: &'a Downloads,
    pub registry_logins: Option<&'a Secret>,
}

impl Sources<'_> {
    fn logins(self) -> Result<Logins> {
        let own = self.registry_logins.map(|text| Logins::parse(text.expose())).transpose().context(
            "cannot use the Secret that registryLogins names; make it with `kubectl create secret docker-registry`",
        )?;
        Ok(Logins::read(self.downloads.docker_config.as_deref())?.overlaid(own.unwrap_or_default()))
    }
}

pub async fn prepare(
    task: &Task,
    host: &Host,
    target: &Target,
    node_config: &WithDigest<NodeConfig>,
    static_nodes: &BTreeMap<String, NodeName>,
    sources: Sources<'_>,
    may_restart: bool,
) -> Result<()> {
    let deferred = prepare_host(task, host, target, node_config, static_nodes, sources, may_restart).await?;
    task.found_on(&target.login.node, NodeFinding::AwaitsRestart(!deferred.is_empty()));
    task.found_on(&target.login.node, NodeFinding::Prepared(node_config.digest.clone()));
    Ok(())
}

/// Without `may_restart`, a change that would restart a running part of a joined node is left out, files and all.
///
/// Returns those parts: `containerd`, `kubelet`, and `control-plane` for a control node's static pods. A unit that has
/// stopped or failed is always started.
async fn prepare_host(
    task: &Task,
    host: &Host,
    target: &Target,
    node_config: &NodeConfig,
    static_nodes: &BTreeMap<String, NodeName>,
    sources: Sources<'_>,
    may_restart: bool,
) -> Result<BTreeSet<String>> {
    let (node, subject) = (&target.login.node, Subject::from(&target.login.node));
    // A load balancer pulls no images.
    let is_balancer = target.role == Role::Balancer;
    let logins = Sources { registry_logins: sources.registry_logins.filter(|_| !is_balancer), ..sources }.logins()?;
    logins.secrets().for_each(|secret| task.keep_secret(&secret));
    node_config.proxy.iter().filter_map(Proxy::password).for_each(|password| task.keep_secret(&password));
    // A command may hold a secret, and the shell's error repeats a command that it cannot parse.
    node_config.pre_bootstrap_commands.iter().for_each(|command| task.keep_secret(&Secret::new(command)));
    let facts =
        HostFacts::read(&host.run(task, &subject, &facts::procedure(&node_config.version)).await?, Timestamp::now())?;
    // A node that has joined is not checked again: it must stay manageable even if its host no longer meets a need.
    if !target.joined && !node_config.is_on_trial {
        let needs = needs::unmet(&facts, target, node_config, &task.cluster_id, static_nodes);
        ensure!(needs.is_empty(), "host {} is not fit to be a node: {}", target.login.address, needs.join("; "));
    }

    let preparation = Preparation {
        target,
        node_config,
        host: &facts,
        overrides: &sources.downloads.overrides,
        logins: &logins,
        may_restart,
    };
    let finding = |name: &str, value: &str| match name {
        "link" => link(value, host.address).map(NodeFinding::Link),
        "wireguard_key" => is_public_key(value).then(|| NodeFinding::WireguardKey(value.to_owned())),
        _ => None,
    };
    // These findings are sent at once, so the other nodes can add this one as a peer while it is still being prepared.
    let on_fact =
        |name: &str, value: &str| finding(name, value).into_iter().for_each(|finding| task.found_on(node, finding));
    let reported = host.run_noting(task, &subject, &preparation.procedure()?, on_fact).await?;
    ensure!(finding("link", reported.get("link")?).is_some(), "cannot tell how the host is attached to its network");
    let address = target.mesh_address.to_string();
    ensure!(
        !node_config.lacks_wireguard || target.joined || reported.words("link")?.contains(&address),
        "the host does not have the address {address}; remove it from the manifest, and add it with its own `address`"
    );
    ensure!(
        node_config.lacks_wireguard || is_public_key(reported.get("wireguard_key")?),
        "/etc/wireguard/publickey holds no WireGuard key; delete the file and it is made again"
    );
    // Each fact comes only from a procedure that can defer such a restart.
    let deferred = ["deferred", "deferred_settings", "deferred_pods"];
    Ok(deferred.into_iter().flat_map(|fact| reported.words(fact).unwrap_or_default()).collect())
}

/// Parses what `describe_link.sh` reports.
fn link(fact: &str, dialled: Option<IpAddr>) -> Option<Link> {
    let mut words = fact.split_whitespace();
    Some(Link {
        mtu: words.next()?.parse::<u32>().ok()?.try_into().unwrap_or(u16::MAX),
        address: words.next()?.parse().ok(),
        router: words.next()?.chars().take(64).collect(),
        is_translated: !words.any(|own| own.parse().is_ok_and(|own: IpAddr| Some(own) == dialled)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_was_dialled_at_an_address_not_its_own_is_translated() {
        let dialled_at = |address: &str| {
            link("9001 10.0.0.5/24 02:00:00:00:00:01 127.0.0.1 10.0.0.5", address.parse().ok()).unwrap()
        };
        assert_eq!(["10.0.0.5", "192.0.2.1"].map(|address| dialled_at(address).is_translated), [false, true]);
    }
}
