//! The clusters that there are to adopt: one of plain kubeadm on the rack, or one of Claudie's with machines and a mesh.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    ops::RangeInclusive,
};

use anyhow::{Context, Result};
use fastrand::Rng;
use jiff::Timestamp;
use keelson_manifest::KubernetesVersion;
use keelson_model::spec::Role;
use serde_json::{Value, json};

use crate::{
    draft::{Builder, Draft, Machines, Pool, Provenance, RACK, Strategy, VERSIONS, endpoint, node_name, role_of},
    workers::address_of,
    world::{HostId, KubeletConfig, Member, NodeObject, Place, System, Tenant, World},
};

/// A node that runs before the adoption.
struct Running {
    pool: &'static str,
    name: String,
    host: HostId,
    place: Place,
    address: Ipv4Addr,
}

impl Draft {
    pub fn built_with_kubeadm(self, dice: &mut Rng) -> Self {
        let controls = if dice.bool() { 1 } else { 3 };
        let pool = |hosts: RangeInclusive<u8>| Pool {
            machines: Machines::Static(hosts.collect()),
            strategy: Strategy::InPlace { unavailable: 1 },
            label: 0,
            has_hooks: false,
        };
        let pools = BTreeMap::from([("metal", pool(1..=controls)), ("rack", pool(4..=dice.u8(4..6)))]);
        Self { pools, provenance: Provenance::BeingAdopted(Builder::Kubeadm), ..self }
    }

    pub fn built_by_claudie(mut self) -> Self {
        for pool in self.pools.values_mut() {
            pool.has_hooks = false;
            if let Machines::Static(hosts) = &mut pool.machines {
                hosts.remove(&(RACK.end - 1));
            }
        }
        Self { has_dns: false, provenance: Provenance::BeingAdopted(Builder::Claudie), ..self }
    }

    /// The hosts of the rack have the first ids, and Claudie's machines the next.
    fn running(&self) -> Vec<Running> {
        let network = if self.provenance.builder() == Some(Builder::Claudie) { [192, 168, 2] } else { [192, 0, 2] };
        let address = |host: u8| Ipv4Addr::new(network[0], network[1], network[2], host);
        let (mut nodes, mut machines) = (Vec::new(), RACK.end..u8::MAX);
        for (&pool, wanted) in &self.pools {
            match &wanted.machines {
                Machines::Static(hosts) => nodes.extend(hosts.iter().map(|&host| {
                    let place = Place::Rack(endpoint(host));
                    Running { pool, name: node_name(host), host: host.into(), place, address: address(host) }
                })),
                Machines::Dynamic { count, image, region, .. } => {
                    nodes.extend((1..=*count).zip(&mut machines).map(|(index, host)| {
                        let name = format!("{}-{index:02x}", pool_id(pool));
                        let place = Place::Cloud {
                            name: format!("{}-{name}", owner_of(pool)),
                            stack: format!("claudie.{}", state_of(pool, *region)).as_str().into(),
                            pool: pool.to_owned(),
                            image: image.to_string(),
                            region: region.to_string(),
                        };
                        Running { pool, name, host: host.into(), place, address: address(host) }
                    }));
                }
            }
        }
        nodes
    }

    /// The manifest's field.
    pub fn adopt(&self) -> Value {
        let mut adopt = json!({"secretRef": {"name": "keys", "namespace": "team"}});
        if self.provenance.builder() != Some(Builder::Claudie) {
            return adopt;
        }
        let running = self.running();
        let on_rack = running.iter().filter(|node| matches!(node.place, Place::Rack(_)));
        adopt["addresses"] = on_rack.map(|node| (node.name.clone(), json!(node.address))).collect();
        let pool = |(&pool, wanted): (&&'static str, &Pool)| {
            let Machines::Dynamic { region, count: 1.., .. } = wanted.machines else { return None };
            let machine = |node: &Running| {
                let name = format!("{}-{}", owner_of(pool), node.name);
                json!({"name": name, "address": node.address, "endpoint": address_of(node.host), "sshPort": 22})
            };
            Some(json!({
                "id": pool_id(pool), "state": state_of(pool, region), "control": role_of(pool) == Role::Control,
                "loadBalancer": (role_of(pool) == Role::Balancer).then_some("front"),
                "machines": Value::from_iter(running.iter().filter(|node| node.pool == pool).map(machine)),
            }))
        };
        adopt["pools"] = self.pools.iter().filter_map(pool).collect();
        adopt
    }
}

fn pool_id(pool: &str) -> String {
    format!("{pool}-c1aud1e")
}

fn owner_of(pool: &str) -> &'static str {
    if role_of(pool) == Role::Balancer { "front-def5678" } else { "prod-abc1234" }
}

fn state_of(pool: &str, region: u8) -> String {
    format!("{}-{region}", owner_of(pool))
}

impl World {
    pub fn build_without_keelson(&mut self, draft: &Draft) -> Result<()> {
        self.lacks_wireguard = draft.provenance.builder() == Some(Builder::Kubeadm);
        let version = KubernetesVersion::try_from(VERSIONS[draft.version].to_owned()).map_err(anyhow::Error::msg)?;
        let running = draft.running();
        running.iter().filter(|node| node.host > RACK.len()).for_each(|node| _ = self.add(node.place.clone()));
        let tenancies = Vec::from_iter(running.iter().map(|_| self.next_id()));
        for (Running { pool, name, host, address, .. }, &tenancy) in running.into_iter().zip(&tenancies) {
            let role = role_of(pool);
            self.etcd.extend((role == Role::Control).then_some(Member { host, tenancy, address, is_voter: true }));
            let object = NodeObject { tenancy, is_cordoned: false, is_drained: false, is_labelled: false };
            self.kubernetes.extend((role != Role::Balancer).then(|| (name.as_str().into(), object)));
            self.hosts.get_mut(&host).context("the world lacks a host")?.tenant = Some(Tenant {
                tenancy,
                incarnation: String::new(),
                node: name.as_str().into(),
                pool: pool.to_owned(),
                role,
                address,
                version: version.clone(),
                peers: tenancies.iter().copied().collect(),
                api_servers: BTreeSet::new(),
                has_foreign_kubelet: true,
                is_running: true,
                has_joined: true,
                config: KubeletConfig { max_pods: draft.max_pods.into(), mirror: 0, restored: None },
                restarts_until: Timestamp::MIN,
                system: System { installed: 0, booted: 0, token: None },
                unpacked: None,
                hooks_run: BTreeSet::new(),
                kubeadm: None,
            });
        }
        Ok(())
    }
}
