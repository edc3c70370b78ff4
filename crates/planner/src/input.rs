//! What a plan is made from.

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    addon::{Addon, Poll},
    blueprint::Blueprint,
    inventory::Inventory,
    names::{AddonName, NodeName, PoolId},
    spec::ClusterSpec,
    work::{Step, Subject, Work},
};

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub spec: &'a ClusterSpec,
    /// The manifest was deleted, or no longer lists the cluster. `spec` is then the last one.
    pub removal_requested: bool,
    pub blueprint: &'a Blueprint,
    pub inventory: &'a Inventory,
    /// The unfinished tasks, each with the subjects that it has not concluded.
    pub active: &'a [Work],
    pub request: Option<&'a Request>,
    pub intervals: Intervals,
    pub pace: Pace,
    pub now: Timestamp,
    pub seed: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Intervals {
    /// Between looks at a cluster that is not ready.
    pub recheck: SignedDuration,
    /// Between checks for drift.
    pub refresh: SignedDuration,
    /// How long a node may be silent before it is replaced.
    pub repair: SignedDuration,
}

/// How many workers a rollout takes at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// As many as the manifest allows.
    Budgeted,
    /// All that could ever have their turn. It is for a preview, which needs only the end of a rollout.
    Unlimited,
}

/// A change that does not come from the manifest.
#[derive(Debug, Clone, PartialEq)]
pub enum Request {
    /// From an autoscaler. The nodes in `leaving` are part of the difference in size.
    Resize { pool: PoolId, size: usize, leaving: Vec<NodeName> },
    /// From a Bundle.
    Share(AddonName, Box<Share>),
}

/// What one cluster has of one Bundle.
#[derive(Debug, Clone, PartialEq)]
pub struct Share {
    pub addon: Option<Addon>,
    pub poll: Option<Poll>,
}

impl Intervals {
    /// Between looks at a cluster that is ready.
    pub fn watch(self) -> SignedDuration {
        (self.repair / 5).max(self.recheck).min(self.refresh)
    }
}

impl Share {
    pub fn of(blueprint: &Blueprint, name: &AddonName) -> Self {
        Self { addon: blueprint.addons.get(name).cloned(), poll: blueprint.polls.get(name).cloned() }
    }

    fn is_leaving(&self) -> bool {
        self.addon.as_ref().is_some_and(|addon| addon.is_leaving)
    }
}

impl Request {
    /// Drops the facts and failures that say nothing about what is now asked for. It comes before the plan.
    pub fn forget_outdated(&self, blueprint: &Blueprint, inventory: &mut Inventory) {
        match self {
            Self::Resize { pool, leaving, .. } => forget_refusals(blueprint, inventory, pool, leaving),
            Self::Share(name, share) => forget_earlier_share(inventory, name, &Share::of(blueprint, name), share),
        }
    }
}

/// The provider's last refusal may be of machines that nobody wants any more.
fn forget_refusals(blueprint: &Blueprint, inventory: &mut Inventory, id: &PoolId, leaving: &[NodeName]) {
    for stack in blueprint.pools().iter().filter(|pool| pool.id == *id).flat_map(|pool| pool.stacks()) {
        let is_awaited = blueprint.nodes().any(|(pool, node)| {
            pool.stack_of(node) == Some(stack)
                && node.is_wanted()
                && inventory.of(node).machine.is_none()
                && !leaving.contains(&node.name)
        });
        if !is_awaited {
            inventory.failures.remove_subject(&Subject::Stack(stack.clone()));
        }
    }
}

fn forget_earlier_share(inventory: &mut Inventory, name: &AddonName, before: &Share, after: &Share) {
    let subject = Subject::from(name);
    let wish = |share: &Share| share.addon.as_ref().map(|addon| (addon.content.digest(), addon.is_leaving));
    let (is_other_content, is_other_poll) = (wish(before) != wish(after), before.poll != after.poll);
    let is_outdated = |step| if step == Step::Poll { is_other_poll } else { is_other_content };
    inventory.failures.retain(|step, other, _| *other != subject || !is_outdated(step));
    // An edit such as `recreate` may be the remedy, and is tried at once.
    if before.addon.as_ref().map(|addon| &addon.handling) != after.addon.as_ref().map(|addon| &addon.handling) {
        inventory.backoff.failed.remove_subject(&subject);
    }
    if let Some(facts) = inventory.addons.get_mut(name) {
        facts.head.take_if(|_| is_other_poll);
        // A withdrawal that is called off may have removed some objects already.
        facts.deployed.take_if(|_| before.is_leaving() && !after.is_leaving());
    }
}
