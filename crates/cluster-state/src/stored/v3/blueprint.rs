//! What Keelson decided.

use keelson_model::{
    addon::{Addon, Content, Handling, Poll, Source},
    balancer::{Balancer, Endpoint},
    blueprint::{
        Adoption, Blueprint, BlueprintKind, DeletionPhase, DynamicOrigin, Handover, KubeadmBlueprint, ManagedBlueprint,
        MeshVersion, Node, Operation, Origin, Pool, RepairHold, RestorePhase, Retirement, UpgradePhase,
        lifecycle::{BalancerState, LeavingPhase, Lifecycle, Maintenance, MaintenancePhase, NodeState, State},
        upkeep::{Listing, Order, Removal, RestartCause, Upkeep},
    },
    dns::Records,
    placement::{Assignment, Placement},
    provider::Secrets,
    rotation::{Generations, KeyState, RotationPhase},
    scaling::TargetSize,
    service::Grant,
};
use serde_json::Value;

use crate::{
    stored::codec::{Damage, Stored},
    stored_enums, stored_structs,
};

stored_structs! {
    Blueprint { "id": id, "addons": addons, "polls": polls, "kind": kind, "handover": handover }
    ManagedBlueprint { "managed": managed, "renewal": renewal, "destroying": destroying }
    KubeadmBlueprint {
        "version": version, "network": network, "cni": cni, "ranges": ranges, "profile": profile,
        "node_settings": node_settings, "policy": policy, "requests": requests, "operation": operation, "pools": pools,
        "targets": targets, "balancers": balancers, "endpoint": endpoint, "records": records, "init_node": init_node,
        "mesh": mesh, "engines": engines, "repair_holds": repair_holds, "control_plane": control_plane,
        "is_hardened": is_hardened, "refuses_policies_by_default": refuses_policies_by_default, "keys": keys,
        "upkeep": upkeep, "lacks_wireguard": lacks_wireguard, "api_front": api_front, "is_inherited": is_inherited,
        "adoption": adoption,
    }
    Upkeep {
        "patches_by_default": patches_by_default, "orders": orders, "removals": removals, "halted_by": halted_by,
        "reboots_put_off": reboots_put_off, "restart_causes": restart_causes,
        "is_control_plane_edited": is_control_plane_edited,
    }
    Removal { "node": node, "pool": pool, "role": role, "balancer": balancer, "listing": listing }
    Generations { "states": states, "switching_nodes": switching_nodes }
    KeyState { "kind": kind, "generation": generation, "phase": phase }
    MeshVersion { "revision": revision, "digest": digest }
    TargetSize { "size": size, "shortfall": shortfall }
    Pool {
        "id": id, "name": name, "role": role, "balancer": balancer, "version": version, "rollout": rollout,
        "under_repair": under_repair, "profile": profile, "metadata": metadata, "bootstrap": bootstrap,
        "dynamic": dynamic, "nodes": nodes, "is_inherited": is_inherited,
    }
    DynamicOrigin { "hash": hash, "stack": stack, "template": template, "secrets": secrets, "subnet": subnet }
    Secrets { "provider": provider, "git": git }
    Node {
        "name": name, "incarnation": incarnation, "origin": origin, "address": address, "pod_range": pod_range,
        "lifecycle": lifecycle, "meshed_at": meshed_at, "placement": placement, "is_inherited": is_inherited,
    }
    StoredLifecycle { "state": state, "join_planned": join_planned }
    Assignment { "engine": engine, "stack": stack, "secret_ref": secret_ref }
    Balancer { "id": id, "spec": spec, "hostname": hostname, "grants": grants }
    Grant { "service": service, "is_live": is_live }
    Endpoint { "host": host, "port": port, "balancer": balancer, "node": node }
    Records {
        "balancer": balancer, "owner": owner, "provider": provider, "provider_type": provider_type, "secrets": secrets,
        "templates": templates, "zone": zone, "label": label, "alternative_names": alternative_names,
        "is_leaving": is_leaving,
    }
    Addon { "content": content, "handling": handling, "pinned": pinned, "is_leaving": is_leaving }
    Content { "source": source, "namespace": namespace, "values": values, "bundle": bundle }
    Handling {
        "after": after, "interval": interval, "keeps_drift": keeps_drift, "keeps_objects": keeps_objects,
        "timeout": timeout, "ignored": ignored, "recreates": recreates,
    }
    Poll { "url": url, "revision": revision, "interval": interval }
}

stored_enums! {
    BlueprintKind { "kubeadm": Kubeadm(cluster), "managed": Managed(cluster) }
    Operation {
        "upgrade": Upgrade(phase), "restore": Restore { "since": since, "phase": phase }, "deletion": Deletion(phase),
    }
    UpgradePhase { "snapshot": Snapshot(since), "control_plane": ControlPlane, "pools": Pools }
    RestorePhase { "unpacking": Unpacking, "stopping": Stopping, "starting": Starting }
    DeletionPhase { "last_snapshot": LastSnapshot(since), "destroying": Destroying }
    Adoption {
        "converting": Converting, "trial": Trial, "checking": Checking(since), "committing": Committing,
        "aborting": Aborting,
    }
    Handover { "tidying": Tidying, "stopped": Stopped, "done": Done }
    RotationPhase {
        "trusting": Trusting, "switching": Switching, "renewing": Renewing, "waiting": Waiting, "dropping": Dropping,
    }
    RepairHold { "in_force": InForce, "lifted_at": LiftedAt(time) }
    Origin { "machine": Machine(name), "host": Host(host), "inherited": Inherited(machine) }
    Placement { "awaited": Awaited, "refused": Refused(refusal), "on": On(assignment) }
    State { "member": Member(state), "balancer": Balancer(state) }
    NodeState {
        "provisioning": Provisioning, "preparing": Preparing, "joining": Joining, "in_service": InService,
        "maintenance": Maintenance { "work": work, "phase": phase },
        "leaving": Leaving { "reason": reason, "phase": phase }, "removing": Removing { "reason": reason },
    }
    BalancerState {
        "provisioning": Provisioning, "preparing": Preparing, "serving": Serving,
        "maintenance": Maintenance { "work": work, "phase": phase },
        "leaving": Leaving { "reason": reason }, "unlisting": Unlisting { "reason": reason },
        "removing": Removing { "reason": reason },
    }
    Maintenance { "restart": Restart, "upgrade": Upgrade, "patch": Patch, "reboot": Reboot }
    Order { "reboot": Reboot, "replace": Replace, "remove": Remove }
    RestartCause { "edit": Edit, "restore": Restore }
    Listing { "count": Count(count), "host": Host(endpoint) }
    MaintenancePhase { "working": Working, "returning": Returning }
    LeavingPhase { "waiting": Waiting, "draining": Draining, "leaving_etcd": LeavingEtcd }
    Retirement {
        "surplus": Surplus, "replaced": Replaced, "pool_dropped": PoolDropped, "failed": Failed,
        "scaled_down": ScaledDown, "replaced_on_request": ReplacedOnRequest, "removed_on_request": RemovedOnRequest,
    }
    Source {
        "git": Git { "url": url, "commit": commit, "path": path }, "chart": Chart(chart), "inline": Inline(objects),
        "local_volumes": LocalVolumes(nodes),
    }
}

/// The fields of a `Lifecycle` are private.
struct StoredLifecycle {
    state: State,
    join_planned: bool,
}

impl Stored for Lifecycle {
    fn store(&self) -> Value {
        StoredLifecycle { state: self.state(), join_planned: self.join_planned() }.store()
    }

    fn load(value: Value) -> Result<Self, Damage> {
        StoredLifecycle::load(value).map(|stored| Self::from_stored(stored.state, stored.join_planned))
    }
}
