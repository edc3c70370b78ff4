//! What the user gets of a cluster that Keelson lets go of, and what Keelson then forgets.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use keelson_model::{
    Secret,
    blueprint::{Node, Pool},
    holdings::{Belongings, Owner, StoredStack},
    infrastructure::TofuAction,
    names::StackId,
};
use keelson_planner::tasks::{JobContext, infrastructure::Infrastructure};

use crate::{
    Manager, backup::refuse_outdated, etcd::SnapshotKeys, keyring::ClusterKeyring, keys::ClusterKeys,
    record::ClusterRecord,
};

/// It stays for good, since a backup or a dump of any age may bring the cluster's record back.
fn marker_of(record: &ClusterRecord) -> String {
    format!("_released/{}/{}", record.key.manifest, record.blueprint.id)
}

impl Manager {
    /// Before the release itself is stored.
    pub(crate) async fn mark_released(&self, record: &ClusterRecord) -> Result<()> {
        self.bucket.put_if(&marker_of(record), br#"{"format":1}"#.to_vec(), None).await.map(drop)
    }

    /// Fails for a record from before its cluster was released.
    pub(crate) async fn refuse_released(&self, record: &ClusterRecord) -> Result<()> {
        let (marker, id) = (marker_of(record), &record.blueprint.id);
        ensure!(
            record.blueprint.is_released() || self.bucket.get(&marker).await?.is_none(),
            "the cluster was released, and this record is from before that; run `keelson release {id} --force --out \
             DIR`, or delete {marker} from the bucket to have Keelson run it again"
        );
        Ok(())
    }

    /// They are final only once no task runs any more.
    pub(crate) async fn belongings(&self, owner: &Owner) -> Result<Belongings> {
        let record = self.record_of(owner).await?;
        let record = record.with_context(|| format!("{} has no cluster {}", owner.manifest, owner.id))?;
        refuse_outdated(&record)?;
        let ClusterRecord { intent, blueprint, inventory, .. } = &record;
        let (credentials, now) = (&self.credentials(&owner.manifest).await?, Timestamp::now());
        let keyring = ClusterKeyring { keys: ClusterKeys::open(&record, &self.sealer)?, credentials, now };
        let (states, lost_states) = self.states_of(&record).await?;
        let kubeconfig = self.outputs(&owner.id).await?.map(|outputs| outputs.kubeconfig);

        let context = JobContext { spec: &intent.spec, blueprint, inventory, keyring: &keyring, now };
        let was_reached = |(_, node): &(&Pool, &Node)| inventory.of(node).host.key.is_some();
        let logins = blueprint.nodes().filter(was_reached).map(|(pool, node)| context.login(pool, node));
        let infrastructure = Infrastructure { spec: &intent.spec, blueprint, inventory, vault: &keyring };
        let stacks = states.into_iter().map(|(stack, state)| {
            // A state is worth having without its module too, as when no node of a DNS name is healthy.
            let action =
                action_for(&infrastructure, &stack).ok().filter(|_| !state.is_external && !stack.is_inherited());
            (stack, StoredStack { object: Secret::new(state.object), action })
        });
        Ok(Belongings {
            kubeconfig,
            keys: blueprint.kubeadm().map(|_| SnapshotKeys::from(keyring.keys.clone()).for_recovery()),
            logins: logins.collect::<Result<_>>()?,
            state_passphrase: keyring.keys.state_passphrase.clone(),
            stacks: stacks.collect(),
            lost_states,
        })
    }

    /// For a released cluster whose record is about to go. A state with no record would mean a lost cluster.
    pub(crate) async fn forget_states(&self, record: &ClusterRecord) -> Result<()> {
        for (stack, state) in self.states_of(record).await?.0 {
            self.bucket.delete(&record.key.manifest.state_key(&record.blueprint.id, &stack, state.is_external)).await?;
        }
        Ok(())
    }
}

fn action_for(infrastructure: &Infrastructure, stack: &StackId) -> Result<TofuAction> {
    Ok(if infrastructure.blueprint.managed().is_some() {
        TofuAction::Manage(infrastructure.managed()?.into())
    } else if infrastructure.blueprint.records().any(|(id, _)| id == stack) {
        TofuAction::UpdateDns(infrastructure.records(stack)?.into())
    } else {
        TofuAction::Provision(infrastructure.machines(stack)?)
    })
}
