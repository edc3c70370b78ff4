//! The labels and annotations by which Keelson and Helm know their objects.

use keelson_model::job::AddonJob;

use super::object::Object;

pub const OWNER: &str = "keelson.io/addon";
pub const COMMIT: &str = "keelson.io/commit";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

pub fn mark_as_owned(object: &mut Object, job: &AddonJob) {
    object.label(OWNER, job.name.as_str());
    if let Some(bundle) = &job.addon.content.bundle {
        object.label("keelson.io/bundle", &bundle.name);
        object.label("keelson.io/bundle-namespace", &bundle.namespace);
        object.annotate(COMMIT, &job.addon.content.commit());
    }
}

/// Helm adds the first three itself. An object that is put back without it needs them too.
pub fn mark_as_helms(object: &mut Object, job: &AddonJob) {
    object.label("app.kubernetes.io/managed-by", "Helm");
    object.annotate("meta.helm.sh/release-name", job.name.as_str());
    object.annotate("meta.helm.sh/release-namespace", &job.addon.content.namespace);
    if object.holds_data() {
        object.annotate(RESOURCE_POLICY, "keep");
    }
}

/// The add-on of this cluster that the object belongs to, unless that is the job's own.
pub fn other_owner<'a>(live: &'a Object, job: &AddonJob) -> Option<&'a str> {
    live.label_value(OWNER).filter(|owner| job.others.contains(&(*owner).into()))
}
