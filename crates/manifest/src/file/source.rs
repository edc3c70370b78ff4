//! Turns an offset in a file into a line, a column and a snippet.

use std::ops::RangeInclusive;

use super::LocatedProblem;
use crate::{Problem, problem::after_password};

/// How much of a long line a snippet shows on each side of the place, in bytes.
const CONTEXT: usize = 80;

pub(super) struct Source<'a> {
    name: &'a str,
    text: &'a str,
    line_starts: Vec<usize>,
    /// No line is shown until it is known to hold no part of a Secret.
    may_show: Vec<bool>,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        let breaks = text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
        let line_starts: Vec<_> = [0].into_iter().chain(breaks.map(|(at, _)| at + 1)).collect();
        Self { name, text, may_show: vec![false; line_starts.len()], line_starts }
    }

    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    fn line(&self, index: usize) -> &'a str {
        let end = self.line_starts.get(index + 1).copied().unwrap_or(self.text.len());
        self.text[self.line_starts[index]..end].trim_end_matches(['\n', '\r'])
    }

    /// Shows every line that none of these ranges of offsets touches.
    pub fn allow_snippets_outside(&mut self, hidden: impl Iterator<Item = RangeInclusive<usize>>) {
        self.may_show.fill(true);
        for range in hidden {
            let lines = self.line_of(*range.start()) - 1..self.line_of(*range.end());
            self.may_show[lines].fill(false);
        }
    }

    /// The kind of a document with a syntax error is unknown, so its text has to show that it is
    /// one of ours and give no sign of a Secret.
    pub fn allow_snippets_in_unparsed_document(&mut self, offset: usize) {
        let index = self.line_of(offset) - 1;
        let is_separator = |index: &usize| self.line(*index).starts_with("---");
        let first = (0..=index).rfind(is_separator).unwrap_or(0);
        let end = (index + 1..self.line_starts.len()).find(is_separator).unwrap_or(self.line_starts.len());
        let has_any = |words: &[&str]| {
            (first..end)
                .map(|index| self.line(index))
                .filter(|line| !line.trim_start().starts_with('#'))
                .flat_map(|line| line.split(|c: char| !c.is_alphanumeric()))
                .any(|word| words.contains(&word))
        };
        self.may_show[index] =
            has_any(&["InputManifest", "TemplateGitReference"]) && !has_any(&["Secret", "stringData", "data"]);
    }

    pub fn locate(&self, problem: Problem, offset: usize) -> LocatedProblem {
        let line = self.line_of(offset);
        let text = self.line(line - 1);
        let (before, after) = text.split_at(text.floor_char_boundary(offset - self.line_starts[line - 1]));
        let after_key = text.split_once(':').map_or(text, |(_, value)| value);
        LocatedProblem {
            file: self.name.to_owned(),
            line,
            column: before.chars().count() + 1,
            problem,
            snippet: (self.may_show[line - 1] && after_password(after_key).is_none())
                .then(|| snippet(line, before, after)),
        }
    }
}

fn snippet(line: usize, before: &str, after: &str) -> String {
    // Control characters would move the caret, or drive the terminal.
    let printable = |text: &str| text.replace(char::is_control, " ");
    let before = printable(&before[before.ceil_char_boundary(before.len().saturating_sub(CONTEXT))..]);
    let after = printable(&after[..after.floor_char_boundary(CONTEXT)]);
    let gutter = " ".repeat(line.to_string().len());
    let indent = " ".repeat(before.chars().count());
    format!("{line} | {before}{after}\n{gutter} | {indent}^")
}
