//! The validator's entry point.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{FieldPath, Problem, Rule, Spec};

/// The verdict on a spec.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Checked {
    /// Present only when no problem is an error.
    pub spec: Option<Spec>,
    pub problems: Vec<Problem>,
}

impl Checked {
    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.is_error())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| !problem.is_error())
    }

    /// Makes errors of the warnings of `rules`.
    pub fn deny(&mut self, rules: &[Rule]) {
        self.problems
            .iter_mut()
            .for_each(|problem| problem.deny(rules));
        if self.errors().next().is_some() {
            self.spec = None;
        }
    }
}

/// Checks the `spec` of an InputManifest. Null is an empty spec.
pub fn check(spec: &Value) -> Checked {
    match Option::<Spec>::deserialize(spec) {
        Ok(spec) => Checked {
            spec: Some(spec.unwrap_or_default()),
            problems: Vec::new(),
        },
        Err(error) => Checked {
            spec: None,
            problems: vec![Problem::error(
                FieldPath::spec(),
                error.to_string(),
                "correct the field",
            )],
        },
    }
}
