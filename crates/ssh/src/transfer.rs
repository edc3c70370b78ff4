//! Moves a file's bytes to and from a host, a part at a time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::Host;

const DEADLINE: Duration = Duration::from_mins(10);

impl Host {
    /// Shorter than `size` only at the end of the file.
    pub async fn read_part(&self, path: &str, size: usize, index: usize) -> Result<Vec<u8>> {
        let (file, block, skip) = (format!("if={path}"), format!("bs={size}"), format!("skip={index}"));
        let arguments = [&*file, &block, &skip, "count=1", "iflag=fullblock"];
        self.dd(&arguments, &[], size).await.with_context(|| format!("cannot read {path}"))
    }

    pub async fn append(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let arguments = [&*format!("of={path}"), "bs=1M", "oflag=append", "conv=notrunc"];
        self.dd(&arguments, bytes, 0).await.map(drop).with_context(|| format!("cannot write {path}"))
    }

    async fn dd(&self, arguments: &[&str], input: &[u8], most: usize) -> Result<Vec<u8>> {
        let (command, mut output) = ([&["dd", "status=none"], arguments].concat(), Vec::new());
        let running = self.run_command(&command, input, |bytes| {
            output.extend_from_slice(bytes);
            ensure!(
                output.len() <= most,
                "a program that the login left running prints into the transfer; take it out of the user's shell \
                 start-up files"
            );
            Ok(())
        });
        let exit = tokio::time::timeout(DEADLINE, running).await.context("it took over ten minutes")??;
        ensure!(exit.status == 0, "dd failed: {}", exit.complaint);
        Ok(output)
    }
}
