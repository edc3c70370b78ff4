//! What the terraformer is to make of a stack. The manager and `keelson render` each bring their own secrets.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use ipnet::Ipv4Net;
use keelson_manifest::{ProviderType, SecretRef};
use keelson_model::{
    Secret,
    blueprint::{Blueprint, DynamicOrigin, KubeadmBlueprint, Pool},
    bundle::SourceLogin,
    dns::Records,
    infrastructure::{Account, MachinePool, ManagedJob, ProvisionJob, RecordsJob, TofuAction, WantedMachine},
    inventory::Inventory,
    job::KeyPair,
    managed::Managed,
    names::{PoolId, StackId},
    placement::{Assignment, engine_label},
    provider::{Secrets, TemplateSource},
    spec::{ClusterSpec, Role},
    work::{Step, Subject, Work},
};

use crate::desired::{balancers, death, dns, firewall};

/// The secrets of tofu's jobs.
pub trait Vault {
    fn credentials(&self, secret: &SecretRef, provider_type: ProviderType) -> Result<BTreeMap<String, Secret>>;
    fn git_login(&self, secret: &SecretRef) -> Result<SourceLogin>;
    /// The one in use.
    fn ssh_key(&self, pool: &PoolId) -> Result<KeyPair>;

    /// The one that the pool had before any rotation.
    fn first_ssh_key(&self, pool: &PoolId) -> Result<KeyPair> {
        self.ssh_key(pool)
    }
}

pub struct Infrastructure<'a> {
    pub spec: &'a ClusterSpec,
    pub blueprint: &'a Blueprint,
    pub inventory: &'a Inventory,
    pub vault: &'a dyn Vault,
}

impl Infrastructure<'_> {
    /// What a task of the terraformer's is to do, and to which state.
    pub fn action(&self, work: &Work) -> Result<(StackId, TofuAction)> {
        Ok(match (work.step, work.subjects.first()) {
            (Step::SurveyEngines, _) => ("engines".into(), TofuAction::SurveyEngines(self.engines()?)),
            (_, Some(Subject::Cluster)) => (Managed::stack(), TofuAction::Manage(self.managed()?.into())),
            (_, Some(Subject::Stack(stack))) => (stack.clone(), TofuAction::Provision(self.machines(stack)?)),
            (_, Some(Subject::Records(stack))) => (stack.clone(), TofuAction::UpdateDns(self.records(stack)?.into())),
            _ => bail!("the task names no stack"),
        })
    }

    fn cluster(&self) -> Result<&KubeadmBlueprint> {
        self.blueprint.kubeadm().context("a managed cluster has no machines or records of Keelson's")
    }

    pub fn machines(&self, stack: &StackId) -> Result<ProvisionJob> {
        let cluster = self.cluster()?;
        let balancer = cluster.balancers.iter().find(|(_, balancer)| balancer.id.as_str() == stack.as_str());
        let balancer = balancer.map(|(name, _)| name.as_str());
        let mut job = ProvisionJob {
            owner: cluster.owner(&self.blueprint.id, balancer).clone(),
            network_range: network_range(cluster),
            roles: balancer.map(|name| balancers::openings(cluster, name)),
            engine: None,
            api_is_closed: balancers::is_api_closed(cluster),
            ssh_sources: match &cluster.node_settings.ssh_sources[..] {
                [] => vec![Ipv4Net::default()],
                sources => sources.to_vec(),
            },
            machines_of_account: 0,
            pools: BTreeMap::new(),
            machines: BTreeMap::new(),
            remove: BTreeMap::new(),
            all_may_be_gone: cluster.restore().is_some(),
            gives_up: self.gives_up(Step::Provision, &Subject::Stack(stack.clone())),
            checked: self.spec.requests.checked,
            inherited_state: None,
        };
        for (pool, node) in cluster.nodes().filter(|(pool, node)| pool.stack_of(node) == Some(stack)) {
            if let Some(origin) = pool.dynamic.as_ref().filter(|_| !job.pools.contains_key(&pool.id)) {
                job.engine =
                    node.assignment().map(|assignment| engine_label(&origin.template.provider, &assignment.engine));
                job.all_may_be_gone |= job.engine.is_some();
                job.pools.insert(pool.id.clone(), self.pool(pool, origin, node.assignment())?);
            }
            let machine = WantedMachine {
                node: node.name.clone(),
                pool: pool.id.clone(),
                address: self.inventory.endpoint(node).map(|(address, _)| address.to_owned()),
                is_failing: death::may_be_gone(pool, node, self.inventory),
            };
            let list = if node.is_removing() { &mut job.remove } else { &mut job.machines };
            list.insert(node.full_name().to_owned(), machine);
        }
        ensure!(!job.pools.is_empty(), "the cluster has no stack {stack}");
        let accounts = BTreeSet::from_iter(job.pools.values().map(|pool| &pool.account.name));
        let is_of_account =
            |pool: &&Pool| pool.template().is_some_and(|template| accounts.contains(&template.provider));
        job.machines_of_account = cluster.pools.iter().filter(is_of_account).map(|pool| pool.nodes.len()).sum();
        Ok(job)
    }

    fn pool(&self, pool: &Pool, origin: &DynamicOrigin, assignment: Option<&Assignment>) -> Result<MachinePool> {
        let secrets =
            assignment.map_or_else(|| origin.secrets.clone(), |assignment| Secrets::only(&assignment.secret_ref));
        let template = &origin.template;
        // Given another key, external templates might replace the machines.
        let key = if template.templates.is_some() {
            self.vault.first_ssh_key(&pool.id)?
        } else {
            self.vault.ssh_key(&pool.id)?
        };
        let wanted = self.spec.pools().iter().find(|wanted| wanted.name == pool.name && wanted.role == Role::Compute);
        let range = wanted.and_then(|wanted| wanted.autoscaling.as_ref()).filter(|_| pool.role == Role::Compute);
        let (cluster, facts) = (self.cluster()?, self.inventory.pools.get(&pool.id));
        Ok(MachinePool {
            role: pool.role,
            account: self.account(&template.provider, template.provider_type, &secrets, &template.templates)?,
            rate_limit: template.provider_type.descriptor().rate_limit,
            public_key: key.public,
            ingress: firewall::at_cloud(cluster, pool),
            service_ports: firewall::service_ports(cluster, pool),
            change: firewall::change(cluster, self.inventory, pool),
            private_key: template.templates.as_ref().map(|_| key.private),
            subnet: origin.subnet,
            autoscaling: range
                .zip(cluster.targets.get(&pool.name))
                .map(|(range, target)| [range.min, range.max, target.size]),
            commit: facts.and_then(|facts| facts.commit.clone()),
            template: template.clone(),
        })
    }

    pub fn managed(&self) -> Result<ManagedJob> {
        let managed = self.blueprint.managed().context("the cluster is not a managed one")?;
        let secrets = Secrets::only(&managed.secret_ref);
        Ok(ManagedJob {
            account: self.account(&managed.cluster.provider, ProviderType::Gcp, &secrets, &None)?,
            managed: managed.clone(),
            applied: self.inventory.managed.running().map(|running| Managed::clone(&running.applied)),
            is_deletion: self.blueprint.is_destroying(),
            gives_up: self.gives_up(Step::Provision, &Subject::Cluster),
        })
    }

    /// By the name of each provider that has nodes to place, and then of the engine.
    fn engines(&self) -> Result<BTreeMap<String, BTreeMap<String, Account>>> {
        let mut providers = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (provider, engines) in &self.cluster()?.engines {
            for engine in engines {
                let account =
                    self.account(provider, ProviderType::Docker, &Secrets::only(&engine.secret_ref), &None)?;
                providers.entry(provider.clone()).or_default().insert(engine.name.clone(), account);
            }
        }
        Ok(providers)
    }

    pub fn records(&self, stack: &StackId) -> Result<RecordsJob> {
        let records = self.cluster()?.records.get(stack).context("the cluster no longer has the records")?;
        let listing = dns::listing(self.cluster()?, self.inventory, stack)
            .with_context(|| format!("no node of load balancer {} is healthy", records.balancer))?;
        let addresses: BTreeSet<_> = listing.values().filter_map(|address| address.parse().ok()).collect();
        ensure!(
            listing.is_empty() || !addresses.is_empty(),
            "no node of load balancer {} has an IPv4 address as its endpoint; give it one",
            records.balancer
        );
        let successor = self
            .cluster()?
            .records
            .values()
            .find(|other| records.is_leaving && !other.is_leaving && other.has_name_of(records));
        Ok(RecordsJob {
            addresses,
            gives_up: self.gives_up(Step::UpdateDns, &Subject::Records(stack.clone())),
            successor: successor
                .filter(|_| !self.blueprint.is_destroying())
                .map(|other| self.deletion(other).map(Box::new))
                .transpose()?,
            digest: dns::digest(records, &listing),
            nodes: listing.into_keys().cloned().collect(),
            ..self.deletion(records)?
        })
    }

    fn deletion(&self, records: &Records) -> Result<RecordsJob> {
        Ok(RecordsJob {
            account: self.account(&records.provider, records.provider_type, &records.secrets, &records.templates)?,
            records: records.clone(),
            addresses: BTreeSet::new(),
            gives_up: false,
            checked: self.spec.requests.checked,
            successor: None,
            digest: Default::default(),
            nodes: BTreeSet::new(),
        })
    }

    fn gives_up(&self, step: Step, subject: &Subject) -> bool {
        self.inventory.failure(step, subject).is_some_and(|failure| Some(failure.since) <= self.spec.requests.give_up)
    }

    fn account(
        &self,
        name: &str,
        provider_type: ProviderType,
        secrets: &Secrets,
        templates: &Option<TemplateSource>,
    ) -> Result<Account> {
        Ok(Account {
            name: name.to_owned(),
            provider_type,
            credentials: self.vault.credentials(&secrets.provider, provider_type)?,
            templates: templates.clone(),
            git_login: secrets.git.as_ref().map(|secret| self.vault.git_login(secret)).transpose()?,
        })
    }
}

/// It follows from ranges that cannot change, so it never does.
fn network_range(cluster: &KubeadmBlueprint) -> Ipv4Net {
    let own = [cluster.network, cluster.ranges.pods, cluster.ranges.services];
    // From 172.18, since Docker has 172.17 on images that come with it.
    let starts = (0..=255).map(|second| [10, second]).chain((18..=31).map(|second| [172, second])).chain([[192, 168]]);
    let mut ranges = starts.map(|[first, second]| Ipv4Net::new_assert([first, second, 0, 0].into(), 16));
    let free = ranges.find(|range| !own.iter().any(|own| own.contains(range) || range.contains(own)));
    free.unwrap_or(Ipv4Net::new_assert([10, 0, 0, 0].into(), 16))
}
