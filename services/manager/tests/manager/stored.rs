//! Reads the manager's documents without the manager's code, so that a change of their form shows.

use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_model::Secret;
use keelson_pki::Cipher;
use mongodb::bson::{self, Binary, Bson, Document, spec::BinarySubtype};
use serde_json::Value;

pub const SEALING_KEY: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";

pub fn id(document: &Value) -> &str {
    document["_id"].as_str().unwrap()
}

/// As fixtures have it, with the sealed bytes in base64.
pub fn to_json(mut document: Document) -> Value {
    if let Ok(sealed) = document.get_document_mut("sealed") {
        let data = BASE64_STANDARD.encode(sealed.get_binary_generic("data").unwrap());
        sealed.insert("data", data);
    }
    bson::deserialize_from_document(document).unwrap()
}

/// As the manager writes it.
pub fn from_json(json: &Value) -> Document {
    let mut document = bson::serialize_to_document(json).unwrap();
    document.insert("format", i32::try_from(document.get_i64("format").unwrap()).unwrap());
    if let Ok(sealed) = document.get_document_mut("sealed") {
        sealed.insert("data", Bson::Binary(Binary { subtype: BinarySubtype::Generic, bytes: data(&json["sealed"]) }));
    }
    document
}

pub fn record(document: &Value) -> Value {
    record_under(&Secret::new(SEALING_KEY), document)
}

pub fn record_under(key: &Secret, document: &Value) -> Value {
    if document["format"] == 1 {
        return document["record"].clone();
    }
    bson::deserialize_from_slice(&open(key, &document["sealed"], &format!("record {}", id(document)))).unwrap()
}

/// For the secrets inside a record.
pub fn unseal(sealed: &Value, owner: &str) -> Value {
    serde_json::from_slice(&open(&Secret::new(SEALING_KEY), sealed, owner)).unwrap()
}

fn open(key: &Secret, sealed: &Value, owner: &str) -> Vec<u8> {
    Cipher::from_hex(key).unwrap().open(&data(sealed), owner.as_bytes()).unwrap()
}

fn data(sealed: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(sealed["data"].as_str().unwrap()).unwrap()
}
