//! Sets up hosts and their WireGuard mesh, over SSH.

mod adopt;
mod balance;
mod connect;
mod host_config;
mod playbooks;
mod prepare;
mod prove;
mod reboot;
mod rekey;
mod templates;
mod updates;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use keelson_model::{
    inventory::JumpKey,
    job::{HostAction, HostJob, Playbooks, Target},
    names::PoolId,
    report::NodeFinding,
    work::{Subject, Worker},
};
use keelson_settings::Downloads;
use keelson_ssh::{CONFIRM_OWNER, Connections, Host, Procedure, Step, action, step};
use keelson_worker::{Handler, Task};

use crate::updates::Fetch;
pub use crate::{
    adopt::PACKAGED_KUBELET_ARGUMENTS,
    connect::procedure as connection,
    prepare::{CLAIM_HOST, MAKE_WIREGUARD_KEY, READ_WIREGUARD_KEY, is_supported_system},
};

/// How long a machine that was never reached may take to open its SSH port.
const BOOT_TIMEOUT: Duration = Duration::from_secs(60);
const RELEASE: Step = step!(
    "clean the host",
    "ledger.sh",
    "chains.sh",
    "blocks.sh",
    "remove_cilium.sh",
    "tune/sysctls.sh",
    "release_host.sh"
);

pub async fn serve(settings: keelson_settings::Ansibler) -> Result<()> {
    let keelson_settings::Ansibler { worker, forks, probes_at_once, downloads, git_ca_file } = settings;
    keelson_artifacts::Logins::read(downloads.docker_config.as_deref())?;
    let connections = Connections::default();
    keelson_worker::serve(&worker, Ansibler { forks, probes_at_once, downloads, git_ca_file, connections }).await
}

struct Ansibler {
    forks: usize,
    probes_at_once: usize,
    downloads: Downloads,
    git_ca_file: Option<PathBuf>,
    connections: Connections,
}

impl Handler for Ansibler {
    type Job = HostJob;
    const WORKER: Worker = Worker::Ansibler;

    async fn run(&self, job: HostJob, task: &Task) -> Result<()> {
        match &job.action {
            HostAction::RunPlaybooks { pools, skip_unreachable } => {
                self.run_playbooks(task, &job.targets, pools, *skip_unreachable).await
            }
            HostAction::ProbeBalancers => balance::probe(task, &job.targets, self.probes_at_once).await,
            action => {
                let work: Vec<_> =
                    job.targets.iter().map(|target| (&target.login.node, self.work_on(target, action, task))).collect();
                task.for_nodes(self.forks, work).await;
            }
        }
        Ok(())
    }
}

impl Ansibler {
    async fn work_on(&self, target: &Target, action: &HostAction, task: &Task) -> Result<()> {
        // It logs in by itself, since the host may be away.
        if let HostAction::Reboot { begin } = action {
            return reboot::reboot(task, target, begin.get(&target.login.node).copied()).await;
        }
        let host = self.log_in(task, target).await?;
        self.act_on(&host, target, action, task).await?;
        // After a change of keys, the key that opened this connection may be one that the host now refuses.
        if !matches!(
            action,
            HostAction::Release | HostAction::HandOver | HostAction::GiveBack | HostAction::Rekey { .. }
        ) {
            self.connections.keep(&target.login, host);
        }
        Ok(())
    }

    async fn act_on(&self, host: &Host, target: &Target, action: &HostAction, task: &Task) -> Result<()> {
        let node = &target.login.node;
        let (procedure, finding) = match action {
            HostAction::Prepare { configs, may_restart, static_nodes, unregistered, registry_logins } => {
                // First, since Kubernetes deletes the pods of a Node that stays missing.
                if unregistered.contains(node) {
                    let steps = [CONFIRM_OWNER, action!("register the node again", "register_node.sh")];
                    host.run(task, &node.into(), &Procedure::on(target, steps)).await?;
                }
                let config = configs.get(&target.pool).context("the job does not say what its pool runs")?;
                let may_restart = may_restart.contains(node);
                let sources =
                    prepare::Sources { downloads: &self.downloads, registry_logins: registry_logins.as_ref() };
                return prepare::prepare(task, host, target, config, static_nodes, sources, may_restart).await;
            }
            HostAction::Rekey { ssh, next_wireguard_key } => {
                return rekey::rekey(task, host, target, ssh.get(&target.pool), next_wireguard_key.contains(node))
                    .await;
            }
            HostAction::Connect(mesh) => return connect::connect(task, host, target, mesh).await,
            HostAction::CheckMesh(trial) => return prove::prove(task, host, target, trial).await,
            HostAction::CheckUpdates { patched } => {
                let fetch = if patched.contains(node) { Fetch::ListsAndPackages } else { Fetch::Lists };
                task.found_on(node, NodeFinding::Updates(updates::check(task, host, target, fetch).await?));
                return Ok(());
            }
            HostAction::Patch => return updates::patch(task, host, target).await,
            HostAction::RunPlaybooks { .. } | HostAction::ProbeBalancers | HostAction::Reboot { .. } => return Ok(()),
            HostAction::ConfigureBalancer(pools) => {
                let forwarding = pools.get(&target.pool).context("the job does not say what its pool forwards")?;
                return balance::configure(task, host, target, forwarding).await;
            }
            HostAction::Release => (Procedure::on(target, [RELEASE]), NodeFinding::Released),
            HostAction::HandOver => (updates::hand_over(target), NodeFinding::HandedOver),
            HostAction::Enrol(enrolment) => return adopt::enrol(task, host, target, enrolment).await,
            HostAction::GiveBack => (adopt::give_back(target), NodeFinding::GivenBack),
        };
        host.run(task, &node.into(), &procedure).await?;
        task.found_on(node, finding);
        Ok(())
    }

    async fn run_playbooks(
        &self,
        task: &Task,
        targets: &[Target],
        pools: &BTreeMap<PoolId, Playbooks>,
        skip_unreachable: bool,
    ) {
        let ansible = playbooks::Ansible { task, forks: self.forks, git_ca_file: self.git_ca_file.as_deref() };
        for (pool, playbooks) in pools {
            let members: Vec<&Target> = targets.iter().filter(|target| target.pool == *pool).collect();
            let mut admitted = Vec::new();
            for batch in members.chunks(self.forks) {
                let verdicts =
                    futures::future::join_all(batch.iter().map(|target| self.admit(task, target, skip_unreachable)))
                        .await;
                admitted.extend(
                    batch.iter().zip(verdicts).filter_map(|(target, is_admitted)| is_admitted.then_some(*target)),
                );
            }
            if admitted.is_empty() {
                continue;
            }
            let (ended, outcome) = match ansible.run(playbooks, admitted.clone()).await {
                Ok(passed) => (passed, Ok(())),
                Err(error) => (admitted, Err(error)),
            };
            ended.iter().for_each(|target| task.conclude(&(&target.login.node).into(), &outcome));
        }
    }

    /// Ansible takes no lock and knows no epoch, so each host passes the fence first. For one that does not, this reports
    /// the outcome and returns false.
    async fn admit(&self, task: &Task, target: &Target, skip_unreachable: bool) -> bool {
        let subject = Subject::from(&target.login.node);
        let fenced = async {
            self.log_in(task, target).await?.run(task, &subject, &Procedure::on(target, [CONFIRM_OWNER])).await
        };
        match fenced.await {
            Ok(_) => return true,
            Err(error) if skip_unreachable && !task.is_stopped() => {
                task.output(&subject, &format!("no playbook ran: {error:#}"));
                task.conclude(&subject, &Ok(()));
            }
            Err(error) => task.conclude(&subject, &Err(error)),
        }
        false
    }

    /// Pins the keys that the host and its jump host show.
    async fn log_in(&self, task: &Task, target: &Target) -> Result<Host> {
        let (login, node) = (&target.login, &target.login.node);
        task.doing(&node.into(), "log in");
        let retry_for = if login.host_key.is_some() { Duration::ZERO } else { BOOT_TIMEOUT };
        let host = self.connections.take(login, retry_for).await?;
        task.found_on(node, NodeFinding::HostKey(host.key.clone()));
        if let Some((jump, login)) = host.jump.as_ref().zip(login.jump.as_ref()) {
            task.found_on(
                node,
                NodeFinding::JumpKey(JumpKey { endpoint: login.address.clone(), key: jump.key.clone() }),
            );
        }
        Ok(host)
    }
}
