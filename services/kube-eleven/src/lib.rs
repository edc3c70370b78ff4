//! Runs kubeadm and etcd's tools on hosts: init, join, upgrades, certificates, snapshots, and their undoing.

mod adoption;
mod cluster_configuration;
mod config;
mod control_plane;
#[cfg(test)]
mod crash_tests;
mod etcd;
mod etcd_path;
mod membership;
#[cfg(test)]
mod reset_tests;
#[cfg(test)]
mod sample;
mod snapshots;
mod static_pods;
mod token;
mod upkeep;

use std::{collections::BTreeSet, net::Ipv4Addr};

use anyhow::{Context, Result};
use jiff::Timestamp;
use keelson_artifacts::{Image, Images};
use keelson_bucket::Bucket;
use keelson_model::{
    Digest, Secret,
    certificates::Certified,
    job::{Identity, KubeadmAction, KubeadmJob, Target},
    report::{Finding, NodeFinding},
    spec::Role,
    work::{Subject, Worker},
};
use keelson_ssh::{Facts, Host, Procedure};
use keelson_worker::{Blocked, Handler, Task};

use crate::{cluster_configuration::Edit, control_plane::ControlNode, snapshots::SnapshotStore, token::Token};

/// More joins than this at once only queue up at the API server.
const HOSTS_AT_ONCE: usize = 32;

pub async fn serve(settings: keelson_settings::KubeEleven) -> Result<()> {
    keelson_worker::serve(&settings.worker, KubeEleven { bucket: Bucket::new(&settings.bucket) }).await
}

struct KubeEleven {
    bucket: Bucket,
}

impl Handler for KubeEleven {
    type Job = KubeadmJob;
    const WORKER: Worker = Worker::KubeEleven;

    async fn run(&self, job: KubeadmJob, task: &Task) -> Result<()> {
        let work = Work { job: &job, task, bucket: &self.bucket };
        match &job.action {
            KubeadmAction::Snapshot { key, new, keep } => {
                SnapshotStore::new(task, &self.bucket, key)?.rotate(&job.api_servers, new, keep).await?;
                task.conclude(&Subject::Cluster, &Ok(()));
            }
            KubeadmAction::Join { members, client } => work.join(members, client).await?,
            _ => work.on_each(&Secret::new("")).await,
        }
        Ok(())
    }
}

struct Work<'a> {
    job: &'a KubeadmJob,
    task: &'a Task,
    bucket: &'a Bucket,
}

impl Work<'_> {
    async fn join(&self, members: &BTreeSet<Ipv4Addr>, client: &Identity) -> Result<()> {
        // A control node joins alone, and needs no token if only the report of its join is missing.
        let needs_token = match self.job.targets.iter().find(|target| target.role == Role::Control) {
            Some(target) => etcd::prepare_for_join(self.task, target, &self.job.api_servers, members).await?,
            None => true,
        };
        if needs_token {
            let token = Token::create(self.task, self.job, client).await?;
            self.on_each(&token.value).await;
            token.revoke().await;
        } else {
            self.on_each(&Secret::new("")).await;
        }
        Ok(())
    }

    async fn on_each(&self, token: &Secret) {
        let work: Vec<_> = self.job.targets.iter().map(|target| (&target.login.node, self.on(target, token))).collect();
        self.task.for_nodes(HOSTS_AT_ONCE, work).await;
    }

    async fn on(&self, target: &Target, token: &Secret) -> Result<()> {
        let (task, KubeadmJob { setup, api_servers, action, .. }) = (self.task, self.job);
        let found = |finding| task.found_on(&target.login.node, finding);
        let is_control = target.role == Role::Control;
        match action {
            // The node's findings go first, so a result that is cut short never shows a cluster with no first node.
            KubeadmAction::Init => {
                self.make_member(target, membership::init(target, setup)?).await?;
                task.found(Finding::Initialised);
            }
            KubeadmAction::RestoreEtcd(request) => {
                self.make_member(target, membership::init_from_snapshot(target, setup)?).await?;
                if setup.is_inherited {
                    adoption::take_over_objects(task, target, setup).await?;
                }
                task.found(Finding::Restored(*request));
            }
            KubeadmAction::Join { .. } => self.make_member(target, membership::join(target, setup, token)?).await?,
            KubeadmAction::RenewCertificates { is_due } => {
                let facts = self.run(target, upkeep::certify(target, setup, *is_due)).await?;
                // For the control nodes that join later.
                let lifetime = Edit::CertificateLifetime(setup.certification.lifetime);
                cluster_configuration::edit(task, target, setup, &lifetime).await?;
                found(self.certified(&facts)?);
            }
            KubeadmAction::Configure { members } => self.configure(target, members).await?,
            KubeadmAction::CertifyKubelets(identities) => {
                let identities = identities.get(&target.login.node).context("the job has no certificates for it")?;
                self.run(target, upkeep::certify_kubelet(target, setup, identities)).await?;
                found(NodeFinding::KubeletTrusts(setup.kubelet_trust.digest.clone()));
            }
            KubeadmAction::Upgrade { is_first, members } => {
                if is_control {
                    etcd::require_healthy_peers(task, target, api_servers, members).await?;
                }
                let is_first = *is_first && is_control;
                if is_first {
                    let etcd_tag = Images { version: &target.version, profile: setup.profile }.tag(Image::Etcd);
                    etcd_path::catch_up(task, self.job, target, members, &etcd_tag).await?;
                    cluster_configuration::edit(task, target, setup, &upkeep::image_tags(target, setup)).await?;
                }
                found(version(&self.run(target, upkeep::upgrade(target, setup, is_first)).await?)?);
            }
            KubeadmAction::LeaveEtcd => {
                etcd::remove_member(task, target, api_servers).await.map(|()| found(NodeFinding::LeftEtcd))?
            }
            KubeadmAction::Reset => {
                self.run(target, membership::reset(target)).await.map(|_| found(NodeFinding::Reset))?
            }
            KubeadmAction::UnpackSnapshot { key, snapshot, request } => {
                SnapshotStore::new(task, self.bucket, key)?.stage(target, snapshot).await?;
                found(NodeFinding::SnapshotUnpacked(*request));
            }
            KubeadmAction::StopControlPlane(request) => {
                self.run(target, membership::stop_control_plane(target)).await?;
                found(NodeFinding::ControlPlaneStopped(*request));
            }
            KubeadmAction::ExtendCertificate { members } => {
                etcd::require_members(task, target, api_servers, members).await?;
                found(self.certified(&self.run(target, adoption::extend_certificate(target, setup)).await?)?);
            }
            KubeadmAction::CommitAdoption => {
                self.run(target, adoption::leave_endpoint(target)).await?;
                adoption::take_over_objects(task, target, setup).await?;
                found(NodeFinding::AdoptionCommitted);
            }
            KubeadmAction::Snapshot { .. } => {}
        }
        Ok(())
    }

    async fn configure(&self, target: &Target, members: &BTreeSet<Ipv4Addr>) -> Result<()> {
        let (task, name, node) = (self.task, &target.login.node, ControlNode::of(&self.job.setup)?);
        let before = self.run(target, node.examine(target)).await?;
        if let Some(later) = node.encryption().overtaken_by(&before.words("encryption_keys")?) {
            task.found(Finding::LaterEncryption(later));
            return Err(Blocked("it has later encryption keys than the record, which now catches up".into()).into());
        }
        if before.parse("restarts_etcd")? {
            etcd::require_healthy_peers(task, target, &self.job.api_servers, members).await?;
        }
        let on_fact = |fact: &str, _: &str| {
            if fact == "refused" {
                task.found_on(name, NodeFinding::SettingsRefused(node.digest()));
            }
        };
        Host::connect(&target.login).await?.run_noting(task, &name.into(), &node.change(target), on_fact).await?;
        task.found_on(name, NodeFinding::Configured(node.digest()));
        Ok(())
    }

    async fn run(&self, target: &Target, procedure: Procedure) -> Result<Facts> {
        Host::connect(&target.login).await?.run(self.task, &(&target.login.node).into(), &procedure).await
    }

    async fn make_member(&self, target: &Target, procedure: Procedure) -> Result<()> {
        let (facts, node) = (self.run(target, procedure).await?, &target.login.node);
        self.task.found_on(node, version(&facts)?);
        if target.role == Role::Control {
            self.task.found_on(node, self.certified(&facts)?);
        }
        let settings = [
            digest(&facts, "configured").map(NodeFinding::Configured),
            digest(&facts, "kubelet-trust").map(NodeFinding::KubeletTrusts),
            Some(NodeFinding::Joined),
        ];
        settings.into_iter().flatten().for_each(|finding| self.task.found_on(node, finding));
        Ok(())
    }

    fn certified(&self, facts: &Facts) -> Result<NodeFinding> {
        let expires = Timestamp::from_second(facts.parse("expires")?)?;
        Ok(NodeFinding::Certified(Certified { digest: self.job.setup.certification.digest.clone(), expires }))
    }
}

fn version(facts: &Facts) -> Result<NodeFinding> {
    Ok(NodeFinding::Version(facts.get("version")?.to_owned().try_into()?))
}

/// One that a job has left on the host.
fn digest(facts: &Facts, name: &str) -> Option<Digest> {
    serde_json::from_value(facts.get(name).ok()?.into()).ok()
}
