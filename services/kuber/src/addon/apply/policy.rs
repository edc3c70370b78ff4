//! What an object's labels and annotations ask for. They are Flux's, so that a repository made for it means the same.

use super::ownership;
use crate::addon::{marks::RESOURCE_POLICY, object::Object};

const APPLY: &str = "kustomize.toolkit.fluxcd.io/ssa";

fn says(object: &Object, key: &str, word: &str) -> bool {
    [object.label_value(key), object.annotation(key)].into_iter().flatten().any(|said| said.eq_ignore_ascii_case(word))
}

pub fn is_skipped(object: &Object) -> bool {
    says(object, APPLY, "Ignore") || says(object, "kustomize.toolkit.fluxcd.io/reconcile", "disabled")
}

pub fn is_only_created(object: &Object) -> bool {
    says(object, APPLY, "IfNotPresent")
}

pub fn is_forced(object: &Object) -> bool {
    says(object, "kustomize.toolkit.fluxcd.io/force", "enabled")
}

/// A key that somebody put into a Secret may exist nowhere else.
pub fn keeps_additions(object: &Object, live: &Object) -> bool {
    says(object, APPLY, "Merge") || says(live, APPLY, "Merge") || live.holds_data() || live.is("", "Secret")
}

pub fn is_kept(live: &Object) -> bool {
    says(live, RESOURCE_POLICY, "keep")
        || says(live, "kustomize.toolkit.fluxcd.io/prune", "disabled")
        || is_skipped(live)
}

/// Nothing tells what an operator deletes along with a custom resource.
pub fn may_hold_data(live: &Object, manager: &str) -> bool {
    let (group, kind) = live.group_and_kind();
    let is_custom = group.contains('.') && (!group.ends_with(".k8s.io") || group.ends_with("snapshot.storage.k8s.io"));
    let has_foreign_keys = ["data", "binaryData"].iter().any(|field| {
        let keys = live.0[field].as_object().into_iter().flat_map(|entries| entries.keys());
        keys.into_iter().any(|key| !ownership::owns(live, &[field, key.as_str()], |owner| owner == manager))
    });
    live.holds_data() || is_kept(live) || is_custom || kind == "StatefulSet" || has_foreign_keys
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_its_source_brings_back_whole_holds_no_data() {
        let holds = |version, kind, data| {
            let own = json!([{"manager": "keelson", "operation": "Apply", "fieldsV1": {"f:data": {"f:own": {}}}}]);
            let object = json!({"apiVersion": version, "kind": kind, "metadata": {"managedFields": own}, "data": data});
            may_hold_data(&Object(object), "keelson")
        };
        for (version, kind) in [("apps/v1", "Deployment"), ("rbac.authorization.k8s.io/v1", "RoleBinding")] {
            assert!(!holds(version, kind, json!(null)), "{kind}");
        }
        let snapshot = ("snapshot.storage.k8s.io/v1", "VolumeSnapshot");
        for (version, kind) in
            [("apps/v1", "StatefulSet"), ("v1", "PersistentVolumeClaim"), ("db.test/v1", "Db"), snapshot]
        {
            assert!(holds(version, kind, json!(null)), "{kind}");
        }
        assert!(!holds("v1", "Secret", json!({"own": ""})) && holds("v1", "Secret", json!({"own": "", "key": ""})));
    }
}
