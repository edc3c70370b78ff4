//! What the stack's containers use, as the kernel counts it. The Docker engine must be on this machine.

use std::fs;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use keelson_local_stack::docker;
use mongodb::bson::{Document, doc};

use crate::installation::Installation;

/// The kernel reports CPU time in these on every architecture that Keelson runs on.
const TICKS_A_SECOND: f64 = 100.0;

/// The program in a service's container.
pub struct Program(String);

impl Program {
    pub async fn of(keelson: &Installation, service: &str) -> Result<Self> {
        let processes =
            docker::command(["top", &keelson.stack.container(service).await?, "-o", "pid,comm"]).text().await?;
        let own = processes.lines().skip(1).find(|process| !process.ends_with("docker-init"));
        let id = own.and_then(|process| process.split_whitespace().next());
        Ok(Self(id.with_context(|| format!("{service} does not run"))?.to_owned()))
    }

    fn cpu_seconds(&self) -> Result<f64> {
        let fields = fs::read_to_string(format!("/proc/{}/stat", self.0))?;
        let (_, after_name) = fields.rsplit_once(')').context("cannot read the CPU time")?;
        let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks / TICKS_A_SECOND)
    }

    /// The most that was ever resident.
    pub fn peak_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(kib.context("cannot read the memory in use")?.parse::<f64>()? / 1024.0)
    }
}

const SERVERS: [&str; 6] = ["manager", "operator", "mongodb", "nats", "apiserver", "etcd"];

/// Each server, with the CPU seconds that it had used at the start.
pub struct CpuMeter(Vec<(&'static str, Program, f64)>);

impl CpuMeter {
    pub async fn start(keelson: &Installation) -> Result<Self> {
        let mut servers = Vec::new();
        for name in SERVERS {
            let program = Program::of(keelson, name).await?;
            let used = program.cpu_seconds()?;
            servers.push((name, program, used));
        }
        Ok(Self(servers))
    }

    /// The seconds since the start, divided by `units`.
    pub fn read(&self, units: f64) -> Result<String> {
        let read = |(name, program, before): &(&str, Program, f64)| {
            Ok(format!("{name} {:.1}", (program.cpu_seconds()? - before) / units))
        };
        Ok(self.0.iter().map(read).collect::<Result<Vec<_>>>()?.join(", "))
    }
}

pub async fn database_writes(database: &mongodb::Database) -> Result<i64> {
    let mut writes = 0;
    for name in database.list_collection_names().await? {
        let counts =
            database.collection::<Document>(&name).aggregate([doc! {"$collStats": {"latencyStats": {}}}]).await?;
        for counts in counts.try_collect::<Vec<_>>().await? {
            writes += counts.get_document("latencyStats")?.get_document("writes")?.get_i64("ops")?;
        }
    }
    Ok(writes)
}
