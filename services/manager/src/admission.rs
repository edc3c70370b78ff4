//! Decides whether a submitted spec replaces the one in force.

use keelson_manifest::{FieldPath, Problem, ProviderType, SecretRef, Severity, Spec};
use keelson_model::spec::as_running;

use crate::record::ClusterRecord;

pub struct Admission {
    pub spec: Option<Spec>,
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}

/// The webhook can be absent or bypassed, so the manager runs the same validator again.
pub fn admit(
    submitted: &serde_json::Value,
    in_force: Option<&Spec>,
    clusters: &[ClusterRecord],
    docker_provider: bool,
    has_secret: impl Fn(&SecretRef) -> bool,
) -> Admission {
    let checked = keelson_manifest::check(submitted);
    let mut problems = checked.problems;
    let mut refusals = Vec::new();
    if let Some(spec) = &checked.spec {
        let running = |name: &str| {
            let cluster = clusters.iter().find(|cluster| cluster.key.name == name && cluster.inventory.initialised)?;
            Some(cluster.blueprint.version.to_string())
        };
        problems.extend(
            in_force.into_iter().flat_map(|old| keelson_manifest::check_update(&as_running(old, spec, running), spec)),
        );
        let unread = spec.secret_uses().into_iter().filter(|used| !has_secret(&used.secret_ref));
        problems.extend(unread.map(|used| {
            Problem::error(used.path, "the Secret could never be read", "create it").with_value(used.secret_ref)
        }));
        let docker =
            spec.providers.iter().enumerate().filter(|(_, provider)| provider.provider_type == ProviderType::Docker);
        refusals.extend(docker.filter(|_| !docker_provider).map(|(index, _)| {
            let path = FieldPath::spec().field("providers").index(index).field("providerType");
            format!("{path}: the docker provider is off, since it hands out the Docker socket; set KEELSON_DOCKER_PROVIDER=true to allow it")
        }));
    }
    let (errors, warnings): (Vec<Problem>, Vec<Problem>) =
        problems.into_iter().partition(|problem| problem.severity == Severity::Error);
    refusals.extend(errors.iter().map(Problem::to_string));
    Admission {
        spec: checked.spec.filter(|_| refusals.is_empty()),
        refusals,
        warnings: warnings.iter().map(Problem::to_string).collect(),
    }
}
