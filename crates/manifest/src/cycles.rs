//! Bundles that would wait for each other.

use std::collections::BTreeSet;

use crate::{BundleSpec, FieldPath, Problem};

/// The first dependency of Bundle `name` that leads back to it. `needs` gives another Bundle's `dependsOn`.
pub fn check_dependencies<'a>(
    name: &str,
    spec: &'a BundleSpec,
    needs: impl Fn(&'a str) -> &'a [String],
) -> Option<Problem> {
    let mut seen = BTreeSet::new();
    let mut leads_back = |first: &'a String| {
        let mut unvisited = vec![first];
        while let Some(other) = unvisited.pop() {
            if other == name {
                return true;
            } else if seen.insert(other) {
                unvisited.extend(needs(other));
            }
        }
        false
    };
    let mut dependencies = FieldPath::spec().field("dependsOn").items(&spec.depends_on);
    let (path, other) = dependencies.find(|(_, other)| leads_back(other))?;
    let cause = format!("that Bundle waits for {name} in turn, so neither would be applied");
    Some(Problem::error(path, cause, "remove one of the dependencies").with_value(other))
}
