//! The keys that the manager makes for a cluster. They are stored, sealed, before anything uses them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    Secret,
    inventory::Dated,
    job::{Authorities, Identity, KeyPair},
    names::PoolId,
};
use serde::{Deserialize, Serialize};

use crate::{record::ClusterRecord, seal::Sealer};

const ADMIN_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
const ADMIN_RENEWAL_AGE: SignedDuration = SignedDuration::from_hours(180 * 24);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClusterKeys {
    pub authorities: Authorities,
    /// The user of the kubeconfig Secret.
    pub admin: Dated<Identity>,
    pub state_passphrase: Secret,
    pub ssh: BTreeMap<PoolId, KeyPair>,
}

impl ClusterKeys {
    fn new(now: Timestamp) -> Result<Self> {
        let authorities = keelson_pki::authorities(now)?;
        let state_passphrase = Secret::new(keelson_pki::random_hex(32)?);
        Ok(Self { admin: admin(&authorities, now)?, authorities, state_passphrase, ssh: BTreeMap::new() })
    }

    pub fn open(record: &ClusterRecord, sealer: &Sealer) -> Result<Self> {
        sealer.open(record.keys.as_ref().context("the cluster has no keys yet")?, &record.key.to_string())
    }

    /// Gives the record the keys that its blueprint needs, and no others.
    pub fn provide(record: &mut ClusterRecord, sealer: &Sealer, now: Timestamp) -> Result<()> {
        let stored = record.keys.as_ref().map(|_| Self::open(record, sealer)).transpose()?;
        let mut keys = stored.clone().map_or_else(|| Self::new(now), Ok)?;
        let mut unused = std::mem::take(&mut keys.ssh);
        for pool in record.blueprint.pools.iter().filter(|pool| pool.dynamic.is_some()) {
            keys.ssh.insert(pool.id.clone(), unused.remove(&pool.id).map_or_else(keelson_pki::ssh_key, Ok)?);
        }
        if now.duration_since(keys.admin.at) > ADMIN_RENEWAL_AGE {
            keys.admin = admin(&keys.authorities, now)?;
        }
        if stored.as_ref() != Some(&keys) || record.keys.as_ref().is_some_and(|sealed| !sealer.is_current(sealed)) {
            let expiry = |(name, identity): (&str, &Identity)| {
                Some((
                    name.to_owned(),
                    Timestamp::from_second(keelson_tls::expiry(identity.certificate.as_bytes())?).ok()?,
                ))
            };
            record.expiries = [("cluster-ca", &keys.authorities.kubernetes), ("kubeconfig", &keys.admin.value)]
                .into_iter()
                .filter_map(expiry)
                .collect();
            record.keys = Some(sealer.seal(&keys, &record.key.to_string())?);
        }
        Ok(())
    }

    pub fn ssh_key(&self, pool: &PoolId) -> Result<&KeyPair> {
        self.ssh.get(pool).with_context(|| format!("pool {pool} has no SSH key"))
    }
}

fn admin(authorities: &Authorities, now: Timestamp) -> Result<Dated<Identity>> {
    Ok(Dated {
        value: keelson_pki::administrator(&authorities.kubernetes, "kubernetes-admin", now, ADMIN_LIFETIME)?,
        at: now,
    })
}
