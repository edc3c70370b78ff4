//! The rules on going from one spec to the next.

use crate::{FieldPath, Problem, Spec};

/// Checks the step between two specs that are each valid.
pub fn check_update(old: &Spec, new: &Spec) -> Vec<Problem> {
    let clusters = FieldPath::spec().field("kubernetes").field("clusters");
    let mut problems = Vec::new();
    for (index, after) in new.kubernetes.clusters.iter().enumerate() {
        let before = old
            .kubernetes
            .clusters
            .iter()
            .find(|before| before.name.eq_ignore_ascii_case(&after.name));
        if let Some(before) = before.filter(|before| before.network != after.network) {
            let remedy = format!("restore {}", before.network);
            problems.push(
                Problem::error(
                    clusters.index(index).field("network"),
                    "a cluster's network cannot change",
                    remedy,
                )
                .with_value(&after.network),
            );
        }
    }
    problems
}
