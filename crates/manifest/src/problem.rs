//! What the validator has to say about one field.

use std::fmt;

use serde::Serialize;

use crate::{FieldPath, Rule};

const SHOWN_VALUE_CHARS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    /// Set on every warning, and kept when a warning is denied.
    pub rule: Option<Rule>,
    pub path: FieldPath,
    pub value: Option<String>,
    pub cause: String,
    pub remedy: String,
}

impl Problem {
    pub fn error(path: FieldPath, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { severity: Severity::Error, rule: None, path, value: None, cause: cause.into(), remedy: remedy.into() }
    }

    pub fn warning(rule: Rule, path: FieldPath, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, rule: Some(rule), ..Self::error(path, cause, remedy) }
    }

    pub fn with_value(mut self, value: impl fmt::Display) -> Self {
        let mut text = value.to_string();
        if let Some(host) = after_password(&text) {
            text = format!("...@{host}");
        }
        if let Some((end, _)) = text.char_indices().nth(SHOWN_VALUE_CHARS) {
            text.replace_range(end.., "...");
        }
        self.value = Some(text);
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Makes this an error if its rule is among `rules`.
    pub fn deny(&mut self, rules: &[Rule]) {
        if self.rule.is_some_and(|rule| rules.contains(&rule)) {
            self.severity = Severity::Error;
        }
    }
}

/// The rest of text that has the `user:password@` of a URL in it.
pub(crate) fn after_password(text: &str) -> Option<&str> {
    text.rsplit_once('@').filter(|(before, _)| before.contains(':')).map(|(_, host)| host)
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.path)?;
        // Needless quotes would make a number look like a string.
        match &self.value {
            Some(value) if value.is_empty() || value.contains(|c: char| !c.is_ascii_graphic()) => {
                write!(formatter, " = {value:?}")?
            }
            Some(value) => write!(formatter, " = {value}")?,
            None => {}
        }
        if !self.path.steps().is_empty() {
            formatter.write_str(": ")?;
        }
        write!(formatter, "{}; {}", self.cause, self.remedy)?;
        if let Some(rule) = self.rule {
            write!(formatter, " [{rule}]")?;
        }
        Ok(())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
