//! kube-eleven.

use keelson_etcd_quorum::Change;
use keelson_model::{
    job::{KubeadmAction, KubeadmJob, Target},
    report::{Finding, NodeFinding},
    spec::Role,
};

use super::{
    Attempt, Move, Run,
    etcd::{clear_for, reach_etcd},
    failure,
    hosts::{RESTART, own_tenant},
    reach,
};
use crate::world::{HostId, Kubeadm, Member, Tenant, World};

impl Run {
    pub(super) fn snapshot(&self, world: &mut World, job: &KubeadmJob) -> Attempt {
        let KubeadmAction::Snapshot { new, keep, .. } = &job.action else {
            return Err(failure("the job is of another kind"));
        };
        reach_etcd(world, job, None)?;
        world.snapshots.retain(|name, _| keep.contains(name));
        world.snapshots.insert(new.name.clone(), world.kubernetes.clone());
        world.keys.of_snapshots.insert(new.name.clone(), world.keys.of_secrets.clone());
        Ok(Move::Ends([vec![Finding::SnapshotsKept(keep.clone())], self.expected.clone()].concat()))
    }

    pub(super) fn with_kubeadm(&self, world: &mut World, job: &KubeadmJob, target: &Target, moves: usize) -> Attempt {
        let reached = reach(world, &target.login);
        if let Ok(host) = reached
            && !self.pass_fence(world, host)?
        {
            return Ok(Move::Waits);
        }
        let done = Move::Ends(self.expected_of(&target.login.node));
        if let KubeadmAction::LeaveEtcd = job.action {
            return clear_for(world, job, target, Change::Remove { address: target.mesh_address }).map(|()| done);
        }
        let host = reached?;
        match (&job.action, own_tenant(world, host, target)) {
            (KubeadmAction::Reset, None) => {}
            (_, None) => return Err(failure("the host is not set up for this node")),
            (KubeadmAction::Reset, Some(_)) => world.wipe(host),
            (KubeadmAction::UnpackSnapshot { snapshot, .. }, Some(_)) if !world.snapshots.contains_key(snapshot) => {
                return Err(failure("the bucket has no such snapshot"));
            }
            (KubeadmAction::UnpackSnapshot { snapshot, .. }, Some(_)) => {
                world.edit(host, |tenant| tenant.unpacked = Some(snapshot.clone()));
            }
            (KubeadmAction::StopControlPlane(_), Some(_)) => {
                world.edit(host, |tenant| (tenant.is_running, tenant.has_joined) = (false, false));
            }
            (KubeadmAction::RenewCertificates { .. } | KubeadmAction::ExtendCertificate { .. }, Some(_)) => {}
            (KubeadmAction::CommitAdoption, Some(_)) if !world.reaches_api(host) => {
                return Err(failure("the Kubernetes API does not answer"));
            }
            (KubeadmAction::CommitAdoption, Some(_)) => {}
            (KubeadmAction::Configure { .. }, Some(tenant)) => {
                let given =
                    job.setup.control_plane.as_ref().ok_or_else(|| failure("the job lacks the control plane"))?;
                world.keys.control_planes.insert(tenant.tenancy, given.config.clone());
            }
            (KubeadmAction::CertifyKubelets(_), Some(tenant)) => {
                world.keys.kubelets.insert(tenant.tenancy, job.setup.kubelet_trust.clone());
                let until = world.now + RESTART;
                world.edit(host, |tenant| tenant.restarts_until = until);
                world.register(host);
            }
            (_, Some(tenant)) => return self.run_kubeadm(world, job, host, &tenant, target, moves),
        }
        Ok(done)
    }

    fn run_kubeadm(
        &self,
        world: &mut World,
        job: &KubeadmJob,
        host: HostId,
        tenant: &Tenant,
        target: &Target,
        moves: usize,
    ) -> Attempt {
        let (node, address, is_control) = (&target.login.node, target.mesh_address, target.role == Role::Control);
        if matches!(job.action, KubeadmAction::Join { .. }) && is_control && moves == 0 {
            reach_etcd(world, job, Some(target))?;
            if tenant.is_running && !world.etcd.iter().any(|member| member.address == address) {
                world.edit(host, |tenant| (tenant.is_running, tenant.has_joined) = (false, false));
                return Ok(Move::Waits);
            }
        }
        if tenant.has_joined
            && (!matches!(job.action, KubeadmAction::Upgrade { .. }) || tenant.version == target.version)
        {
            let mut findings = self.expected_of(node);
            for finding in &mut findings {
                match finding {
                    Finding::Node(_, NodeFinding::Version(version)) => version.clone_from(&tenant.version),
                    Finding::Node(_, NodeFinding::Configured(digest)) => {
                        world
                            .keys
                            .control_planes
                            .get(&tenant.tenancy)
                            .into_iter()
                            .for_each(|own| digest.clone_from(&own.digest));
                    }
                    Finding::Node(_, NodeFinding::KubeletTrusts(digest)) => {
                        world
                            .keys
                            .kubelets
                            .get(&tenant.tenancy)
                            .into_iter()
                            .for_each(|own| digest.clone_from(&own.digest));
                    }
                    _ => {}
                }
            }
            return Ok(Move::Ends(findings));
        }
        let needs_api = !matches!(job.action, KubeadmAction::Init | KubeadmAction::RestoreEtcd(_));
        if moves > 0 || (needs_api && !world.reaches_api(host)) {
            return Err(failure("kubeadm failed"));
        }
        let kubeadm = match &job.action {
            KubeadmAction::RestoreEtcd(_) => {
                Kubeadm::Restore(tenant.unpacked.clone().ok_or_else(|| failure("no snapshot is unpacked"))?)
            }
            KubeadmAction::Join { .. } if world.is_node_ready(node) => {
                return Err(failure("a ready Node has its name"));
            }
            KubeadmAction::Join { members, .. } if is_control => {
                clear_for(world, job, target, Change::Add { address, known: members })?;
                // etcd takes one learner at a time.
                if world.etcd.iter().any(|member| !member.is_voter) {
                    return Err(failure("too many learners"));
                }
                world.etcd.push(Member { host, tenancy: tenant.tenancy, address, is_voter: false });
                Kubeadm::Join
            }
            KubeadmAction::Join { .. } => Kubeadm::Join,
            KubeadmAction::Upgrade { members, .. } => {
                if is_control {
                    clear_for(world, job, target, Change::Restart { address, known: members })?;
                }
                Kubeadm::Upgrade(target.version.clone())
            }
            _ => Kubeadm::Init,
        };
        if !matches!(kubeadm, Kubeadm::Upgrade(_)) {
            world.keys.join(tenant.tenancy, &job.setup);
        }
        world.edit(host, |tenant| tenant.kubeadm = Some(kubeadm));
        Ok(Move::Starts(host))
    }
}
