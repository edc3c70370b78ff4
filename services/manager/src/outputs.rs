//! What the operator is told of a cluster, with the contents of its output Secrets.

use anyhow::Result;
use jiff::Timestamp;
use keelson_model::{
    Secret,
    blueprint::Node,
    job::{API_PORT, Identity, host_and_port},
    spec::SshAccess,
    state::{ClusterState, Outputs, PART_BYTES},
};
use serde_json::{Value, json};

use crate::{credentials::Credentials, keys::ClusterKeys, record::ClusterRecord, seal::Sealer};

pub fn state(
    record: ClusterRecord,
    sealer: &Sealer,
    credentials: &Credentials,
    now: Timestamp,
) -> Result<ClusterState> {
    Ok(ClusterState {
        outputs: outputs(&record, sealer, credentials)?,
        tasks: record.tasks.iter().map(|task| task.state(now)).collect(),
        spec: record.intent.spec,
        blueprint: record.blueprint,
        inventory: record.inventory,
        ready: record.ready,
        waits: record.waits,
        history: record.history,
        timeline: record.timeline,
        events: record.events,
    })
}

fn outputs(record: &ClusterRecord, sealer: &Sealer, credentials: &Credentials) -> Result<Option<Outputs>> {
    let ClusterRecord { blueprint, inventory, .. } = record;
    if !inventory.initialised || blueprint.destroying {
        return Ok(None);
    }
    if let Some((running, admin)) = inventory.managed.running().zip(inventory.managed.admin.as_ref()) {
        let key = ClusterKeys::open(record, sealer)?.managed_admin()?.clone();
        let kubeconfig = keelson_pki::Kubeconfig {
            cluster: blueprint.id.as_str(),
            server: &format!("https://{}", running.endpoint),
            server_name: None,
            ca_certificate: &running.ca_certificate,
            user: &format!("{}-admin", blueprint.id),
            client: &Identity { certificate: admin.value.certificate.clone(), key },
            namespace: None,
        };
        return Ok(Some(Outputs { kubeconfig: kubeconfig.to_yaml()?, metadata: Vec::new() }));
    }
    let Some(endpoint) = &blueprint.endpoint else { return Ok(None) };
    let keys = ClusterKeys::open(record, sealer)?;
    let server = format!("https://{}", host_and_port(&endpoint.host, API_PORT));
    Ok(Some(Outputs {
        kubeconfig: keelson_pki::kubeconfig(
            blueprint.id.as_str(),
            &server,
            &keys.authorities.kubernetes.certificate,
            &keys.admin.identity,
        )?,
        metadata: metadata(record, &keys, credentials)?,
    }))
}

/// Each part is a whole document of the same form, with some of the nodes.
fn metadata(record: &ClusterRecord, keys: &ClusterKeys, credentials: &Credentials) -> Result<Vec<Secret>> {
    let empty = json!({
        "dynamic_nodepools": {},
        "static_nodepools": {},
        "dynamic_load_balancer_nodepools": {},
        "static_load_balancer_nodepools": {},
    });
    let (mut parts, mut part, mut size) = (Vec::new(), empty.clone(), 0);
    for pool in &record.blueprint.pools {
        let (list, head) = match pool.dynamic {
            Some(_) => ("node_ips", json!({"node_ips": {}, "nodepool_private_key": keys.ssh_key(&pool.id)?.private})),
            None => ("node_info", json!({"node_info": {}})),
        };
        let nodes = pool.nodes.iter().filter_map(|node| Some((node.full_name(), describe(record, node, credentials)?)));
        // A pool is listed even with no node.
        for node in [None].into_iter().chain(nodes.map(Some)) {
            let length = node
                .as_ref()
                .map_or_else(|| json!((pool.metadata_path(), &head)), |node| json!(node))
                .to_string()
                .len();
            if size + length > PART_BYTES {
                parts.push(std::mem::replace(&mut part, empty.clone()));
                size = 0;
            }
            size += length;
            let entry = pool.metadata_path().into_iter().fold(&mut part, |parent, key| &mut parent[key]);
            if entry.is_null() {
                entry.clone_from(&head);
            }
            node.into_iter().for_each(|(name, node)| entry[list][name] = node);
        }
    }
    Ok(parts.iter().chain([&part]).map(|part| Secret::new(part.to_string())).collect())
}

fn describe(record: &ClusterRecord, node: &Node, credentials: &Credentials) -> Option<Value> {
    let (address, _) = record.inventory.endpoint(node)?;
    let Some(host) = node.host() else { return Some(json!({"public_ip": address, "private_ip": node.address})) };
    let key = |ssh: &SshAccess| json!(credentials.private_key(&ssh.secret_ref).ok());
    let mut entry = json!({"endpoint": address, "node_private_key": key(&host.ssh)});
    if let Some(jump) = &host.jump {
        entry["jump_private_key"] = key(jump);
    }
    Some(entry)
}
