//! Each fault, the moment at which it strikes, and what must follow from it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use keelson_local_stack::docker;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::{
    checks::{TIMEOUT, contains, eventually, same},
    installation::{Installation, answer, on_node},
};

pub const LEASE: Duration = Duration::from_secs(10);
/// For a task that the fault leaves running.
const SLOWEST_TASK: Duration = Duration::from_mins(3);
/// One lease, and time for a loaded machine to start a container.
const SLOWEST_TAKEOVER: Duration = LEASE.saturating_mul(3);
const POLL: Duration = Duration::from_millis(80);
const KILL_TOFU: &str = r#"for process in /proc/[0-9]*; do
    [ "$(cat $process/comm)" != tofu ] || { kill -9 ${process#/proc/} && echo killed; }; done"#;
/// Whatever a procedure would write or restart.
const HOST_STATE: &str =
    "find /etc/{kubernetes,wireguard,keelson} /var/lib/keelson -type f -printf '%p %T@\\n' 2>/dev/null | sort || true
    systemctl show --property MainPID kubelet containerd";

#[derive(Debug, Clone, Copy)]
pub enum Moment {
    /// A worker holds a task of this step.
    Held(&'static str),
    /// tofu has just made or destroyed a container.
    Applying,
}

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// With SIGKILL. It is started again, as a kubelet would.
    Kill(&'static str),
    KillTofu,
    Restart(&'static str),
    WipeNats,
    /// The container stays down until the change is over.
    Lose(&'static str),
    /// The container stays frozen until the change is over.
    Freeze(&'static str),
}

pub enum Aftermath {
    None,
    Lost(String),
    Frozen(String),
}

/// The first answer of `look` at the record's tasks. MongoDB may be restarting, on another port.
async fn watch<T>(keelson: &Installation, look: impl Fn(&[Value]) -> Option<T>) -> T {
    loop {
        if let Ok(database) = keelson.database().await {
            while let Ok(Ok(record)) = timeout(Duration::from_secs(3), keelson.record_in(&database)).await {
                match look(record["tasks"].as_array().map_or(&[], Vec::as_slice)) {
                    Some(found) => return found,
                    None => sleep(POLL).await,
                }
            }
        }
        sleep(POLL).await;
    }
}

impl Moment {
    /// Returns the epoch of the task that is under way.
    async fn come(self, keelson: &Installation, machines: usize) -> Result<u64> {
        let step = if let Self::Held(step) = self { step } else { "provision" };
        let held = |tasks: &[Value]| {
            tasks.iter().filter(|task| task["pending"]["step"] == step).find_map(|task| task["lease"]["epoch"].as_u64())
        };
        let epoch = watch(keelson, held).await;
        while matches!(self, Self::Applying) && keelson.node_containers().await?.len() == machines {}
        Ok(epoch)
    }
}

/// `machines` is how many there were before the change.
pub async fn strike(keelson: &Installation, moment: Moment, fault: Fault, machines: usize) -> Result<Aftermath> {
    let service = match fault {
        Fault::Kill(service) | Fault::Restart(service) | Fault::Lose(service) | Fault::Freeze(service) => service,
        Fault::KillTofu => "terraformer",
        Fault::WipeNats => "nats",
    };
    let containers = keelson.stack.containers(service).await?;
    let container = containers.first().with_context(|| format!("there is no {service}"))?;
    let epoch =
        timeout(TIMEOUT, moment.come(keelson, machines)).await.with_context(|| format!("{moment:?} never came"))??;
    let struck_at = Instant::now();
    let mut aftermath = Aftermath::None;
    match fault {
        Fault::Kill(_) | Fault::Restart(_) => restart(container).await?,
        Fault::KillTofu => {
            contains(&answer(docker::command(["exec", container, "sh", "-c", KILL_TOFU])).await?.text, &["killed"])?
        }
        Fault::WipeNats => {
            // Frozen, so that it writes nothing back. Process 1 is Docker's init.
            let wipe = "for process in /proc/[0-9]*; do [ \"$(cat $process/comm)\" != nats-server ] || kill -STOP ${process#/proc/}; done; rm -r /data/jetstream";
            docker::command(["exec", container, "sh", "-c", wipe]).text().await?;
            restart(container).await?;
        }
        Fault::Lose(_) => {
            docker::command(["kill", container]).text().await?;
            aftermath = Aftermath::Lost(container.clone());
        }
        Fault::Freeze(_) => aftermath = Aftermath::Frozen(freeze_holder(&containers, epoch).await?),
    }
    let moves_on = |tasks: &[Value]| tasks.iter().all(|task| task["lease"]["epoch"] != epoch).then_some(());
    let holds_it = matches!(fault, Fault::Kill(_) | Fault::Freeze(_)) && !matches!(service, "operator" | "manager");
    timeout(if holds_it { SLOWEST_TAKEOVER } else { SLOWEST_TASK }, watch(keelson, moves_on))
        .await
        .with_context(|| format!("the task hangs after {fault:?}"))?;
    eprintln!(
        "      * {fault:?} at {moment:?}: the task ended or was taken over after {:.1} s",
        struck_at.elapsed().as_secs_f32()
    );
    Ok(aftermath)
}

pub async fn restart(container: &str) -> Result<()> {
    docker::command(["kill", container]).text().await?;
    docker::command(["start", container]).text().await.map(drop)
}

/// All are frozen at once, since the task could end while their logs are read.
async fn freeze_holder(replicas: &[String], epoch: u64) -> Result<String> {
    loop {
        docker::command(["pause"]).args(replicas).text().await?;
        let mut holder = None;
        for replica in replicas {
            match log(replica).await?.contains(&format!("epoch={epoch}\n")) {
                true => holder = Some(replica.clone()),
                false => drop(docker::command(["unpause", replica]).text().await?),
            }
        }
        // The claim is stored a moment before the worker hears of it.
        if let Some(holder) = holder {
            return Ok(holder);
        }
    }
}

async fn log(container: &str) -> Result<String> {
    Ok(answer(docker::command(["logs", container])).await?.text)
}

impl Aftermath {
    pub async fn undo(self, keelson: &Installation) -> Result<()> {
        match self {
            Self::None => Ok(()),
            Self::Lost(container) => docker::command(["start", &container]).text().await.map(drop),
            Self::Frozen(container) => thaw(keelson, &container).await,
        }
    }
}

async fn thaw(keelson: &Installation, container: &str) -> Result<()> {
    let hosts = async || {
        let mut states = Vec::new();
        for node in keelson.node_containers().await? {
            states.push(on_node(&node, HOST_STATE).await?);
        }
        anyhow::Ok(states)
    };
    let refused = async || {
        let page = keelson.metrics("manager").await?;
        let counts =
            page.lines().filter_map(|line| line.strip_prefix("claudie_nats_messages_duplicate ")?.parse::<u64>().ok());
        anyhow::Ok(counts.sum::<u64>())
    };
    // The first snapshot follows Ready, and writes to a control node.
    eventually("the last task has ended", async || {
        let opened =
            keelson.records().await?.iter().map(|record| keelson.unseal(record)).collect::<Result<Vec<_>>>()?;
        same("the tasks", opened.iter().filter_map(|record| record["tasks"].as_array()).flatten().count(), 0)
    })
    .await?;
    let (hosts_before, refused_before) = (hosts().await?, eventually("the managers answer", &refused).await?);
    docker::command(["unpause", container]).text().await?;
    eventually("the thawed worker's result is refused", async || {
        contains(&log(container).await?, &["the lease is lost"])?;
        ensure!(refused().await? > refused_before, "no result has been refused");
        Ok(())
    })
    .await?;
    same("the hosts after the thaw", hosts().await?, hosts_before)
}
