//! The backup's file: a line `keelson-backup FORMAT SALT`, then gzipped JSON under a key from the passphrase.

use std::{
    fs,
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use console::Term;
use keelson_crds::parts;
use keelson_model::{Secret, names::ManifestKey};
use keelson_pki::Cipher;
use serde::{Deserialize, Serialize};

use super::objects::Objects;
use crate::draft::Draft;

const MAGIC: &str = "keelson-backup";
const FORMAT: u32 = 1;
const LARGEST: u64 = 2 << 30;
const SHORTEST_PASSPHRASE: usize = 12;
const VARIABLE: &str = "KEELSON_BACKUP_PASSPHRASE";

#[derive(Serialize, Deserialize)]
pub struct Backup {
    pub objects: Objects,
    /// What the manager had of each of the manifests, in their order.
    pub holdings: Vec<(ManifestKey, Secret)>,
}

#[derive(Args)]
pub struct Passphrase {
    /// A file whose first line is the passphrase [default: $KEELSON_BACKUP_PASSPHRASE, else it is asked for]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

impl Passphrase {
    /// For a new backup.
    pub fn choose(&self) -> Result<Secret> {
        let passphrase = self.read("Passphrase: ")?;
        ensure!(
            passphrase.expose().chars().count() >= SHORTEST_PASSPHRASE,
            "the passphrase guards every cluster's keys; use at least {SHORTEST_PASSPHRASE} characters"
        );
        ensure!(
            self.given()?.is_some() || self.read("Once more: ")? == passphrase,
            "the two passphrases differ; try again"
        );
        Ok(passphrase)
    }

    fn read(&self, prompt: &str) -> Result<Secret> {
        if let Some(given) = self.given()? {
            return Ok(given);
        }
        ensure!(std::io::stdin().is_terminal(), "there is no passphrase; pass --passphrase-file, or set {VARIABLE}");
        Term::stderr().write_str(prompt)?;
        Ok(Secret::new(Term::stderr().read_secure_line()?))
    }

    fn given(&self) -> Result<Option<Secret>> {
        let text = match &self.passphrase_file {
            Some(path) => Some(
                fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?,
            ),
            None => std::env::var(VARIABLE).ok(),
        };
        Ok(text.map(|text| Secret::new(text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default())))
    }
}

pub fn write(draft: Draft, backup: &Backup, passphrase: &Secret) -> Result<()> {
    let salt = keelson_pki::random_hex(16)?;
    let header = format!("{MAGIC} {FORMAT} {salt}\n");
    let sealed =
        Cipher::from_passphrase(passphrase, salt.as_bytes())?.seal(parts::pack(backup)?.concat(), header.as_bytes())?;
    draft.file().write_all(&[header.as_bytes(), &sealed].concat()).with_context(|| draft.failure())?;
    draft.finish()
}

pub fn read(path: &Path, passphrase: &Passphrase) -> Result<Backup> {
    let name = path.display();
    let unreadable = || format!("cannot read {name}");
    ensure!(fs::metadata(path).with_context(unreadable)?.len() <= LARGEST, "{name} is over 2 GiB, so it is no backup");
    let bytes = fs::read(path).with_context(unreadable)?;
    let header = bytes.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    let mut words = str::from_utf8(header).unwrap_or_default().split_whitespace();
    let format = words.next().filter(|word| *word == MAGIC).and_then(|_| words.next()?.parse::<u32>().ok());
    let format = format.with_context(|| format!("{name} is not a file of `keelson backup`"))?;
    ensure!(format <= FORMAT, "{name} has format {format}, from a newer release of Keelson; use that release");
    let cipher =
        Cipher::from_passphrase(&passphrase.read("Passphrase: ")?, words.next().unwrap_or_default().as_bytes())?;
    let packed = cipher.open(&bytes[header.len()..], header);
    let packed =
        packed.with_context(|| format!("cannot open {name}: the passphrase is wrong, or the file is damaged"))?;
    parts::unpack(&[packed]).with_context(|| format!("cannot read {name}; use the release of Keelson that wrote it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &[u8] = include_bytes!("../../tests/formats/backup-1");

    fn open(bytes: &[u8], passphrase: &str) -> Result<Backup> {
        let folder = tempfile::tempdir().unwrap();
        let [path, passphrase_file] = ["backup", "passphrase"].map(|name| folder.path().join(name));
        fs::write(&path, bytes).unwrap();
        fs::write(&passphrase_file, passphrase).unwrap();
        read(&path, &Passphrase { passphrase_file: Some(passphrase_file) })
    }

    #[test]
    fn the_first_format_opens_however_its_passphrase_was_saved() {
        for saved in ["correct horse battery", "\u{feff}correct horse battery\r\n"] {
            let backup = open(FIXTURE, saved).unwrap();
            assert_eq!(backup.objects.to_string(), "1 InputManifest, 0 Bundles, 0 TemplateGitReferences, 1 Secret");
            assert!(backup.holdings[0].1.expose().contains("encrypted_data"));
        }
    }

    #[test]
    fn what_does_not_open_says_why() {
        for (bytes, cause) in [
            (&FIXTURE[..FIXTURE.len() - 1], "the file is damaged"),
            (b"keelson-backup 1000 salt\n", "from a newer release"),
            (b"kind: InputManifest\n", "is not a file of `keelson backup`"),
            (b"", "is not a file of `keelson backup`"),
        ] {
            assert!(open(bytes, "correct horse battery").err().unwrap().to_string().contains(cause), "{cause}");
        }
    }
}
