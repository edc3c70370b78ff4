//! Tells an object that the user deleted from one that Kubernetes deleted with its namespace or its CRD.

use std::{fmt, time::Duration};

use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::PartialObjectMeta,
};
use tokio::time::timeout;

use crate::Operator;

/// Short, since the webhook makes this check too, and the API server gives the webhook ten seconds.
const DEADLINE: Duration = Duration::from_secs(4);

/// Why a deletion does not count as the user's own.
pub enum Cascade {
    /// The object is deleted along with the namespace or the CRD of this name.
    With(String),
    /// The namespace or the CRD cannot be read.
    Unknown { container: String, cause: String },
}

impl fmt::Display for Cascade {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::With(container) => write!(formatter, "it is deleted along with {container}"),
            Self::Unknown { container, cause } => write!(
                formatter,
                "it may be deleted along with {container}, which the operator cannot read ({cause}) and keeps trying to"
            ),
        }
    }
}

impl Operator {
    /// Read after the object, since a namespace or a CRD is marked as going before anything in it is.
    pub(crate) async fn cascade(&self, object: &DynamicObject, resource: &ApiResource) -> Option<Cascade> {
        let (namespace, crd) =
            (object.namespace().unwrap_or_default(), format!("{}.{}", resource.plural, resource.group));
        let namespaces = Api::<Namespace>::all(self.client.clone());
        let crds = Api::<CustomResourceDefinition>::all(self.client.clone());
        let findings = tokio::join!(
            examine(format!("namespace {namespace}"), namespaces.get_metadata_opt(&namespace), &object.metadata),
            examine(format!("the CRD {crd}"), crds.get_metadata_opt(&crd), &object.metadata),
        );
        match findings {
            (_, certain @ Some(Cascade::With(_))) => certain,
            (of_namespace, of_crd) => of_namespace.or(of_crd),
        }
    }
}

async fn examine<K>(
    container: String,
    reading: impl Future<Output = kube::Result<Option<PartialObjectMeta<K>>>>,
    object: &ObjectMeta,
) -> Option<Cascade> {
    let cause = match timeout(DEADLINE, reading).await {
        Ok(Ok(Some(found))) if !took_along(&found.metadata, object) => return None,
        Ok(Ok(_)) => return Some(Cascade::With(container)),
        Ok(Err(kube::Error::Api(refusal))) => refusal.message,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server is too slow".to_owned(),
    };
    Some(Cascade::Unknown { container, cause })
}

fn took_along(container: &ObjectMeta, object: &ObjectMeta) -> bool {
    // A namespace or CRD that is removed by force leaves its objects in etcd. They reappear when it is recreated.
    let is_made_anew = container.creation_timestamp > object.creation_timestamp
        && object.deletion_timestamp.is_some()
        && container.creation_timestamp >= object.deletion_timestamp;
    container.deletion_timestamp.is_some() || is_made_anew
}

/// Tells the user how to recreate a deleted object without losing its clusters.
pub fn way_back(object: &DynamicObject, resource: &ApiResource) -> String {
    format!(
        "to go on as before, run `kubectl -n {} patch {} {} --type=merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'`, \
         bring back what was deleted with it, and apply it again",
        object.namespace().unwrap_or_default(),
        resource.kind.to_lowercase(),
        object.name_any()
    )
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn lived(from: i64, until: Option<i64>) -> ObjectMeta {
        let time = |second| crate::status::time(Timestamp::from_second(second).unwrap());
        ObjectMeta { creation_timestamp: Some(time(from)), deletion_timestamp: until.map(time), ..Default::default() }
    }

    #[test]
    fn a_namespace_that_is_going_or_was_made_after_the_deletion_took_the_object_along() {
        let object = lived(10, Some(20));
        assert!(took_along(&lived(1, Some(19)), &object));
        assert!(took_along(&lived(30, None), &object));
        assert!(!took_along(&lived(1, None), &object));
        assert!(!took_along(&lived(15, None), &object));
        assert!(!took_along(&lived(10, None), &lived(10, Some(10))));
    }
}
