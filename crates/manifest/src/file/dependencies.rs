//! Bundles of one file that would wait for each other.

use std::collections::BTreeMap;

use super::Resource;
use crate::{BundleSpec, Problem, check_dependencies};

/// A problem for each Bundle that closes a circle, with the line at which it starts.
pub(super) fn circles(bundles: &[Resource<BundleSpec>]) -> Vec<(usize, Problem)> {
    let mut earlier = BTreeMap::<(&Option<String>, &str), &[String]>::new();
    let mut problems = Vec::new();
    for bundle in bundles {
        let Some(spec) = &bundle.checked.spec else { continue };
        let needs = |other| earlier.get(&(&bundle.namespace, other)).copied().unwrap_or_default();
        problems.extend(check_dependencies(&bundle.name, spec, needs).map(|problem| (bundle.line, problem)));
        earlier.insert((&bundle.namespace, &bundle.name), &spec.depends_on);
    }
    problems
}
