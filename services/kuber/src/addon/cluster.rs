//! Objects of any kind in the API server.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::APIResource};
use keelson_model::job::AddonJob;
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::object::{Kind, Object};
use crate::{explain, found, or_absent, status_code};

pub struct Cluster<'a> {
    pub client: &'a Client,
    /// Of the objects that name none.
    namespace: &'a str,
    /// By API version.
    served: Mutex<BTreeMap<String, Vec<APIResource>>>,
}

/// Where an object is, or would be.
pub struct Place {
    pub api: Api<DynamicObject>,
    /// `None` for a kind without namespaces, whatever the source says.
    pub namespace: Option<String>,
}

impl<'a> Cluster<'a> {
    pub fn new(client: &'a Client, job: &'a AddonJob) -> Self {
        Self { client, namespace: &job.addon.content.namespace, served: Mutex::default() }
    }

    /// With whether it has namespaces. `None` if the cluster has no such kind.
    async fn resource(&self, kind: &Kind) -> Result<Option<(ApiResource, bool)>> {
        let is_it = |resource: &&APIResource| resource.kind == kind.name && !resource.name.contains('/');
        let (group, version) = kind.api_version.split_once('/').unwrap_or(("", &kind.api_version));
        let mut served = self.served.lock().await;
        if served.get(&kind.api_version).and_then(|served| served.iter().find(is_it)).is_none() {
            let listed = match group {
                "" => self.client.list_core_api_resources(version).await,
                _ => self.client.list_api_group_resources(&kind.api_version).await,
            };
            served.insert(kind.api_version.clone(), found(listed)?.unwrap_or_default().resources);
        }
        let resource = served.get(&kind.api_version).and_then(|served| served.iter().find(is_it));
        let named = GroupVersionKind::gvk(group, version, &kind.name);
        Ok(resource.map(|resource| (ApiResource::from_gvk_with_plural(&named, &resource.name), resource.namespaced)))
    }

    /// `None` if the cluster does not serve its kind in its version.
    pub async fn place(&self, object: &Object) -> Result<Option<Place>> {
        let Some((resource, is_namespaced)) = self.resource(&object.kind()).await? else { return Ok(None) };
        let namespace = is_namespaced.then(|| object.namespace().unwrap_or(self.namespace).to_owned());
        let api = match &namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        Ok(Some(Place { api, namespace }))
    }

    pub async fn get(&self, object: &Object) -> Result<Option<Object>> {
        let Some(place) = self.place(object).await?.filter(|_| !object.name().is_empty()) else { return Ok(None) };
        let live = found(place.api.get(object.name()).await).with_context(|| format!("cannot read {object}"))?;
        Ok(live.map(|live| Object(json!(live))))
    }

    /// In all namespaces, and in another version of the kind if that one is no longer served.
    pub async fn list(&self, kind: &Kind, labels: &str) -> Result<Vec<Object>> {
        let mut resource = self.resource(kind).await?;
        if resource.is_none() {
            let groups = self.client.list_api_groups().await.map_err(explain)?.groups;
            for version in groups.into_iter().filter(|group| group.name == kind.group()).flat_map(|one| one.versions) {
                resource =
                    resource.or(self.resource(&Kind { api_version: version.group_version, ..kind.clone() }).await?);
            }
        }
        let Some((resource, _)) = resource else { return Ok(Vec::new()) };
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        let listed = api.list(&ListParams::default().labels(labels)).await;
        let listed = listed.map_err(explain).with_context(|| format!("cannot list each {}", kind.name))?;
        let typed = |item: DynamicObject| {
            let mut item = json!(item);
            (item["apiVersion"], item["kind"]) = (json!(resource.api_version), json!(resource.kind));
            Object(item)
        };
        Ok(listed.into_iter().map(typed).collect())
    }

    /// Returns its uid.
    pub async fn make_namespace(&self) -> Result<String> {
        let (api, mut namespace) = (Api::<Namespace>::all(self.client.clone()), Namespace::default());
        namespace.metadata.name = Some(self.namespace.to_owned());
        let made = match api.create(&Default::default(), &namespace).await {
            Err(error) if status_code(&error) == Some(409) => api.get(self.namespace).await,
            made => made,
        };
        let made = made.map_err(explain).with_context(|| format!("cannot create namespace {}", self.namespace))?;
        Ok(made.metadata.uid.unwrap_or_default())
    }

    /// Sets labels and annotations, or removes those that are null, and leaves all else as it is.
    pub async fn mark(&self, object: &Object, metadata: Value, manager: &str) -> Result<()> {
        let Some(place) = self.place(object).await? else { return Ok(()) };
        let options = PatchParams { field_manager: Some(manager.to_owned()), ..Default::default() };
        or_absent(place.api.patch(object.name(), &options, &Patch::Merge(json!({"metadata": metadata}))).await)
            .with_context(|| format!("cannot label {object}"))
    }

    /// Only the very object that was read, and no successor.
    pub async fn delete(&self, live: &Object) -> Result<()> {
        let Some(place) = self.place(live).await? else { return Ok(()) };
        let same = Preconditions { uid: Some(live.text("/metadata/uid").to_owned()), resource_version: None };
        or_absent(place.api.delete(live.name(), &DeleteParams::background().preconditions(same)).await)
            .with_context(|| format!("cannot delete {live}"))
    }
}
