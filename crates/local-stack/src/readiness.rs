//! Waits for a container to do its job.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::docker;

const READY_WITHIN: Duration = Duration::from_secs(180);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A container that Docker restarted this often during the wait will not get better.
const HOPELESS_RESTARTS: u32 = 3;

/// Repeats `check` until it passes. Gives up early on a container that exits, and shows its log.
pub async fn wait_until_ready<Check>(name: &str, container: &str, check: impl Fn() -> Check) -> Result<()>
where
    Check: Future<Output = Result<()>>,
{
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    let mut earlier_restarts = None;
    loop {
        let Err(refusal) = check().await else { return Ok(()) };
        let format = "--format={{.State.Status}} {{.RestartCount}}";
        let state = docker::command(["container", "inspect", format, container]).text().await?;
        let (status, restarts) = state.split_once(' ').unwrap_or((&state, "0"));
        let restarts: u32 = restarts.parse()?;
        let new_restarts = restarts.saturating_sub(*earlier_restarts.get_or_insert(restarts));
        // Docker's pauses between restarts grow to a minute, too long to watch three more.
        let looping = new_restarts >= HOPELESS_RESTARTS || (status == "restarting" && restarts >= HOPELESS_RESTARTS);

        let problem = if looping || matches!(status, "exited" | "dead") {
            "exits instead of starting".to_owned()
        } else if started.elapsed() > READY_WITHIN {
            format!("is not ready after {READY_WITHIN:?}: {refusal:#}")
        } else {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            continue;
        };
        bail!("{name} {problem}\nThe end of `docker logs {container}`:\n{}", docker::log_tail(container).await);
    }
}
