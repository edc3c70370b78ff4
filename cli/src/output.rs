//! Standard output, which may be a terminal, a file or a pipe that closes early.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;
use clap::ValueEnum;
use jiff::SignedDuration;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &impl Serialize) -> Result<()> {
        match self {
            Self::Json => print(serde_json::to_string_pretty(value)?),
            Self::Yaml => print(yaml(value)?),
        }
    }
}

pub fn yaml(value: &impl Serialize) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?.trim_end().to_owned())
}

pub fn seconds(length: SignedDuration) -> String {
    format!("{:.1} s", length.as_secs_f64())
}

/// `println!` would panic on `keelson ... | head`.
pub fn print(line: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Asks on a terminal. Anywhere else the answer is no.
pub fn confirm(question: &str) -> Result<bool> {
    let mut answer = String::new();
    if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        eprint!("{question} Type yes: ");
        std::io::stdin().read_line(&mut answer)?;
    }
    Ok(answer.trim() == "yes")
}

/// For a command whose exit code is its answer, whether or not anyone reads on.
pub fn ignore_closed_pipe(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
