//! Whether an object does what it is for, by the conventions of kstatus.

use serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Health {
    Good,
    NotYet(String),
    /// Waiting will not help.
    Failed(String),
}

pub fn of(object: &Value) -> Health {
    let (version, kind) =
        (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default());
    let is_workload = version == "apps/v1" && kind != "ControllerRevision";
    let seen = object["status"]["observedGeneration"].as_i64().or(is_workload.then_some(0));
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Health::NotYet("it is being deleted".to_owned());
    } else if seen.is_some() && seen < object["metadata"]["generation"].as_i64() {
        return Health::NotYet("its controller has not seen it".to_owned());
    } else if is(object, "Stalled") {
        return Health::Failed(message(object, "Stalled"));
    } else if is(object, "Reconciling") {
        return Health::NotYet(message(object, "Reconciling"));
    }
    match (version, kind) {
        _ if is_workload => of_workload(object, kind),
        ("batch/v1", "Job") if is(object, "Failed") => Health::Failed(message(object, "Failed")),
        ("batch/v1", "Job") => once(has_succeeded(object) || object["spec"]["suspend"] == true, "it has not finished"),
        ("v1", "Pod") => of_pod(object),
        ("v1", "PersistentVolumeClaim") => once(object["status"]["phase"] == "Bound", "it is not bound to a volume"),
        ("apiextensions.k8s.io/v1", _) if condition(object, "NamesAccepted")["status"] == "False" => {
            Health::Failed(message(object, "NamesAccepted"))
        }
        ("apiextensions.k8s.io/v1", _) => once(is(object, "Established"), "it is not established"),
        ("apiregistration.k8s.io/v1", _) => once(is(object, "Available"), message(object, "Available")),
        _ => once(condition(object, "Ready").is_null() || is(object, "Ready"), message(object, "Ready")),
    }
}

pub fn has_succeeded(job: &Value) -> bool {
    is(job, "Complete")
}

fn of_workload(object: &Value, kind: &str) -> Health {
    let (spec, count) = (&object["spec"], |field: &str| object["status"][field].as_i64().unwrap_or(0));
    let wanted =
        if kind == "DaemonSet" { count("desiredNumberScheduled") } else { spec["replicas"].as_i64().unwrap_or(1) };
    // With `OnDelete`, a partition or a pause, old pods stay on purpose.
    let staying = if spec["updateStrategy"]["type"] == "OnDelete" || spec["paused"] == true {
        wanted
    } else {
        spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0)
    };
    let (updated, ready) = match kind {
        "Deployment" if condition(object, "Progressing")["reason"] == "ProgressDeadlineExceeded" => {
            return Health::Failed(message(object, "Progressing"));
        }
        "Deployment" => (count("updatedReplicas"), count("availableReplicas")),
        "StatefulSet" => (count("updatedReplicas"), count("readyReplicas")),
        "DaemonSet" => (count("updatedNumberScheduled"), count("numberAvailable")),
        _ => (count("replicas"), count("availableReplicas")),
    };
    let surplus = if spec["paused"] == true { 0 } else { (count("replicas") - wanted).max(0) };
    let mut cause = format!("of {wanted} pods, {updated} are up to date and {} ready", (ready - surplus).max(0));
    if is(object, "ReplicaFailure") {
        cause = format!("{cause}: {}", message(object, "ReplicaFailure"));
    } else if surplus > 0 {
        cause = format!("{cause}, and {surplus} more have yet to go");
    }
    once(updated + staying >= wanted && ready >= wanted && surplus == 0, cause)
}

fn of_pod(pod: &Value) -> Health {
    let mut containers = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
    match pod["status"]["phase"].as_str() {
        Some("Succeeded") => Health::Good,
        Some("Failed") => Health::Failed("its containers have stopped".to_owned()),
        _ if containers.any(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff") => {
            Health::Failed("a container keeps crashing".to_owned())
        }
        _ => once(is(pod, "Ready"), "it is not ready"),
    }
}

fn once(is_good: bool, cause: impl Into<String>) -> Health {
    if is_good { Health::Good } else { Health::NotYet(cause.into()) }
}

/// Null if there is none.
fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|one| one["type"] == kind).unwrap_or(&Value::Null)
}

fn is(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

fn message(object: &Value, kind: &str) -> String {
    let condition = condition(object, kind);
    condition["message"].as_str().or(condition["reason"].as_str()).unwrap_or("no cause is given").to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_good(kind: &str, spec: Value, status: Value) -> bool {
        let version = if kind == "Certificate" { "example.com/v1" } else { "apps/v1" };
        of(&json!({"apiVersion": version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status}))
            == Health::Good
    }

    #[test]
    fn a_deployment_is_healthy_only_once_its_new_pods_are() {
        let status = |seen, all| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": 1, "availableReplicas": 1});
        assert!(is_good("Deployment", json!({}), status(2, 1)));
        assert!(!is_good("Deployment", json!({}), status(1, 1)));
        assert!(!is_good("Deployment", json!({}), status(2, 2)));
        assert!(!is_good("DaemonSet", json!({}), json!({})));
    }

    #[test]
    fn pods_that_are_meant_to_stay_old_are_not_waited_for() {
        let status = json!({"observedGeneration": 2, "readyReplicas": 3, "updatedReplicas": 1});
        let spec = |partition| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
        assert_eq!([1, 2].map(|partition| is_good("StatefulSet", spec(partition), status.clone())), [false, true]);
    }

    #[test]
    fn any_other_kind_is_judged_by_its_ready_condition() {
        let status = |ready| json!({"conditions": [{"type": "Ready", "status": ready}]});
        assert_eq!(
            [status("False"), status("True"), json!({})].map(|status| is_good("Certificate", json!({}), status)),
            [false, true, true]
        );
    }

    #[test]
    fn a_stalled_object_has_failed_and_one_that_is_reconciled_or_deleted_is_waited_for() {
        let with = |kind| {
            let conditions =
                json!([{"type": "Ready", "status": "True"}, {"type": kind, "status": "True", "reason": "Why"}]);
            of(&json!({"status": {"conditions": conditions}}))
        };
        assert_eq!(["Stalled", "Reconciling"].map(with), [Health::Failed("Why".into()), Health::NotYet("Why".into())]);
        assert_ne!(of(&json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})), Health::Good);
    }

    #[test]
    fn a_claim_is_healthy_once_bound_and_a_set_once_it_has_shrunk() {
        let claim = |phase| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": {"phase": phase}});
        assert_eq!(["Pending", "Bound"].map(|phase| of(&claim(phase)) == Health::Good), [false, true]);
        let status =
            |all| json!({"observedGeneration": 2, "replicas": all, "readyReplicas": all, "updatedReplicas": all});
        assert_eq!([2, 1].map(|all| is_good("StatefulSet", json!({}), status(all))), [false, true]);
    }
}
