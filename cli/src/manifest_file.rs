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

/// Its YAML and JSON files in order, and its subfolders that are neither hidden nor links.
fn list(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    let (mut folders, mut files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());
    folders.retain(|path| {
        !path.is_symlink() && path.file_name().is_some_and(|name| !name.to_string_lossy().starts_with('.'))
    });
    files.retain(|path| EXTENSIONS.iter().any(|own| path.extension().is_some_and(|one| one == *own)));
    files.sort();
    Ok((files, folders))
}

/// Tools differ on subfolders and on Kustomize, and a plan that guessed wrongly would miss a deletion.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let ((files, mut below), name) = (list(folder)?, folder.display());
    ensure!(
        !files.iter().any(|path| path.file_stem().is_some_and(|stem| stem == "kustomization")),
        "{name} has a kustomization, which decides what is applied; give the output of `kustomize build {name}` instead"
    );
    while let Some(subfolder) = below.pop() {
        let (deeper, folders) = list(&subfolder)?;
        below.extend(folders);
        for path in deeper {
            let found = file::read("", &read_bytes(&path).with_context(|| format!("cannot read {}", path.display()))?);
            ensure!(
                found.manifests.is_empty() && found.bundles.is_empty() && found.templates.is_empty(),
                "subfolders are not read, and {} has a resource of Keelson's; name one folder at a time, or move it up",
                path.display()
            );
        }
    }
    ensure!(!files.is_empty(), "{name} has no .yaml, .yml or .json file; name a file, or another folder");
    Ok(files)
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
