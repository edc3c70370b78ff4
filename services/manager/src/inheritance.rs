//! The keys that an adopted cluster comes with.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use keelson_cluster_state::stored_structs;
use keelson_manifest::{Adopt, SecretRef};
use keelson_model::{
    Secret,
    keys::{Authorities, KeyPair},
    names::PoolId,
};

use crate::credentials::Credentials;

pub struct Inheritance {
    pub authorities: Authorities,
    pub encryption: Option<InheritedEncryption>,
    /// What Claudie has given each pool's machines.
    pub ssh: BTreeMap<PoolId, KeyPair>,
}

/// The API server's EncryptionConfiguration.
#[derive(Debug, Clone, PartialEq)]
pub struct InheritedEncryption {
    /// As the control nodes have it.
    pub file: Secret,
    pub json: Secret,
}

stored_structs! {
    InheritedEncryption { "file": file, "json": json }
}

impl Inheritance {
    pub fn read<'a>(
        credentials: &Credentials,
        secret: &SecretRef,
        pools: impl Iterator<Item = &'a str>,
    ) -> Result<Self> {
        let authorities = keelson_pki::import_authorities(|key| credentials.key(secret, key))?;
        let encryption = credentials.key(secret, Adopt::ENCRYPTION_KEY).ok().map(|file| {
            let json = keelson_pki::import_encryption(&file).context(Adopt::ENCRYPTION_KEY)?;
            anyhow::Ok(InheritedEncryption { file, json })
        });
        let ssh = pools.map(|pool| {
            let key = Adopt::ssh_key(pool);
            Ok((pool.into(), keelson_pki::import_ssh_key(credentials.key(secret, &key)?).context(key)?))
        });
        Ok(Self { authorities, encryption: encryption.transpose()?, ssh: ssh.collect::<Result<_>>()? })
    }
}
