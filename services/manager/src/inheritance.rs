//! The keys that an adopted cluster comes with.

use anyhow::{Context, Result};
use keelson_cluster_state::stored_structs;
use keelson_manifest::{Adopt, SecretRef};
use keelson_model::{Secret, keys::Authorities};

use crate::credentials::Credentials;

pub struct Inheritance {
    pub authorities: Authorities,
    pub encryption: Option<InheritedEncryption>,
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
    pub fn read(credentials: &Credentials, secret: &SecretRef) -> Result<Self> {
        let authorities = keelson_pki::import_authorities(|key| credentials.key(secret, key))?;
        let encryption = credentials.key(secret, Adopt::ENCRYPTION_KEY).ok().map(|file| {
            let json = keelson_pki::import_encryption(&file).context(Adopt::ENCRYPTION_KEY)?;
            anyhow::Ok(InheritedEncryption { file, json })
        });
        Ok(Self { authorities, encryption: encryption.transpose()? })
    }
}
