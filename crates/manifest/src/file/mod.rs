//! Reads manifest files as kubectl does, and says where in the text each problem is.

mod dependencies;
mod object;
mod source;
mod templates;

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use serde_json::Value;

use crate::{
    BundleSpec, Checked, FieldPath, Problem, Rule, Spec, TemplateSpec, check, check_bundle, check_stored,
    check_stored_bundle, check_template,
    limits::LISTED_PROBLEMS,
    yaml::{self, Node, Rules, SyntaxError},
};
use object::{Kind, Metadata};
use source::Source;

/// The largest file that is read. A caller needs to load only one byte more.
pub const MAX_BYTES: usize = crate::limits::MANIFEST_BYTES;

/// Which rules a file must keep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    New,
    /// The caller judges its InputManifests against those in force, with `check_after`.
    Update,
    /// It was applied already, perhaps with an older release.
    Applied,
}

/// What a file holds, and what is wrong with it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub file: String,
    pub manifests: Vec<Resource<Spec>>,
    pub templates: Vec<Resource<TemplateSpec>>,
    pub bundles: Vec<Resource<BundleSpec>>,
    /// The number of objects of other kinds, which are not checked.
    pub other_objects: usize,
    /// Every problem in the file, those of its resources included, from top to bottom.
    pub problems: Vec<LocatedProblem>,
}

/// An InputManifest, a TemplateGitReference or a Bundle.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(bound = "")]
pub struct Resource<T = Spec> {
    pub name: String,
    pub namespace: Option<String>,
    #[serde(skip)]
    pub annotations: BTreeMap<String, String>,
    /// The spec before it was checked.
    #[serde(skip)]
    pub written: serde_json::Value,
    pub line: usize,
    /// Not serialised, as the report lists the same problems with their places.
    #[serde(skip)]
    pub checked: Checked<T>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct LocatedProblem {
    pub file: String,
    /// Lines and columns start at 1.
    pub line: usize,
    pub column: usize,
    #[serde(flatten)]
    pub problem: Problem,
    /// The line, with a caret under the place. Withheld where it could show part of a Secret.
    pub snippet: Option<String>,
}

impl fmt::Display for LocatedProblem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, problem, snippet } = self;
        write!(formatter, "{file}:{line}:{column}: {}: {problem}", problem.severity)?;
        snippet.iter().try_for_each(|snippet| write!(formatter, "\n{snippet}"))
    }
}

impl Report {
    pub fn errors(&self) -> impl Iterator<Item = &LocatedProblem> {
        self.problems.iter().filter(|located| located.problem.is_error())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &LocatedProblem> {
        self.problems.iter().filter(|located| !located.problem.is_error())
    }

    /// Whether there is no error. A valid file may still hold no InputManifest.
    pub fn is_valid(&self) -> bool {
        self.errors().next().is_none()
    }

    /// Whether the file holds nothing but blanks and comments.
    pub fn is_empty(&self) -> bool {
        self.manifests.is_empty()
            && self.templates.is_empty()
            && self.bundles.is_empty()
            && self.other_objects == 0
            && self.problems.is_empty()
    }

    /// Makes errors of the warnings of `rules`.
    pub fn deny(&mut self, rules: &[Rule]) {
        self.problems.iter_mut().for_each(|located| located.problem.deny(rules));
        self.manifests.iter_mut().for_each(|manifest| manifest.checked.deny(rules));
        self.templates.iter_mut().for_each(|template| template.checked.deny(rules));
    }
}

/// Reads YAML or JSON. `name` is only shown in messages.
pub fn read(name: &str, bytes: &[u8]) -> Report {
    read_as(name, bytes, Standing::New)
}

pub fn read_as(name: &str, bytes: &[u8], standing: Standing) -> Report {
    let mut report = Report { file: name.to_owned(), ..Report::default() };
    if bytes.len() > MAX_BYTES {
        let problem =
            Problem::error(FieldPath::default(), "the file is larger than 1 MiB", "split it into several files");
        report.problems.push(Source::new(name, "").locate(problem, 0));
        return report;
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let mut source = Source::new(name, &text);
    if let Some(offset) = text.find([char::REPLACEMENT_CHARACTER, '\0']).filter(|_| is_malformed || text.contains('\0'))
    {
        let problem = Problem::error(FieldPath::default(), "the file is not UTF-8 text", "save it as UTF-8");
        report.problems.push(source.locate(problem, offset));
        return report;
    }
    match yaml::parse(&text, Rules::MANIFEST) {
        Ok(documents) => read_documents(&documents, standing, &mut source, &mut report),
        Err(SyntaxError { offset, cause, remedy, .. }) => {
            source.allow_snippets_in_unparsed_document(offset);
            report.problems.push(source.locate(Problem::error(FieldPath::default(), cause, remedy), offset));
        }
    }
    report
}

/// Places problems that were found later, each in the resource that starts at its line.
pub fn locate(name: &str, bytes: &[u8], problems: Vec<(usize, Problem)>) -> Vec<LocatedProblem> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let (mut source, documents) = (Source::new(name, &text), yaml::parse(&text, Rules::MANIFEST).unwrap_or_default());
    let objects = objects(&documents, &mut source);
    place(problems, &objects, &source)
}

fn place(problems: Vec<(usize, Problem)>, objects: &[&Node], source: &Source) -> Vec<LocatedProblem> {
    let ours = objects.iter().filter(|node| object::kind_of(node).is_ok_and(|kind| kind != Kind::Other));
    // In reverse, so that the first of several on one line stays.
    let by_line: BTreeMap<usize, &Node> = ours.rev().map(|node| (source.line_of(node.offset), *node)).collect();
    let place = |(line, problem): (usize, Problem)| {
        let offset = by_line.get(&line).map_or(0, |node| node.offset_of(&problem.path));
        source.locate(problem, offset)
    };
    problems.into_iter().map(place).collect()
}

/// Also settles which lines a snippet may show.
fn objects<'a>(documents: &'a [Node], source: &mut Source) -> Vec<&'a Node> {
    let objects: Vec<_> = documents.iter().flat_map(object::unpack).collect();
    let foreign = objects.iter().filter(|node| !object::claims_our_kind(node));
    source.allow_snippets_outside(foreign.map(|node| node.extent()));
    objects
}

fn read_documents(documents: &[Node], standing: Standing, source: &mut Source, report: &mut Report) {
    let check = if standing == Standing::New { check } else { check_stored };
    let check_bundle = if standing == Standing::Applied { check_stored_bundle } else { check_bundle };
    let objects = objects(documents, source);
    let mut names = BTreeMap::new();
    let mut errors = 0;
    for &node in &objects {
        if errors > LISTED_PROBLEMS {
            let problem = Problem::error(
                FieldPath::default(),
                "there are too many errors to read on",
                "correct those above, then validate again",
            );
            report.problems.push(source.locate(problem, node.offset));
            break;
        }
        let problems = match object::kind_of(node) {
            Ok(kind @ Kind::InputManifest) => {
                let manifest = read_resource(node, kind, |_, spec| check(spec), source, &mut names);
                report.manifests.push_mut(manifest).checked.problems.clone()
            }
            Ok(kind @ Kind::TemplateGitReference) => {
                let template = read_resource(node, kind, |_, spec| check_template(spec), source, &mut names);
                report.templates.push_mut(template).checked.problems.clone()
            }
            Ok(kind @ Kind::Bundle) => {
                let bundle = read_resource(node, kind, check_bundle, source, &mut names);
                report.bundles.push_mut(bundle).checked.problems.clone()
            }
            Ok(Kind::Other) => {
                report.other_objects += 1;
                if standing == Standing::Applied { Vec::new() } else { object::unfilled_keys(node) }
            }
            Err(problem) => vec![problem],
        };
        for problem in problems {
            errors += usize::from(problem.is_error());
            let offset = node.offset_of(&problem.path);
            report.problems.push(source.locate(problem, offset));
        }
    }
    if standing != Standing::Applied {
        report.problems.extend(place(dependencies::circles(&report.bundles), &objects, source));
    }
    report.problems.sort_by_key(|located| (located.line, located.column));
}

/// The line of the first resource of each kind, namespace and name.
type Names = BTreeMap<(Kind, Option<String>, String), usize>;

fn read_resource<T>(
    node: &Node,
    kind: Kind,
    check_spec: impl Fn(&str, &Value) -> Checked<T>,
    source: &Source,
    names: &mut Names,
) -> Resource<T> {
    let value = node.to_json();
    let line = source.line_of(node.offset);
    let (Metadata { name, namespace, annotations }, mut problems) = object::read_envelope(&value, kind);
    if !name.is_empty()
        && let Some(first) = names.insert((kind, namespace.clone(), name.clone()), line)
    {
        let path = FieldPath::default().field("metadata").field("name");
        problems.push(
            Problem::error(
                path,
                format!("the {kind:?} at line {first} has the same name, and this one would overwrite it"),
                "rename or remove one",
            )
            .with_value(&name),
        );
    }
    let mut checked = check_spec(&name, &value["spec"]);
    if problems.iter().any(Problem::is_error) {
        checked.spec = None;
    }
    checked.problems.splice(..0, problems);
    Resource { name, namespace, annotations, written: value["spec"].clone(), line, checked }
}
