//! Claudie's machines, each with the tofu state that Keelson destroys it from.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::{Adopt, AdoptedMachine, AdoptedPool, Spec, WIREGUARD_PORT};
use keelson_model::{Digest, Secret, work::name_some};
use keelson_terraformer::inherited;
use serde_json::Value;

use super::{
    cluster::Found,
    metadata::{Listed, ListedMachine},
};
use crate::adopt::findings::Findings;

/// Of the 1 MiB of a Secret, the rest is for the keys.
const ROOM_FOR_STATES: usize = 900 << 10;

/// The states of a cluster or a load balancer, without that of its DNS. The network's comes first.
fn states_of<'a>(owner: &str, states: &'a BTreeMap<String, Value>) -> impl Iterator<Item = &'a Value> {
    let is_own = move |key: &str| {
        key.strip_prefix(owner)
            .is_some_and(|rest| matches!(rest, "" | "-common-networking") || rest.starts_with("-nodepools-"))
    };
    Vec::from_iter(states.iter().filter(|(key, _)| is_own(key)).map(|(_, state)| state)).into_iter()
}

/// Machines that share an address have other ports, which only the output of their pool has.
pub fn ports_of(machine: &ListedMachine, states: &BTreeMap<String, Value>) -> [Option<u16>; 2] {
    let outputs = states_of(&machine.owner, states)
        .filter_map(|state| state["outputs"].as_object())
        .flat_map(|outputs| outputs.values());
    let listed = outputs.map(|output| &output["value"][&machine.name]).find(|entry| entry.is_array());
    [1, 2].map(|position| {
        let port = &listed?[position];
        port.as_str().map_or_else(|| port.to_string(), str::to_owned).parse().ok().filter(|port| *port > 0)
    })
}

/// Behind a shared address only the mapped ports are reached. 0 says that the machine must dial the others.
fn wireguard_port([ssh, wireguard]: [Option<u16>; 2]) -> Option<u16> {
    let is_mapped = ssh.is_some_and(|port| !matches!(port, 22 | 22522));
    wireguard.filter(|port| *port != WIREGUARD_PORT).or(is_mapped.then_some(0))
}

/// The pools for `adopt`. Their SSH keys and their states go into `keys`.
pub fn adopt(
    spec: &Spec,
    found: &Found,
    states: &BTreeMap<String, Value>,
    keys: &mut BTreeMap<String, Secret>,
    findings: &mut Findings,
) -> Vec<AdoptedPool> {
    let machines = Vec::from_iter(found.listed.iter().filter_map(|node| Some((node, node.machine.as_ref()?))));
    let mut state_of = BTreeMap::new();
    for owner in BTreeSet::from_iter(machines.iter().map(|(_, machine)| &*machine.owner).chain([&*found.id])) {
        let own = machines.iter().filter(|(_, machine)| machine.owner == owner);
        state_of.extend(copy_states(spec, owner, own.copied(), states, keys, findings));
    }
    if keys.values().map(|text| text.expose().len()).sum::<usize>() > ROOM_FOR_STATES {
        findings.refuse("Claudie's tofu states do not fit a Secret, even gzipped", "such a cluster cannot be adopted");
    }
    let mut pools = BTreeMap::<&str, AdoptedPool>::new();
    for (node, machine) in machines {
        let (Some(state), Some(door)) = (state_of.get(&machine.name), found.door(node)) else { continue };
        keys.insert(Adopt::ssh_key(&machine.pool_id), door.key.clone());
        let pool = pools.entry(&machine.pool_id).or_insert_with(|| AdoptedPool {
            id: machine.pool_id.clone(),
            control: found.is_control(node),
            load_balancer: node.balancer.clone(),
            state: state.clone(),
            machines: Vec::new(),
        });
        if pool.state != *state {
            findings.refuse(
                format!("several providers of the templates have machines of pool {}", pool.id),
                "such a cluster cannot be adopted",
            );
        }
        pool.machines.push(AdoptedMachine {
            name: machine.name.clone(),
            address: machine.address.to_string(),
            endpoint: door.endpoint.clone(),
            ssh_port: door.port,
            wireguard_port: wireguard_port(ports_of(machine, states)),
            host_key: door.host_key.clone(),
        });
    }
    pools.into_values().collect()
}

/// Returns the name of the copy that has each machine.
fn copy_states<'a>(
    spec: &Spec,
    owner: &str,
    machines: impl Iterator<Item = (&'a Listed, &'a ListedMachine)>,
    states: &BTreeMap<String, Value>,
    keys: &mut BTreeMap<String, Secret>,
    findings: &mut Findings,
) -> BTreeMap<String, String> {
    let listed = machines.filter_map(|(node, machine)| {
        let provider = spec.provider(&spec.dynamic_pool(&node.pool)?.provider_spec.name)?;
        Some(inherited::Listed { name: &machine.name, provider: &provider.name, provider_type: provider.provider_type })
    });
    let (own, mut copies) = (Vec::from_iter(states_of(owner, states).cloned()), BTreeMap::new());
    let split = inherited::split(&own, &Vec::from_iter(listed)).unwrap_or_else(|error| {
        findings.refuse(format!("the tofu state of {owner} cannot be read: {error}"), "name Claudie's own bucket");
        Default::default()
    });
    if !split.missing.is_empty() {
        let cause = format!("no tofu state in the bucket has a resource named after {}", name_some(&split.missing));
        findings.refuse(cause, "check --bucket-url, and let Claudie finish its work");
    }
    if !split.strangers.is_empty() {
        let cause =
            format!("the tofu state has the machines {}, which the metadata lacks", name_some(&split.strangers));
        findings.refuse(cause, "let Claudie finish its work");
    }
    findings.unmanaged.extend(
        (!split.left.is_empty())
            .then(|| format!("at the provider, {}. Keelson never deletes them", split.left.join(", "))),
    );
    findings.changed.extend((!split.shared.is_empty()).then(|| {
        let shared = split.shared.join(", ");
        format!(
            "with the last of Claudie's machines in their region, Keelson destroys {shared}. Nothing else may use them"
        )
    }));
    for piece in split.pieces {
        let name = format!("{}-{}", owner.to_lowercase(), Digest::of(&piece.machines).short());
        match inherited::pack(&piece.state) {
            Ok(packed) => drop(keys.insert(Adopt::state_key(&name), packed)),
            Err(error) => findings.refuse(format!("the tofu state of {owner} cannot be packed: {error}"), "try again"),
        }
        copies.extend(piece.machines.into_iter().map(|machine| (machine, name.clone())));
    }
    copies
}
