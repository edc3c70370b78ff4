//! What `./dev test` runs around the tests.

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut termination = signal(SignalKind::terminate())?;
    // Dropping the work ends its child processes, which dying of the signal would leave running.
    tokio::select! {
        outcome = run() => outcome,
        _ = termination.recv() => bail!("stopped before the end"),
    }
}

async fn run() -> Result<()> {
    match std::env::args_os().nth(1) {
        Some(command) if command == "prepare" => keelson_testbed::prepare().await,
        Some(command) if command == "sweep" => keelson_testbed::sweep().await,
        _ => bail!("usage: keelson-testbed prepare | sweep"),
    }
}
