//! Which DNS records there are.

use std::collections::BTreeMap;

use keelson_model::{
    Digest,
    balancer::Naming,
    blueprint::KubeadmBlueprint,
    dns::{DnsSpec, Records},
    inventory::Inventory,
    names::StackId,
    spec::{ClusterSpec, KubeadmSpec},
    work::Subject,
};

use super::allocation;
use crate::{input::Input, schedule::Schedule};

const RANDOM_NAME_LENGTH: usize = 17;

pub fn follow_spec(cluster: &mut KubeadmBlueprint, spec: &KubeadmSpec, input: &Input) {
    let mut wanted = BTreeMap::new();
    for (name, balancer) in &spec.balancers {
        let Naming::Published(dns) = &balancer.naming else { continue };
        let Some(records) = records_of(cluster, name, dns, input) else { continue };
        let id = id_of(cluster, &records);
        let hostname = input.inventory.published_name(&id).cloned().or_else(|| records.expected_hostname());
        cluster.balancers.entry(name.clone()).and_modify(|balancer| balancer.hostname = hostname);
        wanted.insert(id, records);
    }
    for records in cluster.records.values_mut() {
        records.is_leaving = true;
        // The records that succeed these may want the same aliases.
        records.alternative_names.clear();
    }
    cluster.records.extend(wanted);
}

fn records_of(cluster: &KubeadmBlueprint, balancer: &str, dns: &DnsSpec, input: &Input) -> Option<Records> {
    let provider = input.spec.providers.get(&dns.provider)?;
    let earlier = || {
        let mut own = cluster.records.values().filter(|records| !records.is_leaving && records.balancer == balancer);
        own.find(|records| records.zone == dns.zone).map(|records| records.label.clone())
    };
    let random = || {
        let parts = [0, 1, 2].map(|part| allocation::hash(input.seed, &format!("{balancer} {} {part}", dns.zone)));
        format!("{:.RANDOM_NAME_LENGTH$}", parts.concat())
    };
    Some(Records {
        balancer: balancer.to_owned(),
        owner: cluster.owner(&input.blueprint.id, Some(balancer)).clone(),
        provider: dns.provider.clone(),
        provider_type: provider.provider_type,
        secrets: provider.secrets(),
        templates: provider.templates.clone(),
        zone: dns.zone.clone(),
        label: dns.label.clone().or_else(earlier).unwrap_or_else(random),
        alternative_names: dns.alternative_names.clone(),
        is_leaving: false,
    })
}

fn id_of(cluster: &KubeadmBlueprint, records: &Records) -> StackId {
    // External templates name their resources after all three.
    let maker = |records: &Records| {
        records.templates.clone().map(|source| (source, records.provider.clone(), records.owner.clone()))
    };
    let mut known = cluster.records.iter();
    if let Some((id, _)) = known.find(|(_, known)| known.has_name_of(records) && maker(known) == maker(records)) {
        return id.clone();
    }
    let kind = format!("dns {} {}", records.provider_type, Digest::of(&maker(records)));
    let by_contract = records.templates.as_ref().map(|_| StackId::from(&*format!("{}-dns", records.owner)));
    by_contract
        .filter(|id| !cluster.records.contains_key(id))
        .unwrap_or_else(|| StackId::new(&kind, &records.label, &records.zone))
}

pub fn follow_credentials(cluster: &mut KubeadmBlueprint, spec: &ClusterSpec) {
    for records in cluster.records.values_mut() {
        let provider = spec.providers.get(&records.provider);
        if let Some(provider) = provider.filter(|provider| provider.provider_type == records.provider_type) {
            records.secrets.follow(provider, records.templates.as_ref());
        }
    }
}

pub fn drop_deleted(cluster: &mut KubeadmBlueprint, inventory: &Inventory, schedule: &Schedule) {
    let destroying = cluster.is_destroying();
    cluster.records.retain(|id, records| {
        let is_deleted = inventory.records.contains_key(id) && inventory.published_name(id).is_none();
        let is_idle = schedule.is_idle(&Subject::Records(id.clone()));
        !((records.is_leaving || destroying) && is_deleted && is_idle)
    });
}
