//! Builds a worker's job at the moment of its claim, from the stored blueprint and fresh credentials.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    Secret,
    blueprint::{Blueprint, Fate, Node, Pool},
    inventory::Inventory,
    job::{
        ClusterSetup, HostAction, HostJob, KubeadmAction, KubeadmJob, KuberAction, KuberJob, Login, MachinePool,
        ProvisionJob, Target, WantedMachine,
    },
    metadata::NodeMetadata,
    spec::Role,
    work::{Step, Subject, Work},
};
use serde::Serialize;

use crate::{keys::ClusterKeys, manifests::Credentials};

/// kuber gets a certificate for each task, so one that leaks is soon worthless.
const KUBER_CERTIFICATE_LIFETIME: SignedDuration = SignedDuration::from_hours(2);

pub struct Jobs<'a> {
    pub blueprint: &'a Blueprint,
    pub inventory: &'a Inventory,
    pub keys: &'a ClusterKeys,
    pub credentials: &'a Credentials,
    pub now: Timestamp,
}

impl Jobs<'_> {
    /// The job as JSON.
    pub fn build(&self, work: &Work) -> Result<Secret> {
        let nodes: Vec<_> =
            self.blueprint.nodes().filter(|(_, node)| work.subjects.contains(&(&node.name).into())).collect();
        let on_hosts = |action| to_json(&HostJob { action, targets: self.targets(&nodes)? });
        let with_kubeadm = |action| to_json(&KubeadmJob { action, targets: self.targets(&nodes)? });
        match work.step {
            Step::Provision => to_json(&self.provision(work)?),
            Step::Prepare => on_hosts(HostAction::Prepare(keelson_planner::software(self.blueprint))),
            Step::Connect => on_hosts(HostAction::Connect(keelson_planner::mesh(self.blueprint, self.inventory))),
            Step::Release => on_hosts(HostAction::Release),
            Step::Init => with_kubeadm(KubeadmAction::Init(self.setup(&nodes))),
            Step::Join => with_kubeadm(KubeadmAction::Join { setup: self.setup(&nodes), gateways: self.gateways()? }),
            Step::LeaveEtcd => with_kubeadm(KubeadmAction::LeaveEtcd { gateways: self.gateways()? }),
            Step::Reset => with_kubeadm(KubeadmAction::Reset),
            Step::Label => {
                let metadata = nodes.iter().map(|(pool, node)| (node.name.clone(), NodeMetadata::of_pool(pool)));
                self.in_cluster(KuberAction::Label(metadata.collect()), &nodes)
            }
            Step::Observe => {
                let members: Vec<_> = self
                    .blueprint
                    .nodes()
                    .filter(|(_, node)| node.fate.is_whole() && self.inventory.of(node).joined)
                    .collect();
                let patient = members.iter().any(|(_, node)| self.inventory.of(node).ready.is_none());
                self.in_cluster(KuberAction::Observe { patient }, &members)
            }
            Step::Drain => self.in_cluster(KuberAction::Drain, &nodes),
            Step::Forget => self.in_cluster(KuberAction::Forget, &nodes),
        }
    }

    fn provision(&self, work: &Work) -> Result<ProvisionJob> {
        let Some(Subject::Stack(id)) = work.subjects.first() else { bail!("the task names no stack") };
        let stack = self.blueprint.stacks.get(id).with_context(|| format!("the cluster has no stack {id}"))?;
        let (mut pools, mut machines, mut remove) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for pool in &self.blueprint.pools {
            let Some(origin) = pool.dynamic.as_ref().filter(|origin| origin.stack == *id) else { continue };
            let public_key = self.keys.ssh_key(&pool.id)?.public.clone();
            pools.insert(pool.id.clone(), MachinePool { template: origin.template.clone(), public_key });
            for node in &pool.nodes {
                if node.fate == Fate::Remove {
                    remove.insert(node.full_name().to_owned(), node.name.clone());
                } else {
                    let established = self.inventory.of(node).machine.is_some();
                    machines.insert(
                        node.full_name().to_owned(),
                        WantedMachine { node: node.name.clone(), pool: pool.id.clone(), established },
                    );
                }
            }
        }
        Ok(ProvisionJob {
            stack: id.clone(),
            provider_type: stack.provider_type,
            region: stack.region.clone(),
            credentials: self.credentials.of(&stack.secret_ref)?.clone(),
            state_passphrase: self.keys.state_passphrase.clone(),
            pools,
            machines,
            remove,
        })
    }

    fn setup(&self, nodes: &[(&Pool, &Node)]) -> ClusterSetup {
        let for_control = nodes.iter().any(|(pool, _)| pool.role == Role::Control);
        ClusterSetup {
            id: self.blueprint.id.clone(),
            version: self.blueprint.version.clone(),
            cni: self.blueprint.cni,
            profile: self.blueprint.profile,
            ca_certificate: self.keys.authorities.kubernetes.certificate.clone(),
            authorities: for_control.then(|| Box::new(self.keys.authorities.clone())),
        }
    }

    fn in_cluster(&self, action: KuberAction, nodes: &[(&Pool, &Node)]) -> Result<Secret> {
        let authority = &self.keys.authorities.kubernetes;
        to_json(&KuberJob {
            gateways: self.gateways()?,
            ca_certificate: authority.certificate.clone(),
            client: keelson_pki::administrator(authority, "keelson-kuber", self.now, KUBER_CERTIFICATE_LIFETIME)?,
            action,
            nodes: nodes.iter().map(|(_, node)| node.name.clone()).collect(),
        })
    }

    fn gateways(&self) -> Result<Vec<Login>> {
        keelson_planner::gateways(self.blueprint, self.inventory)
            .into_iter()
            .map(|(pool, node)| self.login(pool, node))
            .collect()
    }

    fn targets(&self, nodes: &[(&Pool, &Node)]) -> Result<Vec<Target>> {
        let target = |&(pool, node): &(&Pool, &Node)| {
            Ok(Target {
                login: self.login(pool, node)?,
                incarnation: node.incarnation.clone(),
                role: pool.role,
                profile: pool.profile,
                mesh_address: node.address,
            })
        };
        nodes.iter().map(target).collect()
    }

    fn login(&self, pool: &Pool, node: &Node) -> Result<Login> {
        let (address, port) =
            self.inventory.endpoint(node).with_context(|| format!("{} has no machine yet", node.name))?;
        let (username, private_key) = match node.host() {
            Some(host) => (host.username.clone(), self.credentials.private_key(&host.secret_ref)?),
            None => ("root".to_owned(), self.keys.ssh_key(&pool.id)?.private.clone()),
        };
        let host_key = self.inventory.of(node).host_key.clone();
        Ok(Login { node: node.name.clone(), address: address.to_owned(), port, username, private_key, host_key })
    }
}

fn to_json(job: &impl Serialize) -> Result<Secret> {
    Ok(Secret::new(serde_json::to_string(job)?))
}
