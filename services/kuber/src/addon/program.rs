//! Runs helm or kustomize in a private folder.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use keelson_worker::{Deadlines, Task};
use tokio::process::Command;

pub const DEADLINES: Deadlines = Deadlines { to_finish: Duration::from_mins(5), to_stop: Duration::from_secs(5) };
const QUOTED_WORDS: usize = 120;

/// Its files and caches go into `home`.
pub fn command(program: &str, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(home).env("HOME", home).envs(keelson_worker::network_environment());
    command
}

pub async fn run(task: &Task, command: &mut Command) -> Result<Vec<u8>> {
    run_within(task, command, DEADLINES).await
}

pub async fn run_within(task: &Task, command: &mut Command, deadlines: Deadlines) -> Result<Vec<u8>> {
    let output = task.run_program(command, deadlines).await?;
    let (program, home) = (command.as_std().get_program().display(), command.as_std().get_current_dir());
    let printed =
        String::from_utf8_lossy(&output.stderr).replace(&home.unwrap_or(Path::new("/-")).display().to_string(), "");
    // Warnings come first.
    let complaint = printed.split_once("\nError: ").map_or(printed.trim_start_matches("Error: "), |(_, error)| error);
    let complaint: Vec<&str> = complaint.split_whitespace().take(QUOTED_WORDS).collect();
    ensure!(output.status.success(), "{program} failed: {}", complaint.join(" "));
    Ok(output.stdout)
}
