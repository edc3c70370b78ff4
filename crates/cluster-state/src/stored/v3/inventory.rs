//! What workers observed.

use keelson_model::{
    access::{AuthorityFacts, Rewritten},
    addon::AddonFacts,
    backoff::{Backoff, Repeats},
    certificates::Certified,
    dns::PublishedRecords,
    failure::{Failure, FailureKind},
    inventory::{
        AdoptionProgress, BalancerFacts, EtcdAlarm, Health, HostFacts, Inventory, JumpKey, LeftAlone, Machine,
        MemberFacts, MeshCheck, NodeFacts, PoolFacts, RemovalFacts, Scheduling,
        claims::{Claims, Origin},
    },
    managed::{AdminCertificate, Census, ManagedFacts, Running, SeenNode},
    mesh::Link,
    patching::Updates,
    placement::{EngineState, Resources},
    service::{Flaw, Listing, Port, Service, ServiceFacts},
    snapshot::Snapshot,
};

use crate::{stored_enums, stored_structs};

stored_structs! {
    Inventory {
        "nodes": nodes, "addons": addons, "pools": pools, "provisioned_at": provisioned_at, "records": records,
        "initialised_at": initialised_at, "observed_at": observed_at, "dns_ready": dns_ready, "etcd_alarm": etcd_alarm,
        "probed_at": probed_at, "scrape_config": scrape_config, "snapshots": snapshots,
        "missing_snapshots": missing_snapshots, "restored": restored, "managed": managed, "engines": engines,
        "failures": failures, "backoff": backoff, "left_alone": left_alone, "secured": secured,
        "rewritten": rewritten, "authority": authority, "later_encryption": later_encryption,
        "services": services,
    }
    ServiceFacts { "listing": listing, "shown": shown, "listed_nodes": listed_nodes }
    Listing { "services": services, "is_full": is_full }
    Service {
        "uid": uid, "created_at": created_at, "balancer": balancer, "ports": ports, "sources": sources,
        "health_port": health_port, "local_nodes": local_nodes, "is_sticky": is_sticky,
        "proxy_protocol": proxy_protocol, "flaws": flaws,
    }
    Port { "protocol": protocol, "number": number }
    Rewritten { "generation": generation, "restored": restored }
    AuthorityFacts { "certificates": certificates, "expires": expires }
    LeftAlone { "drift": drift, "leftovers": leftovers }
    NodeFacts {
        "machine": machine, "host": host, "health": health, "member": member, "balancer": balancer, "removal": removal,
    }
    Machine {
        "id": id, "address": address, "ssh_port": ssh_port, "wireguard_port": wireguard_port, "data_disk": data_disk,
    }
    HostFacts {
        "key": key, "jump_key": jump_key, "open_attempts": open_attempts, "link": link, "wireguard_key": wireguard_key,
        "prepared": prepared, "awaits_restart": awaits_restart, "mesh_revision": mesh_revision, "path_mtu": path_mtu,
        "mesh_check": mesh_check, "hooks": hooks, "next_wireguard_key": next_wireguard_key, "authorized": authorized,
        "updates": updates, "rebooted": rebooted, "is_handed_over": is_handed_over, "adoption": adoption,
    }
    Updates { "pending": pending, "needs_reboot": needs_reboot, "problem": problem }
    JumpKey { "endpoint": endpoint, "key": key }
    Link { "address": address, "router": router, "mtu": mtu, "is_translated": is_translated }
    MeshCheck { "is_complete": is_complete, "unreached": unreached }
    MemberFacts {
        "joined": joined, "version": version, "certified": certified, "scheduling": scheduling, "claims": claims,
        "unpacked": unpacked, "stopped": stopped, "configured": configured, "kubelet_trust": kubelet_trust,
        "refused": refused,
    }
    Certified { "digest": digest, "expires": expires }
    Claims { "named": named, "more": more, "origin": origin }
    BalancerFacts { "configured": configured, "unlisted_at": unlisted_at, "busy_ports": busy_ports }
    RemovalFacts {
        "left_etcd": left_etcd, "reset": reset, "released": released, "node_deleted": node_deleted,
        "is_missing": is_missing,
    }
    AddonFacts {
        "deployed": deployed, "tried": tried, "applied": applied, "drifted": drifted, "withdrawn": withdrawn,
        "head": head,
    }
    PoolFacts { "ingress": ingress, "service_ports": service_ports, "is_edited": is_edited, "commit": commit }
    PublishedRecords { "digest": digest, "hostname": hostname, "nodes": nodes }
    Snapshot { "name": name, "version": version, "bytes": bytes, "request": request }
    ManagedFacts { "running": running, "admin": admin, "census": census, "is_destroyed": is_destroyed }
    Running { "applied": applied, "endpoint": endpoint, "ca_certificate": ca_certificate, "version": version }
    AdminCertificate { "occasion": occasion, "certificate": certificate, "expires": expires }
    Census { "total": total, "ready": ready, "nodes": nodes }
    SeenNode { "name": name, "address": address, "is_ready": is_ready }
    Resources { "cpus": cpus, "memory_gb": memory_gb }
    Failure {
        "kind": kind, "message": message, "since": since, "kind_since": kind_since, "at": at,
        "previous_at": previous_at, "time_failing": time_failing, "time_over_budget": time_over_budget,
    }
    Backoff { "failed": failed, "repeated": repeated }
    Repeats { "count": count, "succeeded_at": succeeded_at }
}

stored_enums! {
    Health {
        "unknown": Unknown, "restarted": Restarted { "at": at }, "ready": Ready,
        "not_ready": NotReady, "silent": Silent { "since": since },
        "unregistered": Unregistered { "since": since, "seen_at": seen_at },
    }
    AdoptionProgress { "enrolled": Enrolled(time), "committed": Committed, "given_back": GivenBack }
    Scheduling { "unknown": Unknown, "labelled": Labelled(digest), "drained": Drained(time) }
    Origin { "seen": Seen, "given_up": GivenUp, "before_restore": BeforeRestore }
    Flaw {
        "sctp": Sctp, "no_node_port": NoNodePort, "too_many_ports": TooManyPorts, "source_ranges": SourceRanges,
        "proxy_protocol": ProxyProtocol,
    }
    EtcdAlarm { "no_space": NoSpace, "corrupt": Corrupt }
    EngineState { "down": Down(cause), "up": Up { "runtimes": runtimes, "total": total, "taken": taken } }
    FailureKind {
        "unreachable": Unreachable, "authentication": Authentication, "quota": Quota, "capacity": Capacity,
        "rate_limit": RateLimit, "budget": Budget, "blocked": Blocked, "other": Other,
    }
}
