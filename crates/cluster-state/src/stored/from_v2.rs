//! Brings a cluster's record of format 1 or 2 to format 3.
//!
//! It works on JSON and names no type of the model, so it never has to change. It moves the fields that it knows and
//! leaves the others where they are, for reading to refuse.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::codec::Damage;

type Object = Map<String, Value>;

pub fn migrate(record: &mut Value) -> Result<(), Damage> {
    let record = record.as_object_mut().ok_or(Damage::MALFORMED)?;
    let intent = part(record, "intent")?;
    migrate_spec(part(intent, "spec")?);
    let is_initialised = part(record, "inventory")?.get("initialised").cloned();
    record.insert("is_founding_saved".into(), is_initialised.unwrap_or_default());
    // The states of nodes depend on facts that are still in their old shape.
    let mut inventory = std::mem::take(part(record, "inventory")?);
    let balancer_nodes = migrate_blueprint(part(record, "blueprint")?, &inventory);
    migrate_inventory(&mut inventory, &balancer_nodes);
    record.insert("inventory".into(), inventory.into());

    rename(record, "milestone", "checkpoint");
    let checkpoint = record.entry("checkpoint").or_insert(json!({"epoch": 0, "essence": ""}));
    objects(checkpoint).for_each(|checkpoint| rename(checkpoint, "essence", "digest"));
    for task in each(record, "tasks") {
        task.insert("planned_at".into(), task.get("due_at").cloned().unwrap_or_default());
    }
    each(record, "waits").flat_map(|aged| each(aged, "wait")).for_each(|wait| rename(wait, "way_out", "remedy"));
    for task in each(record, "timeline").flat_map(|timeline| each(timeline, "tasks")) {
        nest(task, "effort", &["period", "activities"]);
    }
    Ok(())
}

fn migrate_spec(spec: &mut Object) {
    rename_settings(spec);
    for pool in each(spec, "pools") {
        rename(pool, "setup", "bootstrap");
        each(pool, "machines").flat_map(|machines| each(machines, "static")).for_each(migrate_host);
    }
    let fields = [
        "version",
        "any_patch",
        "auto_upgrade",
        "network",
        "cni",
        "ranges",
        "node_settings",
        "policy",
        "addons",
        "pools",
        "balancers",
    ];
    // In a managed cluster these fields were fillers.
    let kubeadm = take_all(spec, &fields);
    let kind = match take(spec, "managed") {
        Value::Null => json!({"kubeadm": kubeadm}),
        managed => json!({"managed": managed}),
    };
    spec.insert("kind".into(), kind);
}

/// Returns the names of the load balancers' nodes.
fn migrate_blueprint(blueprint: &mut Object, inventory: &Object) -> BTreeSet<String> {
    rename_settings(blueprint);
    rename(blueprint, "founder", "init_node");
    let is_destroying = take(blueprint, "destroying") == true;
    let operation = take_operation(blueprint, is_destroying);
    let departures = take(blueprint, "departures");
    let mut balancer_nodes = BTreeSet::new();
    for pool in each(blueprint, "pools") {
        rename(pool, "setup", "bootstrap");
        let is_balancer = pool.get("role").is_some_and(|role| role == "balancer");
        for node in each(pool, "nodes") {
            let name = node.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
            let facts = inventory.get("nodes").map_or(&Value::Null, |nodes| &nodes[&name]);
            migrate_node(node, is_balancer, facts, &departures[&name]);
            balancer_nodes.extend(is_balancer.then_some(name));
        }
    }
    let fields = [
        "version",
        "network",
        "cni",
        "ranges",
        "profile",
        "node_settings",
        "policy",
        "requests",
        "pools",
        "targets",
        "balancers",
        "endpoint",
        "records",
        "init_node",
        "mesh",
        "engines",
        "repair_holds",
    ];
    let mut kubeadm = take_all(blueprint, &fields);
    kubeadm["operation"] = operation;
    let kind = match take(blueprint, "managed") {
        Value::Null => json!({"kubeadm": kubeadm}),
        managed => {
            let renewal = kubeadm["requests"].get("renewal");
            json!({"managed": {"managed": managed, "renewal": renewal, "destroying": is_destroying}})
        }
    };
    blueprint.insert("kind".into(), kind);
    balancer_nodes
}

/// The next plan works out the phases that these formats did not store.
fn take_operation(blueprint: &mut Object, is_destroying: bool) -> Value {
    let [last_snapshot, restore, upgrade] =
        ["last_snapshot_asked_at", "restoring_since", "upgrade_asked_at"].map(|name| take(blueprint, name));
    if is_destroying {
        json!({"deletion": "destroying"})
    } else if !last_snapshot.is_null() {
        json!({"deletion": {"last_snapshot": last_snapshot}})
    } else if !restore.is_null() {
        json!({"restore": {"since": restore, "phase": "unpacking"}})
    } else if !upgrade.is_null() {
        json!({"upgrade": {"snapshot": upgrade}})
    } else {
        Value::Null
    }
}

fn migrate_node(node: &mut Object, is_balancer: bool, facts: &Value, departure: &Value) {
    each(node, "origin").flat_map(|origin| each(origin, "host")).for_each(migrate_host);
    let has_machine = !facts["machine"].is_null() || node.get("origin").is_some_and(|origin| !origin["host"].is_null());
    let [fate, duty, join_planned] = ["fate", "duty", "join_planned"].map(|name| take(node, name));
    let reason = |reason: &Value| if reason == "chosen" { json!("scaled_down") } else { reason.clone() };
    let retiring = fate.get("retire").map(reason);
    let state = match (fate.as_str(), retiring, duty.as_str()) {
        (Some("remove"), ..) => json!({"removing": {"reason": reason(departure)}}),
        (Some("leave_etcd"), ..) => {
            // Format 1 did not keep the reason, which only words an event by now.
            let reason = if departure.is_null() { json!("surplus") } else { reason(departure) };
            json!({"leaving": {"reason": reason, "phase": "leaving_etcd"}})
        }
        (_, Some(reason), Some("leaving")) if is_balancer => json!({"unlisting": {"reason": reason}}),
        (_, Some(reason), _) if is_balancer => json!({"leaving": {"reason": reason}}),
        (_, Some(reason), Some("leaving")) => json!({"leaving": {"reason": reason, "phase": "draining"}}),
        (_, Some(reason), _) => json!({"leaving": {"reason": reason, "phase": "waiting"}}),
        (Some("keep"), _, Some("upgrading")) => json!({"maintenance": {"work": "upgrade", "phase": "working"}}),
        (Some("keep"), _, Some("returning")) => json!({"maintenance": {"work": "upgrade", "phase": "returning"}}),
        (Some("keep"), ..) if !has_machine => json!("provisioning"),
        (Some("keep"), ..) if facts["joined"] == true => json!(if is_balancer { "serving" } else { "in_service" }),
        (Some("keep"), ..) => json!(if join_planned == true { "joining" } else { "preparing" }),
        _ => fate.clone(),
    };
    let state = if is_balancer { json!({"balancer": state}) } else { json!({"member": state}) };
    node.insert("lifecycle".into(), json!({"state": state, "join_planned": join_planned}));
}

fn migrate_host(host: &mut Object) {
    nest(host, "ssh", &["endpoint", "ssh_port", "username", "secret_ref", "host_key"]);
}

fn migrate_inventory(inventory: &mut Object, balancer_nodes: &BTreeSet<String>) {
    rename(inventory, "published", "scrape_config");
    if take(inventory, "initialised") == true && inventory.get("initialised_at").is_none_or(Value::is_null) {
        inventory.insert("initialised_at".into(), "1970-01-01T00:00:00Z".into());
    }
    let look = take(inventory, "dns_ready");
    inventory.insert("dns_ready".into(), look["value"].clone());
    inventory.insert("observed_at".into(), look["at"].clone());
    for (name, facts) in each(inventory, "nodes").flatten() {
        objects(facts).for_each(|facts| migrate_facts(facts, balancer_nodes.contains(name)));
    }
    let (failures, counts): (Vec<_>, Vec<_>) = objects(&mut take(inventory, "setbacks")).map(migrate_failure).unzip();
    inventory.insert("failures".into(), failures.into());
    inventory.insert("backoff".into(), json!({"failed": counts}));
}

fn migrate_facts(facts: &mut Object, is_balancer: bool) {
    for (old, new) in [
        ("host_key", "key"),
        ("proof", "mesh_check"),
        ("staged", "unpacked"),
        ("dissolved", "stopped"),
        ("balanced", "configured"),
        ("forgotten", "node_deleted"),
    ] {
        rename(facts, old, new);
    }
    let health = match ["ready", "silent_since", "unregistered_at"].map(|name| take(facts, name)) {
        [Value::Bool(true), ..] => json!("ready"),
        [Value::Bool(false), Value::Null, _] => json!("not_ready"),
        [Value::Bool(false), since, Value::Null] => json!({"silent": {"since": since}}),
        [Value::Bool(false), since, seen_at] => json!({"unregistered": {"since": since, "seen_at": seen_at}}),
        _ => json!("unknown"),
    };
    if is_balancer {
        // On such a node `joined` only repeated that it was configured.
        take(facts, "joined");
        rename(facts, "drained_at", "unlisted_at");
    }
    let scheduling = match ["metadata", "drained_at"].map(|name| take(facts, name)) {
        [Value::Null, at] if !at.is_null() => json!({"drained": at}),
        [labelled, Value::Null] if !labelled.is_null() => json!({"labelled": labelled}),
        _ => json!("unknown"),
    };
    facts.extend([("health".into(), health), ("scheduling".into(), scheduling)]);
    facts.entry("open_attempts").or_insert(0.into());
    let of_host = [
        "key",
        "jump_key",
        "open_attempts",
        "link",
        "wireguard_key",
        "prepared",
        "mesh_revision",
        "path_mtu",
        "mesh_check",
        "hooks",
    ];
    nest(facts, "host", &of_host);
    nest(facts, "member", &["joined", "version", "certified", "scheduling", "claims", "unpacked", "stopped"]);
    nest(facts, "balancer", &["configured", "unlisted_at"]);
    nest(facts, "removal", &["left_etcd", "reset", "released", "node_deleted"]);
}

/// Returns the failure, and its count for the back-off.
fn migrate_failure(failure: &mut Object) -> (Value, Value) {
    let [step, subject, attempts, blocked, over_budget, unreachable_since] =
        ["step", "subject", "attempts", "blocked", "over_budget", "unreachable_since"].map(|name| take(failure, name));
    let (kind, kind_since) = match unreachable_since {
        Value::Null if over_budget == true => ("budget", failure.get("at")),
        Value::Null if blocked == true => ("blocked", failure.get("at")),
        Value::Null => ("other", failure.get("at")),
        ref since => ("unreachable", Some(since)),
    };
    let kind_since = kind_since.cloned().unwrap_or_default();
    // It is not known for how much longer than this it was seen to fail.
    let time = failure.entry("time_over_budget").or_insert("PT0S".into()).clone();
    failure.extend([("kind".into(), kind.into()), ("kind_since".into(), kind_since), ("time_failing".into(), time)]);
    (
        json!({"step": step, "subject": subject, "value": failure}),
        json!({"step": step, "subject": subject, "value": attempts}),
    )
}

fn rename_settings(cluster: &mut Object) {
    rename(cluster, "tuning", "node_settings");
    rename(cluster, "care", "policy");
}

fn part<'a>(object: &'a mut Object, name: &str) -> Result<&'a mut Object, Damage> {
    object.get_mut(name).and_then(Value::as_object_mut).ok_or_else(|| Damage::MISSING.within(name))
}

/// The value itself if it is an object, or the objects in it if it is a list.
fn objects(value: &mut Value) -> impl Iterator<Item = &mut Object> {
    let values = match value {
        Value::Array(items) => items.as_mut_slice(),
        single => std::slice::from_mut(single),
    };
    values.iter_mut().filter_map(Value::as_object_mut)
}

fn each<'a>(object: &'a mut Object, name: &str) -> impl Iterator<Item = &'a mut Object> + use<'a> {
    object.get_mut(name).into_iter().flat_map(objects)
}

fn take(object: &mut Object, name: &str) -> Value {
    object.remove(name).unwrap_or_default()
}

fn take_all(object: &mut Object, names: &[&str]) -> Value {
    names.iter().filter_map(|name| object.remove_entry(*name)).collect()
}

fn rename(object: &mut Object, old: &str, new: &str) {
    if let Some(value) = object.remove(old) {
        object.insert(new.to_owned(), value);
    }
}

/// Moves these fields into a new object.
fn nest(object: &mut Object, name: &str, fields: &[&str]) {
    let nested = take_all(object, fields);
    object.insert(name.to_owned(), nested);
}
