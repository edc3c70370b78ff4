//! Sets up hosts and their WireGuard mesh, over SSH.

mod connect;
mod prepare;
mod templates;

use std::time::Duration;

use anyhow::Result;
use keelson_host::{Host, Procedure, step};
use keelson_model::{
    job::{HostAction, HostJob, Target},
    report::NodeFinding,
    work::{Subject, Worker},
};
use keelson_worker::{Handler, Task};

/// How long a machine that was never reached may take to open its SSH port.
const BOOT_PATIENCE: Duration = Duration::from_secs(60);

pub async fn serve(settings: keelson_settings::Ansibler) -> Result<()> {
    keelson_worker::serve(&settings.worker, Ansibler { forks: settings.forks }).await
}

struct Ansibler {
    forks: usize,
}

impl Handler for Ansibler {
    type Job = HostJob;
    const WORKER: Worker = Worker::Ansibler;

    async fn run(&self, job: HostJob, task: &Task) -> Result<()> {
        let work: Vec<_> =
            job.targets.iter().map(|target| (&target.login.node, work_on(target, &job.action, task))).collect();
        task.for_nodes(self.forks, work).await;
        Ok(())
    }
}

async fn work_on(target: &Target, action: &HostAction, task: &Task) -> Result<()> {
    let (login, node) = (&target.login, &target.login.node);
    let subject = Subject::from(node);
    task.doing(&subject, "log in");
    let host = if login.host_key.is_some() {
        Host::connect(login).await?
    } else {
        let host = Host::connect_within(login, BOOT_PATIENCE).await?;
        task.found_on(node, NodeFinding::HostKey(host.key.clone()));
        host
    };
    let (procedure, finding) = match action {
        HostAction::Prepare(software) => {
            (prepare::procedure(target, software)?, NodeFinding::Prepared(software.digest(target.profile)))
        }
        HostAction::Connect(mesh) => (connect::procedure(node, mesh)?, NodeFinding::Connected(mesh.revision)),
        HostAction::Release => (Procedure::fenced([step!("clean the host", "release_host.sh")]), NodeFinding::Released),
    };
    // The key goes out at once, so the other nodes can list this one while it is still being prepared.
    let on_fact = |name: &str, value: &str| {
        if name == "wireguard_key" && connect::is_public_key(value) {
            task.found_on(node, NodeFinding::WireguardKey(value.to_owned()));
        }
    };
    let facts = host.run_noting(task, &subject, &procedure, on_fact).await?;
    if matches!(action, HostAction::Prepare(_)) {
        let is_key = connect::is_public_key(facts.get("wireguard_key")?);
        anyhow::ensure!(
            is_key,
            "/etc/wireguard/publickey holds no WireGuard key; delete the file and it is made again"
        );
    }
    task.found_on(node, finding);
    Ok(())
}
