//! Builds a worker's job at the moment of its claim, from the stored blueprint and fresh credentials.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use keelson_manifest::{ProviderType, SecretRef};
use keelson_model::{
    Secret,
    blueprint::{Blueprint, Fate, Node, Pool},
    bundle::SourceLogin,
    care::Snapshot,
    infrastructure::TofuJob,
    inventory::Inventory,
    job::{
        AddonJob, ApiAccess, ClusterSetup, HostAction, HostJob, Identity, KeyPair, KubeadmAction, KubeadmJob,
        KuberAction, KuberJob, Login, Playbooks, Repository, Target,
    },
    managed,
    metadata::NodeMetadata,
    names::PoolId,
    spec::{ClusterSpec, Role, SshAccess},
    work::{Step, Subject, Work},
};
use keelson_planner::infrastructure::{Infrastructure, Vault};
use serde::Serialize;

use crate::{credentials::Credentials, keys::ClusterKeys};

/// A worker gets a certificate for each task, so one that leaks is soon worthless.
const WORKER_CERTIFICATE_LIFETIME: SignedDuration = SignedDuration::from_hours(2);

pub struct Jobs<'a> {
    pub spec: &'a ClusterSpec,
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
        let with_kubeadm = |action| {
            let setup = self.setup(work.step, &nodes);
            to_json(&KubeadmJob { action, targets: self.targets(&nodes)?, setup, gateways: self.gateways()? })
        };
        let (blueprint, inventory) = (self.blueprint, self.inventory);
        let restore = || blueprint.restore().context("the restore is over");
        let names_of = |is_named: &dyn Fn(&Node) -> bool| {
            nodes.iter().filter(|(_, node)| is_named(node)).map(|(_, node)| node.name.clone()).collect::<BTreeSet<_>>()
        };
        match work.step {
            Step::Survey | Step::Provision | Step::Announce => to_json(&self.for_tofu(work)?),
            Step::Prepare => {
                let software = |pool: &Pool| (pool.id.clone(), keelson_planner::software(blueprint, inventory, pool));
                let hosts = blueprint.nodes().filter(|(_, node)| node.host().is_some());
                on_hosts(HostAction::Prepare {
                    software: blueprint.pools.iter().map(software).collect(),
                    static_nodes: hosts.map(|(_, node)| (node.incarnation.clone(), node.name.clone())).collect(),
                    unregistered: names_of(&|node| inventory.of(node).unregistered_at.is_some()),
                })
            }
            Step::Connect => on_hosts(HostAction::Connect(keelson_planner::mesh(blueprint, inventory))),
            Step::Prove => on_hosts(HostAction::Prove(keelson_planner::trial(
                blueprint,
                inventory,
                nodes.iter().map(|(_, node)| *node),
            ))),
            Step::BeforeJoin | Step::AfterJoin | Step::BeforeRemoval => on_hosts(HostAction::RunPlaybooks {
                pools: nodes
                    .iter()
                    .map(|(pool, _)| Ok((pool.id.clone(), self.playbooks(pool, work.step)?)))
                    .collect::<Result<_>>()?,
                skip_unreachable: work.step == Step::BeforeRemoval,
            }),
            Step::Balance => {
                let listeners = |pool: &Pool| {
                    Some((pool.id.clone(), keelson_planner::listeners(blueprint, inventory, pool.balancer.as_ref()?)))
                };
                on_hosts(HostAction::Balance(blueprint.pools.iter().filter_map(listeners).collect()))
            }
            Step::Probe => to_json(&HostJob { action: HostAction::Probe, targets: self.targets(&self.joined(true))? }),
            Step::Release => on_hosts(HostAction::Release),
            Step::Init => with_kubeadm(KubeadmAction::Init),
            Step::Join => with_kubeadm(KubeadmAction::Join {
                members: keelson_planner::etcd_members(blueprint, inventory),
                client: self.client("keelson-kube-eleven")?,
            }),
            Step::LeaveEtcd => with_kubeadm(KubeadmAction::LeaveEtcd),
            Step::Reset => with_kubeadm(KubeadmAction::Reset),
            Step::Certify => {
                let mut due = nodes.iter().filter_map(|(_, node)| inventory.of(node).renewal_due(&blueprint.care));
                with_kubeadm(KubeadmAction::Certify { is_due: due.any(|due| due <= self.now) })
            }
            Step::Upgrade => {
                let has_version = |node: &Node| inventory.of(node).version.as_ref() == Some(&blueprint.version);
                with_kubeadm(KubeadmAction::Upgrade {
                    members: keelson_planner::etcd_members(blueprint, inventory),
                    is_first: !blueprint.control_nodes().any(|(_, node)| has_version(node)),
                })
            }
            Step::Snapshot => with_kubeadm(self.snapshot()),
            Step::Stage => with_kubeadm(KubeadmAction::Stage {
                key: self.keys.snapshot_key.clone(),
                snapshot: restore()?.value.clone(),
                request: restore()?.at,
            }),
            Step::Dissolve => with_kubeadm(KubeadmAction::Dissolve(restore()?.at)),
            Step::Refound => {
                let request = restore()?.at;
                let is_staged = nodes.iter().all(|(_, node)| inventory.of(node).staged == Some(request));
                anyhow::ensure!(is_staged, "a later restore has taken this one's place");
                with_kubeadm(KubeadmAction::Refound(request))
            }
            Step::Label => {
                let metadata = nodes.iter().map(|(pool, node)| (node.name.clone(), NodeMetadata::of_pool(pool)));
                self.in_cluster(KuberAction::Label(metadata.collect()), &nodes)
            }
            Step::Authorise => {
                let request = keelson_pki::signing_request(managed::ADMINISTRATOR, self.keys.managed_admin()?)?;
                let occasion = inventory.managed.occasion(blueprint.requests.renewal);
                self.in_cluster(
                    KuberAction::Authorise { request, lifetime: blueprint.care.certificate_lifetime, occasion },
                    &[],
                )
            }
            Step::Observe if blueprint.managed.is_some() => self.in_cluster(KuberAction::TakeCensus, &[]),
            Step::Observe => {
                let members = self.joined(false);
                let patient = members.iter().any(|(_, node)| inventory.of(node).ready.is_none());
                let known = blueprint.members().map(|(_, node)| (node.name.clone(), node.address)).collect();
                let labelled = members.iter().filter(|(_, node)| inventory.of(node).metadata.is_some());
                let labelled = labelled.map(|(_, node)| node.name.clone()).collect();
                self.in_cluster(KuberAction::Observe { patient, known, labelled }, &members)
            }
            Step::Publish => self.in_cluster(KuberAction::Publish(keelson_planner::scrape_targets(blueprint)), &[]),
            Step::Deploy | Step::Inspect | Step::Withdraw | Step::Poll => self.in_cluster(self.for_addon(work)?, &[]),
            Step::Drain => {
                let is_overdue = |node: &Node| {
                    let setback = inventory.setback(Step::Drain, &(&node.name).into());
                    setback
                        .zip(blueprint.care.force_drain_after)
                        .is_some_and(|(setback, limit)| setback.time_over_budget >= limit)
                };
                let leaving = names_of(&|node| node.fate != Fate::Keep);
                self.in_cluster(KuberAction::Drain { forced: names_of(&is_overdue), leaving }, &nodes)
            }
            Step::Forget => {
                let undrained = names_of(&|node| node.host().is_none() && inventory.of(node).drained_at.is_none());
                self.in_cluster(KuberAction::Forget { undrained }, &nodes)
            }
        }
    }

    fn for_addon(&self, work: &Work) -> Result<KuberAction> {
        let Some(Subject::Addon(name)) = work.subjects.first().cloned() else { bail!("the task names no add-on") };
        if work.step == Step::Poll {
            let poll = self.blueprint.polls.get(&name).context("the cluster no longer follows the source")?.clone();
            return Ok(KuberAction::Poll { login: self.credentials.login_at(Some(&poll.url)), name, poll });
        }
        let addon = self.blueprint.addons.get(&name).context("the cluster no longer has the add-on")?.clone();
        Ok(KuberAction::Addon(Box::new(AddonJob {
            is_deployed: self.inventory.of_addon(&name).has(&addon),
            is_failing: self.inventory.setback(work.step, &(&name).into()).is_some_and(|setback| !setback.blocked),
            login: self.credentials.login_at(addon.content.source.url()),
            others: self.blueprint.addons.keys().filter(|other| **other != name).cloned().collect(),
            name,
            addon,
        })))
    }

    fn joined(&self, of_balancers: bool) -> Vec<(&Pool, &Node)> {
        let nodes = self.blueprint.nodes().filter(|(pool, _)| (pool.role == Role::Balancer) == of_balancers);
        nodes.filter(|(_, node)| node.fate.is_whole() && self.inventory.of(node).joined).collect()
    }

    fn snapshot(&self) -> KubeadmAction {
        let (blueprint, inventory) = (self.blueprint, self.inventory);
        let versions = blueprint.control_nodes().filter_map(|(_, node)| inventory.of(node).version.as_ref());
        let new = Snapshot {
            name: self.now.strftime("%Y%m%d-%H%M%S").to_string(),
            version: versions.max().unwrap_or(&blueprint.version).clone(),
            bytes: 0,
            request: blueprint.requests.snapshot,
        };
        // The last one may be of a cluster that is already ruined, so it pushes out no other.
        let is_last = blueprint.last_snapshot_asked_at.is_some();
        let kept = if is_last { usize::MAX } else { blueprint.care.snapshots_kept.saturating_sub(1) };
        let older = inventory.snapshots.iter().rev().map(|snapshot| snapshot.value.name.clone());
        // The worker may see them although the manager does not, as while only one of the two has a new BUCKET_NAME.
        let missing = inventory.missing_snapshots.iter().map(|snapshot| snapshot.value.name.clone());
        let restoring = blueprint.restore().map(|restore| restore.value.clone());
        let keep = older.take(kept).chain(missing).chain(restoring).collect();
        KubeadmAction::Snapshot { key: self.keys.snapshot_key.clone(), new, keep }
    }

    fn for_tofu(&self, work: &Work) -> Result<TofuJob> {
        let Self { spec, blueprint, inventory, .. } = *self;
        let (stack, action) = Infrastructure { spec, blueprint, inventory, vault: self }.action(work)?;
        Ok(TofuJob { stack, state_passphrase: self.keys.state_passphrase.clone(), action })
    }

    fn playbooks(&self, pool: &Pool, step: Step) -> Result<Playbooks> {
        let reference = &pool.setup.hooks.as_ref().context("the pool has no hooks any more")?.templates_ref;
        let template = self.credentials.template(reference)?;
        let secret = template.auth.as_ref().and_then(|auth| auth.secret_ref.as_ref());
        let login = secret.map(|secret| self.git_login(secret));
        Ok(Playbooks {
            repository: Repository {
                url: template.endpoint.full_url(),
                revision: template.commit.clone(),
                login: login.transpose()?,
            },
            folder: template.paths.playbooks.clone(),
            files: pool.playbooks(step).to_vec(),
            group: pool.name.clone(),
        })
    }

    fn setup(&self, step: Step, nodes: &[(&Pool, &Node)]) -> ClusterSetup {
        let for_control = matches!(step, Step::Init | Step::Join | Step::Refound)
            && nodes.iter().any(|(pool, _)| pool.role == Role::Control);
        ClusterSetup {
            id: self.blueprint.id.clone(),
            version: self.blueprint.version.clone(),
            cni: self.blueprint.cni,
            profile: self.blueprint.profile,
            ranges: self.blueprint.ranges,
            certification: keelson_planner::certification(self.blueprint, self.inventory),
            ca_certificate: self.keys.authorities.kubernetes.certificate.clone(),
            authorities: for_control.then(|| Box::new(self.keys.authorities.clone())),
        }
    }

    fn in_cluster(&self, action: KuberAction, nodes: &[(&Pool, &Node)]) -> Result<Secret> {
        let access = match (&self.blueprint.managed, self.inventory.managed.running()) {
            (None, _) => Some(ApiAccess::ThroughSsh {
                gateways: self.gateways()?,
                ca_certificate: self.keys.authorities.kubernetes.certificate.clone(),
                client: self.client("keelson-kuber")?,
            }),
            (Some(managed), Some(running)) => Some(ApiAccess::Gke {
                endpoint: running.endpoint.clone(),
                ca_certificate: running.ca_certificate.clone(),
                key: self.credentials.key(&managed.secret_ref, "credentials")?,
            }),
            (Some(_), None) => None,
        };
        to_json(&KuberJob { access, action, nodes: nodes.iter().map(|(_, node)| node.name.clone()).collect() })
    }

    fn client(&self, user: &str) -> Result<Identity> {
        keelson_pki::administrator(&self.keys.authorities.kubernetes, user, self.now, WORKER_CERTIFICATE_LIFETIME)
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
                pool: pool.id.clone(),
                joined: self.inventory.of(node).joined,
                version: pool.version.clone(),
                role: pool.role,
                profile: pool.profile,
                mesh_address: node.address,
                data_disk: self
                    .inventory
                    .of(node)
                    .machine
                    .clone()
                    .and_then(|machine| machine.data_disk)
                    .unwrap_or_default(),
            })
        };
        nodes.iter().map(target).collect()
    }

    fn login(&self, pool: &Pool, node: &Node) -> Result<Login> {
        let (host_key, jump_key) = self.inventory.host_keys(node);
        let to_host = |ssh: &SshAccess, host_key, jump| {
            anyhow::Ok(Login {
                node: node.name.clone(),
                address: ssh.endpoint.clone(),
                port: ssh.ssh_port,
                username: ssh.username.clone(),
                private_key: self.credentials.private_key(&ssh.secret_ref)?,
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
        Ok(Login {
            node: node.name.clone(),
            address: address.to_owned(),
            port,
            username: "root".to_owned(),
            private_key: self.keys.ssh_key(&pool.id)?.private.clone(),
            host_key,
            jump: None,
        })
    }
}

impl Vault for Jobs<'_> {
    /// Only the provider's own keys: one Secret may serve several.
    fn credentials(&self, secret: &SecretRef, provider_type: ProviderType) -> Result<BTreeMap<String, Secret>> {
        let traits = provider_type.traits();
        let required =
            traits.required_keys.iter().map(|key| Ok(((*key).to_owned(), self.credentials.key(secret, key)?)));
        let optional = |key: &&str| Some(Ok(((*key).to_owned(), self.credentials.key(secret, key).ok()?)));
        required.chain(traits.optional_keys.iter().filter_map(optional)).collect()
    }

    fn git_login(&self, secret: &SecretRef) -> Result<SourceLogin> {
        Ok(SourceLogin::new(self.credentials.key(secret, "username").ok(), self.credentials.key(secret, "token")?))
    }

    fn ssh_key(&self, pool: &PoolId) -> Result<KeyPair> {
        self.keys.ssh_key(pool).cloned()
    }
}

fn to_json(job: &impl Serialize) -> Result<Secret> {
    Ok(Secret::new(serde_json::to_string(job)?))
}
