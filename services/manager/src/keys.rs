//! The keys that the manager makes for a cluster. They are stored, sealed, before anything uses them.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError, mpsc},
};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use keelson_cluster_state::stored_structs;
use keelson_model::{
    Secret,
    blueprint::Blueprint,
    job::{Authorities, Identity, KeyPair},
    names::PoolId,
    policy::renewal_due,
};

use crate::{record::ClusterRecord, seal::Sealer};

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
    pub authorities: Authorities,
    pub admin: Admin,
    pub state_passphrase: Secret,
    /// In hex.
    pub snapshot_key: Secret,
    pub ssh: BTreeMap<PoolId, KeyPair>,
    /// For the kubeconfig of a managed cluster, which signs its certificate itself.
    managed_admin: Option<Secret>,
}

/// The user of the kubeconfig Secret.
#[derive(Debug, Clone, PartialEq)]
pub struct Admin {
    pub identity: Identity,
    lifetime: SignedDuration,
    expires: Timestamp,
    request: Option<Timestamp>,
}

stored_structs! {
    ClusterKeys {
        "authorities": authorities, "admin": admin, "state_passphrase": state_passphrase, "snapshot_key": snapshot_key,
        "ssh": ssh, "managed_admin": managed_admin,
    }
    Admin { "identity": identity, "lifetime": lifetime, "expires": expires, "request": request }
}

impl ClusterKeys {
    fn new(blueprint: &Blueprint, now: Timestamp) -> Result<Self> {
        let authorities = keelson_pki::authorities(now)?;
        Ok(Self {
            admin: Admin::issue(&authorities, blueprint, now)?,
            authorities,
            state_passphrase: Secret::new(keelson_pki::random_hex(32)?),
            snapshot_key: Secret::new(keelson_pki::random_hex(32)?),
            ssh: BTreeMap::new(),
            managed_admin: blueprint.managed().map(|_| keelson_pki::key_pair()).transpose()?.map(|key| key.private),
        })
    }

    pub fn open(record: &ClusterRecord, sealer: &Sealer) -> Result<Self> {
        sealer.open(record.keys.as_ref().context("the cluster has no keys yet")?, &record.key.to_string())
    }

    /// Gives the record the keys that its blueprint needs, and no others.
    pub fn provide(record: &mut ClusterRecord, sealer: &Sealer, spare: &SpareKeys, now: Timestamp) -> Result<()> {
        let stored = record.keys.as_ref().map(|_| Self::open(record, sealer)).transpose()?;
        let mut keys = stored.clone().map_or_else(|| Self::new(&record.blueprint, now), Ok)?;
        let mut unused = std::mem::take(&mut keys.ssh);
        for pool in record.blueprint.pools().iter().filter(|pool| pool.dynamic.is_some()) {
            keys.ssh.insert(pool.id.clone(), unused.remove(&pool.id).map_or_else(|| spare.take(), Ok)?);
        }
        if !keys.admin.is_current(&record.blueprint, now) {
            keys.admin = Admin::issue(&keys.authorities, &record.blueprint, now)?;
        }
        if stored.as_ref() != Some(&keys) || record.keys.as_ref().is_some_and(|sealed| !sealer.is_current(sealed)) {
            let expiry = |(name, identity): (&str, &Identity)| {
                Some((
                    name.to_owned(),
                    Timestamp::from_second(keelson_tls::expiry(identity.certificate.as_bytes())?).ok()?,
                ))
            };
            record.expiries = [("cluster-ca", &keys.authorities.kubernetes), ("kubeconfig", &keys.admin.identity)]
                .into_iter()
                .filter_map(expiry)
                .collect();
            record.keys = Some(sealer.seal(&keys, &record.key.to_string())?);
        }
        if record.blueprint.managed().is_some() {
            let admin = record.inventory.managed.admin.iter();
            record.expiries = admin.map(|admin| ("kubeconfig".to_owned(), admin.value.expires)).collect();
        }
        Ok(())
    }

    pub fn managed_admin(&self) -> Result<&Secret> {
        self.managed_admin.as_ref().context("the cluster is not a managed one")
    }

    pub fn ssh_key(&self, pool: &PoolId) -> Result<&KeyPair> {
        self.ssh.get(pool).with_context(|| format!("pool {pool} has no SSH key"))
    }
}

impl Admin {
    fn issue(authorities: &Authorities, blueprint: &Blueprint, now: Timestamp) -> Result<Self> {
        let lifetime = blueprint.certificate_lifetime();
        Ok(Self {
            identity: keelson_pki::administrator(&authorities.kubernetes, "kubernetes-admin", now, lifetime)?,
            lifetime,
            expires: now.checked_add(lifetime)?,
            request: blueprint.renewal(),
        })
    }

    fn is_current(&self, blueprint: &Blueprint, now: Timestamp) -> bool {
        (self.lifetime, self.request) == (blueprint.certificate_lifetime(), blueprint.renewal())
            && now < renewal_due(self.expires, self.lifetime)
    }
}
