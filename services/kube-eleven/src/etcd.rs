//! Reads and changes etcd's member list. `keelson_etcd_quorum` decides which changes are safe.

use std::{collections::BTreeSet, net::Ipv4Addr};

use anyhow::{Context, Result, bail, ensure};
use keelson_etcd_quorum::{Change, Member, Verdict, judge};
use keelson_model::{
    job::{Login, Target},
    work::Subject,
};
use keelson_ssh::{CONFIRM_OWNER, Host, Procedure, action, query, step};
use keelson_worker::{Blocked, Task};
use serde::{Deserialize, de::DeserializeOwned};

#[derive(Deserialize)]
struct MemberList {
    header: Header,
    members: Vec<ListedMember>,
}

#[derive(Deserialize)]
struct ListedMember {
    #[serde(rename = "ID")]
    id: u64,
    #[serde(rename = "peerURLs")]
    peer_urls: Vec<String>,
    /// Empty until the member has started.
    #[serde(rename = "clientURLs", default)]
    client_urls: Vec<String>,
    #[serde(rename = "isLearner", default)]
    is_learner: bool,
}

#[derive(Deserialize)]
struct Health {
    endpoint: String,
    health: bool,
}

#[derive(Deserialize, PartialEq)]
struct Header {
    cluster_id: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EndpointStatus {
    endpoint: String,
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    header: Header,
}

pub async fn remove_member(task: &Task, target: &Target, api_servers: &[Login]) -> Result<()> {
    let etcd = Etcd::reach(task, target, api_servers).await?;
    // The fence waits for a join that is still running there. A host that does not answer runs none.
    if let Ok(host) = Host::connect(&target.login).await {
        host.run(task, &etcd.subject, &Procedure::fenced([])).await?;
    }
    etcd.clear_for(Change::Remove { address: target.mesh_address }).await
}

/// Removes what a failed join or a vanished machine has left in etcd, and makes sure that it can take one more member.
///
/// Returns false if the target is a member already.
pub async fn prepare_for_join(
    task: &Task,
    target: &Target,
    api_servers: &[Login],
    known: &BTreeSet<Ipv4Addr>,
) -> Result<bool> {
    let ask = Procedure::on(target, [CONFIRM_OWNER, query!("look for an earlier join", "report_membership.sh")]);
    let host = Host::connect(&target.login).await?;
    let has_joined: bool = host.run(task, &(&target.login.node).into(), &ask).await?.parse("joined")?;
    // A target that has joined may be the only member that is still alive.
    let itself = has_joined.then(|| target.login.clone());
    let etcd = Etcd::reach(task, target, &Vec::from_iter(api_servers.iter().cloned().chain(itself))).await?;
    if has_joined {
        if etcd.read_members().await?.1.iter().any(|member| member.is_at(target.mesh_address)) {
            return Ok(false);
        }
        // The join was never reported, and another node's join removed the member while its host was down.
        host.run(task, &etcd.subject, &Procedure::on(target, [step!("disown the earlier join", "disown_join.sh")]))
            .await?;
    }
    etcd.clear_for(Change::Add { address: target.mesh_address, known }).await?;
    Ok(true)
}

/// Fails with `Blocked` unless the target's member may restart.
pub async fn require_healthy_peers(
    task: &Task,
    target: &Target,
    api_servers: &[Login],
    known: &BTreeSet<Ipv4Addr>,
) -> Result<()> {
    Etcd::reach(task, target, api_servers)
        .await?
        .clear_for(Change::Restart { address: target.mesh_address, known })
        .await
}

/// Fails unless etcd has a healthy voter at each of these addresses, and no other member. It changes nothing.
pub async fn require_members(
    task: &Task,
    target: &Target,
    api_servers: &[Login],
    known: &BTreeSet<Ipv4Addr>,
) -> Result<()> {
    let (_, members) = Etcd::reach(task, target, api_servers).await?.read_members().await?;
    for member in &members {
        let place = member.peer_urls.join(", ");
        ensure!(
            known.iter().any(|address| member.is_at(*address)),
            "etcd has a member at {place}, which is no control node of the manifest; remove it with etcdctl, or abort \
             the adoption and list its host"
        );
        ensure!(member.is_healthy && !member.is_learner, "etcd's member at {place} is not a healthy voter; mend it");
    }
    let missing = known.iter().find(|address| !members.iter().any(|member| member.is_at(**address)));
    missing
        .map_or(Ok(()), |address| bail!("etcd has no member at {address}; join that control node again, or remove it"))
}

impl MemberList {
    /// A member that has started an etcd of its own would call itself healthy, so its cluster's id must match too.
    fn with_health(&self, health: &[Health], statuses: &[EndpointStatus]) -> Vec<Member> {
        let is_healthy = |url: &String| {
            health.iter().any(|answer| answer.endpoint == *url && answer.health)
                && statuses.iter().any(|answer| answer.endpoint == *url && answer.status.header == self.header)
        };
        let member = |listed: &ListedMember| Member {
            id: listed.id,
            peer_urls: listed.peer_urls.clone(),
            is_learner: listed.is_learner,
            is_healthy: listed.client_urls.iter().any(is_healthy),
        };
        self.members.iter().map(member).collect()
    }

    fn client_url(&self, id: u64) -> Option<&String> {
        self.members.iter().find(|member| member.id == id)?.client_urls.first()
    }
}

struct Etcd<'a> {
    task: &'a Task,
    subject: Subject,
    gateway: Host,
}

impl<'a> Etcd<'a> {
    /// Connects through another control node than the target, if there is one.
    async fn reach(task: &'a Task, target: &Target, api_servers: &[Login]) -> Result<Self> {
        let mut api_servers = api_servers.to_vec();
        api_servers.sort_by_key(|gateway| gateway.node == target.login.node);
        Ok(Self { task, subject: (&target.login.node).into(), gateway: Host::connect_to_any(&api_servers).await? })
    }

    async fn read_members(&self) -> Result<(MemberList, Vec<Member>)> {
        let list: MemberList = self.ask("member list").await?;
        let health: Vec<Health> = self.ask("endpoint health --cluster").await?;
        let statuses: Vec<EndpointStatus> = self.ask("endpoint status --cluster").await?;
        let members = list.with_health(&health, &statuses);
        Ok((list, members))
    }

    /// Removes, one at a time, the members that must leave for `change`. Fails with `Blocked` if it is not safe.
    async fn clear_for(&self, change: Change<'_>) -> Result<()> {
        loop {
            let (list, members) = self.read_members().await?;
            let (leaving, successor) = match judge(&members, change) {
                Verdict::Proceed => return Ok(()),
                Verdict::Refuse(refusal) => return Err(Blocked(refusal.to_string()).into()),
                Verdict::Remove { member, successor } => (member, successor),
            };
            let is_healthy = members.iter().any(|member| member.id == leaving && member.is_healthy);
            // Only the leader accepts this. It spares the cluster an election, and the removal is safe without it.
            if let Some(url) = list.client_url(leaving).filter(|_| is_healthy) {
                let _ = self.run(&format!("--endpoints {url} move-leader {successor:x}")).await;
            }
            self.run(&format!("member remove {leaving:x}")).await?;
        }
    }

    async fn run(&self, arguments: &str) -> Result<String> {
        let procedure =
            Procedure::unfenced([action!("run etcdctl", "etcdctl.sh", "run_etcdctl.sh")]).with("ARGUMENTS", arguments);
        Ok(self.gateway.run(self.task, &self.subject, &procedure).await?.get("answer")?.to_owned())
    }

    async fn ask<T: DeserializeOwned>(&self, arguments: &str) -> Result<T> {
        serde_json::from_str(&self.run(arguments).await?)
            .with_context(|| format!("cannot read the answer of etcdctl {arguments}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_healthy_only_if_it_has_started_says_so_and_answers_for_this_cluster() {
        let url = |id: u64| format!("https://192.168.2.{id}:2379");
        let listed = |id| ListedMember {
            id,
            peer_urls: Vec::new(),
            client_urls: Vec::from_iter((id != 4).then(|| url(id))),
            is_learner: false,
        };
        let list = MemberList { header: Header { cluster_id: 7 }, members: (0..5).map(listed).collect() };
        let health = [0, 1, 2, 3].map(|id| Health { endpoint: url(id), health: id != 3 });
        let statuses = [(0, 7), (1, 8), (3, 7)].map(|(id, cluster_id)| EndpointStatus {
            endpoint: url(id),
            status: Status { header: Header { cluster_id } },
        });
        let members = list.with_health(&health, &statuses);
        assert_eq!(Vec::from_iter(members.iter().map(|member| member.is_healthy)), [true, false, false, false, false]);
    }
}
