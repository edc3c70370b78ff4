//! Reads the Secrets that a manifest refers to.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use keelson_manifest::{Problem, SecretRef, SecretUse};
use keelson_model::state::Credential;
use kube::Api;

use crate::{
    Operator,
    secret_cache::{Data, SecretCache},
    secret_limits::{self, LENT_TO},
    secret_users::SecretKeys,
};

const READS_AT_ONCE: usize = 16;

pub struct Secrets {
    /// Of the object that they are read for.
    namespace: String,
    /// Those that exist, of those that were asked for.
    found: BTreeMap<SecretRef, Result<Data, Denial>>,
}

/// Why a Secret that exists is not used.
#[derive(Clone)]
struct Denial {
    cause: String,
    remedy: String,
}

impl Denial {
    fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }
}

pub struct Lack {
    pub problem: Problem,
    /// The Secret itself is missing, and not only a key.
    pub is_absent: bool,
}

impl Secrets {
    pub async fn read(operator: &Operator, cache: &SecretCache, namespace: &str, wanted: &SecretKeys) -> Result<Self> {
        let references: Vec<SecretRef> =
            wanted.iter().filter(|(_, keys)| !keys.is_empty()).map(|(secret, _)| secret.clone()).collect();
        let reads = futures::stream::iter(references).map(|reference| {
            let secrets = Api::<Secret>::namespaced(operator.client.clone(), &reference.namespace);
            async move {
                if let Some(data) = cache.get(&reference) {
                    return Ok(Some((reference, Ok(data))));
                }
                let data = match secrets.get_opt(&reference.name).await {
                    Ok(None) => return Ok(None),
                    Ok(Some(secret)) => match secret_limits::objection(&secret, &operator.namespace) {
                        Some(why) => {
                            Err(Denial::new(format!("the Secret is not for use, since {why}"), "name another"))
                        }
                        None => Ok(cache.keep(&reference, secret)),
                    },
                    Err(kube::Error::Api(status)) if status.code == 403 => {
                        Err(Denial::new(status.message, "let the operator read the Secret, or move it"))
                    }
                    Err(error) => return Err(error).with_context(|| format!("cannot read Secret {reference}")),
                };
                Ok(Some((reference, data)))
            }
        });
        let found: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
        Ok(Self { namespace: namespace.to_owned(), found: found.into_iter().flatten().collect() })
    }

    fn denial(&self, used: &SecretUse) -> Option<Denial> {
        let namespace = &self.namespace;
        match self.found.get(&used.secret_ref)? {
            Err(denial) => Some(denial.clone()),
            Ok(data) if secret_limits::needs_loan(used, namespace) && !data.borrowers.contains(namespace) => {
                Some(Denial::new(
                    format!("the Secret is not lent to namespace {namespace}"),
                    format!("copy it there, or annotate it with {LENT_TO}={namespace}"),
                ))
            }
            Ok(_) => None,
        }
    }

    fn value(&self, secret: &SecretRef, key: &str) -> Option<&str> {
        let text = str::from_utf8(&self.found.get(secret)?.as_ref().ok()?.values.get(key)?.0)
            .ok()
            .filter(|text| !text.trim().is_empty())?;
        // A token made with `echo` ends in a newline by mistake, and a PEM key by rule.
        Some(match key {
            "privatekey" => text,
            // In a file of YAML, the first line's indentation counts.
            _ if text.trim().contains('\n') => text.trim_end().trim_start_matches(['\r', '\n']),
            _ => text.trim(),
        })
    }

    pub fn lacks(&self, uses: &[SecretUse]) -> Vec<Lack> {
        let mut lacks = Vec::new();
        for used @ SecretUse { path, secret_ref, required_keys, .. } in uses {
            let mut lack = |is_absent, cause: String, remedy: String| {
                lacks.push(Lack {
                    problem: Problem::error(path.clone(), cause, remedy).with_value(secret_ref),
                    is_absent,
                });
            };
            if !self.found.contains_key(secret_ref) {
                lack(
                    true,
                    "the Secret does not exist".to_owned(),
                    format!("create it, with the keys {}", required_keys.join(", ")),
                );
                continue;
            }
            if let Some(Denial { cause, remedy }) = self.denial(used) {
                lack(false, cause, remedy);
                continue;
            }
            for key in required_keys.iter().filter(|key| self.value(secret_ref, key).is_none()) {
                lack(
                    false,
                    format!("the Secret's key {key} is missing, empty or not UTF-8"),
                    "set it in the Secret".to_owned(),
                );
            }
        }
        lacks
    }

    /// Leaves out a Secret that lacks a key or is denied, so that the manager's last whole copy stays.
    pub fn credentials(&self, wanted: &SecretKeys, uses: &[SecretUse]) -> Vec<Credential> {
        let is_broken = |used: &&SecretUse| {
            self.denial(used).is_some()
                || used.required_keys.iter().any(|key| self.value(&used.secret_ref, key).is_none())
        };
        let broken: Vec<&SecretRef> = uses.iter().filter(is_broken).map(|used| &used.secret_ref).collect();
        let credential = |(secret, keys): (&SecretRef, &std::collections::BTreeSet<String>)| {
            let values =
                keys.iter().filter_map(|key| Some((key.clone(), keelson_model::Secret::new(self.value(secret, key)?))));
            Credential { secret_ref: secret.clone(), keys: values.collect() }
        };
        wanted
            .iter()
            .filter(|(secret, _)| !broken.contains(secret))
            .map(credential)
            .filter(|credential| !credential.keys.is_empty())
            .collect()
    }
}

pub fn keys_of(uses: &[SecretUse]) -> SecretKeys {
    let keys = |used: &SecretUse| {
        used.required_keys.iter().cloned().chain(used.optional_keys.iter().map(|key| (*key).to_owned())).collect()
    };
    let mut secrets = SecretKeys::new();
    merge(&mut secrets, uses.iter().map(|used| (used.secret_ref.clone(), keys(used))));
    secrets
}

pub fn merge(
    secrets: &mut SecretKeys,
    more: impl IntoIterator<Item = (SecretRef, std::collections::BTreeSet<String>)>,
) {
    for (secret, keys) in more {
        secrets.entry(secret).or_default().extend(keys);
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use keelson_manifest::FieldPath;

    use super::*;

    fn reference() -> SecretRef {
        SecretRef { name: "keys".into(), namespace: "team".into() }
    }

    fn secrets(data: &[(&str, &[u8])]) -> Secrets {
        let values = data.iter().map(|(key, value)| (key.to_string(), ByteString(value.to_vec()))).collect();
        let data = Data { values, borrowers: vec!["friend".into()] };
        Secrets { namespace: "team".into(), found: [(reference(), Ok(data))].into() }
    }

    fn uses() -> [SecretUse; 1] {
        let path = FieldPath::spec().field("providers").index(0).field("secretRef");
        [SecretUse {
            path,
            secret_ref: reference(),
            required_keys: vec!["token".into(), "privatekey".into()],
            optional_keys: Vec::new(),
        }]
    }

    fn wanted() -> SecretKeys {
        [(reference(), ["token".to_owned(), "privatekey".to_owned()].into())].into()
    }

    #[test]
    fn tokens_are_trimmed_keys_are_not_and_nothing_else_is_taken() {
        let credentials =
            secrets(&[("token", b" abc\n"), ("privatekey", b"pem\n"), ("other", b"x")]).credentials(&wanted(), &uses());
        let keys: Vec<_> = credentials[0].keys.iter().map(|(key, value)| (&**key, value.expose())).collect();
        assert_eq!(keys, [("privatekey", "pem\n"), ("token", "abc")]);
    }

    #[test]
    fn a_clusters_file_comes_from_another_namespace_only_if_it_is_lent() {
        let mut uses = uses();
        uses[0].path = FieldPath::spec().field("kubernetes").field("clusters").index(0).field("registryLogins");
        for (namespace, expected) in [("team", (0, 1)), ("friend", (0, 1)), ("stranger", (1, 0))] {
            let secrets = Secrets { namespace: namespace.into(), ..secrets(&[("token", b"a"), ("privatekey", b"b")]) };
            assert_eq!((secrets.lacks(&uses).len(), secrets.credentials(&wanted(), &uses).len()), expected);
        }
    }

    #[test]
    fn a_broken_secret_is_named_by_field_and_replaces_no_good_copy() {
        let secrets = secrets(&[("token", b"\xff"), ("privatekey", b"pem")]);
        assert_eq!(secrets.credentials(&wanted(), &uses()), []);
        assert_eq!(
            secrets.lacks(&uses())[0].problem.to_string(),
            "spec.providers[0].secretRef = team/keys: the Secret's key token is missing, empty or not UTF-8; set it in the Secret"
        );
    }
}
