//! What a record needs in order to outlive its database: a copy in the bucket, and a way to carry on from a copy.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    Digest,
    blueprint::{Blueprint, KubeadmBlueprint},
    failure::Failure,
    inventory::{Health, NodeFacts},
    service::{Grant, Service},
};
use serde::Serialize;

use crate::{
    record::ClusterRecord,
    safekeeping::{Checkpoint, Obstacle},
    stored::Stored,
};

const RETRY: SignedDuration = SignedDuration::from_secs(3);

impl<Keys: Stored> ClusterRecord<Keys> {
    pub(crate) fn note_checkpoint(&mut self) {
        let digest = self.digest_of_irreplaceable();
        if digest != self.checkpoint.digest {
            self.epoch = self.epoch.max(self.checkpoint.epoch + 1);
            self.checkpoint = Checkpoint { epoch: self.epoch, digest };
        }
    }

    /// Covers all that could not safely be found out again. Another value merely costs one more copy.
    pub(crate) fn digest_of_irreplaceable(&self) -> Digest {
        let inventory = &self.inventory;
        let nodes: Vec<_> = inventory.nodes.iter().map(|(name, facts)| (name, irreplaceable(facts))).collect();
        let snapshots = (&inventory.snapshots, inventory.restored, inventory.rewritten);
        let made = (inventory.is_initialised(), nodes, &inventory.pools, snapshots);
        Digest::of_any(&(self.intent.revision, &*without_services_details(&self.blueprint), self.keys.store(), made))
    }
}

/// Only who holds a port cannot be read from the cluster again. The rest changes whenever a tenant's pod moves.
fn without_services_details(blueprint: &Blueprint) -> Cow<'_, Blueprint> {
    if !blueprint.kubeadm().is_some_and(KubeadmBlueprint::serves_services) {
        return Cow::Borrowed(blueprint);
    }
    let mut plain = blueprint.clone();
    let balancers = plain.kubeadm_mut().into_iter().flat_map(|cluster| cluster.balancers.values_mut());
    for grant in balancers.flat_map(|balancer| balancer.grants.values_mut()) {
        let ports = std::mem::take(&mut grant.service.ports);
        *grant = Grant { service: Service { ports, ..Service::default() }, is_live: false };
    }
    Cow::Owned(plain)
}

fn irreplaceable(NodeFacts { machine, host, member, balancer, removal, .. }: &NodeFacts) -> impl Serialize {
    let membership = (member.joined, &member.version, member.unpacked, member.stopped);
    // A node that seems to take neither pods nor traffic may be restarted without waiting for its turn.
    let serves = (member.labelled().is_some(), balancer.configured.is_some());
    // A setting that is reverted must not seem never to have been applied.
    let keys = (&host.next_wireguard_key, &host.authorized, &member.configured, &member.kubelet_trust);
    (machine, &host.key, host.may_be_touched(), membership, serves, keys, removal, host.adoption)
}

impl<Keys> ClusterRecord<Keys> {
    /// Takes back a claim that was stored and never handed out.
    pub fn withhold(&mut self, id: &str, epoch: u64, obstacle: Obstacle, now: Timestamp) {
        for task in self.tasks.iter_mut().filter(|task| task.is_leased_as(id, epoch)) {
            task.release(now.checked_add(RETRY).unwrap_or(now));
        }
        if !matches!(self.obstacle, Some(Obstacle::Behind { .. })) {
            self.obstacle = Some(obstacle);
        }
    }

    pub fn is_older_than(&self, epoch: u64) -> bool {
        self.checkpoint.epoch < epoch || self.obstacle == Some(Obstacle::Behind { epoch })
    }

    /// Carries on from a snapshot or a backup.
    pub fn resume(&mut self, now: Timestamp) {
        // Claims went on after the copy was made, but at far fewer than a thousand a second.
        self.epoch = self.epoch.max(now.as_millisecond().unsigned_abs());
        self.tasks_made = self.tasks_made.max(self.epoch);
        self.tasks.iter_mut().for_each(|task| task.start_over(now));
        self.is_founding_saved = self.inventory.is_initialised();
        self.obstacle = None;
        self.trace = None;
        self.inventory.retry_now();
        // DNS may have been updated after the copy was made, so it is checked at once.
        self.inventory.records.values_mut().for_each(|published| published.at = Timestamp::UNIX_EPOCH);
        // Services may have come, gone or changed since.
        self.inventory.services.listing = None;
        // The control plane may have been given other settings or keys since.
        let configured = self.inventory.nodes.values_mut().flat_map(|facts| &mut facts.member.configured);
        configured.for_each(|digest| *digest = Digest::default());
        // A node that was silent then may have come back since, so its time counts afresh.
        self.inventory.failures.values_mut().for_each(Failure::doubt_unreachable);
        for facts in self.inventory.nodes.values_mut().filter(|facts| facts.health.is_silent()) {
            facts.health = Health::Unknown;
        }
    }
}
