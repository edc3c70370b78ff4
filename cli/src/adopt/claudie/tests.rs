//! What an inspection makes of Claudie's manifest, metadata and states.

use std::collections::BTreeMap;

use keelson_model::Secret;
use serde_json::{Value, json};

use super::{
    cluster::{Balancer, Found},
    judge, machines, metadata,
};
use crate::adopt::{
    inspection::{Inspection, Place},
    mismatches::mismatches,
    sample,
    survey::HostSurvey,
};

const CONTROL: &str = "shop-abc1234-control-def5678-01";
const EDGE: &str = "api-9876543-edge-0000000-01";

/// A control machine and a static worker, and a load balancer's machine. The states are as Claudie 0.16 has them.
struct Sample {
    written: Value,
    found: Found,
    states: BTreeMap<String, Value>,
}

fn state(addresses: &[&str], outputs: Value) -> Value {
    let resource = |address: &&str| {
        let (kind, name) = address.split_once('.').unwrap();
        let provider = r#"provider["registry.opentofu.org/hetznercloud/hcloud"].nodepool_cloud_00ff"#;
        json!({"mode": "managed", "type": kind, "name": format!("{name}_cloud_00ff"), "provider": provider, "instances": [{}]})
    };
    json!({"version": 4, "outputs": outputs, "resources": Vec::from_iter(addresses.iter().map(resource))})
}

fn written() -> Value {
    let secret = |name: &str| json!({"name": name, "namespace": "team"});
    let pool = |name: &str| json!({"name": name, "providerSpec": {"name": "cloud", "region": "fsn1", "zone": "fsn1-dc14"}, "count": 1, "serverType": "cpx22", "image": "ubuntu-24.04"});
    let templates = json!({"repository": "https://git.test/templates", "path": "terraformer/hetzner"});
    json!({
        "providers": [{"name": "cloud", "providerType": "hetzner", "secretRef": secret("cloud"), "templates": templates}],
        "nodePools": {
            "dynamic": [pool("control"), pool("edge")],
            "static": [{"name": "rack", "nodes": [{"endpoint": "192.0.2.2", "secretRef": secret("rack")}]}],
        },
        "kubernetes": {"clusters": [{"name": "shop", "version": "v1.34.0", "network": "192.168.2.0/24", "pools": {"control": ["control"], "compute": ["rack"]}}]},
        "loadBalancers": {
            "roles": [{"name": "api", "protocol": "tcp", "port": 6443, "targetPort": 6443, "targetPools": ["control"]}],
            "clusters": [{"name": "api", "roles": ["api"], "targetedK8s": "shop", "pools": ["edge"], "dns": {"dnsZone": "example.com", "provider": "cloud"}}],
        },
    })
}

fn sample() -> Sample {
    let machine = |name: &str, number: u8| json!({"nodepool_private_key": "pool key", "node_ips": {name: {"public_ip": format!("192.0.2.{number}"), "private_ip": format!("192.168.2.{number}")}}});
    let text = json!({
        "dynamic_nodepools": {"control-def5678": machine(CONTROL, 1)},
        "static_nodepools": {"rack": {"node_info": {"rack-03": {"endpoint": "192.0.2.2", "node_private_key": "rack key"}}}},
        "dynamic_load_balancer_nodepools": {"api": {"edge-0000000": machine(EDGE, 3)}},
        "static_load_balancer_nodepools": null,
    });
    let spec = keelson_manifest::check(&written()).spec.unwrap();
    let listed = metadata::read(&Secret::new(text.to_string()), &spec, "shop-abc1234").unwrap();
    let door = |name: &str| listed.iter().find(|node| node.name == name).unwrap().door.clone();
    let on_mesh = |host: &mut HostSurvey, number: u8| {
        (host.mesh, host.has_mesh_keys) = (Some(([192, 168, 2, number].into(), 1380)), true)
    };

    let mut survey = sample::survey();
    let pki = survey.nodes[0].host().files.clone();
    survey.nodes = [("control-def5678-01", 1, Some(&pki)), ("rack-03", 2, None)]
        .map(|(name, number, pki)| {
            let mut member = sample::member(name, [192, 168, 2, number].into(), pki);
            member.door = door(name);
            on_mesh(member.host(), number);
            member
        })
        .into();
    survey.daemon_sets = ["kube-system/cilium", "kube-system/node-local-dns", "longhorn-system/longhorn-manager"]
        .map(String::from)
        .into();
    for (program, flag) in [
        ("kube-apiserver", "--enable-admission-plugins=NodeRestriction,PodSecurity"),
        ("kube-apiserver", "--service-node-port-range=30000-32767"),
        ("kube-apiserver", "--kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt"),
        ("kube-controller-manager", "--flex-volume-plugin-dir=/var/lib/kubelet/volumeplugins"),
        ("etcd", "--experimental-corrupt-check-time=240m"),
    ] {
        survey.give_flag(program, flag);
    }
    let etcd = survey.nodes[0].pods.get_mut("etcd").unwrap().spec.as_mut().unwrap();
    etcd.containers[0].env =
        serde_json::from_value(json!([{"name": "ETCDCTL_CACERT"}, {"name": "HTTPS_PROXY"}])).unwrap();
    let mut host = HostSurvey { system: "ubuntu".into(), release: "24.04".into(), ..Default::default() };
    on_mesh(&mut host, 3);
    let balancers =
        BTreeMap::from([("edge-0000000-01".to_owned(), Balancer { door: door("edge-0000000-01"), host: Ok(host) })]);

    let ports = json!({"control-def5678_cloud_00ff": {"value": {CONTROL: ["192.0.2.1", "60022", 60001]}}});
    let states = [
        ("shop-abc1234-common-networking", state(&["hcloud_firewall.firewall"], json!({}))),
        ("shop-abc1234-nodepools-control-def5678", state(&[&format!("hcloud_server.{CONTROL}")], ports)),
        ("api-9876543", state(&[&format!("hcloud_server.{EDGE}")], json!({}))),
    ];
    let found = Found { id: "shop-abc1234".into(), listed, survey, balancers };
    Sample { written: written(), found, states: states.map(|(key, state)| (key.to_owned(), state)).into() }
}

fn inspect(Sample { written, found, states }: Sample) -> Inspection {
    let (spec, place) = (keelson_manifest::check(&written).spec.unwrap(), Place { name: "prod", namespace: "team" });
    judge(place, &written, &spec, &[found], &states, Default::default())
}

#[test]
fn the_manifest_keeps_every_name_and_leaves_claudies_add_ons_and_records_alone() {
    let Inspection { manifest, secrets, findings, .. } = inspect(sample());
    assert_eq!(findings.refused, [""; 0]);
    let (spec, off) = (&manifest["spec"], json!({"enabled": false}));
    let cluster = &spec["kubernetes"]["clusters"][0];
    assert_eq!(cluster["addons"], json!({"cilium": off, "longhorn": off, "metricsServer": off}));
    assert_eq!(
        json!([cluster["cni"], cluster["storage"], cluster["mtu"], cluster["version"]]),
        json!(["cilium", "longhorn", 1380, "v1.34.3"])
    );
    assert_eq!(
        cluster["controlPlane"],
        json!({"apiServer": {"extraArgs": {"kubelet-certificate-authority": "/etc/kubernetes/pki/ca.crt"}}})
    );
    assert_eq!(cluster["adopt"]["addresses"], json!({"rack-03": "192.168.2.2"}));
    assert_eq!(spec["nodePools"]["static"][0]["nodes"][0]["name"], "rack-03");
    let pools = &cluster["adopt"]["pools"];
    assert_eq!(
        json!([pools[0]["control"], pools[0]["machines"][0]["wireguardPort"], pools[1]["loadBalancer"]]),
        json!([true, 60001, "api"])
    );
    let balancer = &spec["loadBalancers"]["clusters"][0];
    assert_eq!(
        json!([balancer["hostname"], balancer["dns"], spec["providers"][0]["templates"]]),
        json!(["api.example.com", null, null])
    );

    let checked = keelson_manifest::check(spec).spec.unwrap();
    let used = checked.secret_uses().into_iter().find(|used| used.secret_ref.name == "prod-shop-keys").unwrap();
    assert_eq!(
        Vec::from_iter(secrets[&used.secret_ref].keys().filter(|key| used.required_keys.contains(key))).len(),
        12
    );
    assert!(!manifest.to_string().contains(" key"), "{manifest}");
}

#[test]
fn the_proxy_and_the_control_nodes_public_addresses_are_kept() {
    let mut sample = sample();
    sample.found.survey.kubeadm["controlPlaneEndpoint"] = json!("192.0.2.1:6443");
    sample.found.survey.nodes[0].host().api_names = vec!["192.0.2.1".into()];
    sample.found.survey.nodes[0].pods.get_mut("etcd").unwrap().spec.as_mut().unwrap().containers[0].env =
        serde_json::from_value(json!([{"name": "HTTPS_PROXY", "value": "http://proxy.test:8880"}])).unwrap();
    let Inspection { manifest, findings, .. } = inspect(sample);
    let cluster = &manifest["spec"]["kubernetes"]["clusters"][0];
    assert_eq!(
        json!([cluster["apiNames"], cluster["installationProxy"], findings.refused]),
        json!([["192.0.2.1"], {"mode": "on", "endpoint": "http://proxy.test:8880"}, []])
    );
}

#[test]
fn a_machine_behind_a_shared_address_has_its_ports_in_the_state() {
    let Sample { found, states, .. } = sample();
    let ports = found.listed.iter().filter_map(|node| Some(machines::ports_of(node.machine.as_ref()?, &states)));
    assert_eq!(Vec::from_iter(ports), [[Some(60022), Some(60001)], [None, None]]);
}

#[test]
fn a_cluster_in_the_middle_of_a_change_is_refused() {
    type Spoil = fn(&mut Sample);
    let cases: [(&str, Spoil); 8] = [
        ("pool control has other nodes", |sample| sample.written["nodePools"]["dynamic"][0]["count"] = json!(3)),
        ("pool rack has nodes that", |sample| {
            sample.written["kubernetes"]["clusters"][0]["pools"]["compute"] = json!([])
        }),
        ("lacks the Nodes latecomer", |sample| sample.found.survey.strangers.push("latecomer".into())),
        ("no Node for rack-03", |sample| sample.found.survey.nodes.truncate(1)),
        ("rack-03: its wg0 lacks", |sample| sample.found.survey.nodes[1].host().mesh = None),
        ("edge-0000000-01: SSH fails", |sample| {
            sample.found.balancers.values_mut().for_each(|one| one.host = Err("no".into()))
        }),
        ("has a resource named after api-9876543", |sample| drop(sample.states.remove("api-9876543"))),
        ("hcloud_server.other", |sample| {
            drop(sample.states.insert("shop-abc1234".into(), state(&["hcloud_server.other"], json!({}))))
        }),
    ];
    for (words, spoil) in cases {
        let mut sample = sample();
        spoil(&mut sample);
        let refused = inspect(sample).findings.refused.concat();
        assert!(refused.contains(words), "{words}: {refused}");
    }
}

#[test]
fn an_edit_of_what_the_machines_are_is_found_before_the_start() {
    let found = inspect(sample()).manifest["spec"].take();
    for (pointer, value, name) in [
        ("/nodePools/dynamic/0/providerSpec/region", json!("hel1"), "pools"),
        ("/kubernetes/clusters/0/addons/cilium/enabled", json!(true), "cni, storage or addons"),
        ("/kubernetes/clusters/0/adopt/pools/0/state", json!("other"), "adopt"),
    ] {
        let mut given = found.clone();
        *given.pointer_mut(pointer).unwrap() = value;
        let [given, found] = [given, found.clone()].map(|spec| serde_json::from_value(spec).unwrap());
        assert_eq!(mismatches(&given, &found), [name]);
    }
}
