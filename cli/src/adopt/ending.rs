//! `keelson adopt commit` and `abort`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use keelson_crds::{
    report::ClusterReport,
    requests::{ABORT, COMMIT},
};
use keelson_manifest::listed_clusters;
use keelson_model::{
    blueprint::{Adoption, Handover},
    work::Step,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, Preconditions},
};
use serde_json::json;

use super::start::delete_secrets;
use crate::{
    access::ClusterName,
    management::{Management, call},
    output,
    requests::Asking,
};

const PAUSE: Duration = Duration::from_secs(1);
const ATTEMPTS: usize = 120;

#[derive(Args)]
#[command(after_help = "Keelson goes on if this is cut off. Run it again to follow it to its end.")]
pub struct Options {
    #[command(flatten)]
    name: ClusterName,
    /// Do not ask
    #[arg(long)]
    yes: bool,
}

async fn find<'a>(management: &'a Management, options: &Options) -> Result<(Asking<'a>, ClusterReport)> {
    let (manifest, cluster) = management.locate(&options.name.cluster).await?;
    let report = management.report(&cluster).await?;
    let (id, is_inherited) = (&cluster.id, report.blueprint.kubeadm().is_some_and(|own| own.is_inherited));
    ensure!(is_inherited, "Keelson has built {id}, so it has no adoption; `keelson release` lets go of it");
    ensure!(report.blueprint.is_released() || !report.spec.paused, "{id} is paused; set `paused: false` first");
    Ok((Asking { management, manifest, cluster }, report))
}

pub async fn commit(management: &Management, options: &Options) -> Result<()> {
    let (asking, report) = find(management, options).await?;
    let id = &asking.cluster.id;
    match report.blueprint.adoption() {
        Some(Adoption::Aborting) => {
            bail!("the adoption of {id} is aborted; finish that with `keelson adopt abort {id}`")
        }
        _ if report.blueprint.is_released() => bail!("{id} is released, so Keelson does nothing for it"),
        Some(Adoption::Converting) => bail!("not every node of {id} is converted yet; see `keelson status`"),
        Some(Adoption::Trial) if asking.cluster.waits.iter().any(|wait| wait.reason == "DeletionProtected") => {
            bail!("{id} is being deleted, which after a commit would wipe its hosts; abort, and start again")
        }
        Some(Adoption::Trial) => {
            eprintln!(
                "This ends the way back. The control plane may restart, on one node at a time, and edits of the \
                 manifest then reach {id}: a host that it no longer lists is cleaned."
            );
            ensure!(options.yes || output::confirm("Commit the adoption?")?, "nothing was changed; add --yes");
            asking.give_word(COMMIT).await?;
        }
        Some(Adoption::Checking(_) | Adoption::Committing) | None => {}
    }
    let steps = [Step::Enrol, Step::Observe, Step::Configure, Step::CommitAdoption];
    let ended = asking.follow(&steps, |report| match report.blueprint.adoption() {
        _ if report.blueprint.is_released() => Some(Err(anyhow!("{id} has been let go of meanwhile"))),
        Some(Adoption::Aborting) => Some(Err(anyhow!("an abort came first"))),
        phase => phase.is_none().then_some(Ok(())),
    });
    ended.await?;
    output::print(format_args!(
        "Keelson now runs {id}. Take `adopt` out of the manifest, then delete the Secret that it names.\n\
         To harden the cluster, take `deferHardening` out too."
    ))
}

pub async fn abort(management: &Management, options: &Options) -> Result<()> {
    let (asking, report) = find(management, options).await?;
    let id = &asking.cluster.id;
    let too_late = || anyhow!("the adoption of {id} is committed; `keelson release {id}` lets go of the cluster");
    match report.blueprint.adoption() {
        Some(Adoption::Committing) | None => return Err(too_late()),
        Some(Adoption::Aborting) => {}
        Some(_) if report.blueprint.is_released() => bail!("{id} is released, so Keelson does nothing for it"),
        Some(Adoption::Converting | Adoption::Trial | Adoption::Checking(_)) => {
            eprintln!("Each converted kubelet of {id} restarts, one at a time, and Keelson then forgets the cluster.");
            ensure!(options.yes || output::confirm("Abort the adoption?")?, "nothing was changed; add --yes");
            asking.give_word(ABORT).await?;
        }
    }
    let ended = asking.follow(&[Step::GiveBack], |report| match report.blueprint.adoption() {
        Some(Adoption::Committing) | None => Some(Err(too_late())),
        Some(_) => (report.blueprint.handover == Some(Handover::Done)).then(|| Ok(report.clone())),
    });
    let inventory = ended.await?.inventory;
    let mut hosts = format!("The hosts of {id}");
    for (_, subject, failure) in inventory.failures.iter().filter(|(step, ..)| *step == Step::GiveBack) {
        eprintln!(
            "Left to you: {subject} was given up ({}). It has Keelson's kubelet, which no longer reaches the API; \
             reset it and join it again.",
            failure.message
        );
        hosts = format!("The other hosts of {id}");
    }
    let manifest = &asking.manifest;
    if !delete_if_alone(management, manifest, &report.spec.name)
        .await
        .with_context(|| format!("cannot delete InputManifest {manifest}"))?
    {
        return output::print(format_args!(
            "{hosts} are as before. Now set its deletionProtection to false, and drop it from InputManifest \
             {manifest}, which destroys nothing of it. Then delete the Secret that its `adopt` names."
        ));
    }
    delete_secrets(management, manifest).await?;
    output::print(format_args!("{hosts} are as before. Its InputManifest and its Secrets are deleted."))
}

/// Returns false if the manifest has another cluster, which its deletion would destroy.
async fn delete_if_alone(management: &Management, manifest: &str, cluster: &str) -> Result<bool> {
    let (api, mut outcome) = (management.manifests(Some(&management.namespace)), Ok(()));
    for _ in 0..ATTEMPTS {
        let Some(mut object) = call(api.get_opt(manifest)).await? else { return Ok(true) };
        let is_other = |name: Option<&str>| name.is_none_or(|name| !name.eq_ignore_ascii_case(cluster));
        let running =
            object.data["status"]["clusters"].as_object().into_iter().flatten().map(|(name, _)| Some(name.as_str()));
        let listed = listed_clusters(&object.data["spec"]).map(|(_, listed)| listed["name"].as_str());
        if running.chain(listed).any(is_other) {
            return Ok(false);
        }
        // Both calls carry the version that was judged, and are tried again if the status has changed it since.
        let protection = object.data.pointer_mut("/spec/kubernetes/clusters/0/deletionProtection");
        if let Some(protection) = protection.filter(|protection| **protection == true) {
            *protection = json!(false);
            outcome = call(api.replace(manifest, &Default::default(), &object)).await.map(drop);
        } else if object.metadata.deletion_timestamp.is_none() {
            let judged = Preconditions { resource_version: object.resource_version(), uid: object.uid() };
            outcome = call(api.delete(manifest, &DeleteParams::default().preconditions(judged))).await.map(drop);
        }
        tokio::time::sleep(PAUSE).await;
    }
    outcome.and(Err(anyhow!("it is still there after two minutes; see `keelson status`")))
}
