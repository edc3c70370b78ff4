//! Marks Docker objects with the process that made them, and removes them when it is done.

use std::{
    collections::BTreeSet,
    path::Path,
    process,
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use keelson_local_stack::{
    NETWORK_LABEL,
    docker::{self, Kind},
};

/// Its value is the object's name, which holds the id of its process.
const LABEL: &str = "keelson.io/testbed";
const PREFIX: &str = "keelson-test-";

/// The name of a container or network. Dropping it removes the object, even one still being created.
#[derive(Debug)]
pub struct Owned {
    name: String,
    kind: Kind,
}

impl Owned {
    pub fn new(kind: Kind) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        // The time sets it apart from the leftovers of an earlier process with the same id.
        let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Self { name: format!("{PREFIX}{}-{time:x}-{}", process::id(), MADE.fetch_add(1, Ordering::Relaxed)), kind }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn label_flag(&self) -> String {
        format!("--label={LABEL}={}", self.name)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // A thread of its own, because a runtime cannot be blocked on from inside another.
        let removal = || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(remove(self.kind, &self.name))
        };
        if let Ok(Err(error)) = thread::scope(|scope| scope.spawn(removal).join()) {
            eprintln!("cannot remove {}: {error:#}", self.name);
        }
    }
}

async fn remove(kind: Kind, name: &str) -> Result<()> {
    if matches!(kind, Kind::Network) {
        docker::remove_labelled(Kind::Container, &format!("{NETWORK_LABEL}={name}")).await?;
    }
    docker::remove_labelled(kind, &format!("{LABEL}={name}")).await
}

/// Removes the containers and networks of test processes that have ended. Running tests keep theirs.
pub async fn sweep() -> Result<()> {
    for kind in [Kind::Container, Kind::Network] {
        let flags = [format!("--filter=label={LABEL}"), format!("--format={{{{.Label \"{LABEL}\"}}}}")];
        let names = kind.list().args(flags).text().await?;
        for name in names.lines().filter(|name| is_abandoned(name)).collect::<BTreeSet<_>>() {
            eprintln!("Removing {name}, which a test left behind");
            remove(kind, name).await?;
        }
    }
    Ok(())
}

fn is_abandoned(name: &str) -> bool {
    let owner = name.strip_prefix(PREFIX).and_then(|rest| rest.split('-').next());
    owner.is_some_and(|process| !Path::new("/proc").join(process).exists())
}
