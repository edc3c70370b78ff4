//! The ansibler and kube-eleven.

use keelson_model::{
    blueprint::{Node, Pool},
    inventory::Proof,
    report::{Finding, NodeFinding, Outcome},
    spec::Role,
    work::{Step, Subject},
};

use super::{Attempt, Move, Run, failure};
use crate::world::{HostId, Kubeadm, Member, Tenant, World};

impl Run {
    pub(super) fn on_host(&self, world: &mut World, pool: &Pool, node: &Node, moves: usize) -> Attempt {
        let found = |finding| Finding::Node(node.name.clone(), finding);
        let reached = self.reach(world, node);
        if let Ok(host) = reached
            && self.step != Step::Prove
            && !self.pass_fence(world, host)?
        {
            return Ok(Move::Waits);
        }
        if self.step == Step::LeaveEtcd {
            self.reach_etcd(world, Some(node))?;
            return world
                .remove_members(|_, member| member.address == node.address)
                .map(|()| Move::Ends(self.expected_of(node)));
        }
        let host = reached?;
        let own = world.tenant(host).filter(|tenant| tenant.incarnation == node.incarnation).cloned();
        match (self.step, own) {
            (Step::Prepare, _) if moves == 0 => {
                return Ok(Move::GoesOn(vec![found(NodeFinding::HostKey(host.to_string()))]));
            }
            (Step::Prepare, own) => {
                if self.basis.inventory.of(node).unregistered_at.is_some() {
                    world.register(host);
                }
                return Ok(Move::Ends(self.prepare(world, host, own, pool, node)));
            }
            (Step::Reset | Step::Release, None) => {}
            (_, None) => return Err(failure("the host is not set up for this node")),
            (Step::Reset | Step::Release, Some(_)) => {
                world.wipe(host);
                world.hosts.get_mut(&host).and_then(|host| host.tenant.take_if(|_| self.step == Step::Release));
            }
            (Step::Connect, Some(_)) => {
                let mesh = keelson_planner::mesh(&self.basis.blueprint, &self.basis.inventory);
                let peers = mesh.peers.iter().filter_map(|peer| peer.public_key.parse().ok()).collect();
                world.edit(host, |tenant| tenant.peers = peers);
            }
            (Step::Prove, Some(_)) => {
                return self.prove(world, host, node).map(|proof| Move::Ends(vec![found(NodeFinding::Proved(proof))]));
            }
            (Step::Balance, Some(_)) => {
                world.edit(host, |tenant| (tenant.is_running, tenant.has_joined) = (true, true))
            }
            (Step::Init | Step::Join | Step::Upgrade, Some(tenant)) => {
                return self.run_kubeadm(world, host, &tenant, pool, node, moves);
            }
            _ => {}
        }
        Ok(Move::Ends(self.expected_of(node)))
    }

    /// Returns false while an earlier kubeadm still runs.
    fn pass_fence(&self, world: &mut World, id: HostId) -> Result<bool, Outcome> {
        let own = (self.basis.blueprint.id.clone(), self.epoch);
        let host = world.hosts.get_mut(&id).ok_or_else(|| failure("no route to the host"))?;
        if host.fence.as_ref().is_some_and(|(cluster, epoch)| *cluster == own.0 && *epoch > own.1) {
            return Err(failure("a newer task has the host"));
        }
        host.fence = Some(own);
        Ok(host.tenant.as_ref().is_none_or(|tenant| tenant.kubeadm.is_none()))
    }

    fn prepare(&self, world: &mut World, host: HostId, own: Option<Tenant>, pool: &Pool, node: &Node) -> Vec<Finding> {
        let mut tenant = own.unwrap_or_else(|| {
            world.wipe(host);
            Tenant {
                tenancy: world.next_id(),
                incarnation: node.incarnation.clone(),
                node: node.name.clone(),
                pool: pool.name.clone(),
                role: pool.role,
                address: node.address,
                version: pool.version.clone(),
                peers: Default::default(),
                is_running: false,
                has_joined: false,
                kubeadm: None,
            }
        });
        if !tenant.has_joined {
            tenant.version = pool.version.clone();
        }
        let key = Finding::Node(node.name.clone(), NodeFinding::WireguardKey(tenant.tenancy.to_string()));
        world.hosts.entry(host).and_modify(|host| (host.tenant, host.failed_cleanings) = (Some(tenant), 0));
        let is_made_up = |finding: &Finding| {
            matches!(finding, Finding::Node(_, NodeFinding::WireguardKey(_) | NodeFinding::HostKey(_)))
        };
        [key].into_iter().chain(self.expected_of(node).into_iter().filter(|finding| !is_made_up(finding))).collect()
    }

    fn prove(&self, world: &World, host: HostId, node: &Node) -> Result<Proof, Outcome> {
        let trial = keelson_planner::trial(&self.basis.blueprint, &self.basis.inventory, [node]);
        let listed_from = trial.listed_from.get(&node.name).ok_or_else(|| failure("the node is not on the mesh"))?;
        let others = trial.mesh.peers.iter().filter(|peer| peer.node != node.name);
        let (tried, untried): (Vec<_>, Vec<_>) =
            others.partition(|peer| trial.applied.get(&peer.node) >= Some(listed_from));
        let answers = |address| {
            world.tenants().any(|(other, _, tenant)| tenant.address == address && world.are_linked(host, other))
        };
        let unreached: Vec<_> =
            tried.into_iter().filter(|peer| !answers(peer.address)).map(|peer| peer.node.clone()).collect();
        match unreached.iter().find(|peer| trial.vital.contains(peer)) {
            Some(peer) => Err(failure(&format!("it does not reach {peer}"))),
            None => Ok(Proof { is_complete: untried.is_empty(), unreached }),
        }
    }

    fn run_kubeadm(
        &self,
        world: &mut World,
        host: HostId,
        tenant: &Tenant,
        pool: &Pool,
        node: &Node,
        moves: usize,
    ) -> Attempt {
        if (self.step, pool.role) == (Step::Join, Role::Control) && moves == 0 {
            self.reach_etcd(world, Some(node))?;
            if tenant.is_running && !world.etcd.iter().any(|member| member.address == node.address) {
                world.edit(host, |tenant| (tenant.is_running, tenant.has_joined) = (false, false));
                return Ok(Move::Waits);
            }
        }
        if tenant.has_joined && (self.step != Step::Upgrade || tenant.version == pool.version) {
            let mut findings = self.expected_of(node);
            for finding in &mut findings {
                if let Finding::Node(_, NodeFinding::Version(version)) = finding {
                    version.clone_from(&tenant.version);
                }
            }
            return Ok(Move::Ends(findings));
        }
        if moves > 0 || (self.step != Step::Init && !world.reaches_api(host)) {
            return Err(failure("kubeadm failed"));
        }
        let kubeadm = match (self.step, pool.role) {
            (Step::Init, _) => Kubeadm::Init,
            (Step::Join, _) if world.is_node_ready(&node.name) => return Err(failure("a ready Node has its name")),
            (Step::Join, Role::Control) => {
                self.make_room(world, node)?;
                world.etcd.push(Member { host, tenancy: tenant.tenancy, address: node.address, is_voter: false });
                Kubeadm::Join
            }
            (Step::Join, _) => Kubeadm::Join,
            (_, Role::Control) => {
                self.require_the_others(world, node).map(|()| Kubeadm::Upgrade(pool.version.clone()))?
            }
            _ => Kubeadm::Upgrade(pool.version.clone()),
        };
        world.edit(host, |tenant| tenant.kubeadm = Some(kubeadm));
        Ok(Move::Starts(host))
    }

    pub(super) fn probe(&self, world: &World) -> Vec<Finding> {
        let judge = |node: &Node| {
            self.reach(world, node).map_or(NodeFinding::Silent, |host| NodeFinding::Ready(world.is_ready(host)))
        };
        self.with_readiness(judge)
    }

    /// What is expected, with `judge`'s word on each node.
    pub(super) fn with_readiness(&self, judge: impl Fn(&Node) -> NodeFinding) -> Vec<Finding> {
        let mut findings = self.expected.clone();
        for finding in &mut findings {
            if let Finding::Node(name, readiness @ NodeFinding::Ready(_)) = finding {
                self.basis
                    .blueprint
                    .nodes()
                    .filter(|(_, node)| node.name == *name)
                    .for_each(|(_, node)| *readiness = judge(node));
            }
        }
        findings
    }

    pub(super) fn count_failed_cleaning(&self, world: &mut World, subject: &Subject, outcome: &Outcome) {
        if matches!(self.step, Step::Reset | Step::Release) && *outcome != Outcome::Done {
            let node = self.basis.blueprint.nodes().find(|(_, node)| *subject == (&node.name).into());
            let host = node.and_then(|(_, node)| self.host_of(world, node)).and_then(|id| world.hosts.get_mut(&id));
            host.into_iter().for_each(|host| host.failed_cleanings += 1);
        }
    }
}
