//! Clusters without WireGuard, an API endpoint of the user's, and nodes that keep their names.

use keelson_manifest::{check, check_update};
use serde_json::{Value, json};

use crate::sample::{assert_problems, edit, edited, refused_value};

/// The sample, with the rack as a whole cluster that is to be adopted.
fn adopted(edits: Value) -> Value {
    let cluster = edited(json!({
        "loadBalancers": null, "nodePools.dynamic": [], "providers": [],
        "shop.pools": {"control": ["rack"]}, "shop.network": "192.0.2.0/24", "shop.cni": "external",
        "shop.wireguard": false, "shop.adopt.secretRef": {"name": "keys", "namespace": "team"},
        "rack.nodes[0].name": "a.example.com", "rack.nodes[1].address": "192.0.2.2",
    }));
    edit(cluster, edits)
}

#[track_caller]
fn refused(edits: Value, path: &str, words: &str) {
    assert_problems(check(&adopted(edits)).errors(), &[(path, words)]);
}

#[test]
fn an_adopted_cluster_keeps_its_network_and_its_patch() {
    assert_problems(check(&adopted(json!({}))).errors(), &[]);
    refused(json!({"shop.cni": "cilium"}), "shop.wireguard", "cni: external");
    refused(json!({"shop.version": "1.34"}), "shop.version", "very patch");
    let on_mesh = json!({"shop.wireguard": null, "shop.network": "192.168.2.0/24", "rack.nodes[1].address": null});
    refused(on_mesh, "shop.wireguard", "needs wireguard: false");
    let with_machines =
        edited(json!({"shop.wireguard": false, "shop.cni": "external", "rack.nodes[1].address": "192.0.2.2"}));
    assert_problems(check(&with_machines).errors(), &[("shop.wireguard", "static pools alone")]);
}

#[test]
fn each_node_has_a_name_and_an_address_of_its_own() {
    refused(json!({"rack.nodes[1].name": "a.example.com"}), "rack.nodes[1].name", "has this name too");
    refused(json!({"rack.nodes[1].name": "Host_B"}), "rack.nodes[1].name", "no Node can");
    refused(json!({"rack.nodes[1].address": "192.0.2.1"}), "rack.nodes[1].address", "has this address too");
    for address in [json!(null), json!("127.0.0.1"), json!("2001:db8::1")] {
        refused(json!({"rack.nodes[1].address": address}), "rack.nodes[1].address", "own IPv4 address");
    }
    refused(json!({"rack.nodes[0].providerId": "a --b"}), "rack.nodes[0].providerId", "not a provider id");
    refused_value("rack.nodes[0].address", "192.0.2.1", "on the mesh");
}

#[test]
fn the_users_endpoint_is_a_host_and_a_port() {
    for endpoint in ["API.example.com.", "192.0.2.9:443", "[2001:db8::1]:6443", "2001:db8::1"] {
        assert_problems(check(&adopted(json!({"shop.apiEndpoint": endpoint}))).errors(), &[]);
    }
    for endpoint in ["https://api.example.com", "api.example.com:0", "api.example.com:70000", "a b"] {
        refused(json!({"shop.apiEndpoint": endpoint}), "shop.apiEndpoint", "not a host and a port");
    }
    refused(json!({"shop.apiNames": ["*.example.com", "example.com:443"]}), "shop.apiNames[1]", "no port");
    refused_value("shop.apiEndpoint", "api.example.com", "serves this cluster's API already");
}

#[test]
fn a_node_in_use_keeps_what_kubernetes_knows_it_by() {
    let spec = |edits| check(&adopted(edits)).spec.unwrap();
    let update = |edits, expected| assert_problems(&check_update(&spec(json!({})), &spec(edits)), expected);
    update(json!({"rack.nodes[0].address": "192.0.2.1", "shop.adopt": null}), &[]);
    let renamed = json!({"rack.nodes[0].endpoint": "a.example.com", "rack.nodes[0].address": "192.0.2.1"});
    update(renamed, &[("rack.nodes[0].endpoint", "restore 192.0.2.1")]);
    update(json!({"rack.nodes[0].name": null}), &[("rack.nodes[0].name", "restore a.example.com")]);
    update(json!({"rack.nodes[1].address": "192.0.2.3"}), &[("rack.nodes[1].address", "restore 192.0.2.2")]);
    update(json!({"rack.nodes[1].providerId": "x://y"}), &[("rack.nodes[1].providerId", "remove the field")]);
}

#[test]
fn the_nodes_of_claudies_mesh_have_names_and_addresses_of_their_own() {
    let machine = json!({"name": "shop-abc1234-edge-def5678-01", "address": "192.168.2.2", "endpoint": "192.0.2.7", "sshPort": 22});
    let pool = json!({"id": "edge-def5678", "state": "shop-abc1234-east", "machines": [machine]});
    let adopt = json!({"secretRef": {"name": "keys", "namespace": "team"}, "addresses": {"rack-01": "192.168.2.1"}, "pools": [pool]});
    let errors =
        |edits, expected| assert_problems(check(&edit(edited(json!({"shop.adopt": adopt})), edits)).errors(), expected);
    errors(json!({}), &[]);
    errors(json!({"shop.cni": "mesh"}), &[("shop.cni", "keeps its own pod network")]);
    for (field, value, words) in [
        ("machines[0].address", "192.168.2.1", "another node has it"),
        ("machines[0].address", "10.0.0.1", "no address of the cluster's network"),
        ("machines[0].name", "shop-abc1234-other-def5678-01", "ends with its pool's id"),
        ("machines[0].endpoint", "a b", "no address or host name"),
        ("state", "../other", "no state has such a name"),
    ] {
        let path = format!("shop.adopt.pools[0].{field}");
        let spec = edit(edited(json!({"shop.adopt": adopt})), json!({&path: value}));
        assert_problems(check(&spec).errors(), &[(&path, words)]);
    }
}
