//! Short names derived from content.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context as _, Result};
use aws_lc_rs::digest::{Context, SHA256};

const NAME_BYTES: usize = 6;

pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Context::new(&SHA256);
    for part in parts {
        // The length keeps ["ab", "c"] apart from ["a", "bc"].
        hash.update(&part.as_ref().len().to_le_bytes());
        hash.update(part.as_ref());
    }
    shorten(hash)
}

pub fn of_file(path: &Path) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = File::open(path).with_context(unreadable)?;
    let mut hash = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 20];
    loop {
        match file.read(&mut buffer).with_context(unreadable)? {
            0 => return Ok(shorten(hash)),
            length => hash.update(&buffer[..length]),
        }
    }
}

fn shorten(hash: Context) -> String {
    hex::encode(&hash.finish().as_ref()[..NAME_BYTES])
}
