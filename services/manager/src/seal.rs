//! Seals secrets before they are stored, so that a copy of the database gives none away.

use std::marker::PhantomData;

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_cluster_state::stored::{Damage, Fields, Stored};
use keelson_model::{Digest, Secret};
use keelson_pki::Cipher;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sealed<T> {
    /// Says which key opens it.
    key: Digest,
    /// The nonce and the ciphertext, in base64.
    data: String,
    #[serde(skip)]
    content: PhantomData<T>,
}

impl<T> Stored for Sealed<T> {
    fn store(&self) -> Value {
        json!({"key": self.key, "data": self.data})
    }

    fn load(value: Value) -> Result<Self, Damage> {
        let mut fields = Fields(value);
        let sealed = Self { key: fields.take("key")?, data: fields.take("data")?, content: PhantomData };
        fields.finish().map(|()| sealed)
    }
}

/// The first key seals. The others only open, so that a key can be retired.
pub struct Sealer(Vec<(Digest, Cipher)>);

impl Sealer {
    pub fn new(keys: &[Secret]) -> Result<Self> {
        let parse = |key: &Secret| anyhow::Ok((Digest::of_any(&hex::decode(key.expose())?), Cipher::from_hex(key)?));
        keys.iter().map(parse).collect::<Result<_>>().map(Self).context("cannot use KEELSON_SEALING_KEY")
    }

    /// `owner` is bound in, so that a sealed value copied to another document does not open.
    pub fn seal<T: Stored>(&self, value: &T, owner: &str) -> Result<Sealed<T>> {
        let data = BASE64_STANDARD.encode(self.seal_bytes(serde_json::to_vec(&value.store())?, owner)?);
        Ok(Sealed { key: self.current_key()?.clone(), data, content: PhantomData })
    }

    /// With the key that `current_key` names.
    pub fn seal_bytes(&self, plain: Vec<u8>, owner: &str) -> Result<Vec<u8>> {
        self.first()?.1.seal(plain, owner.as_bytes())
    }

    pub fn open<T: Stored>(&self, sealed: &Sealed<T>, owner: &str) -> Result<T> {
        let data = BASE64_STANDARD.decode(&sealed.data).map_err(|_| damaged(owner))?;
        // serde's own text would quote a value.
        let value = serde_json::from_slice(&self.open_bytes(&sealed.key, &data, owner)?).map_err(|_| damaged(owner))?;
        T::load(value).with_context(|| damaged(owner))
    }

    pub fn open_bytes(&self, key: &Digest, data: &[u8], owner: &str) -> Result<Vec<u8>> {
        let (_, cipher) = self.0.iter().find(|(id, _)| id == key).with_context(|| {
            format!("the secrets of {owner} were sealed with another key; add that key to KEELSON_SEALING_KEY")
        })?;
        cipher.open(data, owner.as_bytes()).ok_or_else(|| damaged(owner))
    }

    pub fn current_key(&self) -> Result<&Digest> {
        Ok(&self.first()?.0)
    }

    fn first(&self) -> Result<&(Digest, Cipher)> {
        self.0.first().context("KEELSON_SEALING_KEY is empty")
    }

    pub fn is_current<T>(&self, sealed: &Sealed<T>) -> bool {
        self.0.first().is_some_and(|(id, _)| *id == sealed.key)
    }
}

fn damaged(owner: &str) -> anyhow::Error {
    anyhow!("the sealed secrets of {owner} are damaged; restore the database from a backup")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealer(digits: &str) -> Sealer {
        Sealer::new(&digits.chars().map(|digit| Secret::new(digit.to_string().repeat(64))).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_sealed_value_opens_only_for_its_owner_and_with_its_key() {
        let sealed = sealer("a").seal(&"planted".to_owned(), "team/prod").unwrap();
        assert!(!String::from_utf8_lossy(&BASE64_STANDARD.decode(&sealed.data).unwrap()).contains("planted"));
        assert_eq!(sealer("a").open(&sealed, "team/prod").unwrap(), "planted");
        assert!(sealer("a").open(&sealed, "team/other").unwrap_err().to_string().contains("damaged"));
        assert!(sealer("b").open(&sealed, "team/prod").unwrap_err().to_string().contains("KEELSON_SEALING_KEY"));
    }

    /// Stored values name their key by it.
    #[test]
    fn a_keys_id_never_changes() {
        assert_eq!(sealer("a").seal(&7, "team/prod").unwrap().key.to_string(), "eafbb71c179574ae01f4b51c");
    }

    #[test]
    fn a_retired_key_still_opens() {
        let sealed = sealer("a").seal(&7, "team/prod").unwrap();
        assert_eq!(sealer("ba").open(&sealed, "team/prod").unwrap(), 7);
        assert!(!sealer("ba").is_current(&sealed));
    }
}
