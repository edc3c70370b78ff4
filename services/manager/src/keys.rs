//! The keys that the manager makes for a cluster. They are stored, sealed, before anything uses them.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError, mpsc},
};

use anyhow::{Context, Result};
use aws_lc_rs::hmac;
use jiff::{SignedDuration, Timestamp};
use keelson_cluster_state::stored_structs;
use keelson_model::{
    Secret,
    access::{self, AuthorityFacts},
    blueprint::Blueprint,
    keys::{Authorities, AuthorizedKeys, EncryptionKeys, Identity, KeyPair, Trust},
    names::PoolId,
    policy::renewal_due,
    rotation::{Generations, KeyKind},
};

use crate::{
    generations::{AuthoritySet, SshHistory, Succession},
    inheritance::{Inheritance, InheritedEncryption},
    record::ClusterRecord,
    seal::Sealer,
};

const SPARE_KEYS: usize = 4;

/// SSH keys that a thread has made ahead, since an RSA key takes longer than the rest of a plan.
pub struct SpareKeys(Mutex<mpsc::Receiver<KeyPair>>);

impl SpareKeys {
    pub fn start() -> Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(SPARE_KEYS);
        std::thread::Builder::new()
            .spawn(move || while keelson_pki::ssh_key().is_ok_and(|key| sender.send(key).is_ok()) {})?;
        Ok(Self(Mutex::new(receiver)))
    }

    fn take(&self) -> Result<KeyPair> {
        let spare = self.0.lock().unwrap_or_else(PoisonError::into_inner).try_recv();
        spare.or_else(|_| keelson_pki::ssh_key())
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ClusterKeys {
    /// The ones in use, as are those of `ssh`.
    pub authorities: Authorities,
    pub admin: Admin,
    pub state_passphrase: Secret,
    /// In hex.
    pub snapshot_key: Secret,
    pub ssh: BTreeMap<PoolId, KeyPair>,
    /// For the kubeconfig of a managed cluster, which signs its certificate itself.
    managed_admin: Option<Secret>,
    bridges: Vec<String>,
    other_authorities: Succession<AuthoritySet>,
    other_service_account: Succession<KeyPair>,
    /// Only of the pools that have seen a rotation.
    ssh_history: BTreeMap<PoolId, SshHistory>,
    /// What the keys are in step with.
    pub generations: Generations,
    pub inherited_encryption: Option<InheritedEncryption>,
    /// Claudie's. Its machines accept them until the first rotation.
    inherited_ssh: BTreeMap<PoolId, KeyPair>,
}

/// The user of the kubeconfig Secret.
#[derive(Debug, Clone, PartialEq)]
pub struct Admin {
    pub identity: Identity,
    lifetime: SignedDuration,
    expires: Timestamp,
    request: Option<Timestamp>,
    /// The generations of its authority and of its group, unless both are 0.
    generations: Option<(u32, u32)>,
}

stored_structs! {
    ClusterKeys {
        "authorities": authorities, "admin": admin, "state_passphrase": state_passphrase, "snapshot_key": snapshot_key,
        "ssh": ssh, "managed_admin": managed_admin, "bridges": bridges,
        "other_authorities": other_authorities, "other_service_account": other_service_account,
        "ssh_history": ssh_history, "generations": generations, "inherited_encryption": inherited_encryption,
        "inherited_ssh": inherited_ssh,
    }
    Admin {
        "identity": identity, "lifetime": lifetime, "expires": expires, "request": request,
        "generations": generations,
    }
}

impl ClusterKeys {
    fn new(blueprint: &Blueprint, now: Timestamp) -> Result<Self> {
        Self::starting_with(
            Inheritance { authorities: keelson_pki::authorities(now)?, encryption: None, ssh: BTreeMap::new() },
            blueprint,
            now,
        )
    }

    pub fn starting_with(inheritance: Inheritance, blueprint: &Blueprint, now: Timestamp) -> Result<Self> {
        let Inheritance { authorities, encryption, ssh } = inheritance;
        Ok(Self {
            admin: Admin::issue(&authorities, blueprint, now)?,
            authorities,
            state_passphrase: Secret::new(keelson_pki::random_hex(32)?),
            snapshot_key: Secret::new(keelson_pki::random_hex(32)?),
            ssh: BTreeMap::new(),
            managed_admin: blueprint.managed().map(|_| keelson_pki::key_pair()).transpose()?.map(|key| key.private),
            bridges: Vec::new(),
            other_authorities: Succession::default(),
            other_service_account: Succession::default(),
            ssh_history: BTreeMap::new(),
            generations: Generations::default(),
            inherited_encryption: encryption,
            inherited_ssh: ssh,
        })
    }

    pub fn open(record: &ClusterRecord, sealer: &Sealer) -> Result<Self> {
        sealer.open(record.keys.as_ref().context("the cluster has no keys yet")?, &record.key.to_string())
    }

    /// Gives the record the keys that its blueprint needs, and no others.
    pub fn provide(record: &mut ClusterRecord, sealer: &Sealer, spare: &SpareKeys, now: Timestamp) -> Result<()> {
        let stored = record.keys.as_ref().map(|_| Self::open(record, sealer)).transpose()?;
        let mut keys = stored.clone().map_or_else(|| Self::new(&record.blueprint, now), Ok)?;
        let states = record.blueprint.kubeadm().map(|cluster| cluster.keys.states.clone()).unwrap_or_default();
        keys.generations = Generations { states, ..Generations::default() };
        keys.follow_control_plane(now)?;
        keys.follow_pools(&record.blueprint, spare)?;
        if !keys.admin.is_current(&record.blueprint, now) {
            keys.admin = Admin::issue(&keys.authorities, &record.blueprint, now)?;
        }
        if stored.as_ref() != Some(&keys) || record.keys.as_ref().is_some_and(|sealed| !sealer.is_current(sealed)) {
            record.keys = Some(sealer.seal(&keys, &record.key.to_string())?);
        }
        if record.blueprint.kubeadm().is_some()
            && (stored.as_ref() != Some(&keys) || record.inventory.authority.is_none())
        {
            let expiries = [("cluster-ca", &keys.authorities.kubernetes), ("kubeconfig", &keys.admin.identity)];
            record.expiries =
                expiries.into_iter().filter_map(|(name, of)| Some((name.to_owned(), expiry(of)?))).collect();
            let expires = keys.trusted_authorities().filter_map(|set| expiry(&set.kubernetes)).min();
            record.inventory.authority =
                expires.map(|expires| AuthorityFacts { certificates: keys.trust().kubernetes, expires });
        }
        if record.blueprint.managed().is_some() {
            let admin = record.inventory.managed.admin.iter();
            record.expiries = admin.map(|admin| ("kubeconfig".to_owned(), admin.value.expires)).collect();
        }
        Ok(())
    }

    fn follow_control_plane(&mut self, now: Timestamp) -> Result<()> {
        let of = |kind| self.generations.of(kind);
        let mut set = AuthoritySet { authorities: self.authorities.clone(), bridges: self.bridges.clone() };
        let make = |generation, earlier: &AuthoritySet| AuthoritySet::after(generation, earlier, now);
        self.other_authorities.follow(&mut set, of(KeyKind::Ca), make)?;
        let mut service_account = self.authorities.service_account.clone();
        self.other_service_account
            .follow(&mut service_account, of(KeyKind::ServiceAccount), |_, _| keelson_pki::key_pair())?;
        (self.authorities, self.bridges) = (Authorities { service_account, ..set.authorities }, set.bridges);
        Ok(())
    }

    fn follow_pools(&mut self, blueprint: &Blueprint, spare: &SpareKeys) -> Result<()> {
        let state = self.generations.of(KeyKind::Ssh);
        let (mut keys, mut histories) = (std::mem::take(&mut self.ssh), std::mem::take(&mut self.ssh_history));
        for pool in blueprint.pools().iter().filter(|pool| pool.dynamic.is_some()) {
            let known = keys.remove(&pool.id);
            let born_at = if known.is_some() { 0 } else { state.in_use() };
            let mut key = known.map_or_else(|| spare.take(), Ok)?;
            if state.generation > 0 {
                let new = || SshHistory { first: key.clone(), succession: Succession::starting_at(born_at) };
                let mut history = histories.remove(&pool.id).unwrap_or_else(new);
                history.succession.follow(&mut key, state, |_, _| spare.take())?;
                self.ssh_history.insert(pool.id.clone(), history);
            }
            self.ssh.insert(pool.id.clone(), key);
        }
        Ok(())
    }

    /// The one in use comes first.
    fn trusted_authorities(&self) -> impl Iterator<Item = &Authorities> {
        let other = self.other_authorities.trusted(self.generations.of(KeyKind::Ca));
        [&self.authorities].into_iter().chain(other.map(|set| &set.authorities))
    }

    pub fn trust(&self) -> Trust {
        let bundle =
            |of: fn(&Authorities) -> &Identity| self.trusted_authorities().map(|set| &*of(set).certificate).collect();
        let other = self.other_service_account.trusted(self.generations.of(KeyKind::ServiceAccount));
        Trust {
            kubernetes: bundle(|set| &set.kubernetes),
            front_proxy: bundle(|set| &set.front_proxy),
            etcd: bundle(|set| &set.etcd),
            service_account: [&self.authorities.service_account]
                .into_iter()
                .chain(other)
                .map(|key| &*key.public)
                .collect(),
            bridges: self.bridges.concat(),
        }
    }

    pub fn first_ssh_key(&self, pool: &PoolId) -> Result<&KeyPair> {
        self.ssh_history.get(pool).map_or_else(|| self.ssh_key(pool), |history| Ok(&history.first))
    }

    pub fn authorized_keys(&self, pool: &PoolId) -> Result<AuthorizedKeys> {
        let (state, history) = (self.generations.of(KeyKind::Ssh), self.ssh_history.get(pool));
        let other = history.and_then(|history| history.succession.trusted(state));
        let accepted = Vec::from_iter([self.ssh_key(pool)?].into_iter().chain(other).map(|key| key.public.clone()));
        let earlier = history
            .into_iter()
            .flat_map(|history| [&history.first].into_iter().chain(history.succession.dropped(state)));
        let earlier = earlier.chain(self.inherited_ssh.get(pool).filter(|_| state.generation > 0));
        let revoked = earlier.map(|key| key.public.clone()).filter(|key| !accepted.contains(key)).collect();
        Ok(AuthorizedKeys { accepted, revoked })
    }

    pub fn inherited_ssh_key(&self, pool: &PoolId) -> Result<&Secret> {
        Ok(&self.inherited_ssh.get(pool).with_context(|| format!("pool {pool} came with no SSH key"))?.private)
    }

    pub fn managed_admin(&self) -> Result<&Secret> {
        self.managed_admin.as_ref().context("the cluster is not a managed one")
    }

    pub fn ssh_key(&self, pool: &PoolId) -> Result<&KeyPair> {
        self.ssh.get(pool).with_context(|| format!("pool {pool} has no SSH key"))
    }
}

/// Every generation follows from the snapshot key. So a record from any backup, also one from before Secrets were
/// encrypted, can read the cluster as it is now, and no key of an old snapshot is ever lost. No node has the snapshot
/// key, so a key that leaks there tells nothing of the next.
pub fn encryption_keys(snapshot_key: &Secret, generations: impl IntoIterator<Item = u32>) -> EncryptionKeys {
    let root = hmac::Key::new(hmac::HMAC_SHA256, snapshot_key.expose().as_bytes());
    EncryptionKeys::of(generations, |generation| {
        hmac::sign(&root, format!("encryption of Secrets {generation}").as_bytes()).as_ref().to_vec()
    })
}

fn expiry(identity: &Identity) -> Option<Timestamp> {
    Timestamp::from_second(keelson_tls::expiry(identity.certificate.as_bytes())?).ok()
}

impl Admin {
    fn generations_of(blueprint: &Blueprint) -> Option<(u32, u32)> {
        let keys = &blueprint.kubeadm()?.keys;
        Some((keys.of(KeyKind::Ca).in_use(), keys.of(KeyKind::Kubeconfig).in_use())).filter(|both| *both != (0, 0))
    }

    fn issue(authorities: &Authorities, blueprint: &Blueprint, now: Timestamp) -> Result<Self> {
        let (lifetime, generations) = (blueprint.certificate_lifetime(), Self::generations_of(blueprint));
        let group = access::administrators(generations.map_or(0, |(_, of_group)| of_group));
        Ok(Self {
            identity: keelson_pki::client(&authorities.kubernetes, "kubernetes-admin", Some(&group), now, lifetime)?,
            lifetime,
            expires: now.checked_add(lifetime)?,
            request: blueprint.renewal(),
            generations,
        })
    }

    fn is_current(&self, blueprint: &Blueprint, now: Timestamp) -> bool {
        (self.lifetime, self.request) == (blueprint.certificate_lifetime(), blueprint.renewal())
            && self.generations == Self::generations_of(blueprint)
            && now < renewal_due(self.expires, self.lifetime)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With another value, no API server could read the Secrets that are stored.
    #[test]
    fn an_encryption_key_never_changes() {
        let keys = encryption_keys(&Secret::new("00ff"), [2]);
        assert_eq!(keys.secrets().next().unwrap().expose(), "FbSEPB0xU9fYRucgb+a3EDRYtl1uQ6ETkjUJ06sKq4Y=");
    }
}
