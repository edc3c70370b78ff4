//! `keelson adopt commit` and `abort`.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use keelson_crds::{
    report::ClusterReport,
    requests::{ABORT, COMMIT},
    status::Status,
};
use keelson_manifest::listed_clusters;
use keelson_model::{
    blueprint::{Adoption, Handover, KubeadmBlueprint},
    work::Step,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, Preconditions},
};
use serde_json::{Value, json};

use super::{
    claudie::{Installation, PIN_TEMPLATES},
    source::FromCluster,
    start::delete_secrets,
};
use crate::{
    access::ClusterName,
    management::{Management, call},
    output,
    requests::Asking,
};

const PAUSE: Duration = Duration::from_secs(1);
const ATTEMPTS: usize = 120;
const AFTER_HELP: &str = "Keelson goes on if this is cut off. Run it again to follow it to its end.";
const END_CLAUDIE: &str = "Once all clusters of the manifest are committed, end Claudie in this order. Keep it stopped \
    throughout, and work in CLAUDIE'S management cluster: Keelson's has objects of the same names.\n  \
    1. Delete the ValidatingWebhookConfiguration claudie-webhook.\n  \
    2. Remove the finalizer of its InputManifest, and only then delete that.\n  \
    3. Delete the installation. To keep it for other manifests, delete this one's document in its MongoDB instead.";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    #[command(flatten)]
    name: ClusterName,
    /// Do not ask
    #[arg(long)]
    yes: bool,
}

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Commit {
    #[command(flatten)]
    options: Options,
    /// For a cluster of Claudie's: the kubeconfig of the cluster that runs Claudie, to see that it is still stopped
    #[arg(long, value_name = "KUBECONFIG")]
    from: Option<PathBuf>,
    /// That kubeconfig's context [default: its current one]
    #[arg(long, value_name = "CONTEXT", requires = "from")]
    from_context: Option<String>,
    /// In place of --from, if that installation of Claudie no longer exists
    #[arg(long, conflicts_with = "from")]
    claudie_is_gone: bool,
}

async fn find<'a>(management: &'a Management, options: &Options) -> Result<(Asking<'a>, ClusterReport)> {
    let (manifest, cluster) = management.locate(&options.name.cluster).await?;
    let report = management.report(&cluster).await?;
    let (id, is_inherited) = (&cluster.id, report.blueprint.kubeadm().is_some_and(|own| own.is_inherited));
    ensure!(is_inherited, "Keelson has built {id}, so it has no adoption; `keelson release` lets go of it");
    ensure!(report.blueprint.is_released() || !report.spec.paused, "{id} is paused; set `paused: false` first");
    Ok((Asking { management, manifest, cluster }, report))
}

fn is_from_claudie(report: &ClusterReport) -> bool {
    report.blueprint.kubeadm().is_some_and(KubeadmBlueprint::is_from_claudie)
}

/// How far the adoption of each other cluster of the manifest has come. Claudie runs all of them or none.
async fn others(asking: &Asking<'_>) -> Result<Vec<(String, Option<Adoption>)>> {
    let (management, mut others) = (asking.management, Vec::new());
    let manifests = management.manifests(Some(&management.namespace));
    let manifest = call(manifests.get(&asking.manifest)).await.context("cannot read the InputManifest")?;
    for cluster in Status::of(&manifest).clusters.into_values().filter(|other| other.id != asking.cluster.id) {
        others.push((cluster.id.clone(), management.report(&cluster).await?.blueprint.adoption()));
    }
    Ok(others)
}

/// Claudie would delete the first node that Keelson adds.
async fn require_claudie_done(asking: &Asking<'_>, commit: &Commit) -> Result<()> {
    for (other, adoption) in others(asking).await? {
        ensure!(
            !matches!(adoption, Some(Adoption::Converting | Adoption::Aborting)),
            "{other} is not on trial, and Claudie cannot run it without this cluster; adopt or abort them all"
        );
    }
    let Some(from) = commit.from.clone() else {
        ensure!(
            commit.claudie_is_gone,
            "Claudie must still be stopped; give --from with the kubeconfig that `start` had"
        );
        return Ok(());
    };
    let (source, management) = (FromCluster { from, from_context: commit.from_context.clone() }, asking.management);
    let claudie = Installation::open(&source, &asking.manifest, Some(&management.namespace)).await?;
    claudie.require_stopped(&management.client).await
}

pub async fn commit(management: &Management, commit: &Commit) -> Result<()> {
    let options = &commit.options;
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
            if is_from_claudie(&report) {
                require_claudie_done(&asking, commit).await?;
            }
            eprintln!(
                "This ends the way back. The control plane may restart, on one node at a time, and edits of the \
                 manifest then reach {id}: a host that it no longer lists is cleaned."
            );
            if is_from_claudie(&report) {
                eprintln!(
                    "Each load balancer node drops its connections once, as HAProxy replaces Envoy. Claudie must never run \
                     this manifest again, since it would delete the nodes that it does not know."
                );
            }
            ensure!(options.yes || output::confirm("Commit the adoption?")?, "nothing was changed; add --yes");
            asking.give_word(COMMIT).await?;
        }
        Some(Adoption::Checking(_) | Adoption::Committing) | None => {}
    }
    let steps = [Step::Enrol, Step::Observe, Step::Configure, Step::CommitAdoption, Step::ConfigureBalancer];
    let ended = asking.follow(&steps, |report| match report.blueprint.adoption() {
        _ if report.blueprint.is_released() => Some(Err(anyhow!("{id} has been let go of meanwhile"))),
        Some(Adoption::Aborting) => Some(Err(anyhow!("an abort came first"))),
        phase => phase.is_none().then_some(Ok(())),
    });
    ended.await?;
    if is_from_claudie(&report) {
        output::print(END_CLAUDIE)?;
    }
    output::print(format_args!(
        "Keelson now runs {id}. Take `adopt` out of the manifest, then delete the Secret that it names.\n\
         To harden the cluster, take `deferHardening` out too."
    ))
}

pub async fn abort(management: &Management, options: &Options) -> Result<()> {
    let (asking, report) = find(management, options).await?;
    let id = &asking.cluster.id;
    let is_claudie_ruled_out = is_from_claudie(&report)
        && others(&asking).await?.iter().any(|(_, other)| matches!(other, Some(Adoption::Committing) | None));
    let too_late = || anyhow!("the adoption of {id} is committed; `keelson release {id}` lets go of the cluster");
    match report.blueprint.adoption() {
        Some(Adoption::Committing) | None => return Err(too_late()),
        Some(Adoption::Aborting) => {}
        Some(_) if report.blueprint.is_released() => bail!("{id} is released, so Keelson does nothing for it"),
        Some(Adoption::Converting | Adoption::Trial | Adoption::Checking(_)) => {
            eprintln!("Each converted kubelet of {id} restarts, one at a time, and Keelson then forgets the cluster.");
            if is_claudie_ruled_out {
                eprintln!("Nothing runs it afterwards, since another cluster of the manifest is committed.");
            }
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
    if is_claudie_ruled_out {
        output::print("Claudie must never run this manifest again, since Keelson runs another of its clusters.")?;
    } else if is_from_claudie(&report) {
        output::print(format_args!(
            "{PIN_TEMPLATES}. Abort its other clusters first. The copies of your Secrets stay."
        ))?;
    }
    let manifest = &asking.manifest;
    if !delete_if_given_back(management, manifest, &report.spec.name)
        .await
        .with_context(|| format!("cannot delete InputManifest {manifest}"))?
    {
        return output::print(format_args!(
            "{hosts} are as before. Abort the other clusters of InputManifest {manifest} too. Or set this one's \
             deletionProtection to false and drop it, which destroys nothing of it, and delete the Secret that its `adopt` names."
        ));
    }
    delete_secrets(management, manifest).await?;
    output::print(format_args!("{hosts} are as before. Its InputManifest and its Secrets are deleted."))
}

/// Returns false if the manifest has a cluster that is not given back, which its deletion could destroy.
async fn delete_if_given_back(management: &Management, manifest: &str, aborted: &str) -> Result<bool> {
    let (api, mut outcome) = (management.manifests(Some(&management.namespace)), Ok(()));
    let mut given_back = BTreeSet::from([aborted.to_owned()]);
    for _ in 0..ATTEMPTS {
        let Some(mut object) = call(api.get_opt(manifest)).await? else { return Ok(true) };
        let running = Status::of(&object).clusters;
        for (name, cluster) in &running {
            if given_back.contains(name) {
                continue;
            }
            let blueprint = management.report(cluster).await?.blueprint;
            if (blueprint.adoption(), blueprint.handover) == (Some(Adoption::Aborting), Some(Handover::Done)) {
                given_back.insert(name.clone());
            }
        }
        let listed = listed_clusters(&object.data["spec"])
            .map(|(_, listed)| listed["name"].as_str().unwrap_or_default().to_lowercase());
        if running.into_keys().chain(listed).any(|name| !given_back.contains(&name)) {
            return Ok(false);
        }
        // Both calls carry the version that was judged, and are tried again if the status has changed it since.
        let clusters =
            object.data.pointer_mut("/spec/kubernetes/clusters").and_then(Value::as_array_mut).into_iter().flatten();
        let is_protected = |cluster: &&mut Value| {
            cluster["deletionProtection"] == true
                && cluster["name"].as_str().is_some_and(|name| given_back.contains(&name.to_lowercase()))
        };
        let protected = Vec::from_iter(clusters.filter(is_protected));
        if !protected.is_empty() {
            protected.into_iter().for_each(|cluster| cluster["deletionProtection"] = json!(false));
            outcome = call(api.replace(manifest, &Default::default(), &object)).await.map(drop);
        } else if object.metadata.deletion_timestamp.is_none() {
            let judged = Preconditions { resource_version: object.resource_version(), uid: object.uid() };
            outcome = call(api.delete(manifest, &DeleteParams::default().preconditions(judged))).await.map(drop);
        }
        tokio::time::sleep(PAUSE).await;
    }
    outcome.and(Err(anyhow!("it is still there after two minutes; see `keelson status`")))
}
