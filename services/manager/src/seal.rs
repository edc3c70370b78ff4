//! Seals secrets before they are stored, so that a copy of the database gives none away.

use std::marker::PhantomData;

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_model::{Digest, Secret};
use keelson_pki::Cipher;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sealed<T> {
    /// Says which key opens it.
    key: Digest,
    /// The nonce and the ciphertext, in base64.
    data: String,
    #[serde(skip)]
    content: PhantomData<T>,
}

/// The first key seals. The others only open, so that a key can be retired.
pub struct Sealer(Vec<(Digest, Cipher)>);

impl Sealer {
    pub fn new(keys: &[Secret]) -> Result<Self> {
        let parse = |key: &Secret| anyhow::Ok((Digest::of(&hex::decode(key.expose())?), Cipher::from_hex(key)?));
        keys.iter().map(parse).collect::<Result<_>>().map(Self).context("cannot use KEELSON_SEALING_KEY")
    }

    /// `owner` is bound in, so that a sealed value copied to another document does not open.
    pub fn seal<T: Serialize>(&self, value: &T, owner: &str) -> Result<Sealed<T>> {
        let (id, key) = self.0.first().context("KEELSON_SEALING_KEY is empty")?;
        let data = BASE64_STANDARD.encode(key.seal(serde_json::to_vec(value)?, owner.as_bytes())?);
        Ok(Sealed { key: id.clone(), data, content: PhantomData })
    }

    pub fn open<T: DeserializeOwned>(&self, sealed: &Sealed<T>, owner: &str) -> Result<T> {
        let (_, key) = self.0.iter().find(|(id, _)| *id == sealed.key).with_context(|| {
            format!("the secrets of {owner} were sealed with another key; add that key to KEELSON_SEALING_KEY")
        })?;
        let open =
            || serde_json::from_slice(&key.open(&BASE64_STANDARD.decode(&sealed.data).ok()?, owner.as_bytes())?).ok();
        open().ok_or_else(|| anyhow!("the sealed secrets of {owner} are damaged; restore the database from a backup"))
    }

    pub fn is_current<T>(&self, sealed: &Sealed<T>) -> bool {
        self.0.first().is_some_and(|(id, _)| *id == sealed.key)
    }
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
