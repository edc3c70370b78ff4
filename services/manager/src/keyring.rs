//! The secrets that go into a worker's job at the moment of its claim.

use std::{collections::BTreeMap, net::Ipv4Addr};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use keelson_manifest::{ProviderType, SecretRef, TemplatesRef};
use keelson_model::{
    Secret,
    bundle::SourceLogin,
    job::{Authorities, Identity, KeyPair, Repository},
    keys::{AuthorizedKeys, EncryptionKeys, KubeletIdentities, Trust},
    managed,
    names::{NodeName, PoolId},
};
use keelson_planner::tasks::{Keyring, infrastructure::Vault};

use crate::{
    credentials::Credentials,
    keys::{self, ClusterKeys},
};

/// A worker gets a certificate for each task, so one that leaks is soon worthless.
const WORKER_CERTIFICATE_LIFETIME: SignedDuration = SignedDuration::from_hours(2);

pub struct ClusterKeyring<'a> {
    pub keys: ClusterKeys,
    pub credentials: &'a Credentials,
    pub now: Timestamp,
}

impl Vault for ClusterKeyring<'_> {
    /// Only the provider's own keys: one Secret may serve several.
    fn credentials(&self, secret: &SecretRef, provider_type: ProviderType) -> Result<BTreeMap<String, Secret>> {
        let descriptor = provider_type.descriptor();
        let required =
            descriptor.required_keys().into_iter().map(|key| Ok((key.to_owned(), self.credentials.key(secret, key)?)));
        let optional = |key: &&str| Some(Ok(((*key).to_owned(), self.credentials.key(secret, key).ok()?)));
        required.chain(descriptor.optional_keys().iter().filter_map(optional)).collect()
    }

    fn git_login(&self, secret: &SecretRef) -> Result<SourceLogin> {
        Ok(SourceLogin::new(self.credentials.key(secret, "username").ok(), self.credentials.key(secret, "token")?))
    }

    fn ssh_key(&self, pool: &PoolId) -> Result<KeyPair> {
        self.keys.ssh_key(pool).cloned()
    }

    fn first_ssh_key(&self, pool: &PoolId) -> Result<KeyPair> {
        self.keys.first_ssh_key(pool).cloned()
    }
}

impl Keyring for ClusterKeyring<'_> {
    fn secret(&self, secret: &SecretRef, key: &str) -> Result<Secret> {
        self.credentials.key(secret, key)
    }

    fn state_passphrase(&self) -> Secret {
        self.keys.state_passphrase.clone()
    }

    fn snapshot_key(&self) -> Secret {
        self.keys.snapshot_key.clone()
    }

    fn authorities(&self) -> &Authorities {
        &self.keys.authorities
    }

    fn trust(&self) -> Trust {
        self.keys.trust()
    }

    fn encryption_keys(&self, generations: &[u32]) -> EncryptionKeys {
        let inherited = self.keys.inherited_encryption.as_ref().map(|inherited| &inherited.json);
        keys::encryption_keys(&self.keys.snapshot_key, generations.iter().copied()).inheriting(inherited)
    }

    fn inherited_encryption(&self) -> Option<Secret> {
        self.keys.inherited_encryption.as_ref().map(|inherited| inherited.file.clone())
    }

    fn inherited_ssh_key(&self, pool: &PoolId) -> Result<Secret> {
        self.keys.inherited_ssh_key(pool).cloned()
    }

    fn authorized_keys(&self, pool: &PoolId) -> Result<AuthorizedKeys> {
        self.keys.authorized_keys(pool)
    }

    fn kubelet(&self, node: &NodeName, address: Ipv4Addr) -> Result<KubeletIdentities> {
        keelson_pki::kubelet(&self.keys.authorities.kubernetes, node.as_str(), address, self.now)
    }

    fn client(&self, user: &str) -> Result<Identity> {
        keelson_pki::administrator(&self.keys.authorities.kubernetes, user, self.now, WORKER_CERTIFICATE_LIFETIME)
    }

    fn signing_request(&self) -> Result<String> {
        keelson_pki::signing_request(managed::ADMINISTRATOR, self.keys.managed_admin()?)
    }

    fn playbooks(&self, reference: &TemplatesRef) -> Result<(Repository, String)> {
        let template = self.credentials.template(reference)?;
        let secret = template.auth.as_ref().and_then(|auth| auth.secret_ref.as_ref());
        let login = secret.map(|secret| self.git_login(secret)).transpose()?;
        let repository = Repository { url: template.endpoint.full_url(), revision: template.commit.clone(), login };
        Ok((repository, template.paths.playbooks.clone()))
    }

    fn source_login(&self, url: &str) -> Option<SourceLogin> {
        self.credentials.login_at(url)
    }
}
