//! The validator's entry point.

use std::sync::LazyLock;

use serde::Serialize;
use serde_json::Value;

use crate::{
    BundleSpec, FieldPath, Problem, Rule, Spec, TemplateSpec, catalog::Catalog, findings::Findings,
    limits::MANIFEST_BYTES, precedent::Precedent, rules, structure::Structure, update::truncation, warnings,
};

static SPEC: LazyLock<Structure<Spec>> = LazyLock::new(Structure::new);
static TEMPLATE_SPEC: LazyLock<Structure<TemplateSpec>> = LazyLock::new(Structure::new);
static BUNDLE_SPEC: LazyLock<Structure<BundleSpec>> = LazyLock::new(Structure::new);

/// The verdict on a spec.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Checked<T = Spec> {
    /// Present only when no problem is an error.
    pub spec: Option<T>,
    pub problems: Vec<Problem>,
}

impl<T> Checked<T> {
    fn new(spec: Option<T>, findings: Findings) -> Self {
        Self { spec: spec.filter(|_| !findings.has_errors()), problems: findings.into_problems() }
    }

    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.is_error())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| !problem.is_error())
    }

    /// Makes errors of the warnings of `rules`.
    pub fn deny(&mut self, rules: &[Rule]) {
        self.problems.iter_mut().for_each(|problem| problem.deny(rules));
        if self.errors().next().is_some() {
            self.spec = None;
        }
    }
}

/// Checks the `spec` of an InputManifest.
///
/// Every error is reported at once. Warnings come only when there is none, since they judge the
/// design as a whole. In the spec that is returned, an optional string is never empty.
pub fn check(spec: &Value) -> Checked {
    check_after(None, spec)
}

/// As [`check`], but what `in_force` has may stay, such as a minor that has lost its support since, and a list that
/// it has must not be missing.
pub fn check_after(in_force: Option<&Spec>, spec: &Value) -> Checked {
    check_with(spec, in_force.map_or(Precedent::None, Precedent::InForce))
}

/// As [`check`], but without the rules that an older release may not have had when it admitted the spec.
pub fn check_stored(spec: &Value) -> Checked {
    check_with(spec, Precedent::Everything)
}

fn check_with(spec: &Value, precedent: Precedent) -> Checked {
    let mut findings = Findings::default();
    // The API server drops the fields that have no value.
    if spec.is_null() || spec.as_object().is_some_and(|fields| fields.values().all(Value::is_null)) {
        findings.add(Problem::error(
            FieldPath::spec(),
            "the spec is missing or empty, as in a file that was cut off",
            "restore it; a manifest that is to have no clusters says so with kubernetes: {clusters: []}",
        ));
        return Checked::new(None, findings);
    }
    let (written, spec) = (spec, read(&SPEC, spec, &mut findings));
    if let Some(spec) = &spec {
        if let Precedent::InForce(in_force) = precedent {
            truncation::check(in_force, spec, written, &mut findings);
        }
        let catalog = Catalog::new(spec, &mut findings);
        rules::find(&catalog, precedent, &mut findings);
        if !findings.has_errors() {
            warnings::find(&catalog, &mut findings);
        }
    }
    Checked::new(spec, findings)
}

/// Checks the `spec` of a TemplateGitReference.
pub fn check_template(spec: &Value) -> Checked<TemplateSpec> {
    let mut findings = Findings::default();
    let spec = read(&TEMPLATE_SPEC, spec, &mut findings);
    if let Some(spec) = &spec {
        rules::templates::check_reference(spec, &mut findings);
    }
    Checked::new(spec, findings)
}

/// Checks the name and the `spec` of a Bundle.
pub fn check_bundle(name: &str, spec: &Value) -> Checked<BundleSpec> {
    let mut findings = Findings::default();
    let spec = read_bundle(name, spec, &mut findings);
    if let Some(spec) = &spec {
        rules::addons::check_inline(spec, &mut findings);
    }
    Checked::new(spec, findings)
}

/// As [`check_bundle`], but with any inline text, for a Bundle that an older release may have admitted.
pub fn check_stored_bundle(name: &str, spec: &Value) -> Checked<BundleSpec> {
    let mut findings = Findings::default();
    Checked::new(read_bundle(name, spec, &mut findings), findings)
}

fn read_bundle(name: &str, spec: &Value, findings: &mut Findings) -> Option<BundleSpec> {
    read(&BUNDLE_SPEC, spec, findings).inspect(|spec| rules::addons::check_bundle(name, spec, findings))
}

fn read<T: serde::de::DeserializeOwned>(structure: &Structure<T>, spec: &Value, findings: &mut Findings) -> Option<T> {
    let bytes = spec.to_string().len();
    if bytes > MANIFEST_BYTES {
        findings.add(Problem::error(
            FieldPath::spec(),
            format!("the spec takes {bytes} bytes as JSON, and the limit is 1 MiB"),
            "split it into several manifests",
        ));
        return None;
    }
    structure.read(spec, FieldPath::spec(), findings)
}
