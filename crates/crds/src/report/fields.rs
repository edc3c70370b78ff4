//! What a report may show, field by field. A new field of these types does not compile until it is listed here.
//!
//! | List | Is for |
//! |---|---|
//! | `shown` | names, numbers and choices, and what Kubernetes itself shows of a Node |
//! | `searched` | types that have an entry of their own |
//! | `withheld` | text in which a user may have put a secret |
//! | `urls` | text that may have a login before its host |
//! | `messages` | what workers reported, which they have scrubbed |

use std::collections::BTreeMap;

use keelson_manifest::*;
use keelson_model::{
    Dated,
    addon::{Addon, AddonFacts, Content, Poll, Source},
    blueprint::{Blueprint, BlueprintKind, DynamicOrigin, KubeadmBlueprint, ManagedBlueprint, Pool},
    by_step::ByStep,
    dns::Records,
    failure::Failure,
    inventory::{BalancerFacts, HostFacts, Inventory, LeftAlone, MemberFacts, NodeFacts, RemovalFacts},
    managed::{Managed, ManagedFacts, Running},
    node_config::{Bootstrap, NodeSettings, Proxy},
    patching::Updates,
    provider::{ProviderAccess, Reference, TemplateSource},
    spec::{ClusterSpec, KubeadmSpec, MachineTemplate, Machines, PoolSpec, SpecKind},
    state::FinishedTask,
};

use super::ClusterReport;

/// A value that a report must not show as it is.
pub enum Private<'a> {
    Text(&'a mut String),
    Values(&'a mut Values),
    Url(&'a mut String),
    Message(&'a mut String),
}

pub type Visitor<'a> = &'a mut dyn FnMut(Private);

pub trait Searched {
    fn search(&mut self, visit: Visitor);
}

/// Only for text, so that a plain `String` cannot be listed as `searched`.
trait Texts {
    fn each(&mut self, visit: &mut dyn FnMut(&mut String));
}

macro_rules! fields {
    ($($type:ident {
        $(shown: $($shown:ident),+;)?
        $(searched: $($searched:ident),+;)?
        $(withheld: $($withheld:ident),+;)?
        $(urls: $($url:ident),+;)?
        $(messages: $($message:ident),+;)?
    })*) => {$(
        impl Searched for $type {
            fn search(&mut self, _visit: Visitor) {
                let Self {
                    $($($shown: _,)+)? $($($searched,)+)? $($($withheld,)+)? $($($url,)+)? $($($message,)+)?
                } = self;
                $($($searched.search(_visit);)+)?
                $($($withheld.each(&mut |text| _visit(Private::Text(text)));)+)?
                $($($url.each(&mut |url| _visit(Private::Url(url)));)+)?
                $($($message.each(&mut |message| _visit(Private::Message(message)));)+)?
            }
        }
    )*};
}

fields! {
    // The messages come last, when every login is known.
    ClusterReport { shown: timeline, key_check; searched: manifest, spec, blueprint, inventory, history; }
}

// The manifest.
fields! {
    Spec { searched: providers, node_pools, kubernetes, load_balancers, managed_clusters; }
    Provider { shown: name, provider_type, secret_ref, templates_ref; searched: templates, engines; }
    Engine { shown: name, secret_ref, cpu_count, memory; }
    InlineTemplates { shown: path, tag; urls: repository; }
    TemplateSpec { shown: auth, commit, paths; searched: endpoint; }
    TemplateEndpoint { shown: protocol; urls: url; }
    NodePools { searched: dynamic, r#static; }
    DynamicPool {
        shown: name, server_type, image, count, autoscaler, storage_disk_size, machine_spec, spot, labels, annotations,
            taints, node_profile, cell, upgrade, os_disk_size, max_hourly_price, instance_identity, tags, kubelet,
            sysctls, patching;
        searched: provider_spec, hooks;
        withheld: pre_bootstrap_commands;
    }
    ProviderSpec { shown: name, region, zone, external_network_name, network, subnet, runtime; }
    StaticPool {
        shown: name, ssh_port, labels, annotations, taints, node_profile, cell, upgrade, behind_nat, site, kubelet,
            sysctls, patching;
        searched: nodes, jump_host, hooks;
        withheld: pre_bootstrap_commands;
    }
    StaticNode { shown: endpoint, secret_ref, username, host_key, name, address, provider_id; }
    JumpHost { shown: endpoint, secret_ref, ssh_port, username, host_key; }
    Hooks { shown: templates_ref, before_join, after_join, before_removal; }
    Kubernetes { searched: clusters; }
    Cluster {
        shown: name, version, network, pools, cni, storage, labels, pod_cidr, service_cidr, max_pods_per_node,
            authorized_networks, expose_node_ports, mtu, auto_upgrade, repair, force_drain_after,
            certificate_lifetime, deletion_protection, paused, ssh_sources, control_plane, audit, oidc,
            unenforced_network_policies, registry_logins, defer_hardening, maintenance, wireguard, api_endpoint,
            api_names, adopt;
        searched: installation_proxy, addons, blueprint, etcd_snapshots;
    }
    InstallationProxy { shown: mode, no_proxy; urls: endpoint; }
    Addons { searched: cilium, longhorn, metrics_server; }
    AddonChoice { shown: enabled, version; searched: values; }
    BlueprintRef { shown: bundle, version; }
    EtcdSnapshots { shown: every, keep; }
    LoadBalancers { searched: roles, clusters; }
    Role { shown: name, protocol, port, target_port, target_pools, settings; }
    LoadBalancer { shown: name, roles, targeted_k8s, pools, hostname, services; searched: dns; }
    Dns { shown: dns_zone, provider, hostname, alternative_names; }
    ManagedCluster {
        shown: name, r#type, provider, version, location, description, labels, annotations, share_with,
            deletion_protection, paused;
        searched: network, pools, blueprint, security, features;
        withheld: pre_bootstrap_commands;
    }
    GkeNetwork {
        shown: name, subnet, access, control_plane_range, public_endpoint, vpc_native, pod_range, service_range,
            pod_range_name, service_range_name, max_pods_per_node, authorized_networks;
    }
    GkeSecurity { shown: workload_identity, google_group, legacy_authorization, client_certificate; }
    GkeFeatures {
        shown: logging, monitoring, managed_prometheus, backup, disk_csi_driver, filestore_csi_driver, image_streaming,
            application_manager;
    }
    GkePool {
        shown: name, version, count, autoscaler, zones, image_type, machine_type, boot_disk_type, boot_disk_size,
            max_pods_per_node, network_tags, integrity_monitoring, secure_boot, labels, taints, auto_upgrade, upgrade,
            service_account;
        withheld: metadata;
    }
    ChartSource { shown: name, version; urls: repository; }
}

// What Keelson makes of it.
fields! {
    ClusterSpec { shown: name, labels, requests, deletion_protection, paused; searched: blueprint, providers, kind; }
    KubeadmSpec {
        shown: version, any_patch, auto_upgrade, network, cni, ranges, policy, balancers, control_plane,
            defers_hardening, lacks_wireguard, api_front, adopt, inherited;
        searched: node_settings, addons, pools;
    }
    NodeSettings {
        shown: max_pods, authorized_networks, ssh_sources, exposes_node_ports, mtu, storage, registry_logins;
        searched: proxy;
    }
    Proxy { shown: exceptions; urls: url; }
    PoolSpec { shown: name, role, balancer, rollout, profile, metadata, autoscaling; searched: bootstrap, machines; }
    Bootstrap { shown: kubelet, sysctls, patching; searched: hooks; withheld: pre_bootstrap_commands; }
    MachineTemplate {
        shown: provider, provider_type, region, zone, external_network, server_type, image, storage_disk_gb,
            machine_spec, spot, runtime, network, subnet, os_disk_gb, identity, tags, max_hourly_price;
        searched: templates;
    }
    TemplateSource { shown: revision, folder; urls: url; }
    ProviderAccess { shown: provider_type, secret_ref, engines; searched: templates, reference; }
    Managed { shown: secret_ref; searched: cluster; }
    Blueprint { shown: id, handover; searched: addons, polls, kind; }
    KubeadmBlueprint {
        shown: version, network, cni, ranges, profile, policy, requests, operation, targets, balancers, endpoint,
            init_node, mesh, engines, repair_holds, control_plane, is_hardened, refuses_policies_by_default, keys,
            upkeep, lacks_wireguard, api_front, is_inherited, adoption;
        searched: node_settings, pools, records;
    }
    ManagedBlueprint { shown: renewal, destroying; searched: managed; }
    Pool {
        shown: id, name, role, balancer, version, rollout, under_repair, profile, metadata, nodes, is_inherited;
        searched: bootstrap, dynamic;
    }
    DynamicOrigin { shown: hash, stack, secrets, subnet; searched: template; }
    Records {
        shown: balancer, owner, provider, provider_type, secrets, zone, label, alternative_names, is_leaving;
        searched: templates;
    }
    Addon { shown: handling, pinned, is_leaving; searched: content; }
    Content { shown: namespace, bundle; searched: source, values; }
    Poll { shown: revision, interval; urls: url; }
}

// What workers found. The digests `prepared`, `deployed`, `tried` and `head` are of withheld values; see `digests.rs`.
fields! {
    Inventory {
        shown: pools, provisioned_at, records, initialised_at, observed_at, dns_ready, probed_at, scrape_config,
            snapshots, missing_snapshots, restored, engines, etcd_alarm, backoff, secured, rewritten, authority,
            later_encryption, services;
        searched: nodes, addons, managed, failures, left_alone;
    }
    LeftAlone { shown: leftovers; messages: drift; }
    NodeFacts { shown: machine, health; searched: host, member, balancer, removal; }
    HostFacts {
        shown: key, jump_key, open_attempts, link, wireguard_key, prepared, awaits_restart, mesh_revision, path_mtu,
            mesh_check, hooks, next_wireguard_key, authorized, rebooted, is_handed_over, adoption;
        searched: updates;
    }
    Updates { shown: pending, needs_reboot; messages: problem; }
    MemberFacts { shown: joined, version, certified, scheduling, claims, unpacked, stopped, configured, refused, kubelet_trust; }
    BalancerFacts { shown: configured, unlisted_at, busy_ports; }
    RemovalFacts { shown: left_etcd, reset, released, node_deleted, is_missing; }
    AddonFacts { shown: deployed, tried, applied, drifted, withdrawn, head; }
    ManagedFacts { shown: admin, census, is_destroyed; searched: running; }
    Running { shown: endpoint, ca_certificate, version; searched: applied; }
    Failure {
        shown: kind, since, kind_since, at, previous_at, time_failing, time_over_budget;
        messages: message;
    }
    FinishedTask { shown: step, description, started_at, finished_at; messages: error, output; }
}

impl Searched for Values {
    fn search(&mut self, visit: Visitor) {
        visit(Private::Values(self));
    }
}

impl Searched for Source {
    fn search(&mut self, visit: Visitor) {
        match self {
            Self::Git { url, commit: _, path: _ } => visit(Private::Url(url)),
            Self::Chart(chart) => chart.search(visit),
            Self::Inline(objects) => visit(Private::Text(objects)),
            Self::LocalVolumes(_) => {}
        }
    }
}

impl Searched for SpecKind {
    fn search(&mut self, visit: Visitor) {
        match self {
            Self::Kubeadm(spec) => spec.search(visit),
            Self::Managed(managed) => managed.search(visit),
        }
    }
}

impl Searched for BlueprintKind {
    fn search(&mut self, visit: Visitor) {
        match self {
            Self::Kubeadm(cluster) => cluster.search(visit),
            Self::Managed(cluster) => cluster.search(visit),
        }
    }
}

impl<T: Searched> Searched for ByStep<T> {
    fn search(&mut self, visit: Visitor) {
        self.values_mut().for_each(|item| item.search(visit));
    }
}

impl Searched for Machines {
    fn search(&mut self, visit: Visitor) {
        match self {
            Self::Dynamic { template, count: _ } => template.search(visit),
            Self::Static(_) => {}
        }
    }
}

impl Searched for Reference {
    fn search(&mut self, visit: Visitor) {
        self.1.search(visit);
    }
}

impl<T: Searched> Searched for Option<T> {
    fn search(&mut self, visit: Visitor) {
        self.iter_mut().for_each(|item| item.search(visit));
    }
}

impl<T: Searched> Searched for Vec<T> {
    fn search(&mut self, visit: Visitor) {
        self.iter_mut().for_each(|item| item.search(visit));
    }
}

impl<K, T: Searched> Searched for BTreeMap<K, T> {
    fn search(&mut self, visit: Visitor) {
        self.values_mut().for_each(|item| item.search(visit));
    }
}

impl<T: Searched> Searched for Box<T> {
    fn search(&mut self, visit: Visitor) {
        T::search(self, visit);
    }
}

impl<T: Searched> Searched for Dated<T> {
    fn search(&mut self, visit: Visitor) {
        self.value.search(visit);
    }
}

impl Texts for String {
    fn each(&mut self, visit: &mut dyn FnMut(&mut String)) {
        visit(self);
    }
}

impl Texts for Option<String> {
    fn each(&mut self, visit: &mut dyn FnMut(&mut String)) {
        self.iter_mut().for_each(visit);
    }
}

impl Texts for Vec<String> {
    fn each(&mut self, visit: &mut dyn FnMut(&mut String)) {
        self.iter_mut().for_each(visit);
    }
}

impl<K> Texts for Vec<(K, String)> {
    fn each(&mut self, visit: &mut dyn FnMut(&mut String)) {
        self.iter_mut().for_each(|(_, text)| visit(text));
    }
}

impl<K> Texts for BTreeMap<K, String> {
    fn each(&mut self, visit: &mut dyn FnMut(&mut String)) {
        self.values_mut().for_each(visit);
    }
}
