//! Keeps a connection for a host's next task, since a login costs more than most procedures.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use keelson_model::{Digest, job::Login};
use tokio_util::task::AbortOnDropHandle;

use crate::Host;

/// How long a connection is reused. It counts from the login, so that a revoked key or a changed host key takes effect soon.
pub const REUSED_FOR: Duration = Duration::from_secs(20);
const MOST_KEPT: usize = 128;

/// Idle connections, keyed by the whole login, so that another key, user or pinned host key always logs in anew.
#[derive(Default)]
pub struct Connections(Arc<Mutex<HashMap<String, Idle>>>);

struct Idle {
    host: Host,
    _expiry: AbortOnDropHandle<()>,
}

impl Connections {
    fn idle(&self) -> MutexGuard<'_, HashMap<String, Idle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A kept connection that still answers, or a new one as from `Host::connect_within`.
    pub async fn take(&self, login: &Login, retry_for: Duration) -> Result<Host> {
        let kept = self.idle().remove(&Digest::of_any(login).to_string());
        match kept {
            Some(Idle { host, .. }) if host.answers().await => Ok(host),
            _ => Host::connect_within(login, retry_for).await,
        }
    }

    /// Only for a host whose work has ended: closing the connection is what stops a procedure.
    pub fn keep(&self, login: &Login, host: Host) {
        let (key, mut idle) = (Digest::of_any(&pinned(login, &host)).to_string(), self.idle());
        if idle.len() < MOST_KEPT {
            let (connections, expired, at) = (Arc::downgrade(&self.0), key.clone(), host.logged_in_at + REUSED_FOR);
            let expiry = tokio::spawn(async move {
                tokio::time::sleep_until(at).await;
                if let Some(connections) = connections.upgrade() {
                    Self(connections).idle().remove(&expired);
                }
            });
            idle.insert(key, Idle { host, _expiry: AbortOnDropHandle::new(expiry) });
        }
    }
}

/// The login as the next task will have it, with the host keys that this connection has pinned.
fn pinned(login: &Login, host: &Host) -> Login {
    let jump = login.jump.as_ref().zip(host.jump.as_ref()).map(|(login, host)| Box::new(pinned(login, host)));
    Login { host_key: login.host_key.clone().or_else(|| Some(host.key.clone())), jump, ..login.clone() }
}
