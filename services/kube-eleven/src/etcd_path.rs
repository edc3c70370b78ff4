//! Takes etcd to the patch of 3.5 from which its guide allows the upgrade to 3.6.

use std::{collections::BTreeSet, net::Ipv4Addr};

use anyhow::{Context, Result};
use keelson_model::{
    job::{KubeadmJob, Login, Target},
    work::Subject,
};
use keelson_ssh::{Host, Procedure, query, step};
use keelson_versions::ETCD_TAG_BEFORE_3_6;
use keelson_worker::Task;

use crate::{
    cluster_configuration::{self, Edit},
    etcd,
};

/// Runs before `first` is upgraded to the etcd of `wanted_tag`, on one control node after the other.
pub async fn catch_up(
    task: &Task,
    job: &KubeadmJob,
    first: &Target,
    members: &BTreeSet<Ipv4Addr>,
    wanted_tag: &str,
) -> Result<()> {
    if release(wanted_tag) < Some([3, 6, 0]) {
        return Ok(());
    }
    let subject = Subject::from(&first.login.node);
    // Unfenced, since the task holds the control plane and not the other hosts.
    let run = async |login: &Login, procedure: Procedure| {
        let outcome = async { Host::connect(login).await?.run(task, &subject, &procedure).await };
        outcome.await.with_context(|| format!("etcd on {} must be {ETCD_TAG_BEFORE_3_6} before 3.6", login.node))
    };
    let mut pods = Vec::new();
    for login in &job.api_servers {
        let facts = run(login, Procedure::unfenced([query!("look at etcd's pod", "report_etcd_pod.sh")])).await?;
        pods.push((login, facts));
    }
    let tags = pods.iter().map(|(_, facts)| facts.get("tag")).collect::<Result<Vec<_>>>()?;
    for position in outdated(&tags) {
        let (login, facts) = &pods[position];
        let member = Target { login: (*login).clone(), mesh_address: facts.parse("address")?, ..first.clone() };
        etcd::require_healthy_peers(task, &member, &job.api_servers, members).await?;
        cluster_configuration::edit(task, first, &job.setup, &Edit::EtcdTag(ETCD_TAG_BEFORE_3_6)).await?;
        let upgrade = step!("upgrade etcd within 3.5", "upgrade_etcd.sh")
            .with("ETCD_TAG", ETCD_TAG_BEFORE_3_6)
            .with("MESH_ADDRESS", member.mesh_address);
        run(login, Procedure::unfenced([upgrade])).await?;
    }
    Ok(())
}

/// The positions of the tags that are too old. None, once a member has 3.6: the cluster's configuration must not go back.
fn outdated(tags: &[&str]) -> Vec<usize> {
    if tags.iter().any(|tag| release(tag) >= Some([3, 6, 0])) {
        return Vec::new();
    }
    let is_old = |tag: &str| release(tag).is_some() && release(tag) < release(ETCD_TAG_BEFORE_3_6);
    (0..tags.len()).filter(|position| is_old(tags[*position])).collect()
}

/// `None` for a tag of the user's that names no release.
fn release(tag: &str) -> Option<[u32; 3]> {
    let numbers = tag.trim_start_matches('v').split('-').next()?.split('.');
    numbers.map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_members_before_the_guides_patch_are_upgraded_and_only_before_any_has_3_6() {
        assert_eq!(outdated(&["3.5.21-0", ETCD_TAG_BEFORE_3_6, "v3.5.9", "3.5.100-0", "own", ""]), [0, 2]);
        assert_eq!(outdated(&["3.6.5-0", "3.5.21-0"]), [0; 0]);
    }
}
