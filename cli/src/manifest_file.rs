//! A file that the user names with `-f`.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use console::style;
use keelson_manifest::{
    FieldPath, Problem,
    file::{self, MAX_BYTES, Report, Standing},
};

pub struct ManifestFile {
    pub bytes: Vec<u8>,
    pub report: Report,
}

impl ManifestFile {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_as(path, Standing::New)
    }

    pub fn read_as(path: &Path, standing: Standing) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        ensure!(is_stdin || !path.is_dir(), "{name} is a folder; name a file in it");
        let source: io::Result<Box<dyn Read>> =
            if is_stdin { Ok(Box::new(io::stdin())) } else { File::open(path).map(|file| Box::new(file) as _) };
        let mut bytes = Vec::new();
        // One byte past the limit is enough to refuse it, however long it goes on.
        source
            .and_then(|source| source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        Ok(Self { report: file::read_as(&name, &bytes, standing), bytes })
    }

    /// Makes it an error that an otherwise sound file has no InputManifest.
    pub fn expect_manifest(&mut self) {
        if self.report.is_valid() && self.report.manifests.is_empty() {
            let remedy = "add one with apiVersion claudie.io/v1beta1, or start from `keelson init`";
            self.add(vec![(1, Problem::error(FieldPath::default(), "the file holds no InputManifest", remedy))]);
        }
    }

    /// As [`Self::expect_manifest`], but a Bundle or a TemplateGitReference will do.
    pub fn expect_resource(&mut self) {
        if self.report.templates.is_empty() && self.report.bundles.is_empty() {
            self.expect_manifest();
        }
    }

    /// Adds problems, each with the line at which its resource starts.
    pub fn add(&mut self, problems: Vec<(usize, Problem)>) {
        self.report.problems.extend(file::locate(&self.report.file, &self.bytes, problems));
    }

    pub fn print_problems(&self) {
        for located in &self.report.problems {
            let text = located.to_string();
            let (message, snippet) = text.split_at(text.find('\n').unwrap_or(text.len()));
            let message = style(message).for_stderr();
            eprintln!("{}{snippet}", if located.problem.is_error() { message.red() } else { message.yellow() });
        }
    }

    pub fn verdict(&self) -> String {
        let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
        let Report { file, .. } = &self.report;
        match (self.report.errors().count(), self.report.warnings().count()) {
            (0, 0) => format!("{file} is valid"),
            (0, warnings) => format!("{file} is valid, with {}", count(warnings, "warning")),
            (errors, _) => format!("{file} is not valid: {}", count(errors, "error")),
        }
    }

    /// Prints the problems and fails, if any is an error.
    pub fn require_valid(&self) -> Result<()> {
        if !self.report.is_valid() {
            self.print_problems();
        }
        ensure!(self.report.is_valid(), self.verdict());
        Ok(())
    }
}
