//! Keeps the Secrets, logins and hooks of pools as the spec has them, those of leaving pools too.

use std::collections::BTreeMap;

use keelson_model::{
    blueprint::{DynamicOrigin, KubeadmBlueprint, Origin},
    placement::Placement,
    spec::{ClusterSpec, PoolSpec, StaticHost},
};

pub fn follow_spec(cluster: &mut KubeadmBlueprint, spec: &ClusterSpec) {
    for DynamicOrigin { template, secrets, .. } in cluster.pools.iter_mut().flat_map(|pool| &mut pool.dynamic) {
        let provider = spec.providers.get(&template.provider);
        if let Some(provider) = provider.filter(|provider| provider.provider_type == template.provider_type) {
            secrets.follow(provider, template.templates.as_ref());
        }
    }
    for pool in &mut cluster.pools {
        // Of a pool that is being replaced too, so that a failing hook can be taken out.
        if let Some(wanted) = spec.pools().iter().find(|wanted| wanted.name == pool.name) {
            pool.bootstrap = wanted.bootstrap.clone();
        }
        let provider = pool.template().and_then(|template| spec.providers.get(&template.provider));
        for engine in provider.into_iter().flat_map(|provider| &provider.engines) {
            for placement in pool.nodes.iter_mut().flat_map(|node| &mut node.placement) {
                if let Placement::On(assignment) = placement
                    && assignment.engine == engine.name
                {
                    assignment.secret_ref = engine.secret_ref.clone();
                }
            }
        }
    }
    let hosts: BTreeMap<&str, &StaticHost> =
        spec.pools().iter().flat_map(PoolSpec::hosts).map(|host| (&*host.ssh.endpoint, host)).collect();
    for node in cluster.nodes_mut() {
        if let Some(&host) = node.host_endpoint().and_then(|endpoint| hosts.get(endpoint))
            && node.host() != Some(host)
        {
            node.origin = Origin::Host(Box::new(host.clone()));
        }
    }
}
