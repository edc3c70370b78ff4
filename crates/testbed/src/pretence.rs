//! What each worker would report of a job that went well. No machine is made or reached.

use keelson_model::{
    Digest,
    care::Certified,
    infrastructure::{TofuAction, TofuJob},
    inventory::{Machine, Proof},
    job::{HostAction, HostJob, Job, KubeadmAction, KubeadmJob, KuberAction, KuberJob, Target},
    mesh::Link,
    names::NodeName,
    report::{Finding, NodeFinding},
    spec::Role,
    work::{Subject, Worker},
};

pub trait Pretence: Job {
    const WORKER: Worker;

    fn subjects(&self) -> Vec<Subject>;

    fn findings(&self) -> Vec<Finding>;

    fn targets(&self) -> &[Target] {
        &[]
    }
}

fn on(node: &NodeName, findings: Vec<NodeFinding>) -> impl Iterator<Item = Finding> {
    findings.into_iter().map(|finding| Finding::Node(node.clone(), finding))
}

fn nodes_of(targets: &[Target]) -> Vec<Subject> {
    targets.iter().map(|target| (&target.login.node).into()).collect()
}

impl Pretence for TofuJob {
    const WORKER: Worker = Worker::Terraformer;

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Stack(self.stack.clone())]
    }

    fn findings(&self) -> Vec<Finding> {
        let TofuAction::Provision(job) = &self.action else { return Vec::new() };
        let made = job.machines.iter().zip(1..).flat_map(|((name, wanted), number)| {
            let address = wanted.address.clone().unwrap_or_else(|| format!("192.0.2.{number}"));
            let machine = Machine { id: name.clone(), address, ssh_port: 22, ..Machine::default() };
            on(&wanted.node, vec![NodeFinding::Machine(machine)])
        });
        let released = job.remove.values().flat_map(|machine| on(&machine.node, vec![NodeFinding::Released]));
        made.chain(released).chain([Finding::Provisioned(self.stack.clone())]).collect()
    }
}

impl Pretence for HostJob {
    const WORKER: Worker = Worker::Ansibler;

    fn subjects(&self) -> Vec<Subject> {
        nodes_of(&self.targets)
    }

    fn findings(&self) -> Vec<Finding> {
        let found = |target: &Target| match &self.action {
            HostAction::Prepare { software, .. } => vec![
                // The two keys have their real lengths.
                NodeFinding::HostKey(format!("ssh-ed25519 {:A>68}", Digest::of(&target.login.node).to_string())),
                NodeFinding::WireguardKey(format!("{:A>43}=", Digest::of(&target.login.node).to_string())),
                NodeFinding::Link(Link { address: None, router: String::new(), mtu: 1500, is_translated: false }),
                NodeFinding::Prepared(Digest::of(&software.get(&target.pool))),
            ],
            HostAction::Connect(mesh) => vec![NodeFinding::Connected(mesh.revision)],
            HostAction::Prove(_) => vec![NodeFinding::Proved(Proof { is_complete: true, unreached: Vec::new() })],
            HostAction::RunPlaybooks { .. } | HostAction::Balance(_) | HostAction::Probe => Vec::new(),
            HostAction::Release => vec![NodeFinding::Released],
        };
        self.targets.iter().flat_map(|target| on(&target.login.node, found(target))).collect()
    }

    fn targets(&self) -> &[Target] {
        &self.targets
    }
}

impl Pretence for KubeadmJob {
    const WORKER: Worker = Worker::KubeEleven;

    fn subjects(&self) -> Vec<Subject> {
        match self.action {
            KubeadmAction::Snapshot { .. } => vec![Subject::Cluster],
            _ => nodes_of(&self.targets),
        }
    }

    fn findings(&self) -> Vec<Finding> {
        if let KubeadmAction::Snapshot { new, .. } = &self.action {
            return vec![Finding::Snapshot(new.clone())];
        }
        let certified = Certified { digest: Digest::of(&self.setup.certification), expires: jiff::Timestamp::MAX };
        let found = |target: &Target| {
            let mut found = match self.action {
                KubeadmAction::Reset => return vec![NodeFinding::Reset],
                KubeadmAction::LeaveEtcd => return vec![NodeFinding::LeftEtcd],
                _ => vec![NodeFinding::Version(target.version.clone()), NodeFinding::Joined],
            };
            found.extend((target.role == Role::Control).then(|| NodeFinding::Certified(certified.clone())));
            found
        };
        let of_nodes = self.targets.iter().flat_map(|target| on(&target.login.node, found(target)));
        of_nodes.chain(matches!(self.action, KubeadmAction::Init).then_some(Finding::Initialised)).collect()
    }

    fn targets(&self) -> &[Target] {
        &self.targets
    }
}

impl Pretence for KuberJob {
    const WORKER: Worker = Worker::Kuber;

    fn subjects(&self) -> Vec<Subject> {
        match self.action {
            KuberAction::Observe { .. } => vec![Subject::Cluster],
            _ => self.nodes.iter().map(Subject::from).collect(),
        }
    }

    fn findings(&self) -> Vec<Finding> {
        let no_claims = || NodeFinding::Claims(Default::default());
        let found = |node: &NodeName| match &self.action {
            KuberAction::Label(metadata) => vec![NodeFinding::Labelled(Digest::of(&metadata.get(node)))],
            KuberAction::Observe { .. } => vec![no_claims(), NodeFinding::Ready(true)],
            KuberAction::Drain { .. } => vec![no_claims(), NodeFinding::Drained],
            KuberAction::Forget { .. } => vec![NodeFinding::Forgotten],
            _ => Vec::new(),
        };
        let dns = matches!(self.action, KuberAction::Observe { .. }).then_some(Finding::DnsReady(true));
        self.nodes.iter().flat_map(|node| on(node, found(node))).chain(dns).collect()
    }
}
