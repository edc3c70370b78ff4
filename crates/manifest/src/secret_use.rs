//! The Secrets that a spec refers to.

use crate::{FieldPath, SecretRef, Spec};

/// One reference to a Secret, with the keys that are read from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SecretUse {
    pub path: FieldPath,
    pub secret_ref: SecretRef,
    pub required_keys: &'static [&'static str],
    pub optional_keys: &'static [&'static str],
}

impl Spec {
    /// The references of providers, then of static nodes. A Secret appears once for each reference.
    pub fn secret_uses(&self) -> Vec<SecretUse> {
        let providers = FieldPath::spec().field("providers");
        let pools = FieldPath::spec().field("nodePools").field("static");
        let mut uses = Vec::new();
        for (index, provider) in self.providers.iter().enumerate() {
            uses.push(SecretUse {
                path: providers.index(index).field("secretRef"),
                secret_ref: provider.secret_ref.clone(),
                required_keys: provider.provider_type.required_keys(),
                optional_keys: provider.provider_type.optional_keys(),
            });
        }
        for (index, pool) in self.node_pools.r#static.iter().enumerate() {
            let nodes = pools.index(index).field("nodes");
            uses.extend(
                pool.nodes
                    .iter()
                    .enumerate()
                    .map(|(index, node)| SecretUse {
                        path: nodes.index(index).field("secretRef"),
                        secret_ref: node.secret_ref.clone(),
                        required_keys: &["privatekey"],
                        optional_keys: &[],
                    }),
            );
        }
        uses
    }
}
