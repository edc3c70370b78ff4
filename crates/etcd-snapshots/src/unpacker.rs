//! Turns a snapshot's parts back into the file that `etcdctl snapshot save` wrote.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{self, SHA256_OUTPUT_LEN};
use flate2::write::GzDecoder;

pub struct Unpacker<W: Write>(GzDecoder<Hashing<W>>);

/// etcd ends a snapshot with the SHA-256 of all that comes before.
struct Hashing<W> {
    file: W,
    hash: digest::Context,
    /// The last bytes, which are not hashed yet.
    end: Vec<u8>,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes)?;
        self.end.extend_from_slice(bytes);
        let hashed = self.end.drain(..self.end.len().saturating_sub(SHA256_OUTPUT_LEN));
        self.hash.update(hashed.as_slice());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl<W: Write> Unpacker<W> {
    pub fn new(file: W) -> Self {
        Self(GzDecoder::new(Hashing { file, hash: digest::Context::new(&digest::SHA256), end: Vec::new() }))
    }

    pub fn add(&mut self, mut part: &[u8]) -> Result<()> {
        while !part.is_empty() {
            match self.0.write(part)? {
                // gzip's stream has ended.
                0 => break,
                taken => part = &part[taken..],
            }
        }
        Ok(())
    }

    /// Fails unless the file is whole by gzip's checksum and by etcd's.
    pub fn finish(self) -> Result<()> {
        let Hashing { hash, end, .. } = self.0.finish()?;
        ensure!(hash.finish().as_ref() == end, "it does not match etcd's own checksum; choose another snapshot");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn unpack(stored: &[u8], part_size: usize) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let mut unpacker = Unpacker::new(&mut file);
        stored.chunks(part_size).try_for_each(|part| unpacker.add(part))?;
        unpacker.finish().map(|()| file)
    }

    #[test]
    fn only_a_whole_snapshot_is_unpacked() {
        let database = keelson_pki::random_bytes(100_000).unwrap();
        let snapshot = [&database, digest::digest(&digest::SHA256, &database).as_ref()].concat();
        let stored = gzip(&snapshot);
        for part_size in [1, 7, 60_000, 200_000] {
            assert!(unpack(&stored, part_size).unwrap() == snapshot);
            assert!(unpack(&[&stored[..], b"Goodbye, and come again\n"].concat(), part_size).unwrap() == snapshot);
        }
        for damaged in [&stored[..stored.len() - 1], &stored[..50_000], &gzip(&snapshot[1..]), &gzip(b""), b""] {
            assert!(unpack(damaged, 60_000).is_err());
        }
    }
}
