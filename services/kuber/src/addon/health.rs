//! Whether an object does what it is for.

use serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Health {
    Good,
    NotYet(String),
    /// Waiting will not help.
    Failed(String),
}

/// The error of an object that has failed, unlike one that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

pub fn of(object: &Value) -> Health {
    let (spec, status) = (&object["spec"], &object["status"]);
    let condition = |kind: &str| status["conditions"].as_array().into_iter().flatten().find(|one| one["type"] == kind);
    let is = |kind: &str| condition(kind).is_some_and(|condition| condition["status"] == "True");
    let message =
        |kind: &str| condition(kind).and_then(|one| one["message"].as_str()).unwrap_or("no cause is given").to_owned();
    let once = |is_good: bool, cause: String| if is_good { Health::Good } else { Health::NotYet(cause) };
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let pods = |wanted: i64, updated: i64, ready: i64| {
        once(
            updated >= wanted && ready >= wanted,
            format!("of {wanted} pods, {updated} are up to date and {ready} ready"),
        )
    };
    let kind = object["kind"].as_str().unwrap_or_default();
    let is_workload = object["apiVersion"] == "apps/v1" && kind != "ControllerRevision";
    let seen = status["observedGeneration"].as_i64().or(is_workload.then_some(0));
    if seen.is_some() && seen < object["metadata"]["generation"].as_i64() {
        return Health::NotYet("its controller has not seen it".to_owned());
    }
    let (replicas, strategy) = (spec["replicas"].as_i64().unwrap_or(1), &spec["updateStrategy"]);
    // With `OnDelete` or a partition, old pods stay on purpose.
    let staying = if strategy["type"] == "OnDelete" {
        i64::from(i32::MAX)
    } else {
        strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0)
    };
    match (object["apiVersion"].as_str().unwrap_or_default(), kind) {
        ("apps/v1", "Deployment")
            if condition("Progressing").is_some_and(|one| one["reason"] == "ProgressDeadlineExceeded") =>
        {
            Health::Failed(message("Progressing"))
        }
        // The old pods count as available too.
        ("apps/v1", "Deployment") => {
            let old = count("replicas") - count("updatedReplicas");
            pods(replicas, count("updatedReplicas"), (count("availableReplicas") - old).max(0))
        }
        ("apps/v1", "StatefulSet") => {
            pods(replicas, replicas.min(count("updatedReplicas") + staying), count("readyReplicas"))
        }
        ("apps/v1", "DaemonSet") => {
            let wanted = count("desiredNumberScheduled");
            pods(wanted, wanted.min(count("updatedNumberScheduled") + staying), count("numberAvailable"))
        }
        ("batch/v1", "Job") if is("Failed") => Health::Failed(message("Failed")),
        ("batch/v1", "Job") => once(is("Complete") || spec["suspend"] == true, "it has not finished".to_owned()),
        ("v1", "Pod") if status["phase"] == "Failed" => Health::Failed("its containers have stopped".to_owned()),
        ("v1", "Pod") => once(
            status["phase"] == "Succeeded" || (is("Ready") && spec["restartPolicy"] == "Always"),
            "it is not ready".to_owned(),
        ),
        (_, "CustomResourceDefinition") => once(is("Established"), message("NamesAccepted")),
        (_, "APIService") => once(is("Available"), message("Available")),
        _ => once(condition("Ready").is_none() || is("Ready"), message("Ready")),
    }
}

pub fn cleans_itself_up(object: &Value) -> bool {
    object["kind"] == "Job" && !object["spec"]["ttlSecondsAfterFinished"].is_null()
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
}
