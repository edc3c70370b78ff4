//! Clusters get their software from git and from chart repositories, and Keelson's own add-ons work.

mod built_in;
mod case;
pub(super) mod charts;
mod fleet;
mod interruptions;
mod objects;
mod releases;
mod rig;

use anyhow::Result;

use self::rig::Rig;
use crate::{checks::hold_on_failure, installation::Installation};

pub async fn fleet(keelson: &Installation) -> Result<()> {
    let mut rig = Rig::with_two_clusters(keelson).await?;
    hold_on_failure(play_fleet(&mut rig).await).await
}

pub async fn objects(keelson: &Installation) -> Result<()> {
    let rig = Rig::with_one_cluster(keelson).await?;
    hold_on_failure(case::play(&rig, objects::CASES).await).await
}

pub async fn charts(keelson: &Installation) -> Result<()> {
    let rig = Rig::with_one_cluster(keelson).await?;
    let play = async {
        case::play(&rig, releases::CASES).await?;
        interruptions::play(&rig).await
    };
    hold_on_failure(play.await).await
}

async fn play_fleet(rig: &mut Rig<'_>) -> Result<()> {
    fleet::wait_for_the_blueprint(rig).await?;
    fleet::reach_both(rig).await?;
    fleet::mend_drift(rig).await?;
    fleet::halt_at_a_bad_commit(rig).await?;
    fleet::prune(rig).await?;
    fleet::outlast_the_source(rig).await?;
    charts::from_repositories(rig).await?;
    fleet::opt_out_and_delete(rig).await?;
    built_in::override_and_turn_off(rig).await?;
    built_in::check_serving_certificates(rig).await?;
    built_in::bind_a_claim(rig).await?;
    built_in::wait_for_longhorn(rig).await
}
