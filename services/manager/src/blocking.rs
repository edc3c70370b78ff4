//! Keeps computation from stalling the async runtime, which must go on answering renewals.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs CPU-heavy work, such as a plan, key generation or sealing, while another thread takes over this one's tasks.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}
