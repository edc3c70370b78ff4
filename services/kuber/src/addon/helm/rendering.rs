//! What Keelson makes of a chart's objects, after Helm has rendered them and before it applies any.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use keelson_manifest::objects;
use serde_json::Value;

use super::{
    command::Action,
    history::{DELETE_POLICY, Record},
};
use crate::addon::{
    NO_OBJECTS, Work,
    apply::{Applier, Health, Style, Verdict, health_of, normalise},
    marks::{mark_as_helms, mark_as_owned, other_owner},
    object::{HOOK, Object, decode},
    release::check_size,
    source::{Chart, is_applied},
};

/// Helm adds it for a post-renderer, and takes it off again.
const FILE_NAME: &str = "postrenderer.helm.sh/postrender-filename";
const FIRST_EVENTS: [&str; 2] = ["pre-install", "pre-upgrade"];

pub struct Rendering {
    pub objects: Vec<Object>,
    pub hooks: Vec<Object>,
}

/// What one run of Helm takes from the one before.
pub struct Round {
    action: Action,
    /// Of a run with the same chart and values, whose objects may be in use. A new one would have other passwords.
    earlier: Option<Rendering>,
    has_passed_first_hooks: bool,
    /// The last record lists more than definitions.
    had_objects: bool,
}

/// What a post-rendering tells of a run that may go on to fail.
#[derive(Default)]
pub struct Notes {
    /// An object is to be made anew, once the `pre-` hooks have succeeded.
    pub has_put_off: bool,
    /// The hooks that were left out, since what they had made may be in use.
    pub kept_keys: Vec<String>,
}

impl Rendering {
    pub fn of(record: &Record) -> Result<Self> {
        Ok(Self { objects: record.objects()?, hooks: record.hooks()?.into_iter().map(|(hook, _)| hook).collect() })
    }

    fn read(rendered: &[u8]) -> Result<Self> {
        let (hooks, objects): (Vec<Object>, Vec<Object>) =
            parse(&decode(rendered)?)?.into_iter().partition(Object::is_hook);
        let checked = |object: Object| {
            let name = object.to_string();
            Object::new(object.0).context(name)
        };
        Ok(Self { objects: objects.into_iter().map(checked).collect::<Result<_>>()?, hooks })
    }
}

impl Action {
    fn first_event(self) -> &'static str {
        if self == Self::Upgrade { "pre-upgrade" } else { "pre-install" }
    }

    fn last_event(self) -> &'static str {
        if self == Self::Upgrade { "post-upgrade" } else { "post-install" }
    }
}

impl Round {
    pub fn after(latest: Option<&Record>, action: Action, chart: &Chart) -> Result<Self> {
        let had_objects = !latest.map(Record::objects).transpose()?.iter().flatten().all(Object::is_definition);
        let Some(record) = latest.filter(|record| record.status() == "failed") else {
            return Ok(Self { action, earlier: None, has_passed_first_hooks: false, had_objects });
        };
        let mut hooks = record.hooks()?;
        hooks.retain(|(hook, _)| hook.runs_at(action.first_event()));
        // Then nothing was applied, and a new rendering may find by `lookup` what the hook lacked.
        let has_stopped_early =
            hooks.iter().any(|(hook, phase)| *phase == "Failed" && !hook.runs_at(action.last_event()));
        let is_resumed = record.has_failed_with(&chart.fingerprint) && !has_stopped_early;
        Ok(Self {
            action,
            earlier: is_resumed.then(|| Rendering::of(record)).transpose()?,
            has_passed_first_hooks: hooks.iter().all(|(_, phase)| *phase == "Succeeded"),
            had_objects,
        })
    }

    /// Whether it only has to finish what the last run began.
    pub fn needs_no_first_hooks(&self) -> bool {
        self.earlier.is_some() && self.has_passed_first_hooks
    }
}

impl Work<'_> {
    /// Returns the rendering as the chart has it, and as Helm is to apply it now.
    pub(super) async fn post_render(
        &mut self,
        mut round: Round,
        chart: &Chart,
        rendered: &[u8],
        notes: &mut Notes,
    ) -> Result<(Rendering, String)> {
        let (action, skips_first_hooks) = (round.action, round.needs_no_first_hooks());
        let fresh = Rendering::read(rendered).context("the output of helm")?;
        if action == Action::InstallAgain && self.has_applied_any(&fresh.objects).await? {
            notes.kept_keys = self.keys_in_use(&fresh.hooks).await?;
        }
        let mut rendering = round.earlier.take().unwrap_or_else(|| self.adapt(fresh));
        // Some charts never have more than definitions or hooks. One that has lost all else is taken for a slip.
        let has_other_work = !chart.definitions.is_empty() || rendering.hooks.iter().any(is_applied);
        ensure!(!rendering.objects.is_empty() || (has_other_work && !round.had_objects), NO_OBJECTS);
        check_size(&rendering.objects, &rendering.hooks)?;

        let mut hooks = rendering.hooks.clone();
        if skips_first_hooks {
            hooks = hooks.into_iter().filter_map(without_first_events).collect();
        }
        hooks.retain(|hook| !notes.kept_keys.contains(&hook.to_string()));
        let has_first_hooks = hooks.iter().any(|hook| hook.runs_at(action.first_event()));

        let (sent, mut doomed) = self.examine(&rendering.objects, has_first_hooks).await?;
        if has_first_hooks {
            notes.has_put_off = !std::mem::take(&mut doomed).is_empty();
        }
        for hook in hooks.iter().filter(|hook| hook.runs_at(action.first_event()) || hook.runs_at(action.last_event()))
        {
            doomed.extend(self.leftover_of(hook).await?);
        }

        self.begin_change(&rendering.objects).await?;
        for live in &doomed {
            self.applier().delete_and_wait(live).await?;
        }
        let answer = as_yaml(sent.iter().chain(&hooks))?;
        for object in rendering.objects.iter_mut().chain(&mut rendering.hooks) {
            object.take_annotation(FILE_NAME);
        }
        Ok((rendering, answer))
    }

    /// Returns the objects as Helm is to apply them, and the live ones that must go first.
    async fn examine(&self, objects: &[Object], has_first_hooks: bool) -> Result<(Vec<Object>, Vec<Object>)> {
        let (unfinished, mut sent, mut doomed, mut fault) = (BTreeSet::new(), Vec::new(), Vec::new(), None);
        let applier = Applier::new(&self.cluster, self.job, Style::HELM, &unfinished);
        for object in objects {
            // Helm would take the labels off a namespace that another add-on has declared too.
            let namespace = if object.is("", "Namespace") { self.cluster.get(object).await? } else { None };
            if namespace.is_some_and(|live| other_owner(&live, self.job).is_some()) {
                continue;
            }
            let (object, verdict) = applier.examine(object).await?;
            match verdict {
                Verdict::Recreate(live) => doomed.push(live),
                // A hook may yet make room for what cannot be applied now.
                _ if has_first_hooks => {}
                Verdict::Immutable(cause) => bail!("cannot apply {object}: {cause}"),
                other => fault = fault.or(other.refusal(&object)),
            }
            sent.push(object);
        }
        // Any other fault is Helm's to report, unless something would be deleted for nothing.
        fault.filter(|_| !doomed.is_empty()).map_or(Ok((sent, doomed)), Err)
    }

    async fn has_applied_any(&self, objects: &[Object]) -> Result<bool> {
        for object in objects {
            if self.applier().owns(object).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn adapt(&self, mut rendering: Rendering) -> Rendering {
        for object in &mut rendering.objects {
            normalise(object);
            mark_as_owned(object, self.job);
            mark_as_helms(object, self.job);
        }
        for hook in rendering.hooks.iter_mut().filter(|hook| hook.holds_data()) {
            // Helm knows no such policy. Without any, it would delete the hook before each run.
            hook.annotate(DELETE_POLICY, "never");
        }
        if self.job.addon.content.bundle.is_none() {
            let all = rendering.objects.iter_mut().chain(&mut rendering.hooks);
            all.for_each(|object| self.means.sources.replace_images(object));
        }
        rendering
    }

    /// The pods of an installation that failed late may have written data with a key that its hook made.
    async fn keys_in_use(&self, hooks: &[Object]) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        for hook in hooks.iter().filter(|hook| hook.is("", "Secret") && hook.listed(HOOK).eq(["pre-install"])) {
            keys.extend(self.cluster.get(hook).await?.map(|_| hook.to_string()));
        }
        Ok(keys)
    }

    /// A Job of an earlier run that Helm would not delete first, and whose old result it would take for a new one.
    pub(super) async fn leftover_of(&self, hook: &Object) -> Result<Option<Object>> {
        let policies = Vec::from_iter(hook.listed(DELETE_POLICY));
        let has = |wanted: &str| policies.iter().any(|policy| policy == wanted);
        if !hook.runs_once() || policies.is_empty() || has("before-hook-creation") {
            return Ok(None);
        }
        let live = self.cluster.get(hook).await?;
        Ok(live.filter(|live| has("hook-succeeded") || matches!(health_of(&live.0), Health::Failed(_))))
    }
}

fn without_first_events(mut hook: Object) -> Option<Object> {
    let events = Vec::from_iter(hook.listed(HOOK).filter(|event| !FIRST_EVENTS.contains(&event.as_str())));
    hook.annotate(HOOK, &events.join(","));
    (!events.is_empty()).then_some(hook)
}

/// Only as far as Keelson's own code needs it are these checked. The rest is Helm's to judge.
pub fn parse(manifest: &str) -> Result<Vec<Object>> {
    let has_maps = |object: &Value| {
        let metadata = &object["metadata"];
        metadata.is_object() && (metadata["annotations"].is_object() || metadata["annotations"].is_null())
    };
    // Helm's own annotation turns a document with nothing but a comment into one with nothing but metadata.
    let objects = objects::unpack(manifest)?.into_iter().filter(|object| !object["kind"].is_null());
    objects.map(|object| has_maps(&object).then_some(Object(object)).context("an object has no metadata")).collect()
}

/// Every string is quoted, so that no reader takes it for another type.
pub fn as_yaml<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Result<String> {
    let write = |object| serde_saphyr::to_string_with_options(object, serde_saphyr::ser_options! {quote_all: true});
    objects.into_iter().map(|object: &Object| Ok(format!("---\n{}", write(&object.0)?))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_for_helm_reads_the_same() {
        let texts = [
            "4e51729",
            "on",
            "0400",
            "1_000",
            "~",
            "",
            " a ",
            "a\n---\nb\n",
            "it's",
            "\\",
            "\u{7f}\u{85}\u{2028}",
            "<<",
        ];
        let data: Value = texts.iter().map(|text| (text.to_string(), json!(text))).collect();
        let other = json!([1, 0.5, -1, true, null, [], {}, [[1]], i64::MAX]);
        let objects = vec![Object(json!({"kind": "A", "metadata": {}, "data": data, "other": other})); 2];
        assert_eq!(parse(&as_yaml(&objects).unwrap()).unwrap(), objects);
    }

    #[test]
    fn a_hook_that_has_run_keeps_its_later_events() {
        let left = |events| {
            let hook = without_first_events(Object(json!({"metadata": {"annotations": {HOOK: events}}})));
            hook.map(|hook| hook.annotation(HOOK).unwrap().to_owned())
        };
        assert_eq!(["pre-install, pre-upgrade", "pre-upgrade,pre-delete"].map(left), [None, Some("pre-delete".into())]);
    }
}
