//! kuber.

use keelson_model::{
    job::{ApiAccess, KuberAction, KuberJob},
    names::NodeName,
    report::{Finding, NodeFinding},
    work::Subject,
};

use super::{Attempt, Move, Run, failure, reach};
use crate::world::World;

impl Run {
    pub(super) fn in_cluster(&self, world: &mut World, job: &KuberJob, subject: &Subject) -> Attempt {
        let Some(ApiAccess::ThroughSsh { api_servers, .. }) = &job.access else {
            return Err(failure("the job has no access"));
        };
        let host = api_servers.iter().find_map(|login| reach(world, login).ok());
        if world.now < world.api_is_down_until || !host.is_some_and(|host| world.reaches_api(host)) {
            return Err(failure("the Kubernetes API does not answer"));
        }
        if let KuberAction::Secure { rewrite: Some(_), .. } = job.action {
            world.rewrite_secrets();
        }
        let Subject::Node(name) = subject else { return Ok(self.observe(world, job)) };
        match (&job.action, world.kubernetes.get_mut(name)) {
            (KuberAction::Label(_), None) => return Err(failure("there is no such Node")),
            (KuberAction::Label(_), Some(object)) => {
                (object.is_cordoned, object.is_drained, object.is_labelled) = (false, false, true);
            }
            (KuberAction::Drain { .. }, Some(object)) if !object.is_cordoned => {
                object.is_cordoned = true;
                return Ok(Move::GoesOn(Vec::new()));
            }
            (KuberAction::Drain { .. }, Some(object)) => object.is_drained = true,
            (KuberAction::DeleteNode { .. }, _) => drop(world.kubernetes.remove(name)),
            _ => {}
        }
        Ok(Move::Ends(self.expected_of(name)))
    }

    /// Any other job for the cluster as a whole simply succeeds.
    fn observe(&self, world: &mut World, job: &KuberJob) -> Move {
        let KuberAction::Observe { known, labelled, restarted, is_read_only, .. } = &job.action else {
            return Move::Ends(self.expected.clone());
        };
        // Kubernetes goes on calling a restarting kubelet ready, so only those that the job names are waited for.
        if world.tenants().any(|(.., tenant)| restarted.contains(&tenant.node) && world.is_restarting(tenant)) {
            return Move::Waits;
        }
        let is_stray = |name: &&NodeName| !is_read_only && !known.contains_key(*name) && !world.is_node_ready(name);
        let strays = Vec::from_iter(world.kubernetes.keys().filter(is_stray).cloned());
        world.kubernetes.retain(|name, _| !strays.contains(name));
        let unlabelled =
            labelled.iter().filter(|name| world.kubernetes.get(*name).is_some_and(|object| !object.is_labelled));
        let mut findings = Vec::from_iter(unlabelled.map(|name| Finding::Node(name.clone(), NodeFinding::Unlabelled)));
        findings.extend(self.expected.iter().cloned());
        for finding in &mut findings {
            if let Finding::Node(name, health @ NodeFinding::Ready(_)) = finding
                && !world.is_node_ready(name)
            {
                *health =
                    if world.kubernetes.contains_key(name) { NodeFinding::Silent } else { NodeFinding::Unregistered };
            }
        }
        Move::Ends(findings)
    }
}
