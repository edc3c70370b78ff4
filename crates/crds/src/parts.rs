//! Content that is too large for one Secret or ConfigMap. It goes on in `NAME-2`, `NAME-3` and so on.

use std::io::Write;

use anyhow::Result;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use keelson_model::state::PART_BYTES;
use kube::api::ObjectMeta;
use serde::{Serialize, de::DeserializeOwned};

/// How many parts there are.
const COUNT_LABEL: &str = "keelson.io/parts";

fn numbered(first: &str, count: usize) -> impl Iterator<Item = String> {
    (1..=count).map(move |number| if number == 1 { first.to_owned() } else { format!("{first}-{number}") })
}

/// The metadata of each of `count` parts.
pub fn metadata(mut first: ObjectMeta, count: usize) -> Vec<ObjectMeta> {
    first.labels.get_or_insert_default().insert(COUNT_LABEL.to_owned(), count.to_string());
    let names = numbered(first.name.as_deref().unwrap_or_default(), count);
    names.map(|name| ObjectMeta { name: Some(name), ..first.clone() }).collect()
}

/// The names of the parts after the first.
pub fn further(first: &ObjectMeta) -> impl Iterator<Item = String> {
    let count = first.labels.as_ref().and_then(|labels| labels.get(COUNT_LABEL)?.parse().ok());
    numbered(first.name.as_deref().unwrap_or_default(), count.unwrap_or(1)).skip(1)
}

/// Gzipped JSON.
pub fn pack(value: &impl Serialize) -> Result<Vec<Vec<u8>>> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&serde_json::to_vec(value)?)?;
    Ok(packed.finish()?.chunks(PART_BYTES).map(Vec::from).collect())
}

/// `None` also for parts of different times, which the checksum tells.
pub fn unpack<T: DeserializeOwned>(parts: &[Vec<u8>]) -> Option<T> {
    serde_json::from_str(&std::io::read_to_string(GzDecoder::new(&*parts.concat())).ok()?).ok()
}
