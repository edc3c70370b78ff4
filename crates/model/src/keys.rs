//! A cluster's keys, as jobs and exports carry them.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Digest, Secret,
    rotation::{KeyKind, KeyState, RotationPhase},
};

/// The keys that all control nodes of a cluster share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Authorities {
    pub kubernetes: Identity,
    pub front_proxy: Identity,
    pub etcd: Identity,
    pub service_account: KeyPair,
}

/// A certificate and its key, in PEM.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub certificate: String,
    pub key: Secret,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyPair {
    pub public: String,
    pub private: Secret,
}

/// What a cluster accepts, in PEM. During a rotation a field has two entries, and the one in use comes first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trust {
    pub kubernetes: String,
    pub front_proxy: String,
    pub etcd: String,
    pub service_account: String,
    /// The authority in use, as certified by those before it. A server shows these after its own certificate, so a pod
    /// that has only an earlier authority still trusts it. They give no client any access.
    pub bridges: String,
}

/// The keys of Secrets in etcd, in base64, by generation. The first encrypts.
///
/// Generation 0 is what the cluster came with: no key, or the whole EncryptionConfiguration of an adopted one, in JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EncryptionKeys(pub Vec<(u32, Option<Secret>)>);

/// What a control plane needs beside a snapshot of its etcd.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecoveryKeys {
    pub authorities: Authorities,
    pub encryption: EncryptionKeys,
}

/// What the hosts of one dynamic pool accept over SSH, as public keys in OpenSSH form.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AuthorizedKeys {
    pub accepted: Vec<String>,
    /// Keelson's earlier keys, which a host may still have.
    pub revoked: Vec<String>,
}

/// A kubelet's two certificates.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KubeletIdentities {
    pub client: Identity,
    pub server: Identity,
}

impl Authorities {
    /// Each with its path below `/etc/kubernetes/pki`.
    pub fn files(&self) -> [(&'static str, &str); 8] {
        let Self { kubernetes, front_proxy, etcd, service_account } = self;
        [
            ("ca.crt", &kubernetes.certificate),
            ("ca.key", kubernetes.key.expose()),
            ("front-proxy-ca.crt", &front_proxy.certificate),
            ("front-proxy-ca.key", front_proxy.key.expose()),
            ("etcd/ca.crt", &etcd.certificate),
            ("etcd/ca.key", etcd.key.expose()),
            ("sa.pub", &service_account.public),
            ("sa.key", service_account.private.expose()),
        ]
    }
}

impl EncryptionKeys {
    /// `key` gives the bytes of one generation's.
    pub fn of(generations: impl IntoIterator<Item = u32>, key: impl Fn(u32) -> Vec<u8>) -> Self {
        let encoded = |generation| (generation > 0).then(|| Secret::new(BASE64_STANDARD.encode(key(generation))));
        Self(generations.into_iter().map(|generation| (generation, encoded(generation))).collect())
    }

    /// For an adopted cluster that encrypted its Secrets before. Those keys are accepted for good, as snapshots need them.
    pub fn inheriting(mut self, configuration: Option<&Secret>) -> Self {
        if let Some(configuration) = configuration {
            self.0.extend(self.0.is_empty().then_some((0, None)));
            let first = self.0.iter_mut().filter(|(generation, _)| *generation == 0);
            first.for_each(|(_, key)| *key = Some(configuration.clone()));
        }
        self
    }

    /// How far a node with keys of these names has come, if that is beyond these keys.
    pub fn overtaken_by(&self, names: &[String]) -> Option<KeyState> {
        let generation = |name: &String| name.split('-').nth(1).and_then(|number| number.parse().ok()).unwrap_or(0);
        let progress = |generations: Vec<u32>| Some((*generations.iter().max()?, *generations.first()?));
        let (newest, in_use) = progress(names.iter().map(generation).collect())?;
        let own = progress(self.0.iter().map(|(generation, _)| *generation).collect()).unwrap_or_default();
        let phase = Some(if in_use == newest { RotationPhase::Switching } else { RotationPhase::Trusting });
        // While a node encrypts nothing, hardening may have been called off.
        (in_use > 0 && (newest, in_use) > own).then_some(KeyState {
            kind: KeyKind::Encryption,
            generation: newest,
            phase,
        })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.0.iter().filter_map(|(_, key)| key.as_ref())
    }

    /// etcd has a key's name beside each Secret, so names never change. The digest tells one cluster's from another's.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let name = |(generation, key): &(u32, Option<Secret>)| {
            let key = key.as_ref().filter(|_| *generation > 0)?;
            Some(format!("keelson-{generation}-{}", Digest::of(key.expose()).short()))
        };
        self.0.iter().map(move |entry| name(entry).unwrap_or_else(|| "identity".to_owned()))
    }

    /// The API server's EncryptionConfiguration. `None` if there is no key.
    pub fn configuration(&self) -> Option<Secret> {
        self.secrets().next()?;
        let inherited = self.0.iter().find(|(generation, _)| *generation == 0).and_then(|(_, text)| text.as_ref());
        let (of_secrets, others) = split_off_secrets(inherited);
        let providers = |((generation, key), name): (&(u32, Option<Secret>), String)| match key {
            Some(key) if *generation > 0 => vec![json!({"secretbox": {"keys": [{"name": name, "secret": key}]}})],
            _ => of_secrets.clone(),
        };
        let providers: Vec<Value> = self.0.iter().zip(self.names()).flat_map(providers).collect();
        let configuration = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": Value::from_iter([json!({"resources": ["secrets"], "providers": providers})].into_iter().chain(others)),
        });
        Some(Secret::new(format!("{configuration:#}")))
    }
}

/// Of an EncryptionConfiguration: the providers that apply to Secrets, and its entries without them.
///
/// The providers always include `identity`, since a snapshot may be from before the encryption.
fn split_off_secrets(configuration: Option<&Secret>) -> (Vec<Value>, Vec<Value>) {
    let configuration = configuration.and_then(|text| serde_json::from_str::<Value>(text.expose()).ok());
    let mut entries = configuration.and_then(|all| all["resources"].as_array().cloned()).unwrap_or_default();
    let providers_of = |name: &str| -> Vec<Value> {
        let lists_it = |entry: &&Value| entry["resources"].as_array().is_some_and(|all| all.contains(&json!(name)));
        entries.iter().filter(lists_it).filter_map(|entry| entry["providers"].as_array()).flatten().cloned().collect()
    };
    // The API server goes by the most exact name.
    let mut providers = ["secrets", "*.", "*.*"].map(providers_of).into_iter().find(|found| !found.is_empty());
    let providers = providers.get_or_insert_default();
    if !providers.iter().any(|provider| provider.get("identity").is_some()) {
        providers.push(json!({"identity": {}}));
    }
    entries.retain_mut(|entry| {
        let Some(names) = entry.get_mut("resources").and_then(Value::as_array_mut) else { return false };
        names.retain(|name| name != "secrets");
        !names.is_empty()
    });
    (std::mem::take(providers), entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With another name, no API server could read the Secrets that are stored.
    #[test]
    fn the_name_of_a_key_never_changes() {
        let keys = EncryptionKeys::of([2, 0], |_| b"key".to_vec());
        assert_eq!(Vec::from_iter(keys.names()), ["keelson-2-93df23", "identity"]);
    }

    #[test]
    fn inherited_keys_stay_behind_keelsons_own_and_keep_their_other_resources() {
        let (old, clear) = (json!({"aescbc": {"keys": [{"name": "one", "secret": "b2xk"}]}}), json!({"identity": {}}));
        let merged = |generations: &[u32], resources: &[&str]| {
            let inherited = json!({"resources": [{"resources": resources, "providers": [old]}]}).to_string();
            let keys = EncryptionKeys::of(generations.to_vec(), |_| b"key".to_vec());
            let text = keys.inheriting(Some(&Secret::new(inherited))).configuration().unwrap();
            serde_json::from_str::<Value>(text.expose()).unwrap()["resources"].take()
        };
        let own = json!({"secretbox": {"keys": [{"name": "keelson-2-93df23", "secret": "a2V5"}]}});
        assert_eq!(merged(&[], &["secrets"]), json!([{"resources": ["secrets"], "providers": [old, clear]}]));
        let of_secrets = json!({"resources": ["secrets"], "providers": [own, old, clear]});
        for (resources, others) in [(&["secrets", "configmaps"][..], "configmaps"), (&["*.*"], "*.*")] {
            assert_eq!(merged(&[2, 0], resources), json!([of_secrets, {"resources": [others], "providers": [old]}]));
        }
        assert_eq!(merged(&[0, 2], &["configmaps"])[0]["providers"], json!([clear, own]));
    }

    #[test]
    fn a_node_is_ahead_if_it_has_a_later_key_or_uses_one_that_the_record_only_trusts() {
        let keys = |generations: &[u32]| EncryptionKeys::of(generations.to_vec(), |_| Vec::new());
        let ahead = |record: &[u32], node: &[u32]| {
            let state = keys(record).overtaken_by(&Vec::from_iter(keys(node).names()))?;
            Some((state.generation, state.in_use()))
        };
        assert_eq!(ahead(&[0, 1], &[1, 0]), Some((1, 1)));
        assert_eq!(ahead(&[1, 0], &[2, 3, 0]), Some((3, 2)));
        for (record, node) in [(&[2, 1, 0][..], &[1, 2, 0][..]), (&[2, 0], &[2, 1, 0]), (&[], &[0, 1]), (&[1, 0], &[])]
        {
            assert_eq!(ahead(record, node), None, "{record:?} {node:?}");
        }
    }
}
