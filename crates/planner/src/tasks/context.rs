//! What jobs are built from, and the parts that many of them share.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use keelson_manifest::{Adopt, ProviderType, SecretFile, SecretRef, TemplatesRef};
use keelson_model::{
    Secret,
    blueprint::{Blueprint, KubeadmBlueprint, Node, Pool},
    bundle::SourceLogin,
    infrastructure::{TofuAction, TofuJob},
    inventory::Inventory,
    job::{
        ApiAccess, Authorities, ClusterSetup, ControlPlaneSetup, HostAction, HostJob, Identity, KeyPair, KubeadmAction,
        KubeadmJob, KuberAction, KuberJob, Login, Repository, Target,
    },
    keys::{AuthorizedKeys, EncryptionKeys, KubeletIdentities, Trust},
    names::{NodeName, PoolId},
    spec::{ClusterSpec, Role, SshAccess},
    work::Work,
};
use serde::Serialize;

use super::infrastructure::{Infrastructure, Vault};
use crate::desired::{control_plane, node, security};

/// A worker gets the job of its own kind, as JSON.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum AnyJob {
    Tofu(Box<TofuJob>),
    Host(Box<HostJob>),
    Kubeadm(Box<KubeadmJob>),
    Kuber(Box<KuberJob>),
}

/// The secrets of a cluster. The planner holds none, and only passes them on into jobs.
pub trait Keyring: Vault {
    /// One key of a user's Secret.
    fn secret(&self, secret: &SecretRef, key: &str) -> Result<Secret>;
    fn state_passphrase(&self) -> Secret;
    fn snapshot_key(&self) -> Secret;
    /// The ones in use.
    fn authorities(&self) -> &Authorities;
    fn trust(&self) -> Trust;
    fn encryption_keys(&self, generations: &[u32]) -> EncryptionKeys;
    /// The EncryptionConfiguration that an adopted cluster came with, as its control nodes have it.
    fn inherited_encryption(&self) -> Option<Secret>;
    /// The one that Claudie has given the pool's machines.
    fn inherited_ssh_key(&self, pool: &PoolId) -> Result<Secret>;
    fn authorized_keys(&self, pool: &PoolId) -> Result<AuthorizedKeys>;
    fn kubelet(&self, node: &NodeName, address: Ipv4Addr) -> Result<KubeletIdentities>;
    /// A short-lived administrator of the cluster.
    fn client(&self, user: &str) -> Result<Identity>;
    /// For the kubeconfig of a managed cluster, in PEM.
    fn signing_request(&self) -> Result<String>;
    /// The repository of a TemplateGitReference, and the folder of its playbooks.
    fn playbooks(&self, reference: &TemplatesRef) -> Result<(Repository, String)>;
    /// The login of the task's Bundle, if it is for this URL.
    fn source_login(&self, url: &str) -> Option<SourceLogin>;
}

pub struct JobContext<'a> {
    pub spec: &'a ClusterSpec,
    pub blueprint: &'a Blueprint,
    pub inventory: &'a Inventory,
    pub keyring: &'a dyn Keyring,
    pub now: Timestamp,
}

pub(super) type Nodes<'a> = [(&'a Pool, &'a Node)];

impl AnyJob {
    pub fn targets(&self) -> &[Target] {
        match self {
            Self::Host(job) => &job.targets,
            Self::Kubeadm(job) => &job.targets,
            Self::Tofu(_) | Self::Kuber(_) => &[],
        }
    }

    pub fn tofu(&self) -> Option<&TofuJob> {
        if let Self::Tofu(job) = self { Some(job) } else { None }
    }

    pub fn host_action(&self) -> Option<&HostAction> {
        if let Self::Host(job) = self { Some(&job.action) } else { None }
    }

    pub fn kubeadm(&self) -> Option<&KubeadmJob> {
        if let Self::Kubeadm(job) = self { Some(job) } else { None }
    }

    pub fn kubeadm_action(&self) -> Option<&KubeadmAction> {
        self.kubeadm().map(|job| &job.action)
    }

    pub fn kuber_action(&self) -> Option<&KuberAction> {
        if let Self::Kuber(job) = self { Some(&job.action) } else { None }
    }

    /// The Nodes that kuber works on.
    pub fn kubernetes_nodes(&self) -> &[NodeName] {
        if let Self::Kuber(job) = self { &job.nodes } else { &[] }
    }
}

pub(super) fn names_of(nodes: &Nodes, is_named: impl Fn(&Node) -> bool) -> BTreeSet<NodeName> {
    nodes.iter().filter(|(_, node)| is_named(node)).map(|(_, node)| node.name.clone()).collect()
}

impl<'a> JobContext<'a> {
    pub(super) fn cluster(&self) -> Result<&'a KubeadmBlueprint> {
        self.blueprint.kubeadm().context("a managed cluster has no nodes of Keelson's")
    }

    /// The request of the restore that is under way.
    pub(super) fn restore_request(&self) -> Result<Timestamp> {
        Ok(self.blueprint.restore().context("the restore is over")?.at)
    }

    pub(super) fn nodes(&self, work: &Work) -> Vec<(&'a Pool, &'a Node)> {
        let names = BTreeSet::from_iter(work.nodes());
        self.blueprint.nodes().filter(|(_, node)| names.contains(&node.name)).collect()
    }

    pub(super) fn for_tofu(&self, work: &Work) -> Result<AnyJob> {
        let Self { spec, blueprint, inventory, keyring, .. } = *self;
        let (stack, mut action) = Infrastructure { spec, blueprint, inventory, vault: keyring }.action(work)?;
        let secret = spec.kubeadm().and_then(|spec| spec.adopt.as_ref()).filter(|_| blueprint.adoption().is_some());
        if let (TofuAction::Provision(job), Some((state, secret))) = (&mut action, stack.inherited_state().zip(secret))
        {
            job.inherited_state = Some(keyring.secret(secret, &Adopt::state_key(state))?);
        }
        Ok(AnyJob::Tofu(Box::new(TofuJob { stack, state_passphrase: keyring.state_passphrase(), action })))
    }

    pub(super) fn on_hosts(&self, action: HostAction, nodes: &Nodes) -> Result<AnyJob> {
        Ok(AnyJob::Host(Box::new(HostJob { action, targets: self.targets(nodes)? })))
    }

    pub(super) fn with_kubeadm(&self, action: KubeadmAction, nodes: &Nodes) -> Result<AnyJob> {
        let cluster = self.cluster()?;
        let sets_nodes_up = matches!(
            action,
            KubeadmAction::Init
                | KubeadmAction::Join { .. }
                | KubeadmAction::RestoreEtcd(_)
                | KubeadmAction::Configure { .. }
        );
        let needs_control_plane = sets_nodes_up && nodes.iter().any(|(pool, _)| pool.role == Role::Control);
        let setup = ClusterSetup {
            id: self.blueprint.id.clone(),
            is_inherited: cluster.is_inherited,
            is_from_claudie: cluster.is_from_claudie(),
            version: cluster.version.clone(),
            cni: cluster.cni,
            profile: cluster.profile,
            ranges: cluster.ranges,
            certification: node::certification(cluster, self.inventory).into(),
            trust: self.keyring.trust(),
            kubelet_trust: security::kubelet_trust(cluster).into(),
            control_plane: needs_control_plane.then(|| self.control_plane(cluster).map(Box::new)).transpose()?,
        };
        let job = KubeadmJob { action, targets: self.targets(nodes)?, setup, api_servers: self.api_servers()? };
        Ok(AnyJob::Kubeadm(Box::new(job)))
    }

    fn control_plane(&self, cluster: &KubeadmBlueprint) -> Result<ControlPlaneSetup> {
        let config = security::control_plane_config(cluster, self.inventory);
        let read = |file: &SecretFile| Ok((file.clone(), self.keyring.secret(&file.secret_ref, &file.key)?));
        Ok(ControlPlaneSetup {
            authorities: self.keyring.authorities().clone(),
            encryption: self.keyring.encryption_keys(&config.encryption),
            files: cluster.control_plane.files().map(read).collect::<Result<_>>()?,
            config: config.into(),
        })
    }

    pub(super) fn in_cluster(&self, action: KuberAction, nodes: &Nodes) -> Result<AnyJob> {
        let access = match (self.blueprint.managed(), self.inventory.managed.running()) {
            (None, _) => Some(ApiAccess::ThroughSsh {
                api_servers: self.api_servers()?,
                ca_certificate: self.keyring.trust().kubernetes,
                client: self.keyring.client("keelson-kuber")?,
            }),
            (Some(managed), Some(running)) => Some(ApiAccess::Gke {
                endpoint: running.endpoint.clone(),
                ca_certificate: running.ca_certificate.clone(),
                key: self.keyring.secret(&managed.secret_ref, "credentials")?,
            }),
            (Some(_), None) => None,
        };
        let nodes = nodes.iter().map(|(_, node)| node.name.clone()).collect();
        Ok(AnyJob::Kuber(Box::new(KuberJob { access, action, nodes })))
    }

    fn api_servers(&self) -> Result<Vec<Login>> {
        let cluster = self.cluster()?;
        let login = |node: &Node| {
            let (pool, _) = cluster.control_nodes().find(|(_, other)| other.name == node.name)?;
            Some(self.login(pool, node))
        };
        control_plane::usable_api_servers(cluster, self.inventory).into_iter().filter_map(login).collect()
    }

    fn targets(&self, nodes: &Nodes) -> Result<Vec<Target>> {
        let target = |&(pool, node): &(&Pool, &Node)| {
            let facts = self.inventory.of(node);
            Ok(Target {
                login: self.login(pool, node)?,
                incarnation: node.incarnation.clone(),
                pool: pool.id.clone(),
                joined: facts.has_started(),
                version: pool.version.clone(),
                role: pool.role,
                profile: pool.profile,
                mesh_address: node.address,
                provider_id: node.provider_id(),
                is_inherited: node.is_inherited,
                data_disk: facts.machine.as_ref().and_then(|machine| machine.data_disk.clone()).unwrap_or_default(),
            })
        };
        nodes.iter().map(target).collect()
    }

    pub fn login(&self, pool: &Pool, node: &Node) -> Result<Login> {
        let (host_key, jump_key) = self.inventory.host_keys(node);
        let to_host = |ssh: &SshAccess, host_key, jump| {
            anyhow::Ok(Login {
                node: node.name.clone(),
                address: ssh.endpoint.clone(),
                port: ssh.ssh_port,
                username: ssh.username.clone(),
                private_key: self.keyring.secret(&ssh.secret_ref, "privatekey")?,
                fallback_key: None,
                host_key,
                jump,
            })
        };
        if let Some(host) = node.host() {
            let jump = host.jump.as_ref().map(|jump| to_host(jump, jump_key, None).map(Box::new));
            return to_host(&host.ssh, host_key, jump.transpose()?);
        }
        let (address, port) =
            self.inventory.endpoint(node).with_context(|| format!("{} has no machine yet", node.name))?;
        let own = self.keyring.ssh_key(&pool.id)?.private;
        let (private_key, other) = if self.inventory.has_claudies_key_alone(node) {
            (self.keyring.inherited_ssh_key(&pool.id)?, Some(own))
        } else {
            let is_new = self.inventory.of(node).host.authorized.is_none();
            (own, is_new.then(|| self.keyring.first_ssh_key(&pool.id)).transpose()?.map(|key| key.private))
        };
        Ok(Login {
            node: node.name.clone(),
            address: address.to_owned(),
            port,
            username: "root".to_owned(),
            fallback_key: other.filter(|other| *other != private_key),
            private_key,
            host_key,
            jump: None,
        })
    }
}

/// Gives an empty text for every secret. A preview builds its jobs with it, and runs none of them.
pub struct NoSecrets(Authorities);

fn empty_identity() -> Identity {
    Identity { certificate: String::new(), key: Secret::new("") }
}

fn empty_key_pair() -> KeyPair {
    KeyPair { public: String::new(), private: Secret::new("") }
}

impl Default for NoSecrets {
    fn default() -> Self {
        Self(Authorities {
            kubernetes: empty_identity(),
            front_proxy: empty_identity(),
            etcd: empty_identity(),
            service_account: empty_key_pair(),
        })
    }
}

impl Vault for NoSecrets {
    fn credentials(&self, _: &SecretRef, _: ProviderType) -> Result<BTreeMap<String, Secret>> {
        Ok(BTreeMap::new())
    }

    fn git_login(&self, _: &SecretRef) -> Result<SourceLogin> {
        Ok(SourceLogin::new(None, Secret::new("")))
    }

    fn ssh_key(&self, _: &PoolId) -> Result<KeyPair> {
        Ok(empty_key_pair())
    }
}

impl Keyring for NoSecrets {
    fn secret(&self, _: &SecretRef, _: &str) -> Result<Secret> {
        Ok(Secret::new(""))
    }

    fn state_passphrase(&self) -> Secret {
        Secret::new("")
    }

    fn snapshot_key(&self) -> Secret {
        Secret::new("")
    }

    fn authorities(&self) -> &Authorities {
        &self.0
    }

    fn trust(&self) -> Trust {
        Trust::default()
    }

    fn encryption_keys(&self, _: &[u32]) -> EncryptionKeys {
        EncryptionKeys::default()
    }

    fn inherited_encryption(&self) -> Option<Secret> {
        None
    }

    fn inherited_ssh_key(&self, _: &PoolId) -> Result<Secret> {
        Ok(Secret::new(""))
    }

    fn authorized_keys(&self, _: &PoolId) -> Result<AuthorizedKeys> {
        Ok(AuthorizedKeys::default())
    }

    fn kubelet(&self, _: &NodeName, _: Ipv4Addr) -> Result<KubeletIdentities> {
        Ok(KubeletIdentities { client: empty_identity(), server: empty_identity() })
    }

    fn client(&self, _: &str) -> Result<Identity> {
        Ok(empty_identity())
    }

    fn signing_request(&self) -> Result<String> {
        Ok(String::new())
    }

    fn playbooks(&self, _: &TemplatesRef) -> Result<(Repository, String)> {
        Ok((Repository { url: String::new(), revision: String::new(), login: None }, String::new()))
    }

    fn source_login(&self, _: &str) -> Option<SourceLogin> {
        None
    }
}
