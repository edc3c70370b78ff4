//! What `./dev test` runs around the tests.

use anyhow::{Result, bail};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match std::env::args_os().nth(1) {
        Some(command) if command == "prepare" => keelson_testbed::prepare().await,
        Some(command) if command == "sweep" => keelson_testbed::sweep().await,
        _ => bail!("usage: keelson-testbed prepare | sweep"),
    }
}
