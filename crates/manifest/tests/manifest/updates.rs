use keelson_manifest::{Spec, check_update};
use serde_json::{Value, json};

use crate::sample::{assert_problems, cluster, host, valid};

#[track_caller]
fn update(old: Value, new: Value, expected: &[(&str, &str)]) {
    assert_problems(&check_update(&valid(old), &valid(new)), expected);
}

#[test]
fn machine_fields_sizes_and_the_case_of_a_name_may_change() {
    update(
        json!({"shop.deletionProtection": true}),
        json!({"control.image": "ami-2", "compute.count": 9, "shop.name": "shop", "rack.nodes": [host("192.0.2.9")]}),
        &[],
    );
}

#[test]
fn the_network_is_fixed() {
    update(json!({}), json!({"shop.network": "192.168.3.0/24"}), &[("shop.network", "restore 192.168.2.0/24")]);
}

#[test]
fn the_ranges_of_pods_and_services_are_fixed() {
    update(json!({}), json!({"shop.podCidr": "10.244.0.0/16", "shop.maxPodsPerNode": 250}), &[]);
    update(json!({}), json!({"shop.serviceCidr": "10.96.0.0/16"}), &[("shop.serviceCidr", "set it to 10.96.0.0/12")]);
    update(json!({}), json!({"shop.maxPodsPerNode": 251}), &[("shop.maxPodsPerNode", "takes a /23")]);
}

#[test]
fn the_cni_is_fixed_even_when_only_its_default_changes() {
    update(json!({}), json!({"shop.cni": "cilium"}), &[]);
    update(json!({}), json!({"compute.providerSpec.name": "local"}), &[("shop.cni", "set cni: cilium")]);
}

#[test]
fn the_minor_goes_up_one_at_a_time() {
    update(json!({}), json!({"shop.version": "1.36.0"}), &[("shop.version", "go to 1.35 first")]);
    update(json!({}), json!({"shop.version": "1.33.0"}), &[("shop.version", "earlier minor")]);
    update(json!({}), json!({"shop.version": "1.34.0"}), &[]);
    update(json!({}), json!({"shop.version": "1.35.0"}), &[]);
}

#[test]
fn a_protected_cluster_cannot_be_dropped_or_renamed() {
    let with = |name, protected| json!({"kubernetes.clusters[1]": cluster(name, "control"), "kubernetes.clusters[1].deletionProtection": protected});
    let expected = [("kubernetes.clusters", "db: dropping or renaming")];
    update(with("db", true), json!({}), &expected);
    update(with("db", true), with("db2", true), &expected);
    update(with("db", false), json!({}), &[]);
    assert_problems(&check_update(&valid(with("db", true)), &Spec::default()), &expected);
}

#[test]
fn a_static_pool_changes_places_in_two_steps() {
    let unused = json!({"shop.pools.compute": ["compute"]});
    let control = json!({"shop.pools": {"control": ["control", "rack"], "compute": ["compute"]}});
    update(json!({}), control.clone(), &[("rack.name", "cannot become control nodes of cluster shop")]);
    update(
        json!({}),
        json!({"shop.name": "store", "front.targetedK8s": "store"}),
        &[("rack.name", "of cluster store")],
    );
    update(json!({}), unused.clone(), &[]);
    update(unused, control, &[]);
}

#[test]
fn a_static_host_changes_pools_in_two_steps() {
    update(
        json!({}),
        json!({"rack.nodes": [host("192.0.2.1")], "nodePools.static[1]": {"name": "shelf", "nodes": [host("HOST-B.example.com")]}, "shop.pools.compute[2]": "shelf"}),
        &[("nodePools.static[1].nodes[0].endpoint", "in pool rack")],
    );
}

#[test]
fn the_profile_of_a_static_pool_in_use_is_fixed() {
    update(json!({}), json!({"rack.nodeProfile": "machine"}), &[]);
    update(json!({}), json!({"rack.nodeProfile": "container"}), &[("rack.nodeProfile", "cannot change")]);
}

/// Every pool moves to a provider `name`, with the Secret `secret`, which the list gets at `index`.
fn moved(index: usize, name: &str, secret: &str) -> Value {
    let provider = json!({"name": name, "providerType": "aws", "secretRef": {"name": secret, "namespace": "team"}});
    let mut edits = json!({format!("providers[{index}]"): provider, "front.dns.provider": name});
    for pool in ["control", "compute", "edge"] {
        edits[format!("{pool}.providerSpec.name")] = json!(name);
    }
    edits
}

#[test]
fn a_provider_cannot_be_renamed_under_its_nodes() {
    let refusal = "renaming provider cloud would replace every node";
    let all = ["control.providerSpec.name", "compute.providerSpec.name", "edge.providerSpec.name"]
        .map(|path| (path, refusal));
    update(json!({}), moved(1, "amazon", "aws"), &all);
    update(json!({}), moved(1, "amazon", "amazon"), &all);
    update(json!({}), moved(2, "amazon", "aws"), &all);
    update(json!({}), moved(2, "second", "second"), &[]);

    let mut replaced = moved(1, "amazon", "aws");
    (replaced["control.image"], replaced["compute.providerSpec.region"]) = (json!("ami-2"), json!("eu-west-1"));
    update(json!({}), replaced, &all[2..]);
    update(json!({"compute.count": 0}), moved(1, "amazon", "aws"), &[all[0], all[2]]);
    update(json!({}), json!({"providers[0].name": "unused"}), &[]);
}

#[test]
fn the_region_of_a_pool_on_docker_keeps_its_name() {
    let at =
        |region, image| json!({"compute.providerSpec": {"name": "local", "region": region}, "compute.image": image});
    update(at("here", "a"), at("there", "a"), &[("compute.providerSpec.region", "restore here")]);
    update(at("here", "a"), at("there", "b"), &[]);
}

#[test]
fn a_file_that_is_cut_off_at_any_line_drops_no_pool_of_a_cluster_that_stays() {
    let file = "
providers: [{name: cloud, providerType: hetzner, secretRef: {name: cloud, namespace: team}}]
nodePools:
  dynamic:
    - {name: control, providerSpec: {name: cloud, region: fsn1}, serverType: small, image: debian, count: 1}
    - {name: compute, providerSpec: {name: cloud, region: fsn1}, serverType: small, image: debian, count: 1}
    - {name: edge, providerSpec: {name: cloud, region: fsn1}, serverType: small, image: debian, count: 1}
kubernetes:
  clusters:
    - name: prod
      version: 1.34.3
      network: 192.168.2.0/24
      pools:
        control: [control]
        compute:
          - compute
loadBalancers:
  roles: [{name: api, protocol: tcp, port: 6443, targetPort: 6443, targetPools: [control]}]
  clusters:
    - name: front
      roles: [api]
      targetedK8s: prod
      pools: [edge]";
    let read = |text: &str| serde_saphyr::from_str::<Value>(text).unwrap();
    let in_force = keelson_manifest::check(&read(file)).spec.unwrap();
    let admitted = |text: &str| keelson_manifest::check_after(Some(&in_force), &read(text)).spec;
    for (end, _) in file.match_indices('\n').skip(1) {
        // Dropping the whole cluster needs a consent.
        assert!(admitted(&file[..end]).is_none_or(|spec| spec.kubernetes.clusters.is_empty()), "{}", &file[..end]);
    }
    let (head, _) = file.split_once("        compute:").unwrap();
    assert!(admitted(&format!("{head}        compute: []\nloadBalancers: {{}}")).is_some());
}
