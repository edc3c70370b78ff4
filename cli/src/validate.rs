//! `keelson validate`. It works offline, and needs no Secrets.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Args, builder::PossibleValuesParser, builder::TypedValueParser};
use jiff::{Timestamp, tz::TimeZone};
use keelson_manifest::{Problem, Rule, check_support, file::Report};
use serde_json::json;

use crate::{
    manifest_file::ManifestFile,
    output::{self, Format},
};

#[derive(Args)]
pub struct Options {
    /// A file or folder with InputManifests; - is standard input. May be given several times
    #[arg(short = 'f', long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    rules: Rules,
    /// Print data instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Args)]
pub struct Rules {
    /// Make the warnings of a rule errors. May be given several times
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = rule_parser())]
    pub deny: Vec<Rule>,
}

fn rule_parser() -> impl TypedValueParser<Value = Rule> {
    PossibleValuesParser::new(Rule::ALL.iter().map(|rule| rule.id())).try_map(|id| id.parse::<Rule>())
}

/// Each warning with the line of its manifest.
fn past_support(report: &Report) -> Vec<(usize, Problem)> {
    let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
    let mut warnings = Vec::new();
    for manifest in &report.manifests {
        let problems = manifest.checked.spec.iter().flat_map(|spec| check_support(spec, today));
        warnings.extend(problems.map(|problem| (manifest.line, problem)));
    }
    warnings
}

pub fn run(options: Options) -> Result<ExitCode> {
    let mut files = options.filename.iter().map(|path| ManifestFile::read(path)).collect::<Result<Vec<_>>>()?;
    for file in &mut files {
        file.add(past_support(&file.report));
        file.report.deny(&options.rules.deny);
        file.expect_resource();
    }
    let is_valid = files.iter().all(|file| file.report.is_valid());
    match options.output {
        Some(format) => {
            let problems: Vec<_> = files.iter().flat_map(|file| &file.report.problems).collect();
            output::ignore_closed_pipe(format.print(&json!({"valid": is_valid, "problems": problems})))?;
        }
        None => {
            for file in &files {
                file.print_problems();
                output::ignore_closed_pipe(output::print(file.verdict()))?;
            }
        }
    }
    Ok(if is_valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
