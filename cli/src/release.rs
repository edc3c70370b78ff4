//! `keelson release`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use keelson_crds::{
    report::ClusterReport,
    requests::{KEYS_SAVED, RELEASE},
    status::ClusterStatus,
};
use keelson_model::{
    blueprint::Handover,
    holdings::{Belongings, Inquiry, Owner},
    inventory::Stage,
    names::{ClusterId, ManifestKey},
    work::{Step, name_some},
};
use keelson_ssh::openssh;

use crate::{
    access::ClusterName,
    draft::{DraftFolder, until_interrupted},
    management::Management,
    output,
    requests::Asking,
    transfer::{Operator, TIMEOUT},
};

#[derive(Args)]
#[command(
    after_help = "It cannot be undone. If it is cut off, run it again, with another --out if the folder is there."
)]
pub struct Options {
    #[command(flatten)]
    name: ClusterName,
    /// The folder for its kubeconfig, keys and OpenTofu states; it must not exist
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// Go ahead though the cluster is not ready, or one of its states is lost
    #[arg(long)]
    force: bool,
}

pub async fn run(management: &Management, options: &Options) -> Result<()> {
    let (manifest, cluster) = management.locate(&options.name.cluster).await?;
    let report = management.report(&cluster).await?;
    let id = &report.blueprint.id;
    ensure!(!report.blueprint.is_destroying(), "{id} is being destroyed, so it cannot be released");
    let asking = Asking { management, manifest, cluster };
    if !report.blueprint.is_released() {
        check_is_whole(&report, &asking.cluster, options.force)?;
        eprintln!("Keelson will no longer repair, patch, upgrade, back up or certify {id}, and cannot take it back.");
        ensure!(options.yes || output::confirm("Release it?")?, "nothing was changed; add --yes");
    }
    until_interrupted(release(&asking, options, report.blueprint.is_released()), "run this again").await
}

async fn release(asking: &Asking<'_>, options: &Options, has_begun: bool) -> Result<()> {
    let Asking { management, manifest, cluster } = asking;
    let (id, namespace) = (ClusterId::from(&*cluster.id), cluster.output_namespace.clone());
    let operator = Operator { client: management.client.clone(), namespace, flag: "--context" };
    let key = ManifestKey { namespace: management.namespace.clone(), name: manifest.clone() };
    let inquiry = Inquiry::Belongings(Owner { manifest: key, id: id.clone() });
    let draft = async || {
        let belongings: Belongings = operator.inquire(inquiry.clone(), TIMEOUT).await?;
        ensure!(
            belongings.lost_states.is_empty() || options.force,
            "the bucket lacks {}; bring that back with `keelson restore`, or go on without it with --force",
            name_some(&belongings.lost_states)
        );
        anyhow::Ok((write(&options.out, &id, &belongings)?, belongings))
    };

    if !has_begun {
        // Whatever would keep the files from being saved shows now, while nothing has changed.
        drop(draft().await?);
        asking.give_word(RELEASE).await?;
    }
    let report = await_last_task(asking).await?;
    let saved = draft().await.and_then(|(folder, belongings)| folder.finish().map(|()| belongings));
    let belongings =
        saved.with_context(|| format!("{id} is released, and Keelson keeps its keys until you run this again"))?;
    asking.give_word(KEYS_SAVED).await?;

    what_is_left(&report, &belongings).iter().for_each(|line| eprintln!("Left to you: {line}"));
    let first = if report.spec.deletion_protection { "set its deletionProtection to false, and " } else { "" };
    output::print(format_args!(
        "Released {id}. Keep {} as safe as the cluster: it has its keys, and your providers' credentials.\n\
         Now {first}drop it from InputManifest {manifest}, which destroys nothing of it.",
        options.out.display()
    ))
}

fn check_is_whole(report: &ClusterReport, cluster: &ClusterStatus, is_forced: bool) -> Result<()> {
    let id = &cluster.id;
    ensure!(report.inventory.is_initialised(), "{id} does not run yet; wait for it, or delete it");
    ensure!(
        cluster.state == "DONE" || is_forced,
        "{id} is not ready, and what is under way would stay half done; wait for it, or add --force\n{}",
        cluster.message
    );
    let keys = report.blueprint.kubeadm().into_iter().flat_map(|cluster| &cluster.keys.states);
    let rotating = name_some(keys.filter(|state| state.phase.is_some()).map(|state| state.kind));
    ensure!(
        rotating.is_empty() || is_forced,
        "{id} would accept its old keys for {rotating} for good; run `keelson credentials finish {id}`, or add --force"
    );
    Ok(())
}

async fn await_last_task(asking: &Asking<'_>) -> Result<ClusterReport> {
    let stopped = asking.follow(&[Step::HandOverHost], |report| match &report.blueprint {
        blueprint if blueprint.is_destroying() => Some(Err(anyhow!("the destruction of {} came first", blueprint.id))),
        blueprint => (blueprint.handover >= Some(Handover::Stopped)).then(|| Ok(report.clone())),
    });
    stopped.await
}

fn write(out: &Path, id: &ClusterId, belongings: &Belongings) -> Result<DraftFolder> {
    let Belongings { kubeconfig, keys, logins, state_passphrase, stacks, .. } = belongings;
    let draft = DraftFolder::new(out)?;
    kubeconfig.iter().try_for_each(|kubeconfig| draft.write("kubeconfig", kubeconfig.expose()))?;
    if let Some(keys) = keys {
        keys.authorities.files().into_iter().try_for_each(|(name, text)| draft.write(&format!("pki/{name}"), text))?;
        keys.encryption.configuration().iter().try_for_each(|text| draft.write("encryption.json", text.expose()))?;
    }
    let write_logins_and_states = || {
        if !logins.is_empty() {
            fs::create_dir(draft.place().join("ssh"))?;
            openssh::write_config_in(draft.place(), Path::new("ssh"), logins)?;
        }
        for (stack, stored) in stacks {
            for (name, root) in keelson_terraformer::hand_over(id, stack, stored, state_passphrase)? {
                let folder = draft.place().join("tofu").join(name);
                fs::create_dir_all(&folder)?;
                root.write_with_credentials(&folder)?;
            }
        }
        anyhow::Ok(())
    };
    write_logins_and_states().with_context(|| draft.failure())?;
    Ok(draft)
}

/// What Keelson had begun, or could not take away.
fn what_is_left(ClusterReport { blueprint, inventory, .. }: &ClusterReport, belongings: &Belongings) -> Vec<String> {
    let failures = inventory.failures.iter().filter(|(step, ..)| *step == Step::HandOverHost);
    let failures = failures.map(|(step, subject, failure)| format!("{subject}: cannot {step}: {}", failure.message));
    let stages = blueprint.nodes().map(|(_, node)| (&node.name, inventory.stage(node)));
    let unfinished = stages.filter(|(_, stage)| *stage != Stage::Ready);
    let unfinished = unfinished.map(|(name, stage)| format!("{name} was {stage}, and may be cordoned"));
    let services = inventory.services.shown.keys().map(|name| {
        format!("if you delete Service {name}, close its ports on the load balancers, then remove its finalizer")
    });
    let bare = belongings.stacks.iter().filter(|(_, stored)| stored.action.is_none());
    failures
        .chain(unfinished)
        .chain(services)
        .chain(bare.map(|(stack, _)| format!("the state {stack} comes with no module")))
        .collect()
}
