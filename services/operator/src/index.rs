//! What a watch has shown of the objects of one kind: their versions, and the labels that name their manifest.
//!
//! The API server answers a list by label by going through every object, which makes a fleet's work quadratic.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Debug,
    sync::{Mutex, MutexGuard, PoisonError},
};

use k8s_openapi::NamespaceResourceScope;
use keelson_crds::outputs::{ALIAS_LABEL, MANIFEST_LABEL, SHARED_LABEL};
use keelson_manifest::SecretRef as Name;
use keelson_model::names::ManifestKey;
use kube::{
    Api, Resource, ResourceExt,
    api::ListParams,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;

use crate::autoscaler;

const LABELS: [&str; 4] = [MANIFEST_LABEL, ALIAS_LABEL, SHARED_LABEL, autoscaler::OWNER];

/// One of [`LABELS`], with a manifest as its value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Selector(&'static str, String);

impl Selector {
    pub fn new(label: &'static str, manifest: &ManifestKey) -> Self {
        Self(label, manifest.label())
    }
}

#[derive(Default)]
pub struct Index(Mutex<State>);

#[derive(Default)]
struct State {
    /// The watch has listed everything, and has not failed since.
    is_current: bool,
    /// While the watch lists afresh: the objects of before that it has not shown again.
    unconfirmed: BTreeSet<Name>,
    objects: BTreeMap<Name, Entry>,
    by_label: HashMap<Selector, BTreeSet<Name>>,
}

struct Entry {
    version: Option<String>,
    selectors: Vec<Selector>,
}

pub fn name_of(object: &impl Resource) -> Name {
    Name { name: object.name_any(), namespace: object.namespace().unwrap_or_default() }
}

impl State {
    /// Returns whether the object is new, or has another version.
    fn insert(&mut self, object: &impl Resource, version: Option<String>) -> bool {
        let name = name_of(object);
        let has_changed = self.remove(&name).is_none_or(|earlier| earlier.version != version);
        let labelled = |label: &'static str| Some(Selector(label, object.labels().get(label)?.clone()));
        let selectors = Vec::from_iter(LABELS.into_iter().filter_map(labelled));
        for selector in &selectors {
            self.by_label.entry(selector.clone()).or_default().insert(name.clone());
        }
        self.objects.insert(name, Entry { version, selectors });
        has_changed
    }

    fn remove(&mut self, name: &Name) -> Option<Entry> {
        self.unconfirmed.remove(name);
        let entry = self.objects.remove(name)?;
        for selector in &entry.selectors {
            if self.by_label.get_mut(selector).is_some_and(|names| names.remove(name) && names.is_empty()) {
                self.by_label.remove(selector);
            }
        }
        Some(entry)
    }
}

impl Index {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the objects that have changed. A watch that lists afresh shows many that have not.
    pub fn follow(&self, event: &watcher::Result<Event<impl Resource>>) -> Vec<Name> {
        let state = &mut *self.state();
        match event {
            Err(_) | Ok(Event::Init) => {
                (state.is_current, state.unconfirmed) = (false, state.objects.keys().cloned().collect());
                Vec::new()
            }
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                Vec::from_iter(state.insert(object, object.resource_version()).then(|| name_of(object)))
            }
            Ok(Event::Delete(object)) => {
                state.remove(&name_of(object));
                vec![name_of(object)]
            }
            Ok(Event::InitDone) => {
                state.is_current = true;
                let gone = Vec::from_iter(std::mem::take(&mut state.unconfirmed));
                gone.iter().for_each(|name| drop(state.remove(name)));
                gone
            }
        }
    }

    /// The watch shows a new object only a moment later, and its writer must find it before that.
    ///
    /// It gets no version, since the watch may also be ahead, and have shown its deletion already.
    pub fn note_write(&self, object: &impl Resource) {
        let state = &mut *self.state();
        if !state.objects.contains_key(&name_of(object)) {
            state.insert(object, None);
        }
    }

    /// With their versions. `None` if the watch cannot tell.
    pub fn find(&self, selector: &Selector, namespace: Option<&str>) -> Option<BTreeMap<Name, Option<String>>> {
        let state = Some(self.state()).filter(|state| state.is_current)?;
        let names = state.by_label.get(selector).into_iter().flatten();
        let names = names.filter(|name| namespace.is_none_or(|namespace| name.namespace == namespace));
        Some(names.filter_map(|name| Some((name.clone(), state.objects.get(name)?.version.clone()))).collect())
    }

    /// Reads the objects. The index only spares the API server the search.
    pub async fn list<K>(&self, api: &Api<K>, selector: &Selector) -> kube::Result<Vec<K>>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let Some(names) = self.find(selector, api.namespace()) else { return search(api, selector).await };
        let mut found = Vec::new();
        for Name { name, namespace } in names.keys() {
            let object = Api::<K>::namespaced(api.clone().into_client(), namespace).get_opt(name).await?;
            found.extend(object.filter(|object| object.labels().get(selector.0) == Some(&selector.1)));
        }
        Ok(found)
    }
}

/// Asks the API server, which also knows what another replica has just written.
pub async fn search<K>(api: &Api<K>, Selector(label, value): &Selector) -> kube::Result<Vec<K>>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    Ok(api.list(&ListParams::default().labels(&format!("{label}={value}"))).await?.items)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    use super::*;

    fn shop() -> ManifestKey {
        ManifestKey { namespace: "team".into(), name: "shop".into() }
    }

    fn secret(name: &str, version: &str, label: &str) -> Secret {
        let metadata =
            json!({"name": name, "namespace": "own", "resourceVersion": version, "labels": {label: shop().label()}});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    fn outputs(index: &Index) -> Option<Vec<String>> {
        let found = index.find(&Selector::new(MANIFEST_LABEL, &shop()), Some("own"))?;
        Some(found.into_keys().map(|found| found.name).collect())
    }

    fn list(index: &Index, secrets: &[(&str, &str)]) -> Vec<String> {
        let listed = secrets.iter().map(|(name, version)| Event::InitApply(secret(name, version, MANIFEST_LABEL)));
        let events = [Event::Init].into_iter().chain(listed).chain([Event::InitDone]);
        events.flat_map(|event| index.follow(&Ok(event))).map(|changed| changed.name).collect()
    }

    #[test]
    fn a_watch_that_lists_afresh_tells_only_what_it_had_missed() {
        let index = Index::default();
        assert_eq!(list(&index, &[("same", "1"), ("edited", "2"), ("gone", "3")]).len(), 3);
        index.follow(&Err::<Event<Secret>, _>(watcher::Error::NoResourceVersion));
        assert_eq!(outputs(&index), None);
        assert_eq!(list(&index, &[("same", "1"), ("edited", "4"), ("new", "5")]), ["edited", "new", "gone"]);
        assert_eq!(outputs(&index).unwrap(), ["edited", "new", "same"]);
    }

    #[test]
    fn an_object_is_found_from_its_write_until_it_loses_its_label() {
        let index = Index::default();
        assert_eq!(outputs(&index), None);
        list(&index, &[]);
        index.note_write(&secret("one", "1", MANIFEST_LABEL));
        assert_eq!(outputs(&index).unwrap(), ["one"]);
        assert_eq!(index.find(&Selector::new(MANIFEST_LABEL, &shop()), Some("other")).unwrap().len(), 0);
        assert_eq!(index.follow(&Ok(Event::Apply(secret("one", "1", MANIFEST_LABEL)))).len(), 1);
        assert_eq!(index.follow(&Ok(Event::Apply(secret("one", "2", ALIAS_LABEL)))).len(), 1);
        assert_eq!(outputs(&index).unwrap(), [""; 0]);
    }
}
