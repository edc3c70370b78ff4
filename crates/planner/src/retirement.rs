//! The two decisions that cannot be undone: that a node goes, and that it is gone.

use keelson_model::{
    blueprint::{Blueprint, Fate, Node},
    inventory::Inventory,
    spec::Role,
    work::{Lock, Step, Subject},
};

use crate::{Held, pools};

/// A static host that is dead for good must not keep its cluster from shrinking or being deleted.
/// With back-off these attempts take over two minutes, which outlasts a reboot.
const CLEANING_ATTEMPTS: u32 = 7;

pub fn settle(blueprint: &mut Blueprint, inventory: &Inventory, held: &Held) {
    let destroying = blueprint.destroying;
    let has_heir = blueprint.control_nodes().any(|(_, node)| node.fate == Fate::Keep && inventory.of(node).joined);
    for pool in &mut blueprint.pools {
        for node in &mut pool.nodes {
            node.fate = if destroying { Fate::Remove } else { next_fate(node, pool.role, has_heir, inventory, held) };
        }
        pool.nodes.retain(|node| {
            let idle = held.steps(&(&node.name).into()).next().is_none();
            !(node.fate == Fate::Remove && idle && removal_step(node, destroying, inventory).is_none())
        });
    }
    if destroying {
        blueprint.pools.retain(|pool| !pool.nodes.is_empty());
    }
    let founder_stays = blueprint
        .control_nodes()
        .any(|(_, node)| blueprint.founder.as_ref() == Some(&node.name) && node.fate.is_whole());
    if !inventory.initialised && !founder_stays {
        blueprint.founder = None;
    }
    pools::drop_unused_stacks(blueprint);
}

fn next_fate(node: &Node, role: Role, has_heir: bool, inventory: &Inventory, held: &Held) -> Fate {
    let facts = inventory.of(node);
    let subject = Subject::from(&node.name);
    match node.fate {
        Fate::Retire(_) if !node.join_planned => Fate::Remove,
        // A running task may be about to make it a member, or to uncordon it.
        Fate::Retire(_) if held.steps(&subject).any(|step| matches!(step, Step::Init | Step::Join)) => node.fate,
        Fate::Retire(_) if held.locks(Lock::KubernetesObject, &subject) => node.fate,
        Fate::Retire(_) if !inventory.initialised => Fate::Remove,
        Fate::Retire(_) if role == Role::Control && !has_heir => node.fate,
        Fate::Retire(_) if facts.drained && role == Role::Control => Fate::LeaveEtcd,
        Fate::Retire(_) if facts.drained => Fate::Remove,
        Fate::LeaveEtcd if facts.left_etcd => Fate::Remove,
        fate => fate,
    }
}

/// What is still to be done for a node whose fate is `Remove`.
pub fn removal_step(node: &Node, destroying: bool, inventory: &Inventory) -> Option<Step> {
    let facts = inventory.of(node);
    if node.host().is_none() {
        if !facts.released {
            return Some(Step::Provision);
        }
    } else if facts.host_key.is_some() && !facts.released && !given_up_on(node, inventory) {
        return Some(if node.join_planned && !facts.reset { Step::Reset } else { Step::Release });
    }
    // Last, because a kubelet that still runs would register the Node again.
    (node.join_planned && facts.drained && !destroying && !facts.forgotten).then_some(Step::Forget)
}

fn given_up_on(node: &Node, inventory: &Inventory) -> bool {
    inventory.setbacks.iter().any(|setback| {
        matches!(setback.step, Step::Reset | Step::Release)
            && matches!(&setback.subject, Subject::Node(name) if *name == node.name)
            && setback.attempts >= CLEANING_ATTEMPTS
    })
}
