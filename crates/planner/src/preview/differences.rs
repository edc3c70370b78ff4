//! Says how two things differ, in the manifest's own words.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::MaintenanceWindow;
use keelson_model::{
    Digest,
    balancer::{Balancer, BalancerSpec, Naming},
    blueprint::{Blueprint, Node, Pool},
    impact::Impact,
    job::{API_PORT, host_and_port},
    placement::Engine,
    policy::Rollout,
    spec::{ClusterSpec, PoolSpec, Role},
    url::login_in,
    work::name_some,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    change::{Action, Changes},
    existing::Existing,
};
use crate::desired::node;

pub type Fields = BTreeMap<String, Value>;

const WITHHELD: &str = "(withheld)";

/// Stands for a value that may hold a secret. It is compared, and never printed.
fn withheld(value: &impl Serialize) -> Value {
    json!({WITHHELD: Digest::of_any(value)})
}

fn is_withheld(value: &Value) -> bool {
    value.get(WITHHELD).is_some()
}

/// The object, with whatever it has at these JSON pointers withheld.
pub fn withholding(mut object: Value, pointers: &[&str]) -> Value {
    for pointer in pointers {
        object.pointer_mut(pointer).into_iter().for_each(|value| *value = withheld(value));
    }
    object
}

pub fn login(url: &str) -> Value {
    login_in(url).map_or(Value::Null, |place| withheld(&&url[place]))
}

/// In words, and not as JSON.
fn show(value: &Value) -> String {
    let joined = |parts: Vec<String>| if parts.is_empty() { "none".to_owned() } else { parts.join(" and ") };
    match value {
        Value::String(text) if !text.is_empty() => text.clone(),
        Value::Array(items) => joined(items.iter().map(show).collect()),
        Value::Object(_) if is_withheld(value) => WITHHELD.to_owned(),
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, field)| !field.is_null());
            let pairs = Vec::from_iter(given.map(|(name, field)| format!("{name} {}", show(field))));
            if pairs.is_empty() { "none".to_owned() } else { format!("({})", pairs.join(", ")) }
        }
        _ => value.to_string(),
    }
}

/// As the manifest has it.
fn upgrade(rollout: Rollout) -> Value {
    match rollout {
        Rollout::InPlace { max_unavailable } => json!({"strategy": "InPlace", "maxUnavailable": max_unavailable}),
        Rollout::Surge { max_surge, max_unavailable } => {
            json!({"strategy": "Surge", "maxSurge": max_surge, "maxUnavailable": max_unavailable})
        }
        Rollout::BlueGreen { soak } => json!({"strategy": "BlueGreen", "soak": format!("{soak:#}")}),
    }
}

pub fn between(old: Fields, new: Fields) -> Vec<String> {
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let difference = |name: &String| match [&old, &new].map(|fields| fields.get(name).filter(|value| !value.is_null()))
    {
        [Some(old), Some(new)] if old != new && is_withheld(new) => Some(format!("{name} changes")),
        [None, Some(new)] if is_withheld(new) => Some(format!("{name} is set")),
        [Some(old), Some(new)] if old != new => Some(format!("{name} changes from {} to {}", show(old), show(new))),
        [None, Some(new)] => Some(format!("{name} is set to {}", show(new))),
        [Some(_), None] => Some(format!("{name} is removed")),
        _ => None,
    };
    names.into_iter().filter_map(difference).collect()
}

fn fields(object: Value) -> Fields {
    serde_json::from_value(object).unwrap_or_default()
}

/// By the paths that a manifest has for them.
pub fn flatten(object: Value) -> Fields {
    let mut fields = Fields::new();
    for (name, value) in serde_json::from_value::<Fields>(object).unwrap_or_default() {
        if value.is_object() && !is_withheld(&value) {
            fields.extend(flatten(value).into_iter().map(|(inner, value)| (format!("{name}.{inner}"), value)));
        } else {
            fields.insert(name, value);
        }
    }
    fields
}

pub fn of_cluster(before: &Existing, spec: &ClusterSpec, after: &Blueprint) -> Vec<String> {
    let settings = |settings: &ClusterSpec, blueprint: &Blueprint| {
        let Some((own, cluster)) = settings.kubeadm().zip(blueprint.kubeadm()) else { return Fields::new() };
        let (of_nodes, policy) = (fields(cluster.node_settings.for_plan(login)), &cluster.policy);
        let maintenance = policy.maintenance();
        let mut fields = fields(json!({
            "version": cluster.version,
            "deletionProtection": settings.deletion_protection,
            "paused": settings.paused,
            "blueprint": settings.blueprint,
            "autoUpgrade": own.auto_upgrade,
            "maintenance.patching": maintenance.patching.unwrap_or(cluster.upkeep.patches_by_default),
            "maintenance.checkEvery": format!("{:#}", policy.check_every()),
            "maintenance.windows": Some(Vec::from_iter(maintenance.windows.iter().map(window)).join(" and ")).filter(|all| !all.is_empty()),
            "maintenance.timeZone": maintenance.time_zone.as_deref().unwrap_or("UTC"),
            "maintenance.holdEdits": maintenance.hold_edits,
            "repair.maxAtOnce": policy.repairs_at_once,
            "forceDrainAfter": policy.force_drain_after.map(|time| format!("{time:#}")),
            "certificateLifetime": format!("{:#}", policy.certificate_lifetime),
            "etcdSnapshots.every": format!("{:#}", policy.snapshot_every),
            "etcdSnapshots.keep": policy.snapshots_kept,
            "apiEndpoint": cluster.api_front.host.as_ref().map(|host| host_and_port(host, cluster.api_front.port.unwrap_or(API_PORT))),
            "apiNames": Some(&cluster.api_front.names).filter(|names| !names.is_empty()),
            "the API's load balancer": cluster.endpoint.as_ref().and_then(|endpoint| endpoint.balancer.as_ref()),
        }));
        fields.extend(of_nodes);
        let addons = withholding(json!(own.addons), &["/cilium/values", "/longhorn/values", "/metricsServer/values"]);
        fields.extend(flatten(json!({"addons": addons})));
        fields.extend(settings.labels.iter().map(|(key, value)| (format!("label {key}"), json!(value))));
        for (pool, range) in settings.pools().iter().filter_map(|pool| Some((pool, pool.autoscaling.as_ref()?))) {
            fields.insert(format!("the range of pool {}", pool.name), json!(format!("{}-{}", range.min, range.max)));
            let size =
                range.machine.as_ref().filter(|_| is_autoscaled(&before.spec, pool) && is_autoscaled(spec, pool));
            let size = size.map(|size| format!("{} CPUs, {} GiB and {} GPUs", size.cpus, size.memory_gib, size.gpus));
            fields.insert(format!("what the autoscaler expects of a node of pool {}", pool.name), json!(size));
        }
        let lasting = settings
            .providers
            .iter()
            .filter(|(name, _)| before.spec.providers.contains_key(*name) && spec.providers.contains_key(*name));
        for (name, provider) in lasting {
            fields.insert(format!("the Secret of provider {name}"), provider.secret_ref.to_string().into());
            let login = provider.templates.as_ref().map(|source| login(&source.url));
            fields.insert(format!("the login for the templates of provider {name}"), json!(login));
        }
        for (name, provider) in settings.providers.iter().filter(|(_, provider)| !provider.engines.is_empty()) {
            let describe = |engine: &Engine| {
                let capacity = json!({"cpuCount": engine.cpus, "memory": engine.memory_gb});
                (
                    format!("engine {} of provider {name}", engine.name),
                    json!(format!("{} {}", engine.secret_ref, show(&capacity))),
                )
            };
            fields.extend(provider.engines.iter().map(describe));
        }
        fields
    };
    let mut differences = between(settings(&before.spec, &before.blueprint), settings(spec, after));
    let restarting = name_some(restarting_pools(before, after));
    differences.extend((!restarting.is_empty()).then(|| {
        format!("so the kubelet or containerd restarts on the nodes of {restarting}, within each pool's maxUnavailable")
    }));
    differences
}

fn window(MaintenanceWindow { days, start, duration }: &MaintenanceWindow) -> String {
    let days = Vec::from_iter(days.iter().map(|day| format!("{day:?}"))).join("/");
    format!("{} at {start} for {duration}", if days.is_empty() { "every day" } else { &days })
}

/// The pools whose nodes stay, and get a configuration that needs a restart.
fn restarting_pools<'a>(before: &'a Existing, after: &'a Blueprint) -> Vec<&'a String> {
    let Some((old, new)) = before.blueprint.kubeadm().zip(after.kubeadm()) else { return Vec::new() };
    let config = |cluster, pool| node::config(cluster, &before.inventory, pool);
    let restarts = |pool: &&'a Pool| {
        let earlier = old.pools.iter().find(|earlier| earlier.id == pool.id && !earlier.nodes.is_empty());
        earlier.is_some_and(|earlier| config(old, earlier).impact_of(&config(new, pool)) == Impact::Restart)
    };
    let staying = new.pools.iter().filter(|pool| pool.role != Role::Balancer && pool.wanted_nodes().next().is_some());
    staying.filter(restarts).map(|pool| &pool.name).collect()
}

fn is_autoscaled(cluster: &ClusterSpec, pool: &PoolSpec) -> bool {
    cluster.pools().iter().any(|own| own.name == pool.name && own.autoscaling.is_some())
}

/// What makes the DNS records of a load balancer.
fn of_records(blueprint: &Blueprint, balancer: &str) -> Option<Fields> {
    let records = blueprint
        .records()
        .map(|(_, records)| records)
        .find(|records| records.balancer == balancer && !records.is_leaving)?;
    Some(fields(json!({
        "the providerType of its records": records.provider_type,
        "the templates of its records": records.templates.as_ref().map(ToString::to_string),
    })))
}

pub fn of_balancers(before: &Blueprint, spec: &ClusterSpec, after: &Blueprint, changes: &mut Changes) {
    let entries = |balancer: &BalancerSpec| -> Fields {
        let roles = balancer.roles.iter().map(|role| {
            let settings =
                role.settings.as_ref().map(|settings| format!(" with {}", show(&json!(settings)))).unwrap_or_default();
            let rule = format!(
                "{} {} to {} of {}{settings}",
                role.protocol,
                role.port,
                role.target_port,
                role.target_pools.join(" and ")
            );
            (format!("role {}", role.name), json!(rule))
        });
        let names = match &balancer.naming {
            Naming::None => json!({}),
            Naming::Given(name) => json!({"its name": name}),
            Naming::Published(dns) => json!({
                "its name": match dns.label.as_deref() {
                    None => format!("a random one in {}", dns.zone),
                    Some("@") => dns.zone.clone(),
                    Some(label) => format!("{label}.{}", dns.zone),
                },
                "dns.provider": dns.provider,
                "dns.alternativeNames": Some(&dns.alternative_names).filter(|names| !names.is_empty()),
            }),
        };
        let services = balancer.services.as_ref().map(|policy| {
            json!({
                "services.ports": Vec::from_iter(policy.ports.iter().map(ToString::to_string)).join(" and "),
                "services.maxPorts": policy.most_ports(),
                "services.requireClass": policy.require_class,
                "services.targetPools": Some(&policy.target_pools).filter(|pools| !pools.is_empty()),
            })
        });
        roles.chain(fields(names)).chain(fields(json!(services))).collect()
    };
    let object = |name: &str| format!("loadbalancer/{name}");
    let earlier = before.kubeadm().map(|cluster| &cluster.balancers);
    let wanted = spec.kubeadm().filter(|_| !after.is_destroying()).map(|spec| &spec.balancers);
    for (name, new) in wanted.into_iter().flatten() {
        match earlier.and_then(|earlier| earlier.get(name)) {
            Some(old) => {
                let mut differences = between(entries(&old.spec), entries(new));
                let makers = of_records(before, name).zip(of_records(after, name));
                differences.extend(makers.into_iter().flat_map(|(old, new)| between(old, new)));
                differences.extend(lost_ports(old, after.kubeadm().and_then(|cluster| cluster.balancers.get(name))));
                changes.update(object(name), None, differences)
            }
            None => changes.add(Action::Create, object(name), None, between(Fields::new(), entries(new)).join(", ")),
        }
    }
    let is_dropped = |name: &&String| wanted.is_none_or(|wanted| !wanted.contains_key(*name));
    for name in earlier.into_iter().flat_map(BTreeMap::keys).filter(is_dropped) {
        changes.add(Action::Destroy, object(name), None, "the manifest no longer has it".to_owned());
    }
}

/// The ports that the new manifest takes from Services.
fn lost_ports(old: &Balancer, new: Option<&Balancer>) -> Option<String> {
    let new = new.filter(|new| new.spec != old.spec)?;
    let lost = old.grants.iter().flat_map(|(name, grant)| {
        let kept = new.grants.get(name);
        let lost =
            grant.service.ports.iter().filter(move |(port, _)| kept.is_none_or(|own| !own.service.has_port(*port)));
        lost.map(move |(port, _)| format!("{port} of Service {name}"))
    });
    Some(name_some(lost)).filter(|lost| !lost.is_empty()).map(|lost| format!("so it stops serving {lost}"))
}

pub fn of_machines(old: &Pool, new: &Pool) -> Vec<String> {
    let machine = |pool: &Pool| {
        fields(pool.template().map_or(json!({"kind": "static"}), |template| {
            json!({
                "kind": "dynamic",
                "providerSpec.name": template.provider,
                "providerType": template.provider_type,
                "providerSpec.region": template.region,
                "providerSpec.zone": template.zone,
                "providerSpec.externalNetworkName": template.external_network,
                "providerSpec.runtime": template.runtime,
                "providerSpec.network": template.network,
                "providerSpec.subnet": template.subnet,
                "instanceIdentity": template.identity,
                "osDiskSize": template.os_disk_gb,
                "serverType": template.server_type,
                "image": template.image,
                "storageDiskSize": template.storage_disk_gb,
                "machineSpec": template.machine_spec,
                "spot": template.spot,
                "templates": template.templates.as_ref().map(ToString::to_string),
                "nodeProfile": pool.profile,
                "version": Some(&pool.version).filter(|_| pool.balancer.is_none()),
            })
        }))
    };
    between(machine(old), machine(new))
}

pub fn of_pool(old: &Pool, new: &Pool) -> Vec<String> {
    let entries = |pool: &Pool| -> Fields {
        let commands =
            Some(&pool.bootstrap.pre_bootstrap_commands).filter(|commands| !commands.is_empty()).map(withheld);
        let setup = fields(
            json!({"preBootstrapCommands": commands, "hooks": pool.bootstrap.hooks, "version": pool.version, "patching": pool.bootstrap.patching}),
        );
        let metadata = pool.node_metadata();
        let labels = metadata.labels.iter().map(|(key, value)| (format!("label {key}"), json!(value)));
        let annotations = metadata.annotations.iter().map(|(key, value)| (format!("annotation {key}"), json!(value)));
        let taints = metadata.taints.iter().map(|taint| {
            (format!("taint {}:{}", taint.key, taint.effect), json!(taint.value.as_deref().unwrap_or_default()))
        });
        let tags = pool.template().into_iter().flat_map(|template| &template.tags);
        let tags = tags.map(|(key, value)| (format!("tag {key}"), json!(value)));
        let price = pool.template().map(|template| ("maxHourlyPrice".to_owned(), json!(template.max_hourly_price)));
        let tuning = flatten(
            json!({"upgrade": upgrade(pool.rollout), "kubelet": pool.bootstrap.kubelet, "sysctls": pool.bootstrap.sysctls}),
        );
        labels.chain(annotations).chain(taints).chain(tags).chain(price).chain(setup).chain(tuning).collect()
    };
    between(entries(old), entries(new))
}

pub fn of_node(old: &Node, new: &Node) -> Vec<String> {
    let login = |node: &Node| {
        fields(json!(node.host().map(|host| json!({
            "sshPort": host.ssh.ssh_port,
            "username": host.ssh.username,
            "secretRef": host.ssh.secret_ref.to_string(),
            "hostKey": host.ssh.host_key,
            "jumpHost": host.jump.as_ref().map(|jump| format!("{}@{}:{}", jump.username, jump.endpoint, jump.ssh_port)),
            "jumpHost.secretRef": host.jump.as_ref().map(|jump| jump.secret_ref.to_string()),
            "jumpHost.hostKey": host.jump.as_ref().and_then(|jump| jump.host_key.as_ref()),
            "behindNat": host.behind_nat,
            "site": host.site,
        }))))
    };
    let mut differences = between(login(old), login(new));
    differences
        .extend((!old.is_wanted() && new.is_wanted()).then(|| "it was retiring and is kept after all".to_owned()));
    differences
}
