//! kube-eleven's way to etcd. Whether a member may be added, removed or restarted is for its real guards to say.

use keelson_etcd_quorum::{Change, Verdict, judge, peer_url};
use keelson_model::{
    failure::FailureKind,
    job::{KubeadmAction, KubeadmJob, Target},
    report::Outcome,
};

use super::{failure, reach};
use crate::world::{HostId, World};

/// Through the first control node that answers, and last through `target`.
pub fn reach_etcd(world: &World, job: &KubeadmJob, target: Option<&Target>) -> Result<(), Outcome> {
    let mut logins = Vec::from_iter(&job.api_servers);
    logins.sort_by_key(|login| target.is_some_and(|target| target.login.node == login.node));
    let has_joined = |host: &HostId| world.tenant(*host).is_some_and(|tenant| tenant.has_joined);
    let joining = target.filter(|_| matches!(job.action, KubeadmAction::Join { .. }));
    let itself = || reach(world, &joining?.login).ok().filter(has_joined);
    let host = logins.iter().find_map(|login| reach(world, login).ok()).or_else(itself);
    let answers = world.etcd.iter().any(|member| Some(member.host) == host && world.is_healthy(member));
    if answers { Ok(()) } else { Err(failure("etcd does not answer")) }
}

/// Removes the members that must leave for `change`, and fails if the change is not safe.
pub fn clear_for(world: &mut World, job: &KubeadmJob, target: &Target, change: Change) -> Result<(), Outcome> {
    reach_etcd(world, job, Some(target))?;
    loop {
        let listed = world.etcd.iter().zip(0..).map(|(member, id)| keelson_etcd_quorum::Member {
            id,
            peer_urls: vec![peer_url(member.address)],
            is_learner: !member.is_voter,
            is_healthy: world.is_healthy(member),
        });
        match judge(&Vec::from_iter(listed), change) {
            Verdict::Proceed => return Ok(()),
            Verdict::Refuse(refusal) => return Err(Outcome::Failed(FailureKind::Blocked, refusal.to_string())),
            Verdict::Remove { member, .. } => {
                let member = world.etcd.remove(usize::try_from(member).unwrap_or_default());
                world.news.push(format!("    the etcd member at {} is removed", member.address));
            }
        }
    }
}
