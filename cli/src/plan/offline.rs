//! An older file as the baseline. What only it has counts as deleted.

use std::path::Path;

use anyhow::{Result, ensure};
use keelson_manifest::{
    Spec,
    file::{Report, Resource, Standing},
};
use keelson_planner::preview::{Edit, Existing};

use super::baseline::{Baseline, Shared, Step, may_be_one_namespace};
use crate::manifest_file::ManifestFile;

pub fn read(new: &Report, old: &Path, chosen: Option<&String>) -> Result<Baseline> {
    let mut old = ManifestFile::read_as(old, Standing::Applied)?;
    if !old.report.is_empty() {
        old.expect_resource();
    }
    old.require_valid()?;
    let old = &old.report;
    let mut steps = Vec::new();
    for pair in pair_up(&old.manifests, &new.manifests, chosen, &old.file)? {
        let mut step = Step::creating(pair.named, pair.namespace);
        if pair.after.is_none() {
            step.name = pair.named.namespace.iter().chain([&step.name]).cloned().collect::<Vec<_>>().join("/");
            (step.line, step.wanted) = (1, Spec::default());
        }
        if let (Some(earlier), Some(before), Some(_)) = (pair.earlier, pair.before, pair.after) {
            step.read_consents(before, &earlier.annotations, &pair.named.annotations);
        }
        step.in_force = pair.before.cloned();
        step.existing =
            pair.before.iter().flat_map(|spec| Existing::reached_by(spec, &old.templates_for(spec))).collect();
        step.references = old.templates_for(&step.wanted);
        steps.push(step);
    }
    Ok(Baseline {
        steps,
        bundles: pair_up(&old.bundles, &new.bundles, chosen, &old.file)?.into_iter().map(shared).collect(),
        templates: pair_up(&old.templates, &new.templates, chosen, &old.file)?.into_iter().map(shared).collect(),
        ..Baseline::default()
    })
}

struct Pair<'a, T> {
    /// That of the new file, if it has one.
    named: &'a Resource<T>,
    /// That of the old file.
    earlier: Option<&'a Resource<T>>,
    namespace: Option<&'a String>,
    before: Option<&'a T>,
    after: Option<&'a T>,
}

fn pair_up<'a, T>(
    old: &'a [Resource<T>],
    new: &'a [Resource<T>],
    chosen: Option<&'a String>,
    old_file: &str,
) -> Result<Vec<Pair<'a, T>>> {
    let (mut dropped, mut pairs) = (Vec::from_iter(old), Vec::new());
    for named in new {
        let namespace = named.namespace.as_ref().or(chosen);
        let is_same =
            |old: &mut &Resource<T>| old.name == named.name && may_be_one_namespace(old.namespace.as_ref(), namespace);
        let mut same: Vec<&Resource<T>> = dropped.extract_if(.., is_same).collect();
        ensure!(same.len() < 2, "{old_file} has {} in several namespaces; choose one with -n", named.name);
        let before = same.pop();
        pairs.push(Pair {
            named,
            earlier: before,
            namespace: namespace.or(before.and_then(|before| before.namespace.as_ref())),
            before: before.and_then(|before| before.checked.spec.as_ref()),
            after: named.checked.spec.as_ref(),
        });
    }
    for named in dropped {
        let namespace = named.namespace.as_ref().or(chosen);
        pairs.push(Pair { named, earlier: Some(named), namespace, before: named.checked.spec.as_ref(), after: None });
    }
    Ok(pairs)
}

fn shared<T: Clone>(Pair { named, namespace, before, after, .. }: Pair<T>) -> Shared<T> {
    let edit = Edit { name: named.name.clone(), before: before.cloned(), after: after.cloned() };
    Shared { namespace: namespace.cloned(), edit }
}
