//! A stored part is a format byte, a byte that says whether it is the last, a nonce, and AES-256-GCM's output.

use anyhow::{Context, Result, ensure};
use keelson_model::Secret;

const FORMAT: u8 = 1;

/// A part opens only under its own key in the bucket, so none can be dropped, moved or swapped.
pub struct Cipher(keelson_pki::Cipher);

impl Cipher {
    pub fn new(key: &Secret) -> Result<Self> {
        keelson_pki::Cipher::from_hex(key).map(Self)
    }

    pub(crate) fn seal(&self, key: &str, part: Vec<u8>, is_last: bool) -> Result<Vec<u8>> {
        let header = [FORMAT, is_last.into()];
        Ok([&header[..], &self.0.seal(part, &[&header, key.as_bytes()].concat())?].concat())
    }

    pub(crate) fn open(&self, key: &str, sealed: Vec<u8>) -> Result<(Vec<u8>, bool)> {
        ensure!(sealed.first() <= Some(&FORMAT), "{key} is from a newer release of Keelson; run that release");
        let open = || {
            let (header, body) = sealed.split_first_chunk::<2>()?;
            Some((self.0.open(body, &[header, key.as_bytes()].concat())?, header[1] == 1))
        };
        open().with_context(|| format!("{key} in the bucket is damaged; choose another snapshot"))
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};

    use super::*;

    #[test]
    fn a_part_of_the_first_format_opens() {
        let cipher = Cipher::new(&Secret::new("a".repeat(64))).unwrap();
        let stored = BASE64_STANDARD.decode("AQHGNzocHuDnfbnGVSKfFwiQWrtc1HvWegNgMpHhJRLacSrSZw==").unwrap();
        assert_eq!(cipher.open("one/00000", stored).unwrap(), (b"planted".to_vec(), true));
    }

    #[test]
    fn a_part_opens_only_whole_and_in_its_own_place() {
        let cipher = Cipher::new(&Secret::new("a".repeat(64))).unwrap();
        let sealed = cipher.seal("one/00000", b"planted".to_vec(), false).unwrap();
        assert!(!sealed.windows(7).any(|bytes| bytes == b"planted"));
        assert_eq!(cipher.open("one/00000", sealed.clone()).unwrap(), (b"planted".to_vec(), false));
        let called_last = [&[FORMAT, 1], &sealed[2..]].concat();
        for (key, bytes) in
            [("one/00001", sealed.clone()), ("one/00000", called_last), ("one/00000", sealed[..5].to_vec())]
        {
            assert!(cipher.open(key, bytes).unwrap_err().to_string().contains("damaged"));
        }
    }
}
