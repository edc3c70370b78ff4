//! What the user asked for.

use keelson_manifest::{MachineSize, Ranges};
use keelson_model::{
    Dated,
    api_front::ApiFront,
    balancer::{BalancerSpec, Naming},
    control_plane::ControlPlaneSettings,
    dns::DnsSpec,
    inheritance::{InheritedMachine, InheritedNode, InheritedNodes, InheritedPool},
    managed::Managed,
    metadata::{NodeMetadata, NodeTaint},
    names::{ClusterKey, ManifestKey},
    node_config::{Bootstrap, NodeSettings, Proxy, RegistryLogins},
    node_request::{NodeAction, NodeRequest},
    placement::Engine,
    policy::{Policy, Requests, Rollout},
    provider::{ProviderAccess, TemplateSource},
    scaling::Autoscaling,
    spec::{ClusterSpec, KubeadmSpec, MachineTemplate, Machines, PoolSpec, Role, SpecKind, SshAccess, StaticHost},
};

use crate::{stored_enums, stored_structs};

stored_structs! {
    Dated<T> { "value": value, "at": at }
    ManifestKey { "namespace": namespace, "name": name }
    ClusterKey { "manifest": manifest, "name": name }
    ClusterSpec {
        "name": name, "labels": labels, "blueprint": blueprint, "requests": requests,
        "deletion_protection": deletion_protection, "paused": paused, "providers": providers, "kind": kind,
    }
    KubeadmSpec {
        "version": version, "any_patch": any_patch, "auto_upgrade": auto_upgrade, "network": network, "cni": cni,
        "ranges": ranges, "node_settings": node_settings, "policy": policy, "addons": addons, "pools": pools,
        "balancers": balancers, "control_plane": control_plane, "defers_hardening": defers_hardening,
        "lacks_wireguard": lacks_wireguard, "api_front": api_front, "adopt": adopt, "inherited": inherited,
    }
    InheritedNodes { "addresses": addresses, "pools": pools }
    InheritedPool { "id": id, "role": role, "balancer": balancer, "nodes": nodes }
    InheritedNode { "name": name, "address": address, "origin": origin }
    InheritedMachine { "machine": machine, "host_key": host_key, "stack": stack, "firewall": firewall }
    ApiFront { "host": host, "port": port, "names": names }
    ControlPlaneSettings {
        "components": components, "audit": audit, "oidc": oidc, "unenforced_policies": unenforced_policies,
        "files_revision": files_revision,
    }
    Managed { "cluster": cluster, "secret_ref": secret_ref }
    Ranges { "pods": pods, "services": services, "node_prefix": node_prefix }
    NodeSettings {
        "max_pods": max_pods, "authorized_networks": authorized_networks, "mtu": mtu, "storage": storage,
        "proxy": proxy, "exposes_node_ports": exposes_node_ports, "ssh_sources": ssh_sources,
        "registry_logins": registry_logins,
    }
    RegistryLogins { "secret_ref": secret_ref, "revision": revision }
    Proxy { "url": url, "exceptions": exceptions }
    Bootstrap {
        "pre_bootstrap_commands": pre_bootstrap_commands, "hooks": hooks, "kubelet": kubelet, "sysctls": sysctls,
        "patching": patching,
    }
    Policy {
        "repairs_at_once": repairs_at_once, "force_drain_after": force_drain_after,
        "certificate_lifetime": certificate_lifetime, "snapshot_every": snapshot_every,
        "snapshots_kept": snapshots_kept, "maintenance": maintenance,
    }
    Requests {
        "renewal": renewal, "snapshot": snapshot, "restore": restore, "scale": scale, "give_up": give_up,
        "checked": checked, "rotate": rotate, "finish_rotation": finish_rotation, "node": node, "release": release,
        "keys_saved": keys_saved, "commit": commit, "abort": abort,
    }
    NodeRequest { "action": action, "pool": pool, "nodes": nodes }
    ProviderAccess {
        "provider_type": provider_type, "secret_ref": secret_ref, "templates": templates, "reference": reference,
        "engines": engines,
    }
    TemplateSource { "url": url, "revision": revision, "folder": folder }
    Engine { "name": name, "secret_ref": secret_ref, "cpus": cpus, "memory_gb": memory_gb }
    PoolSpec {
        "name": name, "role": role, "balancer": balancer, "rollout": rollout, "profile": profile, "metadata": metadata,
        "bootstrap": bootstrap, "machines": machines, "autoscaling": autoscaling,
    }
    NodeMetadata { "labels": labels, "annotations": annotations, "taints": taints }
    NodeTaint { "key": key, "value": value, "effect": effect }
    MachineTemplate {
        "provider": provider, "provider_type": provider_type, "region": region, "zone": zone,
        "external_network": external_network, "server_type": server_type, "image": image,
        "storage_disk_gb": storage_disk_gb, "machine_spec": machine_spec, "spot": spot, "templates": templates,
        "runtime": runtime, "network": network, "subnet": subnet, "os_disk_gb": os_disk_gb, "identity": identity,
        "tags": tags, "max_hourly_price": max_hourly_price,
    }
    StaticHost {
        "ssh": ssh, "jump": jump, "behind_nat": behind_nat, "site": site, "name": name, "address": address,
        "provider_id": provider_id,
    }
    SshAccess {
        "endpoint": endpoint, "ssh_port": ssh_port, "username": username, "secret_ref": secret_ref,
        "host_key": host_key,
    }
    Autoscaling { "min": min, "max": max, "machine": machine }
    MachineSize { "cpus": cpus, "memory_gib": memory_gib, "gpus": gpus, "is_arm": is_arm }
    BalancerSpec { "roles": roles, "naming": naming, "services": services }
    DnsSpec { "provider": provider, "zone": zone, "label": label, "alternative_names": alternative_names }
}

stored_enums! {
    SpecKind { "kubeadm": Kubeadm(spec), "managed": Managed(spec) }
    Role { "control": Control, "compute": Compute, "balancer": Balancer }
    NodeAction { "reboot": Reboot, "replace": Replace, "remove": Remove, "cancel": Cancel, "resume": Resume }
    Rollout {
        "in_place": InPlace { "max_unavailable": max_unavailable },
        "surge": Surge { "max_surge": max_surge, "max_unavailable": max_unavailable },
        "blue_green": BlueGreen { "soak": soak },
    }
    Machines { "dynamic": Dynamic { "template": template, "count": count }, "static": Static(hosts) }
    Naming { "none": None, "given": Given(name), "published": Published(records) }
}
