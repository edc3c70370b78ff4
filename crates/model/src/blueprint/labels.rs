//! The labels, annotations and taints that a pool's nodes get.

use keelson_manifest::{
    labels::{KERNEL, NODE_TYPE, POOL, PROVIDER, PROVIDER_INSTANCE, REGION, SPOT, SYSTEM, ZONE},
    normalise,
};

use super::pool::Pool;
use crate::{metadata::NodeMetadata, role::Role};

impl Pool {
    /// The user's metadata, together with Keelson's own.
    pub fn node_metadata(&self) -> NodeMetadata {
        let mut metadata = self.metadata.clone();
        metadata.label(POOL, self.id.as_str());
        metadata.label(NODE_TYPE, &self.role.to_string());
        if self.is_inherited {
            return metadata;
        }
        metadata.label(KERNEL, "linux");
        metadata.label(SYSTEM, "ubuntu");
        match self.template() {
            Some(template) => {
                metadata.label(PROVIDER, &template.provider_type.to_string());
                metadata.label(PROVIDER_INSTANCE, &template.provider);
                metadata.label(REGION, &normalise(&template.region));
                metadata.label(ZONE, &normalise(template.zone.as_deref().unwrap_or_default()));
                if template.spot {
                    metadata.label(SPOT, "true");
                    metadata.taint(SPOT, Some("true"));
                }
            }
            None => {
                let overridable = [
                    (PROVIDER, "static-provider"),
                    (PROVIDER_INSTANCE, "static-provider"),
                    (REGION, "static-region"),
                    (ZONE, "static-zone"),
                ];
                for (key, value) in overridable {
                    metadata.labels.entry(key.to_owned()).or_insert_with(|| value.to_owned());
                }
            }
        }
        match self.role {
            Role::Control => metadata.taint("node-role.kubernetes.io/control-plane", None),
            Role::Balancer => {}
            Role::Compute => metadata.tag_storage_zone(self.storage_zone()),
        }
        metadata
    }

    /// The Longhorn tag of a compute pool's nodes.
    pub fn storage_zone(&self) -> String {
        format!("{}-zone", self.template().map_or("STATIC_PROVIDER", |template| &template.provider))
    }
}
