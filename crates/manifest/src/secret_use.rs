//! The Secrets that a spec refers to.

use crate::{Adopt, BundleSpec, Cluster, Component, FieldPath, SecretFile, SecretRef, Spec, TemplateSpec};

/// One reference to a Secret, with the keys that are read from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SecretUse {
    pub path: FieldPath,
    pub secret_ref: SecretRef,
    pub required_keys: Vec<String>,
    pub optional_keys: Vec<&'static str>,
}

impl Spec {
    /// The references of providers and their engines, then of static nodes and jump hosts, then of clusters. A Secret appears once for each reference.
    pub fn secret_uses(&self) -> Vec<SecretUse> {
        let mut uses = Vec::new();
        for (path, provider) in self.providers_with_paths() {
            let descriptor = provider.provider_type.descriptor();
            let engines = path.field("engines").items(&provider.engines);
            let of_engines = engines.filter_map(|(path, engine)| Some((path, engine.secret_ref.as_ref()?)));
            uses.extend([(path, &provider.secret_ref)].into_iter().chain(of_engines).map(|(path, secret)| SecretUse {
                path: path.field("secretRef"),
                secret_ref: secret.clone(),
                required_keys: descriptor.required_keys().into_iter().map(str::to_owned).collect(),
                optional_keys: descriptor.optional_keys(),
            }));
        }
        for (path, pool) in self.static_pools_with_paths() {
            let nodes = path.field("nodes").items(&pool.nodes);
            uses.extend(nodes.map(|(path, node)| SecretUse {
                path: path.field("secretRef"),
                secret_ref: node.secret_ref.clone(),
                required_keys: vec!["privatekey".into()],
                optional_keys: vec![],
            }));
            uses.extend(pool.jump_host.iter().map(|jump| SecretUse {
                path: path.field("jumpHost").field("secretRef"),
                secret_ref: jump.secret_ref.clone(),
                required_keys: vec!["privatekey".into()],
                optional_keys: vec![],
            }));
        }
        for (path, cluster) in self.clusters_with_paths() {
            let of_key = |path, secret: &SecretRef, key: &str| SecretUse {
                path,
                secret_ref: secret.clone(),
                required_keys: vec![key.to_owned()],
                optional_keys: vec![],
            };
            let files = cluster.files_with_paths(&path).into_iter();
            uses.extend(files.map(|(path, file)| of_key(path.field("secretRef"), &file.secret_ref, &file.key)));
            let logins = cluster.registry_logins.iter();
            uses.extend(
                logins.map(|secret| of_key(path.field("registryLogins"), secret, Cluster::REGISTRY_LOGINS_KEY)),
            );
            uses.extend(cluster.adopt.iter().map(|adopt| SecretUse {
                path: path.field("adopt").field("secretRef"),
                secret_ref: adopt.secret_ref.clone(),
                required_keys: adopt.required_keys(),
                optional_keys: vec![Adopt::ENCRYPTION_KEY],
            }));
        }
        uses
    }
}

impl Cluster {
    /// The files of the control plane's programs and of the audit log, for the cluster at `path`.
    pub(crate) fn files_with_paths(&self, path: &FieldPath) -> Vec<(FieldPath, &SecretFile)> {
        let of_component = |component: Component| {
            path.field("controlPlane")
                .field(component.field())
                .field("files")
                .items(&self.control_plane.of(component).files)
        };
        let of_audit = [("policy", &self.audit.policy), ("webhook", &self.audit.webhook)];
        let of_audit =
            of_audit.into_iter().filter_map(|(field, file)| Some((path.field("audit").field(field), file.as_ref()?)));
        Component::ALL.into_iter().flat_map(of_component).chain(of_audit).collect()
    }
}

impl TemplateSpec {
    /// The repository's credentials, as used by the field at `path`.
    pub fn secret_use(&self, path: FieldPath) -> Option<SecretUse> {
        let secret_ref = self.auth.as_ref()?.secret_ref.clone()?;
        Some(SecretUse { path, secret_ref, required_keys: vec!["token".into()], optional_keys: vec!["username"] })
    }
}

impl BundleSpec {
    /// The source's credentials, for a Bundle in `namespace`.
    pub fn secret_use(&self, namespace: &str) -> Option<SecretUse> {
        Some(SecretUse {
            path: FieldPath::spec().field("source").field("secretName"),
            secret_ref: SecretRef { name: self.source.secret_name.clone()?, namespace: namespace.to_owned() },
            required_keys: vec!["token".into()],
            optional_keys: vec!["username"],
        })
    }
}
