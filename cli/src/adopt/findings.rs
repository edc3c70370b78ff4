//! What an adoption would do with each part of a cluster.

use std::fmt;

#[derive(Debug, Default)]
pub struct Findings {
    pub kept: Vec<String>,
    pub changed: Vec<String>,
    pub unmanaged: Vec<String>,
    pub refused: Vec<String>,
}

impl Findings {
    pub fn refuse(&mut self, cause: impl fmt::Display, remedy: &str) {
        let line = format!("{cause}; {remedy}");
        if !self.refused.contains(&line) {
            self.refused.push(line);
        }
    }

    /// Adds those of one of several clusters.
    pub fn add(&mut self, other: Self, prefix: &str) {
        let named = |lines: Vec<String>| lines.into_iter().map(|line| format!("{prefix}{line}"));
        self.kept.extend(named(other.kept));
        self.changed.extend(named(other.changed));
        self.unmanaged.extend(named(other.unmanaged));
        self.refused.extend(named(other.refused));
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [
            ("Kept", &self.kept),
            ("Changed", &self.changed),
            ("Left unmanaged", &self.unmanaged),
            ("Refused", &self.refused),
        ];
        for (heading, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(formatter, "{heading}")?;
            // The cluster's objects and hosts supply parts of these lines, and must not steer the terminal.
            lines.iter().try_for_each(|line| writeln!(formatter, "  - {}", line.replace(char::is_control, " ")))?;
        }
        Ok(())
    }
}
