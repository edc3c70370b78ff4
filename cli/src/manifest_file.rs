//! A file that the user names with `-f`.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use console::style;
use keelson_manifest::file::{self, MAX_BYTES, Report};

pub struct ManifestFile {
    pub bytes: Vec<u8>,
    pub report: Report,
}

impl ManifestFile {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        let mut bytes = Vec::new();
        let source: io::Result<Box<dyn Read>> =
            if is_stdin { Ok(Box::new(io::stdin())) } else { File::open(path).map(|file| Box::new(file) as _) };
        // One byte past the limit is enough to refuse it, however long it goes on.
        source
            .and_then(|source| source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        Ok(Self { report: file::read(&name, &bytes), bytes })
    }

    /// Prints the errors, and fails if there is one or the file has no InputManifest.
    pub fn require_valid(&self) -> Result<()> {
        let Report { file, manifests, .. } = &self.report;
        self.report.errors().for_each(|error| eprintln!("{}", style(error).for_stderr().red()));
        ensure!(self.report.is_valid(), "{file} is not valid; correct the fields above");
        ensure!(!manifests.is_empty(), "{file} holds no InputManifest; check its apiVersion and kind");
        Ok(())
    }
}
