//! Takes a member out of etcd, judged against etcd's own live list.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use keelson_host::{Host, Procedure, step};
use keelson_model::{
    job::{Login, Target},
    report::NodeFinding,
    work::Subject,
};
use keelson_worker::{Blocked, Task};
use serde::{Deserialize, de::DeserializeOwned};

#[derive(Deserialize)]
struct MemberList {
    members: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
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

pub async fn remove_member(task: &Task, target: &Target, gateways: &[Login]) -> Result<()> {
    let node = &target.login.node;
    let etcd = Etcd { task, subject: node.into(), gateway: Host::connect_to_any(gateways).await? };
    // The fence waits for a join that is still running there. A host that does not answer runs none.
    if let Ok(host) = Host::connect(&target.login).await {
        host.run(task, &etcd.subject, &Procedure::fenced([])).await?;
    }
    let MemberList { members } = etcd.ask("member list").await?;
    if let Some(leaving) = members.iter().find(|member| member.is_at(target.mesh_address)) {
        let health: Vec<Health> = etcd.ask("endpoint health --cluster").await?;
        let heir = heir_if_quorum_holds(&members, leaving, &health)?;
        // Only the leader accepts this. It spares the cluster an election, and the removal is safe without it.
        if let Some(url) = leaving.client_urls.first().filter(|url| is_healthy(url, &health)) {
            let _ = etcd.run(&format!("--endpoints {url} move-leader {:x}", heir.id)).await;
        }
        etcd.run(&format!("member remove {:x}", leaving.id)).await?;
    }
    task.found_on(node, NodeFinding::LeftEtcd);
    Ok(())
}

/// A healthy voter that stays, provided that most of those who stay are healthy.
fn heir_if_quorum_holds<'a>(members: &'a [Member], leaving: &Member, health: &[Health]) -> Result<&'a Member, Blocked> {
    let voters: Vec<&Member> = members.iter().filter(|member| member.id != leaving.id && !member.is_learner).collect();
    let healthy: Vec<&Member> =
        voters.iter().copied().filter(|voter| voter.client_urls.iter().any(|url| is_healthy(url, health))).collect();
    healthy.first().copied().filter(|_| healthy.len() > voters.len() / 2).ok_or_else(|| {
        Blocked(format!(
            "only {} of the {} etcd members that would remain are healthy, which is no quorum",
            healthy.len(),
            voters.len()
        ))
    })
}

fn is_healthy(url: &str, health: &[Health]) -> bool {
    health.iter().any(|answer| answer.health && answer.endpoint == url)
}

impl Member {
    fn is_at(&self, address: Ipv4Addr) -> bool {
        self.peer_urls.contains(&format!("https://{address}:2380"))
    }
}

struct Etcd<'a> {
    task: &'a Task,
    subject: Subject,
    gateway: Host,
}

impl Etcd<'_> {
    async fn run(&self, arguments: &str) -> Result<String> {
        let procedure = Procedure::unfenced([step!("run etcdctl", "run_etcdctl.sh")]).with("ARGUMENTS", arguments);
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

    /// The heir of member 0, given one letter for each member: healthy, sick or a learner.
    fn heir(states: &str) -> Option<u64> {
        let url = |id| format!("https://192.168.2.{id}:2379");
        let states = || (0..).zip(states.chars());
        let members: Vec<_> = states()
            .map(|(id, state)| Member { id, peer_urls: vec![], client_urls: vec![url(id)], is_learner: state == 'l' })
            .collect();
        let health: Vec<_> = states().map(|(id, state)| Health { endpoint: url(id), health: state != 's' }).collect();
        heir_if_quorum_holds(&members, &members[0], &health).ok().map(|member| member.id)
    }

    #[test]
    fn a_member_leaves_only_if_the_rest_has_quorum() {
        assert_eq!(heir("hh"), Some(1));
        assert_eq!(heir("shh"), Some(1));
        assert_eq!(heir("hshh"), Some(2));
        assert_eq!(heir("hhs"), None);
        assert_eq!(heir("hl"), None);
        assert_eq!(heir("h"), None);
    }
}
