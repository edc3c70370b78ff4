//! Judges one cluster of Claudie's with its load balancers, and writes into the manifest what keeps them as they are.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::{Cluster, LoadBalancer, ProviderType, Spec, api_endpoint, host_identity};
use keelson_model::{names::ClusterId, work::name_some};
use serde_json::{Value, json};

use super::{machines, metadata::Listed};
use crate::adopt::{
    findings::Findings,
    inspection::{Builder, Place, Secrets, keep_control_plane},
    nodes::{fault_of_system, ssh_fault},
    survey::{Door, HostSurvey, Member, Survey},
};

const FINISH: &str = "let Claudie run until the cluster matches its manifest";

pub struct Found {
    pub id: String,
    pub listed: Vec<Listed>,
    pub survey: Survey,
    /// The nodes of its load balancers, by name.
    pub balancers: BTreeMap<String, Balancer>,
}

pub struct Balancer {
    pub door: Door,
    pub host: Result<HostSurvey, String>,
}

impl Found {
    fn member(&self, node: &Listed) -> Option<&Member> {
        self.survey.nodes.iter().find(|member| member.name == node.name)
    }

    /// As the host has answered at it.
    pub fn door(&self, node: &Listed) -> Option<&Door> {
        self.balancers.get(&node.name).map(|balancer| &balancer.door).or_else(|| Some(&self.member(node)?.door))
    }

    fn host(&self, node: &Listed) -> Option<&HostSurvey> {
        let host = self.balancers.get(&node.name).map(|balancer| &balancer.host);
        host.or_else(|| Some(&self.member(node)?.host))?.as_ref().ok()
    }

    pub fn is_control(&self, node: &Listed) -> bool {
        self.member(node).is_some_and(|member| member.is_control)
    }

    fn has_daemon_set(&self, name: &str) -> bool {
        self.survey.daemon_sets.iter().any(|own| own == name)
    }
}

pub struct Judged<'a> {
    pub spec: &'a Spec,
    /// Of the cluster in the manifest.
    pub index: usize,
    pub found: &'a Found,
    pub states: &'a BTreeMap<String, Value>,
    pub place: Place<'a>,
}

impl Judged<'_> {
    fn cluster(&self) -> &Cluster {
        &self.spec.kubernetes.clusters[self.index]
    }

    /// With their positions in the manifest.
    fn balancers(&self) -> impl Iterator<Item = (usize, &LoadBalancer)> {
        let all = self.spec.load_balancers.clusters.iter().enumerate();
        all.filter(|(_, balancer)| balancer.targeted_k8s.eq_ignore_ascii_case(&self.cluster().name))
    }

    /// `manifest` is the spec. Returns the Secrets that the cluster then names.
    pub fn write(&self, manifest: &mut Value, findings: &mut Findings) -> Secrets {
        let found = self.found;
        self.check_pools(findings);
        self.check_hosts(findings);
        let endpoint =
            found.survey.kubeadm["controlPlaneEndpoint"].as_str().and_then(api_endpoint).map(|(host, _)| host);
        self.name_balancers(manifest, endpoint.as_deref(), findings);
        let addresses = self.name_static_nodes(manifest);

        let cluster = &mut manifest["kubernetes"]["clusters"][self.index];
        let has_cilium = found.has_daemon_set("kube-system/cilium") && !found.has_daemon_set("kube-system/kube-proxy");
        let has_longhorn = found.has_daemon_set("longhorn-system/longhorn-manager");
        cluster["cni"] = json!(if has_cilium { "cilium" } else { "external" });
        cluster["storage"] = json!(if has_longhorn { "longhorn" } else { "none" });
        let left_alone = |is_there: bool| is_there.then(|| json!({"enabled": false}));
        cluster["addons"] = json!({"cilium": left_alone(has_cilium), "longhorn": left_alone(has_longhorn)});
        cluster["mtu"] = json!(found.listed.iter().filter_map(|node| Some(found.host(node)?.mesh?.1)).min());
        self.keep_proxy(cluster, findings);
        // A control node's address is in no other node's certificate, unless `apiNames` has it.
        let shared = endpoint.filter(|host| found.survey.nodes.iter().all(|node| node.door.endpoint != *host));
        let mut secrets =
            keep_control_plane(&found.survey, Builder::Claudie, self.place, shared.as_deref(), cluster, findings);
        let keys = secrets.entry(self.place.secret("keys")).or_default();
        cluster["adopt"]["pools"] = json!(machines::adopt(self.spec, found, self.states, keys, findings));
        cluster["adopt"]["addresses"] = json!(addresses);
        self.describe(findings);
        secrets
    }

    /// Claudie's list of what bypasses the proxy has each node, and would lack the new ones. Keelson's has the ranges.
    fn keep_proxy(&self, cluster: &mut Value, findings: &mut Findings) {
        let pods = self.found.survey.nodes.iter().flat_map(|node| node.pods.values()).flat_map(|pod| &pod.spec);
        let mut variables = pods.flat_map(|pod| &pod.containers).flat_map(|one| one.env.iter().flatten());
        let url = variables.find_map(|one| one.value.as_ref().filter(|_| one.name.eq_ignore_ascii_case("https_proxy")));
        if let Some(url) = url.filter(|url| !url.is_empty() && self.spec.proxy_endpoint(self.cluster()).is_none()) {
            (cluster["installationProxy"]["mode"], cluster["installationProxy"]["endpoint"]) =
                (json!("on"), json!(url));
            findings
                .kept
                .push("the HTTP proxy that the hosts use, now in installationProxy. New nodes use it too".into());
        }
    }

    /// The manifest, the metadata and the Nodes must all agree, or Claudie is in the middle of a change.
    fn check_pools(&self, findings: &mut Findings) {
        let (found, pools) = (self.found, &self.cluster().pools);
        if !found.survey.strangers.is_empty() {
            let cause = format!("Claudie's metadata lacks the Nodes {}", name_some(&found.survey.strangers));
            findings.refuse(cause, &format!("delete them, or {FINISH}"));
        }
        let unregistered =
            name_some(found.listed.iter().filter(|node| found.door(node).is_none()).map(|node| &node.name));
        if !unregistered.is_empty() {
            return findings.refuse(format!("Kubernetes has no Node for {unregistered}"), FINISH);
        }
        let mut present = BTreeMap::<_, Vec<&Listed>>::new();
        for node in &found.listed {
            present.entry((&*node.pool, found.is_control(node), node.balancer.clone())).or_default().push(node);
        }
        let of_balancers = self.balancers().flat_map(|(_, balancer)| {
            balancer.pools.iter().map(|pool| (&**pool, false, Some(balancer.name.to_lowercase())))
        });
        let own = pools
            .control
            .iter()
            .map(|pool| (&**pool, true, None))
            .chain(pools.compute.iter().map(|pool| (&**pool, false, None)));
        for wanted in own.chain(of_balancers) {
            let nodes = present.remove(&wanted).unwrap_or_default();
            if !self.is_complete(wanted.0, &nodes) {
                let remedy = format!("{FINISH}, in which only a compute pool may have more nodes than its `min`");
                findings.refuse(format!("pool {} has other nodes than the manifest says", wanted.0), &remedy);
            }
        }
        for (pool, ..) in present.into_keys() {
            findings.refuse(format!("pool {pool} has nodes that the manifest does not ask for"), FINISH);
        }
    }

    fn is_complete(&self, pool: &str, nodes: &[&Listed]) -> bool {
        let ids = BTreeSet::from_iter(nodes.iter().map(|node| node.machine.as_ref().map(|machine| &machine.pool_id)));
        let Some(dynamic) = self.spec.dynamic_pool(pool) else {
            let given = self.spec.static_pool(pool).into_iter().flat_map(|pool| &pool.nodes);
            let hosts = BTreeSet::from_iter(nodes.iter().map(|node| host_identity(&node.door.endpoint)));
            return ids.iter().all(Option::is_none)
                && hosts == given.map(|node| host_identity(&node.endpoint)).collect();
        };
        // Keelson sizes only compute pools by demand, and would shrink any other to its least size.
        let range = dynamic
            .autoscaling()
            .filter(|_| nodes.iter().all(|node| node.balancer.is_none() && !self.found.is_control(node)));
        let most = range.and_then(|range| range.max.try_into().ok()).unwrap_or(dynamic.initial_size());
        ids.len() <= 1 && !ids.contains(&None) && (dynamic.initial_size()..=most).contains(&nodes.len())
    }

    fn check_hosts(&self, findings: &mut Findings) {
        let found = self.found;
        for (name, Balancer { host, .. }) in &found.balancers {
            let fault = host.as_ref().map_or_else(|error| Some(ssh_fault(error, Builder::Claudie)), fault_of_system);
            fault.into_iter().for_each(|(cause, remedy)| findings.refuse(format!("{name}: {cause}"), remedy));
        }
        for (node, host) in found.listed.iter().filter_map(|node| Some((node, found.host(node)?))) {
            let own = host.mesh.map(|(address, _)| address);
            let mut others = found
                .member(node)
                .map(|member| member.address)
                .into_iter()
                .chain(node.machine.as_ref().map(|machine| Some(machine.address)));
            if own.is_none() || others.any(|other| other != own) {
                findings.refuse(format!("{}: its wg0 lacks the address that Claudie knows it by", node.name), FINISH);
            } else if !host.has_mesh_keys {
                let cause = format!("{}: /etc/wireguard lacks the key that its wg0 uses", node.name);
                findings.refuse(cause, "write it into privatekey and publickey there");
            }
        }
    }

    /// The records stay Claudie's work, so the manifest gives the name and no provider for it.
    fn name_balancers(&self, manifest: &mut Value, endpoint: Option<&str>, findings: &mut Findings) {
        for (position, balancer) in self.balancers() {
            let Some(dns) = &balancer.dns else { continue };
            let mut roles = self.spec.load_balancers.roles.iter().filter(|role| balancer.roles.contains(&role.name));
            let of_api = endpoint.filter(|_| roles.any(|role| role.is_api())).map(str::to_owned);
            // A zone on Google Cloud is not named by its domain.
            let has_domain =
                self.spec.provider(&dns.provider).is_some_and(|own| own.provider_type != ProviderType::Gcp);
            let given = dns.hostname.as_ref().filter(|label| has_domain && !label.is_empty());
            let name = of_api
                .or_else(|| self.published_name(balancer))
                .or(given.map(|label| format!("{label}.{}", dns.dns_zone)));
            findings.unmanaged.push(format!(
                "the DNS records of load balancer {}, {}. Change them when one of its nodes comes or goes",
                balancer.name,
                name.as_deref().unwrap_or("whose name is not known")
            ));
            let entry = &mut manifest["loadBalancers"]["clusters"][position];
            (entry["dns"], entry["hostname"]) = (Value::Null, json!(name));
        }
    }

    fn published_name(&self, balancer: &LoadBalancer) -> Option<String> {
        self.states.iter().find_map(|(key, state)| {
            let id = ClusterId::from(key.strip_suffix("-dns")?);
            let mut outputs = state["outputs"]
                .as_object()
                .filter(|_| id.name_and_hash().0.eq_ignore_ascii_case(&balancer.name))?
                .values();
            outputs.find_map(|output| Some(output["value"][format!("{id}-endpoint")].as_str()?.to_owned()))
        })
    }

    /// Returns their addresses on the mesh.
    fn name_static_nodes(&self, manifest: &mut Value) -> BTreeMap<&str, String> {
        let (found, mut addresses) = (self.found, BTreeMap::new());
        for node in found.listed.iter().filter(|node| node.machine.is_none()) {
            let Some((door, host)) = found.door(node).zip(found.host(node)) else { continue };
            let pools = manifest.pointer_mut("/nodePools/static").and_then(Value::as_array_mut).into_iter().flatten();
            for pool in pools.filter(|pool| pool["name"] == *node.pool) {
                if host.is_container {
                    pool["nodeProfile"] = json!("container");
                }
                let is_it = |entry: &&mut Value| {
                    entry["endpoint"].as_str().and_then(host_identity) == host_identity(&door.endpoint)
                };
                for entry in pool["nodes"].as_array_mut().into_iter().flatten().filter(is_it) {
                    let id = found.member(node).and_then(|member| member.object.spec.as_ref()?.provider_id.as_ref());
                    (entry["name"], entry["providerId"], entry["hostKey"]) =
                        (json!(node.name), json!(id), json!(door.host_key));
                }
            }
            addresses.extend(host.mesh.map(|(address, _)| (&*node.name, address.to_string())));
        }
        addresses
    }

    fn describe(&self, findings: &mut Findings) {
        let (cluster, id) = (self.cluster(), &self.found.id);
        findings
            .kept
            .push("the mesh's keys, addresses and MTU, the pools' ids, and the machines with their names".into());
        let is_autoscaled =
            |pool: &&String| self.spec.dynamic_pool(pool).is_some_and(|pool| pool.autoscaling().is_some());
        let autoscaled = name_some(cluster.pools.compute.iter().filter(is_autoscaled));
        let mut roles = self.spec.load_balancers.roles.iter().filter(|role| role.is_api());
        let has_api_balancer = roles.any(|role| self.balancers().any(|(_, one)| one.roles.contains(&role.name)));
        let lines = [
            Some(format!("the cluster gets another id than {id}, and so do its output Secrets")),
            Some("at the commit, Cilium's pods are rolled to reach the API through their nodes, and kubelet-csr-approver is deleted".into()),
            Some("after the commit, the kubelet's port and NodePorts are closed to other networks; see exposeNodePorts".into()),
            self.balancers().next().map(|_| {
                "at the commit, HAProxy replaces Envoy on one load balancer node at a time, which ends its connections".into()
            }),
            (!autoscaled.is_empty()).then(|| {
                format!("after the commit, Keelson's autoscaler may drain and destroy nodes of {autoscaled}. Raise `min` to keep them")
            }),
            (!has_api_balancer).then(|| {
                "the old kubeconfig names one control node. Hand out Keelson's before that node goes".into()
            }),
        ];
        findings.changed.extend(lines.into_iter().flatten());
        if self.found.listed.iter().any(|node| node.machine.is_some()) {
            findings
                .unmanaged
                .push("the cloud's firewalls of Claudie's machines. New ports reach only new machines".into());
        }
    }
}
