//! The user's manifest, in the few terms that the simulation varies.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use keelson_manifest::Spec;
use keelson_model::spec::Role;
use serde_json::{Value, json};

pub const VERSIONS: [&str; 3] = ["1.33.4", "1.34.1", "1.34.3"];
/// The user's own machines.
pub const RACK: std::ops::Range<u8> = 1..7;
const POOLS: [&str; 6] = ["control", "metal", "blue", "green", "rack", "edge"];

#[derive(Debug, Clone, PartialEq)]
pub struct Draft {
    pub version: usize,
    pub pools: BTreeMap<&'static str, Pool>,
    /// Whether the load balancer on the pool `edge`, if there is one, serves the API.
    pub serves_api: bool,
    /// Whether that load balancer has a DNS name.
    pub has_dns: bool,
    pub repairs_at_once: usize,
    pub has_metrics: bool,
    /// Another value needs a restart of every kubelet.
    pub max_pods: u8,
    /// A flag of the API server, unless it is 0.
    pub event_hours: u16,
    pub defers_hardening: bool,
    /// Every pool is patched, soon after an update is published.
    pub is_patched: bool,
    /// Disruptions may start in the first 40 minutes of each hour.
    pub has_windows: bool,
    pub is_deleted: bool,
    pub provenance: Provenance,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Provenance {
    Founded,
    BeingAdopted(Builder),
    Adopted(Builder),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Builder {
    /// The cluster has no WireGuard, so only the rack can be part of it.
    Kubeadm,
    Claudie,
}

impl Provenance {
    pub fn builder(self) -> Option<Builder> {
        match self {
            Self::Founded => None,
            Self::BeingAdopted(builder) | Self::Adopted(builder) => Some(builder),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pool {
    pub machines: Machines,
    pub strategy: Strategy,
    pub label: u8,
    /// It has playbooks for all three moments.
    pub has_hooks: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Machines {
    /// With `most`, an autoscaler sizes the pool, and `count` is the least.
    Dynamic {
        count: usize,
        most: Option<usize>,
        image: u8,
        region: u8,
    },
    Static(BTreeSet<u8>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Strategy {
    InPlace { unavailable: usize },
    Surge { surge: usize, unavailable: usize },
    BlueGreen,
}

pub fn role_of(pool: &str) -> Role {
    match pool {
        "control" | "metal" => Role::Control,
        "edge" => Role::Balancer,
        _ => Role::Compute,
    }
}

pub fn endpoint(host: u8) -> String {
    format!("192.0.2.{host}")
}

pub fn node_name(host: u8) -> String {
    format!("node{host}.example.com")
}

impl Pool {
    pub fn is_autoscaled(&self) -> bool {
        matches!(self.machines, Machines::Dynamic { most: Some(_), .. })
    }

    /// The least, if it is autoscaled.
    pub fn size(&self) -> usize {
        match &self.machines {
            Machines::Dynamic { count, .. } => *count,
            Machines::Static(hosts) => hosts.len(),
        }
    }

    fn entry(&self, name: &str, draft: &Draft) -> Value {
        let secret = json!({"name": "ssh", "namespace": "team"});
        let mut entry = match &self.machines {
            Machines::Dynamic { count, most, image, region } => json!({
                "providerSpec": {"name": "cloud", "region": region.to_string()},
                "serverType": "cx22", "image": image.to_string(), "count": most.is_none().then_some(count),
                "autoscaler": most.map(|most| json!({"min": count, "max": most})),
            }),
            Machines::Static(hosts) => {
                // The last host is never inherited, and gets a name from Keelson.
                let name = |host: u8| {
                    (draft.provenance != Provenance::Founded && host + 1 < RACK.end).then(|| node_name(host))
                };
                let node = |host: &u8| json!({"endpoint": endpoint(*host), "secretRef": secret, "name": name(*host)});
                json!({"nodes": Value::from_iter(hosts.iter().map(node))})
            }
        };
        (entry["name"], entry["labels"]) = (json!(name), json!({"edition": self.label.to_string()}));
        entry["patching"] = json!(draft.is_patched.then_some(true));
        if self.has_hooks {
            let playbooks = ["play.yaml"];
            entry["hooks"] = json!({
                "templatesRef": {"name": "hooks"}, "beforeJoin": playbooks, "afterJoin": playbooks, "beforeRemoval": playbooks,
            });
        }
        if role_of(name) == Role::Compute {
            entry["upgrade"] = match self.strategy {
                Strategy::InPlace { unavailable } => json!({"maxUnavailable": unavailable}),
                Strategy::Surge { surge, unavailable } => {
                    json!({"strategy": "Surge", "maxSurge": surge, "maxUnavailable": unavailable})
                }
                Strategy::BlueGreen => json!({"strategy": "BlueGreen", "soak": "1m"}),
            };
        }
        entry
    }
}

impl Draft {
    pub fn random(dice: &mut Rng) -> Self {
        let mut draft = Self {
            version: dice.usize(..2),
            pools: BTreeMap::new(),
            serves_api: dice.bool(),
            has_dns: dice.bool(),
            repairs_at_once: dice.usize(1..3),
            has_metrics: dice.u8(..4) == 0,
            max_pods: 110,
            event_hours: 0,
            defers_hardening: false,
            is_patched: false,
            has_windows: false,
            is_deleted: false,
            provenance: Provenance::Founded,
        };
        let founders = if dice.u8(..5) == 0 { "metal" } else { "control" };
        for (name, percent) in [(founders, 100), ("blue", 80), ("green", 20), ("rack", 40), ("edge", 30)] {
            if dice.u8(..100) < percent {
                draft.add_pool(name, dice);
            }
        }
        draft
    }

    /// One edit, which may not be a valid one.
    pub fn edited(&self, dice: &mut Rng) -> Self {
        let mut draft = Self { is_deleted: false, ..self.clone() };
        let name = dice.choice(self.pools.keys()).copied().unwrap_or_default();
        match dice.u8(..100) {
            0..4 => draft.is_deleted = true,
            4..16 => draft.version = (self.version + 1).min(VERSIONS.len() - 1),
            16..26 => drop(draft.pools.remove(name)),
            26..38 => draft.add_pool(POOLS[dice.usize(..POOLS.len())], dice),
            38..41 => draft.serves_api ^= true,
            41..44 => draft.has_dns ^= true,
            44..46 => draft.has_metrics ^= true,
            46..56 => draft.max_pods = dice.u8(100..104),
            _ => drop(draft.pools.entry(name).and_modify(|pool| self.edit_pool(name, pool, dice))),
        }
        draft
    }

    /// One edit of a control pool, which may not be a valid one.
    pub fn with_other_control_nodes(&self, dice: &mut Rng) -> Self {
        let mut draft = Self { is_deleted: false, ..self.clone() };
        let name = if dice.bool() { "control" } else { "metal" };
        match draft.pools.get_mut(name) {
            None => draft.add_pool(name, dice),
            Some(_) if dice.u8(..4) == 0 => drop(draft.pools.remove(name)),
            Some(pool) => self.edit_pool(name, pool, dice),
        }
        draft
    }

    fn edit_pool(&self, name: &str, pool: &mut Pool, dice: &mut Rng) {
        match (dice.u8(..10), &mut pool.machines) {
            (0, _) if dice.bool() => pool.label ^= 1,
            (0, _) => pool.has_hooks ^= true,
            (1, machines) => pool.strategy = strategy(name, machines, dice),
            (2..5, Machines::Dynamic { image, .. }) => *image ^= 1,
            (5, Machines::Dynamic { region, .. }) => *region ^= 1,
            (_, Machines::Dynamic { count, most, .. }) => (*count, *most) = range(name, dice),
            (roll, Machines::Static(hosts)) => {
                if roll < 7 {
                    dice.choice(hosts.clone()).map(|host| hosts.remove(&host));
                }
                if roll > 4 {
                    hosts.extend(dice.choice(self.free_hosts()));
                }
            }
        }
    }

    pub fn add_pool(&mut self, name: &'static str, dice: &mut Rng) {
        let machines = match name {
            "metal" | "rack" => Machines::Static(self.free_hosts().into_iter().take(dice.usize(1..4)).collect()),
            _ => {
                let (count, most) = range(name, dice);
                Machines::Dynamic { count, most, image: 0, region: dice.u8(..2) }
            }
        };
        let (strategy, has_hooks) = (strategy(name, &machines, dice), dice.u8(..5) == 0);
        self.pools.entry(name).or_insert(Pool { strategy, machines, label: 0, has_hooks });
    }

    pub fn free_hosts(&self) -> Vec<u8> {
        let is_listed = |host: &u8| {
            self.pools.values().any(|pool| matches!(&pool.machines, Machines::Static(hosts) if hosts.contains(host)))
        };
        RACK.filter(|host| !is_listed(host)).collect()
    }

    /// `None` if the validator refuses it.
    pub fn spec(&self) -> Option<Spec> {
        let names = |role| Vec::from_iter(self.pools.keys().filter(|name| role_of(name) == role));
        let entries = |is_static| {
            let pools = self.pools.iter().filter(|(_, pool)| matches!(pool.machines, Machines::Static(_)) == is_static);
            Value::from_iter(pools.map(|(name, pool)| pool.entry(name, self)))
        };
        let mut spec = json!({
            "providers": [{"name": "cloud", "providerType": "hetzner", "secretRef": {"name": "cloud", "namespace": "team"}}],
            "nodePools": {"dynamic": entries(false), "static": entries(true)},
            "kubernetes": {"clusters": [{
                "name": "prod", "version": VERSIONS[self.version], "network": "192.168.2.0/24", "cni": "mesh",
                "storage": "none", "maxPodsPerNode": self.max_pods,
                "addons": {"metricsServer": {"enabled": self.has_metrics}}, "repair": {"maxAtOnce": self.repairs_at_once},
                "pools": {"control": names(Role::Control), "compute": names(Role::Compute)},
            }]},
        });
        let cluster = &mut spec["kubernetes"]["clusters"][0];
        cluster["deferHardening"] = json!(self.defers_hardening);
        if let Some(builder) = self.provenance.builder() {
            cluster["cni"] = json!("external");
            if builder == Builder::Kubeadm {
                (cluster["network"], cluster["apiEndpoint"]) = (json!("192.0.2.0/24"), json!("api.example.com"));
                cluster["wireguard"] = json!(false);
            }
        }
        if matches!(self.provenance, Provenance::BeingAdopted(_)) {
            cluster["adopt"] = self.adopt();
        }
        if self.is_patched {
            let window = |hour| json!({"start": format!("{hour}:00"), "duration": "40m"});
            let windows = Value::from_iter((0..24).filter(|_| self.has_windows).map(window));
            cluster["maintenance"] = json!({"checkEvery": "4m", "windows": windows});
        }
        if self.event_hours > 0 {
            cluster["controlPlane"] =
                json!({"apiServer": {"extraArgs": {"event-ttl": format!("{}h", self.event_hours)}}});
        }
        if self.pools.contains_key("edge") {
            let port = if self.serves_api { 6443 } else { 80 };
            let role = json!({"name": "role", "protocol": "tcp", "port": port, "targetPort": port, "targetPools": names(Role::Control)});
            let mut front = json!({"name": "front", "roles": ["role"], "targetedK8s": "prod", "pools": ["edge"]});
            if self.has_dns {
                front["dns"] = json!({"provider": "cloud", "dnsZone": "example.com", "hostname": "front"});
            }
            spec["loadBalancers"] = json!({"roles": [role], "clusters": [front]});
        }
        keelson_manifest::check(&spec).spec
    }
}

/// A count, and for some compute pools the most that an autoscaler may have.
fn range(pool: &str, dice: &mut Rng) -> (usize, Option<usize>) {
    let count = size(pool, dice);
    (count, (role_of(pool) == Role::Compute && dice.u8(..4) == 0).then(|| count + dice.usize(1..4)))
}

fn size(pool: &str, dice: &mut Rng) -> usize {
    match role_of(pool) {
        Role::Control => [1, 2, 3, 3, 3, 4, 5][dice.usize(..7)],
        Role::Compute => dice.usize(..5),
        Role::Balancer => dice.usize(1..3),
    }
}

fn strategy(pool: &str, machines: &Machines, dice: &mut Rng) -> Strategy {
    match (role_of(pool), machines, dice.u8(..3)) {
        (Role::Compute, Machines::Dynamic { .. }, 0) => {
            Strategy::Surge { surge: dice.usize(1..3), unavailable: dice.usize(..2) }
        }
        (Role::Compute, Machines::Dynamic { .. }, 1) => Strategy::BlueGreen,
        (Role::Compute, ..) => Strategy::InPlace { unavailable: dice.usize(1..3) },
        _ => Strategy::InPlace { unavailable: 1 },
    }
}
