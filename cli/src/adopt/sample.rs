//! A surveyed cluster of two control nodes and a worker, for tests.

use std::{collections::BTreeMap, net::Ipv4Addr};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use keelson_manifest::{Component, Ranges};
use keelson_model::Secret;
use serde_json::json;

use super::{
    kubeadm_flags,
    survey::{Door, HostSurvey, Member, Survey, pki_path},
};

pub fn survey() -> Survey {
    let authorities = keelson_pki::authorities(Timestamp::now()).unwrap();
    let pki = BTreeMap::from(authorities.files().map(|(path, text)| (pki_path(path), Secret::new(text))));
    let networking =
        json!({"podSubnet": "10.244.0.0/16", "serviceSubnet": "10.96.0.0/12", "dnsDomain": "cluster.local"});
    Survey {
        strangers: Vec::new(),
        kubeadm: json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "controlPlaneEndpoint": "api.example.com:8443", "networking": networking}),
        kubelet: json!({"cgroupDriver": "systemd"}),
        has_administrators: true,
        daemon_sets: vec!["kube-system/kube-proxy".into(), "calico-system/calico-node".into()],
        nodes: [("alpha.lab", 1, Some(&pki)), ("beta.lab", 2, Some(&pki)), ("mule", 3, None)]
            .map(|(name, number, pki)| member(name, [192, 0, 2, number].into(), pki))
            .into(),
    }
}

pub fn member(name: &str, address: Ipv4Addr, pki: Option<&BTreeMap<String, Secret>>) -> Member {
    let (number, is_control) = (address.octets()[3], pki.is_some());
    let taints = is_control.then(|| json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]));
    let status = json!({
        "capacity": {"pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
        "nodeInfo": {"kubeletVersion": "v1.34.3", "containerRuntimeVersion": "containerd://1.7.24"},
    });
    let object = json!({"metadata": {"name": name}, "spec": {"providerID": format!("metal://{number}"), "taints": taints}, "status": status});
    let pods = Component::ALL.into_iter().filter(|_| is_control).map(|one| (one.program(), pod(one, address)));
    let api_names = [name, &address.to_string(), "10.96.0.1", "kubernetes", "api.example.com", "Old.Example.com"];
    let host = HostSurvey {
        system: "debian".into(),
        release: "13".into(),
        has_openssl: true,
        is_kubelet_packaged: true,
        kubelet: json!({"cgroupDriver": "systemd"}),
        subnets: vec![format!("{address}/24").parse().unwrap()],
        api_names: api_names.into_iter().filter(|_| is_control).map(str::to_owned).collect(),
        files: pki.cloned().unwrap_or_default(),
        ..HostSurvey::default()
    };
    Member {
        name: name.to_owned(),
        object: serde_json::from_value(object).unwrap(),
        is_control,
        address: Some(address),
        pods: pods.collect(),
        door: Door {
            endpoint: address.to_string(),
            port: 22,
            other_port: None,
            username: "root".into(),
            key: Secret::new("the SSH key"),
            host_key: None,
        },
        host: Ok(host),
    }
}

/// With the host's /srv/settings at /settings, for the API server.
fn pod(component: Component, address: Ipv4Addr) -> Pod {
    let flags = kubeadm_flags::of(component, address, Ranges::default()).into_iter();
    let flags = flags.map(|(name, value)| format!("--{name}={}", value.unwrap_or_else(|| "any".into())));
    let tag = if component == Component::Etcd { "3.6.5-0" } else { "v1.34.3" };
    let mounts = (component == Component::ApiServer).then(|| json!([{"name": "settings", "mountPath": "/settings"}]));
    let container = json!({
        "name": component.program(),
        "image": format!("registry.k8s.io/{}:{tag}", component.program()),
        "command": Vec::from_iter([component.program().to_owned()].into_iter().chain(flags)),
        "volumeMounts": mounts,
    });
    let spec =
        json!({"containers": [container], "volumes": [{"name": "settings", "hostPath": {"path": "/srv/settings"}}]});
    serde_json::from_value(json!({"spec": spec, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
        .unwrap()
}

impl Member {
    /// In the place of any flag of that name.
    pub fn give_flag(&mut self, program: &str, flag: &str) {
        let Some(pod) = self.pods.get_mut(program) else { return };
        let command = pod.spec.as_mut().unwrap().containers[0].command.as_mut().unwrap();
        command.retain(|word| word.split('=').next() != flag.split('=').next());
        command.push(flag.to_owned());
    }

    pub fn host(&mut self) -> &mut HostSurvey {
        self.host.as_mut().unwrap()
    }
}

impl Survey {
    pub fn give_flag(&mut self, program: &str, flag: &str) {
        self.nodes.iter_mut().for_each(|node| node.give_flag(program, flag));
    }

    /// A file in /settings, and a flag of the API server that names it.
    pub fn give_file(&mut self, flag: &str, text: &str) {
        self.give_flag("kube-apiserver", &format!("--{flag}=/settings/{flag}"));
        for node in &mut self.nodes {
            node.host().files.insert(format!("/srv/settings/{flag}"), Secret::new(text));
        }
    }
}
