//! A test's container.

use std::{ffi::OsStr, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use keelson_local_stack::{
    docker::{self, Kind},
    wait_until_ready,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::ownership::Owned;

const ANSWER_WITHIN: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Container(Owned);

impl Container {
    /// `arguments` are those of `docker run`: flags, the image, then a command.
    pub async fn run(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        let owned = Owned::new(Kind::Container);
        let run = ["run", "--detach", "--name", owned.name(), &owned.label_flag()];
        // Nothing in it can look up a host outside, and an attempt fails quickly.
        let no_resolver = ["--dns=127.0.0.1", "--dns-option=timeout:1"];
        docker::command(run).args(no_resolver).args(arguments).text().await?;
        Ok(Self(owned))
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Waits until the first line of the answer to `request` starts with `expected`. An open port
    /// proves nothing, since Docker's proxy accepts connections before the server does.
    pub async fn wait_for_answer(
        &self,
        server: &str,
        address: SocketAddr,
        request: &str,
        expected: &str,
    ) -> Result<()> {
        let exchange = || async {
            let mut stream = TcpStream::connect(address).await?;
            stream.write_all(request.as_bytes()).await?;
            let mut line = String::new();
            BufReader::new(stream).read_line(&mut line).await?;
            ensure!(line.starts_with(expected), "{address} answers {line:?}");
            Ok(())
        };
        let check =
            || async { timeout(ANSWER_WITHIN, exchange()).await.with_context(|| format!("{address} is silent"))? };
        wait_until_ready(server, self.name(), check).await
    }
}
