//! The user's cache: installed tools, build folders, logs, and the locks that guard them.

use std::{
    env,
    fs::{File, TryLockError},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};

use crate::files;

const LOCK_RETRY: Duration = Duration::from_millis(100);

/// `$XDG_CACHE_HOME/keelson`. Several stacks and test runs use it at once.
#[derive(Debug, Clone)]
pub struct Cache {
    root: PathBuf,
}

/// Held until dropped, or until the process ends in any way.
#[must_use]
pub(crate) struct Lock {
    _file: File,
}

impl Cache {
    pub fn of_user() -> Result<Self> {
        let caches = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("there is no home folder to keep tools in; set XDG_CACHE_HOME")?;
        Ok(Self { root: caches.join("keelson") })
    }

    pub(crate) fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.root.join(name);
        files::create_folder(&folder).context("the cache is unusable; set XDG_CACHE_HOME")?;
        Ok(folder)
    }

    /// An empty folder for whoever holds the lock of the same name.
    pub(crate) fn workspace(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder("build")?.join(name);
        files::remove(&folder)?;
        files::create_folder(&folder)?;
        Ok(folder)
    }

    pub(crate) fn log(&self, name: &str) -> Result<PathBuf> {
        Ok(self.folder("logs")?.join(format!("{name}.log")))
    }

    pub(crate) async fn lock(&self, name: &str) -> Result<Lock> {
        self.wait_for(name, File::try_lock).await
    }

    pub(crate) async fn lock_shared(&self, name: &str) -> Result<Lock> {
        self.wait_for(name, File::try_lock_shared).await
    }

    pub(crate) fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        self.attempt(name, File::try_lock)
    }

    // Polls, because a blocking wait could not be cancelled.
    async fn wait_for(&self, name: &str, take: Take) -> Result<Lock> {
        loop {
            if let Some(lock) = self.attempt(name, take)? {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_RETRY).await;
        }
    }

    fn attempt(&self, name: &str, take: Take) -> Result<Option<Lock>> {
        let path = self.folder("locks")?.join(name);
        let failed = || format!("cannot lock {}", path.display());
        let file = File::create(&path).with_context(failed)?;
        match take(&file) {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(failed),
        }
    }
}

type Take = fn(&File) -> Result<(), TryLockError>;
