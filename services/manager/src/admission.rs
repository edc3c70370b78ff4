//! Decides whether a submitted spec replaces the one in force.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::{Adopt, FieldPath, KubernetesVersion, Problem, ProviderType, Spec};
use keelson_model::{
    names::{ClusterKey, ManifestKey},
    running::as_running,
    spec::{ClusterSpec, StaticHost},
};

use crate::{credentials::Credentials, inheritance::Inheritance, record::ClusterRecord};

/// What the installation's settings allow.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub docker_provider: bool,
    pub prereleases: bool,
}

pub struct Admission {
    pub spec: Option<Spec>,
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}

/// The webhook can be absent or bypassed, so the manager runs the same validator again.
pub fn admit(
    submitted: &serde_json::Value,
    in_force: Option<&Spec>,
    clusters: &[ClusterRecord],
    policy: Policy,
    credentials: &Credentials,
) -> Admission {
    let checked = keelson_manifest::check_after(in_force, submitted);
    let mut problems = checked.problems;
    let mut refusals = Vec::new();
    if let Some(spec) = &checked.spec {
        let running = |name: &str| {
            let cluster = clusters.iter().find(|cluster| cluster.key.name == name)?;
            Some((&cluster.blueprint, &cluster.inventory))
        };
        problems.extend(
            in_force.into_iter().flat_map(|old| keelson_manifest::check_update(&as_running(old, spec, running), spec)),
        );
        let unread = spec.secret_uses().into_iter().filter(|used| credentials.of(&used.secret_ref).is_err());
        problems.extend(unread.map(|used| {
            Problem::error(used.path, "the Secret could never be read", "create it").with_value(used.secret_ref)
        }));
        let unread = spec.template_references().filter(|(_, reference)| credentials.template(reference).is_err());
        problems.extend(unread.map(|(path, reference)| {
            Problem::error(path, "the TemplateGitReference could never be read", "create it").with_value(reference)
        }));
        for (index, cluster) in spec.kubernetes.clusters.iter().enumerate().filter(|_| !policy.prereleases) {
            let version = cluster.version.parse::<KubernetesVersion>().ok().filter(KubernetesVersion::is_prerelease);
            let runs = running(&cluster.name.to_lowercase())
                .and_then(|(blueprint, inventory)| inventory.oldest_version(blueprint));
            if version.is_some_and(|version| Some(version.to_string()) != runs) {
                let path = FieldPath::spec().field("kubernetes").field("clusters").index(index).field("version");
                let remedy = "name a release, or set KEELSON_VERSIONS_USE_ALPHA=true";
                problems.push(Problem::error(path, "this is a pre-release", remedy).with_value(&cluster.version));
            }
        }
        for (index, cluster) in spec.kubernetes.clusters.iter().enumerate() {
            let adopt = cluster.adopt.as_ref().filter(|_| running(&cluster.name.to_lowercase()).is_none());
            let Some(Adopt { secret_ref: secret, pools, .. }) = adopt else { continue };
            if let Err(error) = Inheritance::read(credentials, secret, pools.iter().map(|pool| &*pool.id)) {
                let path = FieldPath::spec().field("kubernetes").field("clusters").index(index).field("adopt");
                let (cause, remedy) = (format!("the keys cannot be used: {error:#}"), "run `keelson adopt start`");
                problems.push(Problem::error(path.field("secretRef"), cause, remedy).with_value(secret));
            }
        }
        let docker =
            spec.providers.iter().enumerate().filter(|(_, provider)| provider.provider_type == ProviderType::Docker);
        refusals.extend(docker.filter(|_| !policy.docker_provider).map(|(index, _)| {
            let path = FieldPath::spec().field("providers").index(index).field("providerType");
            format!("{path}: the docker provider is off, since it hands out the Docker socket; set KEELSON_DOCKER_PROVIDER=true to allow it")
        }));
    }
    let (errors, warnings): (Vec<Problem>, Vec<Problem>) = problems.into_iter().partition(Problem::is_error);
    refusals.extend(errors.iter().map(Problem::to_string));
    Admission {
        spec: checked.spec.filter(|_| refusals.is_empty()),
        refusals,
        warnings: warnings.iter().map(Problem::to_string).collect(),
    }
}

/// The static hosts that the spec uses and no cluster of its manifest has yet, each with its pool's name.
pub fn new_hosts(spec: &Spec, clusters: &[ClusterRecord]) -> impl Iterator<Item = (String, StaticHost)> {
    let nodes = clusters.iter().flat_map(|cluster| cluster.blueprint.nodes());
    let owned: BTreeSet<&str> = nodes.filter_map(|(_, node)| node.host_endpoint()).collect();
    let pools = ClusterSpec::all(spec, &[]).into_iter().flat_map(|cluster| cluster.pools().to_vec());
    let hosts =
        pools.flat_map(|pool| pool.hosts().iter().map(|host| (pool.name.clone(), host.clone())).collect::<Vec<_>>());
    hosts.filter(move |(_, host)| !owned.contains(&*host.ssh.endpoint))
}

pub fn new_clusters(manifest: &ManifestKey, spec: &Spec, clusters: &[ClusterRecord]) -> Vec<ClusterKey> {
    let keys = ClusterSpec::all(spec, &[]).into_iter().map(|cluster| manifest.cluster(&cluster.name));
    keys.filter(|key| clusters.iter().all(|known| known.key != *key)).collect()
}

impl Admission {
    /// `namesakes` are the clusters whose outputs have the names that a new cluster's would get.
    pub fn refuse_taken_names(&mut self, namesakes: &[ClusterKey]) {
        self.refusals.extend(namesakes.iter().map(|other| {
            format!(
                "spec: the Secret {}-kubeconfig belongs to cluster {other}, and a new cluster's would have the same \
                 name; give the new cluster another name",
                other.joined()
            )
        }));
        self.spec.take_if(|_| !self.refusals.is_empty());
    }

    /// Behind different jump hosts, one address may be two machines. The host's own claim then decides.
    pub fn refuse_taken_hosts(&mut self, clusters: &[ClusterRecord], others: &[ClusterRecord]) {
        let place =
            |host: &StaticHost| (host.ssh.endpoint.clone(), host.jump.as_ref().map(|jump| jump.endpoint.clone()));
        let mut owners = BTreeMap::new();
        for other in others {
            owners.extend(other.blueprint.nodes().filter_map(|(_, node)| Some((place(node.host()?), &other.key))));
        }
        for (pool, host) in self.spec.iter().flat_map(|spec| new_hosts(spec, clusters)) {
            self.refusals.extend(owners.get(&place(&host)).map(|owner| {
                format!(
                    "spec.nodePools.static: host {} of pool {pool} belongs to cluster {owner}; remove it there first",
                    host.ssh.endpoint
                )
            }));
        }
        self.spec.take_if(|_| !self.refusals.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_minor_that_has_lost_support_is_admitted_only_where_it_is_in_force() {
        let secret = json!({"name": "ssh", "namespace": "team"});
        let submitted = json!({
            "nodePools": {"static": [{"name": "rack", "nodes": [{"endpoint": "192.0.2.1", "secretRef": secret}]}]},
            "kubernetes": {"clusters": [{"name": "prod", "version": "1.20.4", "network": "192.168.2.0/24", "pools": {"control": ["rack"]}}]},
        });
        let secrets = [(serde_json::from_value(secret).unwrap(), BTreeMap::new())].into();
        let credentials = Credentials { secrets, ..Credentials::default() };
        let policy = Policy { docker_provider: false, prereleases: false };
        let refusals = |in_force| admit(&submitted, in_force, &[], policy, &credentials).refusals.concat();
        let in_force = serde_json::from_value(submitted.clone()).unwrap();
        assert_eq!(refusals(Some(&in_force)), "");
        assert!(refusals(None).contains("1.20 is not supported"));
    }
}
