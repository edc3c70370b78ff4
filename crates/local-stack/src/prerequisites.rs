//! Finds what the user's machine must already have.

use std::{
    env::consts::{ARCH, OS},
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

use crate::{Process, docker};

const ANSWER_WITHIN: Duration = Duration::from_secs(30);

pub struct Prerequisites {
    pub engine: Engine,
    pub compose: ComposeCommand,
}

/// The Docker engine's socket, which terraformer gets.
pub struct Engine {
    pub socket: String,
    pub socket_group: u32,
}

#[derive(Clone, Copy)]
pub enum ComposeCommand {
    Plugin,
    Standalone,
}

impl ComposeCommand {
    pub fn process(self) -> Process {
        match self {
            Self::Plugin => docker::command(["compose"]),
            Self::Standalone => Process::new("docker-compose"),
        }
    }
}

/// Names everything that is missing, not only the first.
pub async fn check() -> Result<Prerequisites> {
    let (engine, compose) = tokio::join!(engine(), compose());
    match (platform(), engine, compose, conda()) {
        (Ok(()), Ok(engine), Ok(compose), Ok(_)) => Ok(Prerequisites { engine, compose }),
        (platform, engine, compose, conda) => {
            let missing: String = [platform.err(), engine.err(), compose.err(), conda.err()]
                .into_iter()
                .flatten()
                .map(|problem| format!("\n  - {problem:#}"))
                .collect();
            bail!("this machine cannot run the local stack yet:{missing}")
        }
    }
}

fn platform() -> Result<()> {
    ensure!(
        (OS, ARCH) == ("linux", "x86_64"),
        "it is {OS} on {ARCH}, and the images are for Linux on x86_64; use such a machine or VM"
    );
    Ok(())
}

pub async fn engine() -> Result<Engine> {
    which::which("docker")
        .ok()
        .context("`docker` is not on PATH; install Docker Engine (Debian and Ubuntu: `apt install docker.io`)")?;
    docker::command(["version", "--format", "{{.Server.Version}}"]).deadline(ANSWER_WITHIN).text().await.context(
        "the Docker engine does not answer; start it (`systemctl start docker`) and join its \
             group (`usermod -aG docker $USER`, then log in again)",
    )?;
    let endpoint = docker::command(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).text().await?;
    let socket = endpoint.strip_prefix("unix://").with_context(|| {
        format!(
            "Docker points at {endpoint}, but the stack needs a local engine's socket; unset \
             DOCKER_HOST or run `docker context use default`"
        )
    })?;
    let found = fs::metadata(socket).with_context(|| format!("cannot inspect {socket}"))?;
    Ok(Engine { socket: socket.to_owned(), socket_group: found.gid() })
}

async fn compose() -> Result<ComposeCommand> {
    let plugin = ComposeCommand::Plugin.process().arg("version").deadline(ANSWER_WITHIN);
    if plugin.text().await.is_ok() {
        return Ok(ComposeCommand::Plugin);
    }
    which::which("docker-compose").map(|_| ComposeCommand::Standalone).ok().context(
        "neither `docker compose` nor `docker-compose` is installed; install one (Debian and \
         Ubuntu: `apt install docker-compose`)",
    )
}

pub fn conda() -> Result<PathBuf> {
    // A shell set up for one of these often has a function of that name, and the program in a variable.
    let from_shell = ["MAMBA_EXE", "CONDA_EXE"].into_iter().filter_map(std::env::var_os);
    ["micromamba", "mamba", "conda"]
        .into_iter()
        .map(Into::into)
        .chain(from_shell)
        .find_map(|program| which::which(program).ok())
        .context(
            "none of `micromamba`, `mamba` and `conda` is on PATH; install micromamba, a single \
             program, so that the pinned tools can be fetched from conda-forge",
        )
}
