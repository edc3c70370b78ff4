//! A plan as people read it: on a terminal, or as Markdown for a pull request.

use std::collections::BTreeSet;

use anyhow::Result;
use console::{Style, style};
use keelson_planner::preview::{ANY_CLUSTER, Action, Change, Preview};

use super::sections::Section;
use crate::output;

/// GitHub takes 65,536 characters in a comment.
const LONGEST_MARKDOWN: usize = 60_000;

enum Line {
    Heading(String),
    Change(Action, String),
    Held(String),
    Later(String),
    Gap,
}

fn lines(sections: &[Section]) -> Vec<Line> {
    let mut lines = Vec::new();
    for Section { manifest, preview: Preview { changes, holds }, postponed, .. } in sections {
        let mut clusters = BTreeSet::from_iter(changes.iter().map(|change| &*change.cluster));
        clusters.extend(holds.iter().map(|hold| &*hold.cluster).chain(postponed.iter().map(|later| &*later.cluster)));
        let width = changes.iter().map(|change| change.object.len()).max().unwrap_or_default();
        for cluster in clusters {
            lines.push(Line::Heading(match cluster {
                ANY_CLUSTER => "Bundles and templates".to_owned(),
                _ => format!("Cluster {cluster} of manifest {manifest}"),
            }));
            for change @ Change { action, object, reason, .. } in
                changes.iter().filter(|change| change.cluster == cluster)
            {
                lines.push(Line::Change(*action, format!("{action:7}  {object:width$}  {reason}{}", marks(change))));
            }
            let holds = holds.iter().filter(|hold| hold.cluster == cluster);
            lines.extend(holds.map(|hold| Line::Held(format!("held: {}; {}", hold.blocker, hold.way_out))));
            let postponed = postponed.iter().filter(|later| later.cluster == cluster);
            lines.extend(postponed.map(|later| Line::Later(format!("later: {}", later.message))));
            lines.push(Line::Gap);
        }
    }
    lines
}

fn marks(change: &Change) -> String {
    let drains = match change.drains {
        1.. if change.destructive => "  [drained first]".to_owned(),
        0 => String::new(),
        count => format!("  [drains {}]", nodes(count)),
    };
    let mark = |applies: bool, text: &'static str| if applies { text } else { "" };
    format!("{drains}{}{}", mark(change.loses_data, "  [loses data]"), mark(change.destructive, "  [destructive]"))
}

fn nodes(count: usize) -> String {
    format!("{count} node{}", if count == 1 { "" } else { "s" })
}

fn summary(sections: &[Section]) -> String {
    let changes = || sections.iter().flat_map(|section| &section.preview.changes);
    let count = |action| changes().filter(|change| change.action == action).count();
    let drained = match changes().map(|change| change.drains).sum() {
        0 => String::new(),
        count => format!(" {} will be drained.", nodes(count)),
    };
    match [Action::Create, Action::Update, Action::Replace, Action::Destroy].map(count) {
        [0, 0, 0, 0] => "No changes.".to_owned(),
        [create, update, replace, destroy] => {
            format!(
                "Plan: {create} to create, {update} to update, {replace} to replace, {destroy} to destroy.{drained}"
            )
        }
    }
}

fn sign_and_colour(action: Action) -> (&'static str, Style) {
    match action {
        Action::Create => ("+", Style::new().green()),
        Action::Update => ("~", Style::new().yellow()),
        Action::Replace => ("-/+", Style::new().red()),
        Action::Destroy => ("-", Style::new().red()),
    }
}

pub fn print(sections: &[Section]) -> Result<()> {
    for line in lines(sections) {
        output::print(match line {
            Line::Heading(text) => style(text).bold(),
            Line::Change(action, text) => {
                let (sign, colour) = sign_and_colour(action);
                colour.apply_to(format!("  {sign:>3} {text}"))
            }
            Line::Held(text) => style(format!("    ! {text}")).yellow(),
            Line::Later(text) => style(format!("    @ {text}")).cyan(),
            Line::Gap => style(String::new()),
        })?;
    }
    output::print(summary(sections))
}

/// All of the user's text stands in one code block. `problems` come first, so that a long plan does not cut them off.
pub fn markdown(verdict: Option<&str>, problems: &[String], sections: &[Section]) -> String {
    let of_plan = lines(sections).into_iter().map(|line| match line {
        Line::Heading(text) => format!("# {text}"),
        Line::Change(action, text) => format!("{:3} {text}", sign_and_colour(action).0),
        Line::Held(text) | Line::Later(text) => format!("!   {text}"),
        Line::Gap => String::new(),
    });
    let mut body = Vec::from_iter(problems.iter().map(|problem| format!("!   {problem}")).chain(of_plan)).join("\n");
    let mut text = format!("**{}**\n", verdict.map_or_else(|| summary(sections), str::to_owned));
    let is_long = body.len() > LONGEST_MARKDOWN;
    body.truncate(body.floor_char_boundary(LONGEST_MARKDOWN));
    if !body.is_empty() {
        let longest_run = body.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
        let fence = "`".repeat(longest_run.max(2) + 1);
        text += &format!("\n{fence}diff\n{}\n{fence}\n", body.trim_end());
    }
    if is_long {
        text += "\nThe plan is cut off here. Run `keelson plan` for all of it.\n";
    }
    text.trim_end().to_owned()
}
