//! File operations whose errors name the path.

use std::{
    fs::{self, Permissions},
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub const PRIVATE: u32 = 0o600;
pub const READABLE: u32 = 0o644;
pub const EXECUTABLE: u32 = 0o755;

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Sets the mode outright: what containers read must not depend on the user's umask.
pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
        .with_context(|| format!("cannot set the permissions of {}", path.display()))
}

/// Replaces the file in one step, so that an interruption never leaves half of it.
pub fn write(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let replace = || -> Result<()> {
        let mut draft = NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
        draft.write_all(content.as_ref())?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.persist(path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let removal = match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    removal.with_context(|| format!("cannot remove {}", path.display()))
}

/// Gives a large file a second name, or copies it where the file system cannot.
pub fn link_or_copy(source: &Path, target: &Path) -> Result<()> {
    fs::canonicalize(source)
        .and_then(|file| fs::hard_link(&file, target).or_else(|_| fs::copy(&file, target).map(drop)))
        .with_context(|| format!("cannot copy {} to {}", source.display(), target.display()))
}
