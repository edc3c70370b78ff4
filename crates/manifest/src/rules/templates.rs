//! The rules on references to external templates.

use super::{check_namespace, check_object_name, check_secret_ref};
use crate::{FieldPath, Problem, Provider, TemplateSpec, findings::Findings};

pub(super) fn check_provider(provider: &Provider, path: &FieldPath, findings: &mut Findings) {
    if let Some(reference) = &provider.templates_ref {
        let path = path.field("templatesRef");
        if !reference.name.is_empty() {
            check_object_name(&reference.name, path.field("name"), findings);
        }
        if let Some(namespace) = &reference.namespace {
            check_namespace(namespace, path.field("namespace"), findings);
        }
    }
    let Some(templates) = &provider.templates else { return };
    let path = path.field("templates");
    if provider.templates_ref.is_some() {
        findings.add(Problem::error(path.clone(), "templatesRef names templates too", "keep one of the two"));
    }
    if !templates.repository.contains("://") {
        findings.refuse(
            path.field("repository"),
            &templates.repository,
            "this is not a full URL",
            "write it like https://github.com/example/templates",
        );
    }
    check_directory(&templates.path, path.field("path"), findings);
    if let Some(tag) = &templates.tag
        && semver::Version::parse(tag.strip_prefix('v').unwrap_or(tag)).is_err()
    {
        findings.refuse(
            path.field("tag"),
            tag,
            "the tag is not a semantic version",
            "write it like v1.2.3, or use templatesRef for a branch or commit",
        );
    }
}

pub(crate) fn check_reference(spec: &TemplateSpec, findings: &mut Findings) {
    let path = FieldPath::spec();
    let url = &spec.endpoint.url;
    if url.is_empty() || url.contains("://") || url.contains(char::is_whitespace) {
        findings.refuse(
            path.field("endpoint").field("url"),
            url,
            "this is not a host and path",
            "write it like github.com/example/templates, with no scheme",
        );
    }
    if let Some(secret) = spec.auth.as_ref().and_then(|auth| auth.secret_ref.as_ref()) {
        check_secret_ref(secret, path.field("auth").field("secretRef"), findings);
    }
    findings.refuse_blank(path.field("commit"), &spec.commit, "name a commit, tag or branch");
    let paths = &spec.paths;
    for (name, directory) in [
        ("terraformer", &paths.terraformer),
        ("playbooks", &paths.playbooks),
        ("configLb", &paths.config_lb),
        ("configK8s", &paths.config_k8s),
        ("manifestsK8s", &paths.manifests_k8s),
    ] {
        check_directory(directory, path.field("paths").field(name), findings);
    }
}

pub(super) fn check_directory(directory: &str, path: FieldPath, findings: &mut Findings) {
    if directory.trim().is_empty() || directory.split('/').any(|part| part == "..") {
        findings.refuse(
            path,
            directory,
            "this is not a directory inside the repository",
            "write a path from the repository's root, without '..'",
        );
    }
}
