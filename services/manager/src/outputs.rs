//! The contents of a cluster's output Secrets, and a digest that tells when they have changed.

use anyhow::Result;
use keelson_model::{
    Digest, Secret,
    blueprint::Node,
    job::{API_PORT, Identity, host_and_port},
    names::{ClusterId, PoolId},
    rotation::KeyKind,
    spec::SshAccess,
    state::{Outputs, PART_BYTES},
};
use serde_json::{Value, json};

use crate::{
    Manager,
    blocking::blocking,
    credentials::Credentials,
    keys::ClusterKeys,
    record::{ClusterRecord, ManifestRecord},
};

impl Manager {
    pub(crate) async fn outputs(&self, cluster: &ClusterId) -> Result<Option<Outputs>> {
        let Some(record) = self.store.cluster_with_id(cluster).await? else { return Ok(None) };
        let Some((manifest, _)) = self.store.load(&record.key.manifest.to_string()).await? else { return Ok(None) };
        let credentials = self.open_credentials(Some(&manifest))?;
        blocking(|| {
            let Some(digest) = digest(&manifest, &record)? else { return Ok(None) };
            let contents = render(&record, Keys::Opened(&ClusterKeys::open(&record, &self.sealer)?, &credentials))?;
            Ok(contents.map(|(kubeconfig, metadata)| Outputs { digest, kubeconfig, metadata }))
        })
    }
}

/// Of the outputs with placeholders for their keys, and of the keys as they are sealed. `None` if there are no outputs.
pub fn digest(manifest: &ManifestRecord, record: &ClusterRecord) -> Result<Option<Digest>> {
    Ok(render(record, Keys::Placeholders)?.map(|public| Digest::of_any(&(public, &record.keys, &manifest.credentials))))
}

#[derive(Clone, Copy)]
enum Keys<'a> {
    Opened(&'a ClusterKeys, &'a Credentials),
    Placeholders,
}

impl Keys<'_> {
    fn of_managed_admin(self) -> Result<Secret> {
        match self {
            Self::Opened(keys, _) => keys.managed_admin().cloned(),
            Self::Placeholders => Ok(Secret::new("")),
        }
    }

    /// With the certificates of the cluster's authorities.
    fn of_admin(self) -> (String, Identity) {
        match self {
            Self::Opened(keys, _) => (keys.trust().kubernetes, keys.admin.identity.clone()),
            Self::Placeholders => (String::new(), Identity { certificate: String::new(), key: Secret::new("") }),
        }
    }

    fn of_pool(self, pool: &PoolId) -> Result<Value> {
        match self {
            Self::Opened(keys, _) => Ok(json!(keys.ssh_key(pool)?.private)),
            Self::Placeholders => Ok(json!(pool)),
        }
    }

    fn of_inherited(self, pool: &PoolId) -> Value {
        match self {
            Self::Opened(keys, _) => json!(keys.inherited_ssh_key(pool).ok()),
            Self::Placeholders => json!(pool),
        }
    }

    fn of_host(self, ssh: &SshAccess) -> Value {
        match self {
            Self::Opened(_, credentials) => json!(credentials.private_key(&ssh.secret_ref).ok()),
            Self::Placeholders => json!(ssh.secret_ref),
        }
    }
}

/// The kubeconfig, and the parts of the metadata.
fn render(record: &ClusterRecord, keys: Keys) -> Result<Option<(Secret, Vec<Secret>)>> {
    let ClusterRecord { blueprint, inventory, .. } = record;
    if !inventory.is_initialised() || blueprint.is_destroying() {
        return Ok(None);
    }
    if let Some((running, admin)) = inventory.managed.running().zip(inventory.managed.admin.as_ref()) {
        let key = keys.of_managed_admin()?;
        let kubeconfig = keelson_pki::Kubeconfig {
            cluster: blueprint.id.as_str(),
            server: &format!("https://{}", running.endpoint),
            server_name: None,
            ca_certificate: &running.ca_certificate,
            user: &format!("{}-admin", blueprint.id),
            client: &Identity { certificate: admin.value.certificate.clone(), key },
            namespace: None,
        };
        return Ok(Some((kubeconfig.to_yaml()?, Vec::new())));
    }
    // Until the bucket knows of the founding, a recovered record could found the cluster anew, under its first users.
    let endpoint = blueprint.kubeadm().and_then(|cluster| cluster.endpoint.as_ref());
    // The kubeconfig's group has no rights until the cluster is secured.
    let has_own_group = blueprint.kubeadm().is_some_and(|cluster| cluster.keys.of(KeyKind::Kubeconfig).in_use() > 0);
    let is_usable = record.is_founding_saved && (inventory.secured.is_some() || !has_own_group);
    let Some(endpoint) = endpoint.filter(|_| is_usable) else { return Ok(None) };
    let (ca_certificate, admin) = keys.of_admin();
    let server = format!("https://{}", host_and_port(&endpoint.host, endpoint.port.unwrap_or(API_PORT)));
    let kubeconfig = keelson_pki::kubeconfig(blueprint.id.as_str(), &server, &ca_certificate, &admin)?;
    Ok(Some((kubeconfig, metadata(record, keys)?)))
}

/// Each part is a whole document of the same form, with some of the nodes.
fn metadata(record: &ClusterRecord, keys: Keys) -> Result<Vec<Secret>> {
    let empty = json!({
        "dynamic_nodepools": {},
        "static_nodepools": {},
        "dynamic_load_balancer_nodepools": {},
        "static_load_balancer_nodepools": {},
    });
    let (mut parts, mut part, mut size) = (Vec::new(), empty.clone(), 0);
    for pool in record.blueprint.pools() {
        let (list, head) = match pool.dynamic {
            Some(_) => ("node_ips", json!({"node_ips": {}, "nodepool_private_key": keys.of_pool(&pool.id)?})),
            None => ("node_info", json!({"node_info": {}})),
        };
        let nodes =
            pool.nodes.iter().filter_map(|node| Some((node.full_name(), describe(record, &pool.id, node, keys)?)));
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

fn describe(record: &ClusterRecord, pool: &PoolId, node: &Node, keys: Keys) -> Option<Value> {
    let (address, _) = record.inventory.endpoint(node)?;
    let Some(host) = node.host() else {
        let mut entry = json!({"public_ip": address, "private_ip": node.address});
        if record.inventory.has_claudies_key_alone(node) {
            entry["node_private_key"] = keys.of_inherited(pool);
        }
        return Some(entry);
    };
    let mut entry = json!({"endpoint": address, "node_private_key": keys.of_host(&host.ssh)});
    if let Some(jump) = &host.jump {
        entry["jump_private_key"] = keys.of_host(jump);
    }
    Some(entry)
}
