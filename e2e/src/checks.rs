//! Assertions that return errors, so that a failed scenario still removes its stack.

use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::time::Instant;

/// Generous, since a loaded machine may take several times as long as an idle one.
pub const TIMEOUT: Duration = Duration::from_mins(6);

pub fn step(text: &str) {
    eprintln!("   {text}");
}

pub fn same<A: PartialEq<B> + Debug, B: Debug>(what: &str, actual: A, expected: B) -> Result<()> {
    ensure!(actual == expected, "{what}: expected {expected:?}, found {actual:?}");
    Ok(())
}

pub fn contains(text: &str, parts: &[&str]) -> Result<()> {
    for part in parts {
        ensure!(text.contains(part), "expected {part:?} in:\n{text}");
    }
    Ok(())
}

/// Repeats `check` until it passes.
pub async fn eventually<T>(what: &str, check: impl AsyncFn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match check().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(500)).await,
            outcome => return outcome.with_context(|| format!("waited in vain until {what}")),
        }
    }
}

/// With `KEELSON_E2E_HOLD` set, a failed scenario keeps its hosts for a look until it is interrupted.
pub async fn hold_on_failure<T>(outcome: Result<T>) -> Result<T> {
    if let (Err(error), Some(_)) = (&outcome, std::env::var_os("KEELSON_E2E_HOLD")) {
        eprintln!("Holding until Ctrl-C, after: {error:#}");
        std::future::pending::<()>().await;
    }
    outcome
}
