//! One step of a procedure: a shell script, and how it is run.

use std::fmt::Display;

use anyhow::Result;

use crate::{Record, inputs::Inputs};

#[derive(Debug, Clone)]
pub struct Step {
    /// Completes "cannot ..." in an error, and shows in the status while the step acts.
    pub verb: &'static str,
    pub script: &'static str,
    kind: Kind,
    pub(crate) inputs: Inputs,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    Checked,
    Action,
    Query,
}

/// Joins files of the calling crate's `scripts` folder. Earlier files define what later ones call.
#[macro_export]
macro_rules! scripts {
    ($($file:literal),+) => {
        concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/", $file))),+)
    };
}

/// [`Step::checked`] from files of the `scripts` folder.
#[macro_export]
macro_rules! step {
    ($verb:literal, $($file:literal),+) => { $crate::Step::checked($verb, $crate::scripts!($($file),+)) };
}

/// [`Step::action`] from files of the `scripts` folder.
#[macro_export]
macro_rules! action {
    ($verb:literal, $($file:literal),+) => { $crate::Step::action($verb, $crate::scripts!($($file),+)) };
}

/// [`Step::query`] from files of the `scripts` folder.
#[macro_export]
macro_rules! query {
    ($verb:literal, $($file:literal),+) => { $crate::Step::query($verb, $crate::scripts!($($file),+)) };
}

pub const CONFIRM_OWNER: Step = step!("confirm the host's cluster", "confirm_owner.sh");

impl Step {
    /// The script defines `is_done` and `act`. `act` runs only if `is_done` fails, and `is_done` must pass after it.
    pub const fn checked(verb: &'static str, script: &'static str) -> Self {
        Self { verb, script, kind: Kind::Checked, inputs: Inputs::new() }
    }

    /// For work that leaves nothing to check. The script defines `act`, and `is_needed` if `act` must not always run.
    pub const fn action(verb: &'static str, script: &'static str) -> Self {
        Self { verb, script, kind: Kind::Action, inputs: Inputs::new() }
    }

    /// The script defines `query`, which reports with `fact` and changes nothing. It does not show in the status.
    pub const fn query(verb: &'static str, script: &'static str) -> Self {
        Self { verb, script, kind: Kind::Query, inputs: Inputs::new() }
    }

    /// A shell variable that only this step sees.
    pub fn with(mut self, name: &'static str, value: impl Display) -> Self {
        self.inputs.set_text(name, value.to_string());
        self
    }

    /// A bash array that only this step sees.
    pub fn with_list(mut self, name: &'static str, items: impl IntoIterator<Item = impl Display>) -> Self {
        self.inputs.set_list(name, items);
        self
    }

    /// Defines the shell function `name`. `name COMMAND...` runs the command once for each record, with the record's
    /// fields as variables.
    pub fn with_records(mut self, name: &'static str, records: impl IntoIterator<Item = Record>) -> Self {
        self.inputs.set_records(name, records);
        self
    }

    /// As a subshell, so that nothing it defines reaches the next step.
    pub(crate) fn to_shell(&self) -> Result<String> {
        // A bare `echo` ends any line that a tool left open, which would hide the marker after it.
        let (defaults, run) = match self.kind {
            Kind::Checked => ("", "if ! is_done; then echo; echo ::act; act; is_done || fail_recheck; fi"),
            Kind::Action => ("is_needed() { true; }\n", "if is_needed; then echo; echo ::act; act; fi"),
            Kind::Query => ("", "query"),
        };
        let (verb, inputs, script) = (shlex::try_quote(self.verb)?, self.inputs.to_shell()?, self.script);
        Ok(format!("echo; echo ::step {verb}\n(\n{inputs}{defaults}{script}\n{run}\n)\n"))
    }
}
