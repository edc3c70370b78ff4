//! The ansibler.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    inventory::MeshCheck,
    job::{HostAction, HostJob, MeshCheckJob, Target},
    mesh::Peer,
    node_config::NodeConfig,
    report::{Finding, NodeFinding, Outcome},
    spec::Role,
    work::{Step, Subject},
};

use super::{Attempt, Move, Run, failure, host_of, pool_name, reach};
use crate::world::{Host, HostId, KubeletConfig, System, Tenant, World};

/// From the end of the script until the kubelet works again.
pub const RESTART: SignedDuration = SignedDuration::from_secs(12);

/// The tenant of the host, if that is this very node.
pub fn own_tenant(world: &World, host: HostId, target: &Target) -> Option<Tenant> {
    world.tenant(host).filter(|tenant| tenant.incarnation == target.incarnation).cloned()
}

impl Run {
    pub(super) fn on_host(&self, world: &mut World, job: &HostJob, target: &Target, moves: usize) -> Attempt {
        let node = &target.login.node;
        let found = |finding| Finding::Node(node.clone(), finding);
        let host = match (reach(world, &target.login), &job.action) {
            (Err(_), HostAction::RunPlaybooks { skip_unreachable: true, .. }) => return Ok(Move::Ends(Vec::new())),
            (Err(_), HostAction::Reboot { .. })
                if host_of(world, &target.login).is_some_and(|id| world.rebooting.contains(&id)) =>
            {
                return Ok(Move::Waits);
            }
            (reached, _) => reached?,
        };
        if !matches!(job.action, HostAction::CheckMesh(_)) && !self.pass_fence(world, host)? {
            return Ok(Move::Waits);
        }
        match (&job.action, own_tenant(world, host, target)) {
            (HostAction::Prepare { .. } | HostAction::Enrol(_), _) if moves == 0 => {
                return Ok(Move::GoesOn(vec![found(NodeFinding::HostKey(host.to_string()))]));
            }
            (HostAction::Prepare { configs, may_restart, unregistered, .. }, own) => {
                let config = configs.get(&target.pool).ok_or_else(|| failure("the job lacks the pool"))?;
                let mut findings =
                    Vec::from_iter(prepare(world, host, own, target, config, may_restart.contains(node)).map(found));
                if unregistered.contains(node) {
                    world.register(host);
                }
                let is_left = |finding: &Finding| {
                    matches!(finding, Finding::Node(_, NodeFinding::Link(_) | NodeFinding::Prepared(_)))
                };
                findings.extend(self.expected_of(node).into_iter().filter(is_left));
                return Ok(Move::Ends(findings));
            }
            (HostAction::Enrol(_), _) => enrol(world, host, target)?,
            (HostAction::GiveBack, Some(_)) => {
                world.edit(host, |tenant| (tenant.incarnation, tenant.has_foreign_kubelet) = (String::new(), true));
            }
            (HostAction::Release | HostAction::GiveBack, None) => {}
            (_, None) => return Err(failure("the host is not set up for this node")),
            (HostAction::Release, Some(_)) => {
                world.wipe(host);
                world.hosts.entry(host).and_modify(|host| host.tenant = None);
            }
            (HostAction::Connect(mesh), Some(_)) => {
                let tenancy = |peer: &Peer| peer.public_key.parse().ok();
                let peers = mesh.peers.iter().filter_map(tenancy).collect();
                let api_servers = mesh.peers.iter().filter(|peer| peer.serves_api).map(|peer| peer.address).collect();
                world.edit(host, |tenant| tenant.api_servers = api_servers);
                if !mesh.skips_wireguard {
                    world.edit(host, |tenant| tenant.peers = peers);
                }
            }
            (HostAction::CheckMesh(check), Some(_)) => {
                return check_mesh(world, host, check, target)
                    .map(|check| Move::Ends(vec![found(NodeFinding::MeshChecked(check))]));
            }
            (HostAction::ConfigureBalancer(_), Some(_)) => {
                world.edit(host, |tenant| (tenant.is_running, tenant.has_joined) = (true, true));
            }
            (HostAction::RunPlaybooks { .. }, Some(_)) => {
                world.edit(host, |tenant| _ = tenant.hooks_run.insert(self.step))
            }
            (HostAction::Rekey { .. }, Some(tenant)) => {
                let mut findings = self.expected_of(node);
                for finding in &mut findings {
                    if let Finding::Node(_, NodeFinding::NextWireguardKey(key)) = finding {
                        // Another spelling of the same number, so the mesh works throughout.
                        *key = format!("{:0>1$}", tenant.tenancy, 8 + self.epoch as usize % 32);
                    }
                }
                return Ok(Move::Ends(findings));
            }
            (HostAction::CheckUpdates { .. } | HostAction::Patch | HostAction::Reboot { .. }, Some(tenant)) => {
                return self.maintain(world, host, &job.action, &tenant);
            }
            (HostAction::ProbeBalancers | HostAction::HandOver, Some(_)) => {}
        }
        Ok(Move::Ends(self.expected_of(node)))
    }

    /// Returns false while an earlier kubeadm still runs.
    pub(super) fn pass_fence(&self, world: &mut World, id: HostId) -> Result<bool, Outcome> {
        let host = world.hosts.get_mut(&id).ok_or_else(|| failure("no route to the host"))?;
        if host.fence.as_ref().is_some_and(|(cluster, epoch)| *cluster == self.cluster && *epoch > self.epoch) {
            return Err(failure("a newer task has the host"));
        }
        host.fence = Some((self.cluster.clone(), self.epoch));
        Ok(host.tenant.as_ref().is_none_or(|tenant| tenant.kubeadm.is_none()))
    }

    pub(super) fn probe(&self, world: &World, job: &HostJob) -> Vec<Finding> {
        let judge = |target: &Target| {
            let health = reach(world, &target.login)
                .map_or(NodeFinding::Silent, |host| NodeFinding::Ready(world.is_ready(host)));
            Finding::Node(target.login.node.clone(), health)
        };
        job.targets.iter().map(judge).chain([Finding::Probed]).collect()
    }

    pub(super) fn note_failed_cleaning(&self, world: &mut World, subject: &Subject, outcome: &Outcome) {
        if matches!(self.step, Step::Reset | Step::Release) && *outcome != Outcome::Done {
            let target = self.job.targets().iter().find(|target| Some(&target.login.node) == subject.node());
            if let Some(host) =
                target.and_then(|target| host_of(world, &target.login)).and_then(|id| world.hosts.get_mut(&id))
            {
                host.failed_cleanings.get_or_insert((world.now, world.now)).1 = world.now;
            }
        }
    }
}

fn enrol(world: &mut World, host: HostId, target: &Target) -> Result<(), Outcome> {
    let is_it = |tenant: &Tenant| {
        (tenant.incarnation.is_empty() || tenant.incarnation == target.incarnation)
            && (tenant.has_joined && tenant.node == target.login.node)
    };
    if !world.tenant(host).is_some_and(is_it) {
        return Err(failure("the host is not the node that the record describes"));
    }
    world.edit(host, |tenant| tenant.incarnation.clone_from(&target.incarnation));
    Ok(())
}

fn prepare(
    world: &mut World,
    host: HostId,
    own: Option<Tenant>,
    target: &Target,
    config: &NodeConfig,
    may_restart: bool,
) -> impl Iterator<Item = NodeFinding> + use<> {
    let wanted = KubeletConfig { max_pods: config.max_pods, mirror: world.mirror, restored: config.restored };
    let mut tenant = own.unwrap_or_else(|| {
        // The node of a host that was given up left long ago, so clearing its remains loses nothing.
        if world.hosts.get(&host).is_some_and(Host::may_be_given_up) {
            world.edit(host, |tenant| tenant.has_joined = false);
        }
        world.wipe(host);
        Tenant {
            tenancy: world.next_id(),
            incarnation: target.incarnation.clone(),
            node: target.login.node.clone(),
            pool: pool_name(&target.pool),
            role: target.role,
            address: target.mesh_address,
            version: target.version.clone(),
            peers: BTreeSet::new(),
            api_servers: BTreeSet::new(),
            has_foreign_kubelet: false,
            is_running: false,
            has_joined: false,
            config: wanted,
            restarts_until: Timestamp::MIN,
            system: System { installed: world.security_release, booted: world.security_release, token: None },
            unpacked: None,
            hooks_run: BTreeSet::new(),
            kubeadm: None,
        }
    });
    if !tenant.has_joined {
        tenant.version = target.version.clone();
    }
    let is_outdated = tenant.config != wanted || tenant.has_foreign_kubelet;
    let needs_restart = is_outdated && tenant.is_running && tenant.role != Role::Balancer;
    let (awaits_restart, restarts) = (needs_restart && !may_restart, needs_restart && may_restart);
    if !awaits_restart {
        (tenant.config, tenant.has_foreign_kubelet) = (wanted, false);
    }
    if restarts {
        tenant.restarts_until = world.now + RESTART;
        world.news.push(format!("    the kubelet of {} restarts", tenant.node));
    }
    let key = (!config.lacks_wireguard).then(|| NodeFinding::WireguardKey(tenant.tenancy.to_string()));
    world.hosts.entry(host).and_modify(|host| (host.tenant, host.failed_cleanings) = (Some(tenant), None));
    if restarts {
        world.register(host);
    }
    key.into_iter().chain([NodeFinding::AwaitsRestart(awaits_restart)])
}

fn check_mesh(world: &World, host: HostId, check: &MeshCheckJob, target: &Target) -> Result<MeshCheck, Outcome> {
    let node = &target.login.node;
    let listed_from = check.listed_from.get(node).ok_or_else(|| failure("the node is not on the mesh"))?;
    let others = check.mesh.peers.iter().filter(|peer| peer.node != *node);
    let (tried, untried): (Vec<_>, Vec<_>) =
        others.partition(|peer| check.applied.get(&peer.node) >= Some(listed_from));
    let answers =
        |address| world.tenants().any(|(other, _, tenant)| tenant.address == address && world.are_linked(host, other));
    let unreached: Vec<_> =
        tried.into_iter().filter(|peer| !answers(peer.address)).map(|peer| peer.node.clone()).collect();
    match unreached.iter().find(|peer| check.vital.contains(peer)) {
        Some(peer) => Err(failure(&format!("it does not reach {peer}"))),
        None => Ok(MeshCheck { is_complete: untried.is_empty(), unreached }),
    }
}
