//! Reads the manager's documents without the manager's code, so that a change of their form shows.

use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_model::Secret;
use keelson_pki::Cipher;
use serde_json::Value;

pub const SEALING_KEY: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";

pub fn id(document: &Value) -> &str {
    document["_id"].as_str().unwrap()
}

pub fn record(document: &Value) -> Value {
    document["record"].clone()
}

pub fn unseal(sealed: &Value, owner: &str) -> Value {
    let data = BASE64_STANDARD.decode(sealed["data"].as_str().unwrap()).unwrap();
    let cipher = Cipher::from_hex(&Secret::new(SEALING_KEY)).unwrap();
    serde_json::from_slice(&cipher.open(&data, owner.as_bytes()).unwrap()).unwrap()
}
