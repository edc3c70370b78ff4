//! The terraformer: one machine at a time, and it adopts by name.

use std::net::Ipv4Addr;

use keelson_model::{
    failure::FailureKind,
    infrastructure::{ProvisionJob, TofuAction, TofuJob},
    inventory::Machine,
    names::StackId,
    report::{Finding, NodeFinding, PoolFinding},
};

use super::{Attempt, Move, Run, failure, pool_name};
use crate::world::{HostId, Place, World};

pub fn address_of(host: HostId) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + u32::try_from(host).unwrap_or_default())
}

impl Run {
    pub(super) fn with_tofu(&self, world: &mut World, job: &TofuJob, moves: usize, is_refused: bool) -> Attempt {
        let seen = world.states.entry((self.cluster.clone(), job.stack.clone())).or_default();
        *seen = self.epoch.max(*seen);
        if *seen != self.epoch {
            return Err(failure("a newer task has the state"));
        }
        match &job.action {
            TofuAction::Provision(machines) => self.provision(world, &job.stack, machines, moves, is_refused),
            TofuAction::UpdateDns(records) => {
                world.dns.insert(job.stack.clone(), records.nodes.clone());
                world.dns.retain(|_, nodes| !nodes.is_empty());
                Ok(Move::Ends(self.expected.clone()))
            }
            TofuAction::Manage(_) | TofuAction::SurveyEngines(_) => Err(failure("the simulator has no such provider")),
        }
    }

    fn provision(
        &self,
        world: &mut World,
        stack: &StackId,
        job: &ProvisionJob,
        moves: usize,
        is_refused: bool,
    ) -> Attempt {
        let surplus = world.hosts.iter().find_map(|(id, host)| match &host.place {
            Place::Cloud { name, stack: own, .. } if own == stack && !job.machines.contains_key(name) => {
                Some((*id, name.clone()))
            }
            _ => None,
        });
        let own = || job.machines.iter().filter(|_| !stack.is_inherited());
        let mut missing = own().filter(|(name, _)| world.machine_named(name).is_none());
        if moves == 0 && stack.is_inherited() {
            let gone = job.machines.iter().filter(|(name, one)| one.is_failing && world.machine_named(name).is_none());
            return Ok(Move::GoesOn(
                gone.map(|(_, one)| Finding::Node(one.node.clone(), NodeFinding::Missing)).collect(),
            ));
        } else if moves == 0 {
            let vanished = missing.filter(|(_, machine)| machine.is_established());
            return Ok(Move::GoesOn(
                vanished.map(|(_, machine)| Finding::Node(machine.node.clone(), NodeFinding::Vanished)).collect(),
            ));
        }
        let mut findings = Vec::new();
        if let Some((id, name)) = surplus {
            if (stack.is_inherited() || !job.machines.is_empty()) && !job.remove.contains_key(&name) {
                return Err(failure("the plan would destroy a machine that the task does not name"));
            }
            world.wipe(id);
            world.hosts.remove(&id);
            world.news.push(format!("    machine {name} is destroyed"));
            return Ok(Move::GoesOn(findings));
        } else if let Some((name, machine)) = missing.next() {
            let template = &job.pools.get(&machine.pool).ok_or_else(|| failure("no such pool"))?.template;
            if !is_refused {
                let (pool, image, region) = (pool_name(&machine.pool), template.image.clone(), template.region.clone());
                let id = world.add(Place::Cloud { name: name.clone(), stack: stack.clone(), pool, image, region });
                world.news.push(format!("    machine {name} is made, as host {id}"));
                return Ok(Move::GoesOn(findings));
            }
            let refusal = PoolFinding::Refused(FailureKind::Capacity, "no capacity".into());
            findings.push(Finding::Pool(machine.pool.clone(), refusal));
        }
        for (name, wanted) in own() {
            findings.extend(world.machine_named(name).map(|id| {
                let machine = Machine {
                    id: id.to_string(),
                    address: address_of(id).to_string(),
                    ssh_port: 22,
                    ..Machine::default()
                };
                Finding::Node(wanted.node.clone(), NodeFinding::Machine(machine))
            }));
        }
        let is_made_up = |finding: &&Finding| matches!(finding, Finding::Node(_, NodeFinding::Machine(_)));
        findings.extend(self.expected.iter().filter(|finding| !is_made_up(finding)).cloned());
        Ok(Move::Ends(findings))
    }
}
