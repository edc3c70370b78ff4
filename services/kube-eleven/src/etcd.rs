//! Changes to etcd, judged against etcd's own live list.

use std::{collections::BTreeSet, net::Ipv4Addr};

use anyhow::{Context, Result};
use keelson_model::{
    job::{Login, Target},
    work::Subject,
};
use keelson_ssh::{CONFIRM_OWNER, Host, Procedure, step};
use keelson_worker::{Blocked, Task};
use serde::{Deserialize, de::DeserializeOwned};

#[derive(Deserialize)]
struct MemberList {
    header: Header,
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

#[derive(Deserialize, PartialEq)]
struct Header {
    cluster_id: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    endpoint: String,
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    header: Header,
}

pub async fn remove_member(task: &Task, target: &Target, gateways: &[Login]) -> Result<()> {
    let etcd = Etcd::reach(task, target, gateways).await?;
    // The fence waits for a join that is still running there. A host that does not answer runs none.
    if let Ok(host) = Host::connect(&target.login).await {
        host.run(task, &etcd.subject, &Procedure::fenced([])).await?;
    }
    while etcd.remove_one(|member, _| member.is_at(target.mesh_address)).await? {}
    Ok(())
}

/// Clears what a failed join or a vanished machine has left in etcd, and makes sure that it can take one more.
///
/// Returns false if the target is a member already.
pub async fn make_room(task: &Task, target: &Target, gateways: &[Login], known: &BTreeSet<Ipv4Addr>) -> Result<bool> {
    let ask = Procedure::on(target, [CONFIRM_OWNER, step!("look for an earlier join", "tell_membership.sh")]);
    let host = Host::connect(&target.login).await?;
    let has_joined: bool = host.run(task, &(&target.login.node).into(), &ask).await?.parse("joined")?;
    // It may have outlived every member that is known.
    let itself = has_joined.then(|| target.login.clone());
    let etcd = Etcd::reach(task, target, &Vec::from_iter(gateways.iter().cloned().chain(itself))).await?;
    if has_joined {
        if etcd.survey().await?.0.iter().any(|member| member.is_at(target.mesh_address)) {
            return Ok(false);
        }
        // Its success was never reported, and another node's join has cleared it away while it was down.
        host.run(task, &etcd.subject, &Procedure::on(target, [step!("disown the earlier join", "disown_join.sh")]))
            .await?;
    }
    while etcd.remove_one(|member, health| member.is_stale(target.mesh_address, known, health)).await? {}
    let (members, health) = etcd.survey().await?;
    require_quorum_with_one_more(&members, &health)?;
    Ok(true)
}

/// Before a member restarts.
pub async fn require_the_others(
    task: &Task,
    target: &Target,
    gateways: &[Login],
    known: &BTreeSet<Ipv4Addr>,
) -> Result<()> {
    let etcd = Etcd::reach(task, target, gateways).await?;
    // The successor of a vanished member joins only after this upgrade, so it cannot clear the way for it.
    while etcd.remove_one(|member, health| member.is_orphan(known, health)).await? {}
    let (members, health) = etcd.survey().await?;
    Ok(require_healthy_peers(&members, target.mesh_address, &health)?)
}

/// kubeadm adds the new member as a learner, and makes it a voter once it has caught up.
fn require_quorum_with_one_more(members: &[Member], health: &[Health]) -> Result<(), Blocked> {
    let healthy = members.iter().filter(|member| member.is_healthy(health)).count();
    if 2 * (healthy + 1) <= members.len() + 1 {
        return Err(Blocked(format!("only {healthy} of the {} etcd members are healthy", members.len())));
    }
    Ok(())
}

fn require_healthy_peers(members: &[Member], own: Ipv4Addr, health: &[Health]) -> Result<(), Blocked> {
    match members.iter().find(|member| !member.is_at(own) && !member.is_healthy(health)) {
        Some(sick) => Err(Blocked(format!("the etcd member at {} is not healthy", sick.peer_urls.join(" ")))),
        None => Ok(()),
    }
}

/// A member that has started an etcd of its own would call itself healthy, so its cluster's id must match too.
fn health_within(cluster: &Header, mut health: Vec<Health>, answers: &[Answer]) -> Vec<Health> {
    health.retain(|health| {
        answers.iter().any(|answer| answer.endpoint == health.endpoint && answer.status.header == *cluster)
    });
    health
}

/// A healthy voter that stays, provided that most of those who stay are healthy.
fn heir_if_quorum_holds<'a>(members: &'a [Member], leaving: &Member, health: &[Health]) -> Result<&'a Member, Blocked> {
    let voters: Vec<&Member> = members.iter().filter(|member| member.id != leaving.id && !member.is_learner).collect();
    let healthy: Vec<&Member> = voters.iter().copied().filter(|voter| voter.is_healthy(health)).collect();
    healthy.first().copied().filter(|_| healthy.len() > voters.len() / 2).ok_or_else(|| {
        Blocked(format!(
            "only {} of the {} etcd members that would remain are healthy, which is no quorum",
            healthy.len(),
            voters.len()
        ))
    })
}

impl Member {
    fn is_healthy(&self, health: &[Health]) -> bool {
        health.iter().any(|answer| answer.health && self.client_urls.contains(&answer.endpoint))
    }

    fn is_at(&self, address: Ipv4Addr) -> bool {
        self.peer_urls.contains(&format!("https://{address}:2380"))
    }

    /// Left by an earlier attempt of the node that is about to join, or by a machine that is gone.
    fn is_stale(&self, joining: Ipv4Addr, known: &BTreeSet<Ipv4Addr>, health: &[Health]) -> bool {
        self.is_at(joining) || self.is_orphan(known, health)
    }

    fn is_orphan(&self, known: &BTreeSet<Ipv4Addr>, health: &[Health]) -> bool {
        !(self.is_healthy(health) || known.iter().any(|address| self.is_at(*address)))
    }
}

struct Etcd<'a> {
    task: &'a Task,
    subject: Subject,
    gateway: Host,
}

impl<'a> Etcd<'a> {
    /// Through another node than the target, if there is one.
    async fn reach(task: &'a Task, target: &Target, gateways: &[Login]) -> Result<Self> {
        let mut gateways = gateways.to_vec();
        gateways.sort_by_key(|gateway| gateway.node == target.login.node);
        Ok(Self { task, subject: (&target.login.node).into(), gateway: Host::connect_to_any(&gateways).await? })
    }

    async fn survey(&self) -> Result<(Vec<Member>, Vec<Health>)> {
        let MemberList { header, members } = self.ask("member list").await?;
        let health = self.ask("endpoint health --cluster").await?;
        let answers: Vec<Answer> = self.ask("endpoint status --cluster").await?;
        Ok((members, health_within(&header, health, &answers)))
    }

    /// Returns whether there was such a member.
    async fn remove_one(&self, is_leaving: impl Fn(&Member, &[Health]) -> bool) -> Result<bool> {
        let (members, health) = self.survey().await?;
        let Some(leaving) = members.iter().find(|member| is_leaving(member, &health)) else { return Ok(false) };
        let heir = heir_if_quorum_holds(&members, leaving, &health)?;
        // Only the leader accepts this. It spares the cluster an election, and the removal is safe without it.
        if let Some(url) = leaving.client_urls.first().filter(|_| leaving.is_healthy(&health)) {
            let _ = self.run(&format!("--endpoints {url} move-leader {:x}", heir.id)).await;
        }
        self.run(&format!("member remove {:x}", leaving.id)).await.map(|_| true)
    }

    async fn run(&self, arguments: &str) -> Result<String> {
        let procedure =
            Procedure::unfenced([step!("run etcdctl", "etcdctl.sh", "run_etcdctl.sh")]).with("ARGUMENTS", arguments);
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

    fn address(id: u8) -> Ipv4Addr {
        Ipv4Addr::new(192, 168, 2, id)
    }

    /// One letter for each member: healthy, sick, a learner or unstarted.
    fn cluster(states: &str) -> (Vec<Member>, Vec<Health>) {
        let url = |id, port| format!("https://{}:{port}", address(id));
        let states = || (0..).zip(states.chars());
        let members = states().map(|(id, state)| Member {
            id: id.into(),
            peer_urls: vec![url(id, 2380)],
            client_urls: Vec::from_iter((state != 'u').then(|| url(id, 2379))),
            is_learner: state == 'l',
        });
        let started = states().filter(|(_, state)| *state != 'u');
        let health = started.map(|(id, state)| Health { endpoint: url(id, 2379), health: state != 's' });
        (members.collect(), health.collect())
    }

    /// Of member 0.
    fn heir(states: &str) -> Option<u64> {
        let (members, health) = cluster(states);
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

    #[test]
    fn a_member_that_answers_for_another_cluster_or_for_none_is_not_healthy() {
        let (members, health) = cluster("hhh");
        let answer = |member: &Member, cluster_id| Answer {
            endpoint: member.client_urls[0].clone(),
            status: Status { header: Header { cluster_id } },
        };
        let health =
            health_within(&Header { cluster_id: 7 }, health, &[answer(&members[0], 7), answer(&members[1], 8)]);
        assert_eq!(Vec::from_iter(members.iter().map(|member| member.is_healthy(&health))), [true, false, false]);
    }

    #[test]
    fn only_a_failed_join_or_a_sick_member_with_no_node_is_stale() {
        let is_stale = |state, joining, known| {
            let (members, health) = cluster(state);
            members[0].is_stale(address(joining), &[address(known)].into(), &health)
        };
        let (own, other) = (0, 10);
        assert!(is_stale("u", own, own) && is_stale("l", own, own));
        assert!(is_stale("s", other, other) && is_stale("u", other, other));
        assert!(!is_stale("s", other, own), "its node may come back");
        assert!(!is_stale("h", other, other), "it works, whoever added it");
    }

    #[test]
    fn a_member_joins_only_if_the_result_has_quorum() {
        let may_join = |states| {
            let (members, health) = cluster(states);
            require_quorum_with_one_more(&members, &health).is_ok()
        };
        assert_eq!(["h", "hh", "hhs", "hhhss"].map(may_join), [true; 4]);
        assert_eq!(["s", "hss", "hsu", "hhsss"].map(may_join), [false; 4]);
    }

    #[test]
    fn a_sick_peer_blocks_a_restart_and_the_members_own_sickness_does_not() {
        let blocker = |states| {
            let (members, health) = cluster(states);
            require_healthy_peers(&members, address(0), &health).err().map(|blocked| blocked.0)
        };
        assert_eq!(["h", "hhh", "shh"].map(blocker), [None, None, None]);
        for states in ["hhs", "hhu", "shs"] {
            assert_eq!(blocker(states).unwrap(), "the etcd member at https://192.168.2.2:2380 is not healthy");
        }
    }
}
