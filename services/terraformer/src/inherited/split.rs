//! Divides Claudie's states by provider and region, into states that Keelson's modules can destroy from.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{Read, Write},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use keelson_model::Secret;
use keelson_providers::ProviderType;
use serde_json::{Value, json};

use crate::{
    adoption::block_in_state,
    ownership::{mentions, names_machine},
    saved_plan::is_remote,
};

const LARGEST_STATE: u64 = 64 << 20;
/// Words in the types of what machines share and that holds no data. Users' own templates may have made anything else.
const PLUMBING: [&str; 15] = [
    "vpc",
    "vcn",
    "network",
    "subnet",
    "gateway",
    "route",
    "firewall",
    "security",
    "secgroup",
    "ssh_key",
    "key_pair",
    "keypair",
    "resource_group",
    "startup_script",
    "recipe",
];

/// A machine that Claudie's metadata lists, with what its pool says.
#[derive(Debug, Clone, Copy)]
pub struct Listed<'a> {
    pub name: &'a str,
    pub provider: &'a str,
    pub provider_type: ProviderType,
}

/// A state whose resources all use one configuration of one provider.
pub struct Piece {
    pub machines: BTreeSet<String>,
    pub state: Value,
}

#[derive(Default)]
pub struct Split {
    pub pieces: Vec<Piece>,
    /// The listed machines that no state has.
    pub missing: Vec<String>,
    /// The addresses of the machines that a state has, and nobody lists.
    pub strangers: Vec<String>,
    /// The addresses of what goes with the last machine of its state.
    pub shared: Vec<String>,
    /// The addresses of what Keelson never destroys: it is no machine's part or network, or has another provider.
    pub left: Vec<String>,
}

/// `states` are those of one cluster or load balancer. Claudie 0.16 has one for each pool, after that of the network.
pub fn split(states: &[Value], machines: &[Listed]) -> Result<Split> {
    let mut by_provider = BTreeMap::<&str, Vec<(usize, &Value)>>::new();
    for (position, state) in states.iter().enumerate() {
        ensure!(state["version"] == 4 && state["resources"].is_array(), "it is no plain tofu state of format 4");
        let resources = state["resources"].as_array().into_iter().flatten();
        for resource in resources.filter(|resource| is_real(resource)) {
            by_provider
                .entry(resource["provider"].as_str().unwrap_or_default())
                .or_default()
                .push((position, resource));
        }
    }
    let (mut split, mut placed) = (Split::default(), BTreeSet::new());
    for resources in by_provider.into_values() {
        let mut own = Vec::new();
        for resource in resources.iter().map(|(_, resource)| *resource).filter(|resource| is_machine(resource)) {
            let address = block_in_state(resource);
            match machines.iter().filter(|machine| mentions(&address, machine.name)).max_by_key(|one| one.name.len()) {
                Some(machine) if resource["instances"][1].is_null() && placed.insert(machine.name) => own.push(machine),
                _ => split.strangers.push(address),
            }
        }
        let source = own.first().and_then(|first| source_of(resources[0].1, first.provider_type));
        match source.filter(|_| own.iter().all(|machine| machine.provider == own[0].provider)) {
            Some(source) => {
                let (parts, others): (Vec<_>, Vec<_>) = resources.into_iter().partition(|(_, one)| is_part(one, &own));
                let (shared, left): (Vec<_>, Vec<_>) = others.into_iter().partition(|(_, one)| is_plumbing(one));
                split.shared.extend(shared.iter().map(|(_, resource)| block_in_state(resource)));
                split.left.extend(left.iter().map(|(_, resource)| block_in_state(resource)));
                let machines = own.iter().map(|machine| machine.name.to_owned()).collect();
                split.pieces.push(Piece { machines, state: merged(&shared, &parts, source) });
            }
            None => {
                placed.retain(|name| own.iter().all(|machine| machine.name != *name));
                split.left.extend(resources.iter().map(|(_, resource)| block_in_state(resource)));
            }
        }
    }
    split.missing = machines.iter().filter(|one| !placed.contains(one.name)).map(|one| one.name.to_owned()).collect();
    Ok(split)
}

fn is_real(resource: &Value) -> bool {
    resource["mode"] == "managed"
        && resource["type"].as_str().is_some_and(is_remote)
        && resource["instances"][0].is_object()
}

fn is_machine(resource: &Value) -> bool {
    let kind = resource["type"].as_str().unwrap_or_default();
    ProviderType::all().any(|provider_type| provider_type.descriptor().machine_resources.contains(&kind))
}

/// By the same signs as the guard goes by later.
fn is_part(resource: &Value, machines: &[&Listed]) -> bool {
    let (address, attributes) = (block_in_state(resource), resource["instances"][0]["attributes"].as_object());
    machines.iter().any(|Listed { name, .. }| {
        names_machine(&address, name) || attributes.is_some_and(|all| all.values().any(|value| value == name))
    })
}

fn is_plumbing(resource: &Value) -> bool {
    let has = |word: &&str| resource["type"].as_str().is_some_and(|kind| kind.contains(word));
    PLUMBING.iter().any(has) && !["floatingip", "route53"].iter().any(has)
}

/// Of the plugin that Keelson's module has for the resource's provider, which is written `provider["HOST/OWNER/NAME"].ALIAS`.
fn source_of(resource: &Value, provider_type: ProviderType) -> Option<&'static str> {
    let name = resource["provider"].as_str()?.split('"').nth(1)?.rsplit('/').next()?;
    let mut sources = provider_type.descriptor().plugins.iter().map(|plugin| plugin.source);
    sources.find(|source| source.rsplit('/').next() == Some(name))
}

/// Each resource comes with the position of the state that had it.
fn merged(shared: &[(usize, &Value)], parts: &[(usize, &Value)], source: &str) -> Value {
    let is_first = |position: &usize| shared.first().is_some_and(|(first, _)| first == position);
    let network = shared.iter().filter(|(position, _)| is_first(position));
    let network = Vec::from_iter(network.map(|(_, one)| json!(block_in_state(one))));
    let rewrite = |(position, resource): &(usize, &Value)| {
        let mut resource = (*resource).clone();
        resource["provider"] = json!(format!("provider[\"registry.opentofu.org/{source}\"]"));
        // A pool's own state does not say that it needs the network, which must go after it.
        for instance in resource["instances"].as_array_mut().into_iter().flatten().filter(|_| !is_first(position)) {
            let own = instance["dependencies"].as_array().cloned().unwrap_or_default();
            instance
                .as_object_mut()
                .and_then(|fields| fields.insert("dependencies".into(), json!([own, network.clone()].concat())));
        }
        resource
    };
    let resources = Vec::from_iter(shared.iter().chain(parts).map(rewrite));
    json!({"version": 4, "serial": 1, "lineage": "claudie", "outputs": {}, "resources": resources})
}

/// As text that is small enough for a Secret.
pub fn pack(state: &Value) -> Result<Secret> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(state.to_string().as_bytes())?;
    Ok(Secret::new(BASE64_STANDARD.encode(packed.finish()?)))
}

pub(super) fn unpack(packed: &Secret) -> Result<Value> {
    let (bytes, mut text) = (BASE64_STANDARD.decode(packed.expose().trim())?, Vec::new());
    GzDecoder::new(&*bytes).take(LARGEST_STATE).read_to_end(&mut text)?;
    serde_json::from_slice(&text).ok().filter(|state: &Value| state["resources"].is_array()).context("it is no state")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(resources: &[(&str, &str)]) -> Value {
        let resource = |(address, alias): &(&str, &str)| {
            let (kind, name) = address.split_once('.').unwrap();
            let provider = format!("provider[\"registry.terraform.io/hashicorp/aws\"].nodepool_{alias}_main_00ff");
            json!({"mode": "managed", "type": kind, "name": name, "provider": provider, "instances": [{"attributes": {}}]})
        };
        json!({"version": 4, "resources": Vec::from_iter(resources.iter().map(resource))})
    }

    fn listed(name: &'static str) -> Listed<'static> {
        Listed { name, provider: "main", provider_type: ProviderType::Aws }
    }

    #[test]
    fn each_region_gets_a_state_in_which_the_pools_need_the_network() {
        let network = state(&[("aws_vpc.east", "east"), ("aws_vpc.west", "west"), ("aws_vpc.idle", "south")]);
        let pools = [
            state(&[("aws_instance.c-a-01_x", "east"), ("aws_subnet.a", "east")]),
            state(&[("aws_instance.c-b-01_x", "west")]),
        ];
        let found = split(&[&[network][..], &pools].concat(), &["c-a-01", "c-b-01"].map(listed)).unwrap();
        assert_eq!(
            (found.missing.len(), found.strangers.len(), &found.left[..]),
            (0, 0, &["aws_vpc.idle".to_owned()][..])
        );
        let [east, west] = &found.pieces[..] else { panic!("there are {} pieces", found.pieces.len()) };
        assert_eq!(
            (Vec::from_iter(&east.machines), Vec::from_iter(&west.machines)),
            (vec![&"c-a-01".to_owned()], vec![&"c-b-01".to_owned()])
        );
        let subnet = &unpack(&pack(&east.state).unwrap()).unwrap()["resources"][1];
        assert_eq!(subnet["provider"], "provider[\"registry.opentofu.org/hashicorp/aws\"]");
        assert_eq!(subnet["instances"][0]["dependencies"], json!(["aws_vpc.east"]));
    }

    #[test]
    fn what_may_hold_data_stays_out_of_the_copy_and_no_machine_needs_the_disk_of_another() {
        let first = ["aws_instance.c-a-01_x", "aws_ebs_volume.c-a-01d_x", "aws_s3_bucket.photos", "aws_eip.spare"];
        let states = [state(&first.map(|address| (address, "east"))), state(&[("aws_instance.c-b-01_x", "east")])];
        let found = split(&states, &["c-a-01", "c-b-01"].map(listed)).unwrap();
        assert_eq!((&found.left[..], found.shared.len()), (&[first[2].to_owned(), first[3].to_owned()][..], 0));
        let kept = found.pieces[0].state["resources"].as_array().unwrap();
        assert_eq!((kept.len(), &kept[2]["instances"][0]["dependencies"]), (3, &json!([])));
    }

    #[test]
    fn a_machine_must_be_both_listed_and_in_a_state() {
        let states = [state(&[("aws_instance.c-a-01_x", "east"), ("aws_instance.c-a-010_x", "east")])];
        let found = split(&states, &["c-a-01", "c-a-02"].map(listed)).unwrap();
        assert_eq!(
            (found.missing, found.strangers),
            (vec!["c-a-02".to_owned()], vec!["aws_instance.c-a-010_x".to_owned()])
        );
        assert!(split(&[json!({"encrypted_data": "x"})], &[]).is_err() && unpack(&Secret::new("AAAA")).is_err());
    }
}
