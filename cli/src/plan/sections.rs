//! The changes between a baseline and a file, by manifest.

use jiff::Timestamp;
use keelson_manifest::file::Report;
use keelson_model::spec::ClusterSpec;
use keelson_planner::preview::{Action, Change, Postponed, Preview, postponed, preview};

use super::{
    baseline::{Baseline, Bystander, Step, may_be_one_namespace},
    consent,
};

/// Stands for the manifest of a change that belongs to no cluster of the plan.
const ANY_MANIFEST: &str = "*";

pub struct Section {
    pub manifest: String,
    /// Where the manifest starts in the file, or else 1.
    pub line: usize,
    pub preview: Preview,
    /// What waits for a maintenance window. It is no change, so it does not count for the exit code.
    pub postponed: Vec<Postponed>,
}

impl Section {
    pub fn of(manifest: &str, preview: Preview) -> Self {
        Self { manifest: manifest.to_owned(), line: 1, preview, postponed: Vec::new() }
    }
}

/// A cluster that is there once the file is applied.
struct Member<'a> {
    section: usize,
    namespace: Option<&'a String>,
    before: Option<&'a ClusterSpec>,
    after: ClusterSpec,
}

pub fn of(baseline: &Baseline, file: &Report) -> Vec<Section> {
    let (mut sections, mut members) = (Vec::new(), Vec::new());
    for step in &baseline.steps {
        let templates = [file.templates_for(&step.wanted), step.references.clone()].concat();
        let (mut preview, mut later) = (preview(&step.wanted, &templates, &step.existing), Vec::new());
        for after in ClusterSpec::all(&step.wanted, &templates) {
            let mut lasting = step.existing.iter().filter(|cluster| !cluster.blueprint.is_destroying());
            let existing = lasting.find(|before| before.spec.name == after.name);
            if existing.is_some_and(|before| before.blueprint.is_released()) {
                continue;
            }
            let has_changes = preview.changes.iter().any(|change| change.cluster == after.name);
            later.extend(
                existing.into_iter().flat_map(|before| postponed(&after, before, has_changes, Timestamp::now())),
            );
            let before = existing.map(|cluster| &cluster.spec);
            members.push(Member { section: sections.len(), namespace: step.namespace.as_ref(), before, after });
        }
        preview.holds.extend(consent::holds(step));
        sections.push(Section { manifest: step.name.clone(), line: step.line, preview, postponed: later });
    }
    for bystander in &baseline.bystanders {
        for cluster in &bystander.clusters {
            let (namespace, before) = (Some(&bystander.namespace), Some(cluster));
            members.push(Member { section: sections.len(), namespace, before, after: cluster.clone() });
        }
        sections.push(section(&bystander.name, if_renamed(bystander, &baseline.steps)));
    }

    let mut elsewhere = Vec::new();
    for bundle in &baseline.bundles {
        let (mut is_shown, mut was_given) = (false, false);
        for member in members.iter().filter(|member| may_be_one_namespace(member.namespace, bundle.namespace.as_ref()))
        {
            let change = bundle.edit.on_cluster(member.before, &member.after);
            is_shown |= change.is_some();
            was_given |= member.before.is_some_and(|cluster| bundle.edit.had(cluster));
            sections[member.section].preview.changes.extend(change);
        }
        if !is_shown {
            elsewhere.extend(bundle.edit.by_itself(!baseline.is_live && !was_given));
        }
    }
    for template in &baseline.templates {
        let mut named = baseline.steps.iter().flat_map(|step| step.wanted.template_references());
        elsewhere.extend(template.edit.by_itself(named.any(|(_, reference)| reference.name == template.edit.name)));
    }
    sections.push(section(ANY_MANIFEST, elsewhere));
    sections
}

fn section(manifest: &str, changes: Vec<Change>) -> Section {
    Section::of(manifest, Preview { changes, ..Preview::default() })
}

/// A file cannot say that a manifest was renamed. A new one that has the clusters of another is the sign of it.
fn if_renamed(old: &Bystander, steps: &[Step]) -> Vec<Change> {
    let successor = steps.iter().find(|step| {
        step.in_force.is_none()
            && step.namespace.as_ref() == Some(&old.namespace)
            && step.wanted.cluster_names().any(|name| old.cluster_names.contains(&name))
    });
    let Some(Step { name: new, .. }) = successor else { return Vec::new() };
    let destruction = |cluster: &String| Change {
        cluster: cluster.clone(),
        action: Action::Destroy,
        object: format!("cluster/{cluster}"),
        pool: None,
        destructive: true,
        loses_data: true,
        drains: 0,
        reason: format!(
            "if {0} was renamed to {new}, pruning {0} destroys it; {new} takes over none of its machines",
            old.name
        ),
    };
    old.cluster_names.iter().map(destruction).collect()
}
