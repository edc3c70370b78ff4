//! The problems found so far, and the fields that later rules must not trust.

use std::collections::{BTreeMap, HashSet};

use crate::{FieldPath, Problem, Rule, field_path::Step, limits::LISTED_PROBLEMS, spelling};

/// A suggestion costs a pass over every candidate, so only the first errors get one.
const SUGGESTIONS: usize = 50;

#[derive(Default)]
pub(crate) struct Findings {
    problems: Vec<Problem>,
    /// Errors are counted under `None`.
    counts: BTreeMap<Option<Rule>, usize>,
    distrusted: HashSet<Vec<Step>>,
}

impl Findings {
    /// Records a problem, unless it only follows from an error in its field or around it.
    pub fn add(&mut self, problem: Problem) {
        if self.is_full() || !self.trusts(&problem.path) {
            return;
        }
        if problem.is_error() {
            self.distrust(&problem.path);
        }
        let count = self.counts.entry(problem.rule).or_default();
        *count += 1;
        if *count <= LISTED_PROBLEMS {
            self.problems.push(problem);
        }
    }

    pub fn refuse(
        &mut self,
        path: FieldPath,
        value: impl std::fmt::Display,
        cause: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        self.add(Problem::error(path, cause, remedy).with_value(value));
    }

    pub fn refuse_blank(&mut self, path: FieldPath, value: &str, remedy: &str) {
        if value.trim().is_empty() {
            self.refuse(path, value, "the value is empty", remedy);
        }
    }

    pub fn distrust(&mut self, path: &FieldPath) {
        self.distrusted.insert(path.steps().to_vec());
    }

    /// Whether the value at `path` is what the user wrote, and has no error yet.
    pub fn trusts(&self, path: &FieldPath) -> bool {
        let steps = path.steps();
        (1..=steps.len()).all(|length| !self.distrusted.contains(&steps[..length]))
    }

    pub fn has_errors(&self) -> bool {
        self.errors() > 0
    }

    /// Whether further errors would go unlisted, so that there is no point in looking for them.
    pub fn is_full(&self) -> bool {
        self.errors() > LISTED_PROBLEMS
    }

    fn errors(&self) -> usize {
        self.counts.get(&None).copied().unwrap_or(0)
    }

    pub fn suggest<'a>(&self, written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        (self.errors() < SUGGESTIONS).then(|| spelling::closest(written, candidates))?
    }

    pub fn into_problems(mut self) -> Vec<Problem> {
        for (&rule, _) in self.counts.iter().filter(|(_, count)| **count > LISTED_PROBLEMS) {
            let remedy = "correct those that are listed, then validate again";
            self.problems.push(match rule {
                Some(rule) => Problem::warning(rule, FieldPath::spec(), "there are too many warnings to list", remedy),
                None => Problem::error(FieldPath::spec(), "there are too many errors to list", remedy),
            });
        }
        if self.has_errors() {
            self.problems.retain(Problem::is_error);
        }
        self.problems
    }
}
