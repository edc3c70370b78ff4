//! `keelson plan`: what applying a file would do, against the live state or an older file.

mod baseline;
mod consent;
mod live;
mod offline;
mod sections;
mod text;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use keelson_manifest::{
    Problem, Rule, Severity, Spec, check_after,
    file::{LocatedProblem, Standing},
};
use keelson_model::work::name_some;
use keelson_planner::preview::{Change, Hold, Postponed, Preview, check_update};
use serde::Serialize;
use serde_json::json;

use self::{
    baseline::{Baseline, Step},
    sections::Section,
};
use crate::{
    management::Connection,
    manifest_file::ManifestFile,
    output::{self, Format},
    validate::Rules,
};

/// As in OpenTofu.
const HAS_CHANGES: u8 = 2;

#[derive(Args)]
pub struct Options {
    /// The file or folder to plan; - is standard input
    #[arg(short = 'f', long, value_name = "FILE")]
    filename: PathBuf,
    /// Plan offline against this older file or folder instead of the live state; /dev/null is nothing
    #[arg(long, value_name = "OLD")]
    from: Option<PathBuf>,
    /// Exit with 0 for no changes, 1 for an error and 2 for changes
    #[arg(long)]
    detailed_exitcode: bool,
    #[command(flatten)]
    rules: Rules,
    /// Print data, or Markdown for a pull request, instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<PlanFormat>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum PlanFormat {
    Json,
    Yaml,
    Markdown,
}

#[derive(Serialize)]
struct Of<'a, T> {
    manifest: &'a str,
    #[serde(flatten)]
    item: &'a T,
}

pub async fn run(connection: &Connection, options: Options) -> Result<ExitCode> {
    ensure!(
        options.from.as_deref() != Some(Path::new("-")) || options.filename != Path::new("-"),
        "only one of -f and --from can be standard input"
    );
    let mut file = ManifestFile::read_as(&options.filename, Standing::Update)?;
    file.report.deny(&options.rules.deny);
    // Against an older file, an empty one previews a deletion.
    if options.from.is_none() || !file.report.is_empty() {
        file.expect_resource();
    }
    let baseline = match &options.from {
        _ if !file.report.is_valid() => Baseline::default(),
        Some(old) => offline::read(&file.report, old, connection.namespace.as_ref())?,
        None => live::read(&file.report, connection).await?,
    };
    file.add(baseline.steps.iter().flat_map(refusals).collect());
    file.report.deny(&options.rules.deny);

    let sections = if file.report.is_valid() { sections::of(&baseline, &file.report) } else { Vec::new() };
    let changes: Vec<Of<Change>> = sections
        .iter()
        .flat_map(|Section { manifest, preview, .. }| preview.changes.iter().map(|item| Of { manifest, item }))
        .collect();
    let holds: Vec<Of<Hold>> = sections
        .iter()
        .flat_map(|Section { manifest, preview, .. }| preview.holds.iter().map(|item| Of { manifest, item }))
        .collect();
    let postponed: Vec<Of<Postponed>> = sections
        .iter()
        .flat_map(|Section { manifest, postponed, .. }| postponed.iter().map(|item| Of { manifest, item }))
        .collect();
    let deny = &options.rules.deny;
    if options.output.is_some() {
        file.add(sections.iter().flat_map(|section| denials(section, deny)).collect());
    }
    match options.output {
        Some(PlanFormat::Markdown) => {
            // A value that is refused may be a secret in the wrong place, and a comment has more readers than the file.
            let problems = file.report.problems.iter().map(|located| LocatedProblem {
                snippet: None,
                problem: Problem { value: None, ..located.problem.clone() },
                ..located.clone()
            });
            let verdict = if sections.is_empty() { "The manifests are not valid." } else { "The plan is denied." };
            let problems = Vec::from_iter(problems.map(|located| located.to_string()));
            let text = text::markdown((!file.report.is_valid()).then_some(verdict), &problems, &sections);
            output::ignore_closed_pipe(output::print(text))?;
        }
        Some(format) => {
            let plan = json!({"valid": file.report.is_valid(), "changes": changes, "holds": holds, "postponed": postponed, "problems": file.report.problems});
            let format = if format == PlanFormat::Json { Format::Json } else { Format::Yaml };
            output::ignore_closed_pipe(format.print(&plan))?;
        }
        None => {
            file.require_valid()?;
            output::ignore_closed_pipe(text::print(&sections))?;
            file.print_problems();
            for rule in deny {
                let denied = changes.iter().filter(|change| breaks(change.item, *rule));
                let harm = if *rule == Rule::DataLoss { "lose data with" } else { "destroy or replace" };
                let denied = name_some(denied.map(|change| &change.item.object));
                ensure!(
                    denied.is_empty(),
                    "the plan is denied, since it would {harm} {denied}; {} [{rule}]",
                    allowing(*rule)
                );
            }
        }
    }
    let differs = !changes.is_empty() || !holds.is_empty();
    Ok(match file.report.is_valid() {
        false => ExitCode::FAILURE,
        true if differs && options.detailed_exitcode => HAS_CHANGES.into(),
        true => ExitCode::SUCCESS,
    })
}

/// Prints the plan of something other than a file.
pub fn print_one(manifest: &str, preview: Preview) -> Result<()> {
    text::print(&[Section::of(manifest, preview)])
}

/// The rules on a manifest that depend on what is in force, each with the line at which the manifest starts.
fn refusals(step: &Step) -> Vec<(usize, Problem)> {
    let mut problems = Vec::new();
    // The deletion of a manifest has no spec to check.
    if step.wanted != Spec::default() {
        problems.extend(check_after(step.in_force.as_ref(), &step.written).errors().cloned());
    }
    problems.extend(step.in_force.iter().flat_map(|in_force| check_update(in_force, &step.wanted, &step.existing)));
    problems.into_iter().map(|problem| (step.line, problem)).collect()
}

fn breaks(change: &Change, rule: Rule) -> bool {
    (rule == Rule::DestructiveChange && change.destructive) || (rule == Rule::DataLoss && change.loses_data)
}

fn allowing(rule: Rule) -> String {
    format!("undo that edit or, if you mean it, plan without --deny {rule}")
}

fn denials<'a>(section: &'a Section, deny: &'a [Rule]) -> impl Iterator<Item = (usize, Problem)> + 'a {
    deny.iter().flat_map(move |&rule| {
        let denied = section.preview.changes.iter().filter(|change| breaks(change, rule));
        let changes = denied.map(|change| Change { destructive: true, ..change.clone() }).collect();
        Preview { changes, holds: Vec::new() }.warnings().into_iter().map(move |warning| {
            (section.line, Problem { severity: Severity::Error, rule: Some(rule), remedy: allowing(rule), ..warning })
        })
    })
}
