//! Bundles of one file that would wait for each other.

use std::collections::{BTreeMap, BTreeSet};

use super::Resource;
use crate::{BundleSpec, FieldPath, Problem};

/// A problem for each Bundle that closes a circle, with the line at which it starts.
pub(super) fn circles(bundles: &[Resource<BundleSpec>]) -> Vec<(usize, Problem)> {
    let mut needs = BTreeMap::<(&Option<String>, &String), &[String]>::new();
    let mut problems = Vec::new();
    for bundle in bundles {
        let Some(spec) = &bundle.checked.spec else { continue };
        let mut seen = BTreeSet::new();
        let mut leads_back = |first| {
            let mut unvisited = vec![first];
            while let Some(name) = unvisited.pop() {
                if name == &bundle.name {
                    return true;
                } else if seen.insert(name) {
                    unvisited.extend(needs.get(&(&bundle.namespace, name)).copied().unwrap_or_default());
                }
            }
            false
        };
        let mut dependencies = FieldPath::spec().field("dependsOn").items(&spec.depends_on);
        if let Some((path, other)) = dependencies.find(|(_, other)| leads_back(*other)) {
            let cause = format!("that Bundle waits for {} in turn, so neither would be applied", bundle.name);
            problems
                .push((bundle.line, Problem::error(path, cause, "remove one of the dependencies").with_value(other)));
        }
        needs.insert((&bundle.namespace, &bundle.name), &spec.depends_on);
    }
    problems
}
