//! A file or a folder that the user names with `-f`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use console::style;
use keelson_manifest::{
    FieldPath, Problem,
    file::{self, MAX_BYTES, Report, Resource, Standing},
};

/// As with `kubectl apply -f FOLDER`.
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const LARGEST_FOLDER: usize = 64 << 20;

pub struct ManifestFile {
    pub parts: Vec<Part>,
    /// Of all parts. Its resources' lines are counted on from one part to the next.
    pub report: Report,
}

/// One file.
pub struct Part {
    pub name: String,
    pub bytes: Vec<u8>,
    lines_before: usize,
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.retain(|path| !path.is_dir() && EXTENSIONS.iter().any(|own| path.extension().is_some_and(|one| one == *own)));
    ensure!(
        !paths.is_empty(),
        "{} has no .yaml, .yml or .json file, and its subfolders are not read; name one of them",
        folder.display()
    );
    paths.sort();
    Ok(paths)
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".to_owned() } else { path.display().to_string() }
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    // One byte past the limit is enough to refuse it, however long it goes on.
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn append<T>(all: &mut Vec<Resource<T>>, more: Vec<Resource<T>>, lines_before: usize) {
    all.extend(more.into_iter().map(|resource| Resource { line: resource.line + lines_before, ..resource }));
}

impl ManifestFile {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_as(path, Standing::New)
    }

    pub fn read_as(path: &Path, standing: Standing) -> Result<Self> {
        let paths = if path != Path::new("-") && path.is_dir() { files_in(path)? } else { vec![path.to_owned()] };
        let mut whole = Self { parts: Vec::new(), report: Report { file: name_of(path), ..Report::default() } };
        // No file has more lines than bytes, so the bytes before it keep its lines apart from the others'.
        let mut lines_before = 0;
        for path in paths {
            let name = name_of(&path);
            let bytes = read_bytes(&path).with_context(|| format!("cannot read {name}"))?;
            ensure!(lines_before <= LARGEST_FOLDER, "{} has over 64 MiB of manifests; split it", whole.report.file);
            let Report { manifests, templates, bundles, other_objects, problems, .. } =
                file::read_as(&name, &bytes, standing);
            append(&mut whole.report.manifests, manifests, lines_before);
            append(&mut whole.report.templates, templates, lines_before);
            append(&mut whole.report.bundles, bundles, lines_before);
            whole.report.other_objects += other_objects;
            whole.report.problems.extend(problems);
            let part = whole.parts.push_mut(Part { name, bytes, lines_before });
            lines_before += part.bytes.len() + 1;
        }
        let report = &whole.report;
        whole.add(
            [whole.twins(&report.manifests), whole.twins(&report.templates), whole.twins(&report.bundles)].concat(),
        );
        Ok(whole)
    }

    fn part_at(&self, line: usize) -> usize {
        self.parts.partition_point(|part| part.lines_before < line).saturating_sub(1)
    }

    /// The resources that have the name of one in another file.
    fn twins<T>(&self, resources: &[Resource<T>]) -> Vec<(usize, Problem)> {
        let (mut first, mut problems) = (BTreeMap::new(), Vec::new());
        for Resource { name, namespace, line, .. } in resources.iter().filter(|one| !one.name.is_empty()) {
            let part = *first.entry((namespace, name)).or_insert(self.part_at(*line));
            if part != self.part_at(*line) {
                let cause =
                    format!("{} has one of the same name, and this one would overwrite it", self.parts[part].name);
                let path = FieldPath::default().field("metadata").field("name");
                problems.push((*line, Problem::error(path, cause, "rename or remove one").with_value(name)));
            }
        }
        problems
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
        let mut by_part = BTreeMap::<usize, Vec<_>>::new();
        problems.into_iter().for_each(|problem| by_part.entry(self.part_at(problem.0)).or_default().push(problem));
        for (part, problems) in by_part {
            let Part { name, bytes, lines_before } = &self.parts[part];
            let problems = problems.into_iter().map(|(line, problem)| (line - lines_before, problem));
            self.report.problems.extend(file::locate(name, bytes, problems.collect()));
        }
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
