//! Runs child processes, each with a deadline.

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::Path,
    process::{Output, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(120);
const TAIL_LINES: usize = 20;

/// A program to run. It is killed when its deadline passes or its future is dropped.
#[must_use]
pub struct Process {
    command: Command,
    input: Option<Vec<u8>>,
    deadline: Duration,
}

impl Process {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.kill_on_drop(true).stdin(Stdio::null());
        Self { command, input: None, deadline: DEFAULT_DEADLINE }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn current_dir(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        self.input = Some(bytes.into());
        self
    }

    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Runs to the end and returns what it printed, whatever its exit status.
    pub async fn output(mut self) -> Result<Output> {
        self.command.stdout(Stdio::piped()).stderr(Stdio::piped());
        self.finish().await
    }

    /// Its standard output. A failure carries the end of what it printed.
    pub async fn bytes(self) -> Result<Vec<u8>> {
        let name = self.name();
        let Output { status, stdout, stderr } = self.output().await?;
        let complaint = if stderr.is_empty() { &stdout } else { &stderr };
        ensure!(status.success(), "`{name}` failed ({status}):\n{}", tail(complaint));
        Ok(stdout)
    }

    /// Like [`Self::bytes`], as text without the final line break.
    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).trim_end().to_owned())
    }

    /// Sends its output to `log`. A failure names the file and carries its end.
    pub async fn logged(mut self, log: &Path) -> Result<()> {
        let name = self.name();
        let file = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        self.command.stdout(file.try_clone()?).stderr(file);
        let failure = match self.finish().await {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => format!("`{name}` failed ({})", output.status),
            Err(error) => format!("{error:#}"),
        };
        let printed = fs::read(log).unwrap_or_default();
        Err(anyhow!("{failure}. The end of {}:\n{}", log.display(), tail(&printed)))
    }

    async fn finish(mut self) -> Result<Output> {
        let name = self.name();
        let mut child = self.command.spawn().with_context(|| format!("cannot start `{name}`"))?;
        let stdin = child.stdin.take();
        let feed = async {
            if let (Some(mut stdin), Some(input)) = (stdin, &self.input) {
                // A program that stops reading explains itself through its exit status.
                let _ = stdin.write_all(input).await;
            }
        };
        let run = async { tokio::join!(feed, child.wait_with_output()).1 };
        timeout(self.deadline, run)
            .await
            .map_err(|_| anyhow!("`{name}` did not finish within {:?}", self.deadline))?
            .with_context(|| format!("cannot read the output of `{name}`"))
    }

    /// The program and its subcommands.
    fn name(&self) -> String {
        let command = self.command.as_std();
        let program = Path::new(command.get_program()).file_name().unwrap_or_default();
        let is_flag = |argument: &OsStr| argument.as_encoded_bytes().starts_with(b"-");
        let subcommands = command
            .get_args()
            .skip_while(|argument| is_flag(argument) && argument.as_encoded_bytes().contains(&b'='))
            .take_while(|argument| !is_flag(argument))
            .take(2);
        let words: Vec<_> = [program].into_iter().chain(subcommands).map(OsStr::to_string_lossy).collect();
        words.join(" ")
    }
}

/// The last lines of a program's output, indented to stand under an error message.
pub(crate) fn tail(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(printed);
    let mut lines: Vec<_> = text.trim_end().lines().rev().take(TAIL_LINES).map(|line| format!("    {line}")).collect();
    lines.reverse();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Process {
        Process::new("sh").args(["-c", script])
    }

    #[tokio::test]
    async fn input_larger_than_a_pipe_comes_back() {
        let input = vec![b'x'; 1 << 20];
        assert_eq!(Process::new("cat").input(input.clone()).bytes().await.unwrap(), input);
    }

    #[tokio::test]
    async fn a_failure_carries_the_complaint() {
        let error = shell("echo fine; echo broken >&2; exit 3").text().await.unwrap_err();
        assert_eq!(error.to_string(), "`sh` failed (exit status: 3):\n    broken");
    }

    #[tokio::test]
    async fn a_slow_program_is_stopped() {
        let slow = Process::new("sleep").arg("60").deadline(Duration::from_millis(50));
        let error = slow.text().await.unwrap_err();
        assert_eq!(error.to_string(), "`sleep 60` did not finish within 50ms");
    }

    #[tokio::test]
    async fn a_logged_failure_names_the_log_and_shows_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("run.log");
        let error = shell("seq 100; false").logged(&log).await.unwrap_err().to_string();
        assert!(error.contains(&format!("{}:\n    81\n", log.display())), "{error}");
        assert!(error.ends_with("    100"), "{error}");
        assert_eq!(fs::read_to_string(log).unwrap().lines().count(), 100);
    }
}
