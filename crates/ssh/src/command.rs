//! Runs a command on a host, apart from whatever the login's start-up files print or read.
//!
//! sshd hands every command to the user's shell, which shares the command's input and output. So the command is
//! framed by lines with a random tag, and its input is held back until the frame has begun.

use std::time::Duration;

use anyhow::{Result, bail};
use russh::{Channel, ChannelMsg, client::Msg};
use tokio::time::{Instant, timeout_at};

use crate::Host;

/// Takes the tag as `$0`, then the command. It is one line with no backslash or `!`, so any login shell passes it on.
const FRAME: &str = r#"unset BASH_ENV line; echo "$0 begin"; until [[ $line == "$0" ]]; do read -r line || exit; done; ("$@"); echo "$0 end $?""#;
const START_DEADLINE: Duration = Duration::from_mins(1);
/// A start-up file that waits for a line gets an empty one this often.
const NUDGE: Duration = Duration::from_secs(1);
/// More than a line of the frame.
const HELD_BYTES: usize = 64;
const QUOTED_BYTES: usize = 400;

pub(crate) struct Exit {
    pub status: u32,
    /// The end of standard error.
    pub complaint: String,
}

impl Host {
    /// Runs a program or a builtin of bash as root, and passes on its standard output as it comes.
    pub(crate) async fn run_command(
        &self,
        command: &[&str],
        input: &[u8],
        mut on_output: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Exit> {
        let tag = keelson_pki::random_hex(16)?;
        // With these flags bash reads no start-up file and imports no function.
        let framed = [&["bash", "--norc", "-p", "-c", FRAME, &tag], command].concat();
        let mut channel = self.start(&shlex::try_join(framed)?).await?;
        let exchange = async {
            await_beginning(&mut channel, &tag).await?;
            // If the command has ended early, the write fails and its output says why.
            if channel.data(format!("\n{tag}\n").as_bytes()).await.is_ok() && channel.data(input).await.is_ok() {
                let _ = channel.eof().await;
            }
            read_to_end(&mut channel, &tag, &mut on_output).await
        };
        let exit = exchange.await;
        let _ = channel.close().await;
        exit
    }
}

/// The command prints nothing before it gets the tag, so all that comes until then is the login's.
async fn await_beginning(channel: &mut Channel<Msg>, tag: &str) -> Result<()> {
    let (beginning, started) = (format!("{tag} begin\n"), Instant::now());
    let (mut printed, mut complaint, mut nudge_at) = (Vec::new(), Vec::new(), started + NUDGE);
    let remedy = "check that the user has bash and sudo without a password, and that the shell's start-up files let \
                  commands run";
    while started.elapsed() < START_DEADLINE {
        match timeout_at(nudge_at, channel.wait()).await {
            Ok(Some(ChannelMsg::Data { data })) => {
                printed.extend_from_slice(&data);
                if position(&printed, &beginning).is_some() {
                    return Ok(());
                }
                keep_end(&mut printed);
            }
            Ok(Some(ChannelMsg::ExtendedData { data, .. })) => {
                complaint.extend_from_slice(&data);
                keep_end(&mut complaint);
            }
            Ok(Some(_)) => {}
            Ok(None) => {
                let said = quote(&[printed, complaint].join(&b' '));
                bail!("the login ended before it ran the command, and said {said:?}; {remedy}")
            }
            Err(_) => {
                let _ = channel.data(&b"\n"[..]).await;
                nudge_at = Instant::now() + NUDGE;
            }
        }
    }
    bail!("the login has not run the command after a minute; {remedy}")
}

async fn read_to_end(
    channel: &mut Channel<Msg>,
    tag: &str,
    on_output: &mut impl FnMut(&[u8]) -> Result<()>,
) -> Result<Exit> {
    let mut output = Output { ending: format!("{tag} end "), held: Vec::new(), status: None };
    let (mut complaint, mut has_exited) = (Vec::new(), false);
    // sshd allows few sessions at once, and counts this one until its shell has gone.
    while !(has_exited && output.status.is_some()) {
        match channel.wait().await {
            Some(ChannelMsg::Data { data }) => on_output(&output.take(&data))?,
            Some(ChannelMsg::ExtendedData { data, .. }) => {
                complaint.extend_from_slice(&data);
                keep_end(&mut complaint);
            }
            Some(ChannelMsg::ExitStatus { .. }) => has_exited = true,
            Some(_) => {}
            None => break,
        }
    }
    let Some(status) = output.status else { bail!("the SSH connection ended before the host had finished") };
    Ok(Exit { status, complaint: quote(&complaint) })
}

/// Standard output from the beginning of the frame on.
struct Output {
    ending: String,
    /// The end of a line that is still open, which may turn out to be the frame's.
    held: Vec<u8>,
    /// The command's own, since a start-up file can change the one that sshd reports.
    status: Option<u32>,
}

impl Output {
    /// Returns the bytes that are now known to be the command's.
    fn take(&mut self, data: &[u8]) -> Vec<u8> {
        let mut own = Vec::new();
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            if self.status.is_some() {
                break;
            }
            self.held.extend_from_slice(piece);
            own.extend(self.held.drain(..self.held.len().saturating_sub(HELD_BYTES)));
            if piece.ends_with(b"\n") {
                if let Some(start) = position(&self.held, &self.ending) {
                    let line = self.held.split_off(start);
                    self.status = quote(&line[self.ending.len()..]).parse().ok();
                }
                own.append(&mut self.held);
            }
        }
        own
    }
}

fn position(bytes: &[u8], text: &str) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes())
}

fn keep_end(bytes: &mut Vec<u8>) {
    bytes.drain(..bytes.len().saturating_sub(QUOTED_BYTES));
}

fn quote(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_ends_at_the_frame_however_it_is_cut() {
        let own = [&b"one\n\n\xff end 1\n"[..], &[b'x'; 200]].concat();
        let stream = [&own[..], b"tag end 127\ngoodbye\ntag end 0\n"].concat();
        for size in 1..=stream.len() {
            let mut output = Output { ending: "tag end ".into(), held: Vec::new(), status: None };
            let taken: Vec<u8> = stream.chunks(size).flat_map(|chunk| output.take(chunk)).collect();
            assert_eq!((&taken, output.status), (&own, Some(127)), "in chunks of {size}");
        }
    }
}
