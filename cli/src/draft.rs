//! A file that only its owner can read, and that gets its name only when it is whole.

use std::{fs::File, path::Path};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

pub struct Draft<'a> {
    file: NamedTempFile,
    path: &'a Path,
}

impl<'a> Draft<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        ensure!(path.symlink_metadata().is_err(), "{} exists; name a new file", path.display());
        let file = NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path));
        Ok(Self { file: file.with_context(|| format!("cannot create {}", path.display()))?, path })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn failure(&self) -> String {
        format!("cannot write {}", self.path.display())
    }

    /// It overwrites nothing.
    pub fn finish(self) -> Result<()> {
        let failure = self.failure();
        self.file().sync_all().context(failure.clone())?;
        self.file.persist_noclobber(self.path).map(drop).context(failure)
    }
}
