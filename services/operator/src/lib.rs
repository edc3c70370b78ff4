//! Hands InputManifests and Bundles to the manager, and turns its answers into status, events and Secrets.

mod admission;
mod answers;
mod autoscaler;
mod backups;
mod bundles;
mod cascade;
mod cluster_status;
mod consent;
mod controller;
mod credentials;
mod events;
mod evidence;
mod index;
mod installation;
mod outputs;
mod previews;
mod published;
mod reconcile;
mod requests;
mod retries;
mod rewind;
mod secret_access;
mod secret_cache;
mod secret_limits;
mod secret_users;
mod sharing;
mod status;
mod submission;
mod templates;
mod transfers;
mod triggers;
mod turns;
mod webhook;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use keelson_backup::scheduled::Schedule;
use keelson_protocol::ManagerClient;
use kube::{
    Api, Client, Config,
    api::{DynamicObject, ListParams},
};
use tokio::sync::Semaphore;
use tonic::service::Routes;

use crate::{controller::Scope, index::Index, secret_cache::SecretCache, triggers::Triggers};

const CHECK_DEADLINE: Duration = Duration::from_secs(5);

struct Operator {
    client: Client,
    manager: ManagerClient,
    /// Where the outputs go.
    namespace: String,
    /// Empty for all.
    watched_namespaces: Vec<String>,
    request_slots: Arc<Semaphore>,
    triggers: Triggers,
    secret_cache: SecretCache,
    /// Of every namespace.
    secret_index: Index,
    report_index: Index,
    published: published::Memory,
    previews: previews::Previews,
    review_secret_access: bool,
    default_templates: Option<keelson_manifest::TemplateSpec>,
    /// Where the autoscalers reach the manager.
    manager_address: String,
    /// For the autoscalers' image.
    overrides: keelson_artifacts::Overrides,
    image_pull_secrets: Vec<String>,
    backups: Option<Schedule>,
}

pub async fn serve(settings: keelson_settings::Operator) -> Result<()> {
    let stop = keelson_telemetry::start(&settings.telemetry)?;
    let config =
        Config::infer().await.context("cannot find the management cluster; run in a pod, or set KUBECONFIG")?;
    let client = Client::try_from(config)?;
    let operator = Arc::new(Operator {
        previews: previews::Previews::default(),
        image_pull_secrets: settings.image_pull_secrets.clone(),
        namespace: settings.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned()),
        manager: ManagerClient::new(&settings.manager_url, &settings.telemetry.tls_folder)
            .context("cannot use MANAGER_HOSTNAME")?,
        watched_namespaces: settings.watched_namespaces.clone(),
        request_slots: Arc::new(Semaphore::new(requests::AT_ONCE)),
        triggers: Triggers::default(),
        secret_cache: SecretCache::default(),
        secret_index: Index::default(),
        report_index: Index::default(),
        published: published::Memory::default(),
        review_secret_access: settings.review_secret_access,
        default_templates: settings.default_templates.clone(),
        manager_address: settings.manager_url.trim_start_matches("http://").to_owned(),
        overrides: settings.overrides.clone(),
        backups: settings.backups.as_ref().map(Schedule::new).transpose()?,
        client,
    });
    let scopes: Vec<Option<&str>> = match settings.watched_namespaces.as_slice() {
        [] => vec![None],
        namespaces => namespaces.iter().map(|namespace| Some(&**namespace)).collect(),
    };

    webhook::serve(&settings, Arc::clone(&operator)).await?;
    let (checked, manifests) = (Arc::clone(&operator), operator.manifests(scopes.first().copied().flatten()));
    keelson_telemetry::serve(&settings.telemetry, Routes::default(), move || {
        let (operator, manifests) = (Arc::clone(&checked), manifests.clone());
        async move {
            let listed =
                tokio::time::timeout(CHECK_DEADLINE, manifests.list_metadata(&ListParams::default().limit(1))).await?;
            listed.context("cannot list InputManifests; apply the output of `keelson crd`")?;
            operator.triggers.check_manager()
        }
    })
    .await?;

    let controllers = scopes.into_iter().map(|namespace| {
        let scope = Scope { operator: &operator, namespace, runners: settings.runners, stop: &stop };
        futures::future::join(reconcile::control(scope), bundles::control(scope))
    });
    let installation = settings.manage_secrets.then(|| installation::Installation::new(&operator, &settings));
    let watches = async {
        tokio::join!(
            futures::future::OptionFuture::from(installation.as_ref().map(|installation| installation.maintain())),
            operator.triggers.follow_manager(&operator.manager),
            operator.publish_default_templates(),
            operator.follow_templates(),
            operator.serve_transfers(),
            operator.keep_backups(settings.backups.as_ref().map(|backups| backups.every)),
            operator.sweep_requests(),
            operator.follow_reports(),
            operator.triggers.follow_secrets(&operator.client, &operator.secret_cache, &operator.secret_index)
        )
    };
    tokio::join!(futures::future::join_all(controllers), stop.run_until_cancelled(watches));
    Ok(())
}

impl Operator {
    fn manifests(&self, namespace: Option<&str>) -> Api<DynamicObject> {
        keelson_crds::manifests(&self.client, namespace)
    }
}
