//! One module for each kind of task: its worker, lock and impact, when it is due, its job, and what it finds.
//!
//! This file registers them. The manager, the preview, the simulator and the stand-ins all go by these modules.

pub(crate) mod addon;
pub(crate) mod authorise;
pub(crate) mod certify_kubelet;
pub(crate) mod check_mesh;
pub(crate) mod check_updates;
pub(crate) mod commit_adoption;
pub(crate) mod configure;
pub(crate) mod configure_balancer;
pub(crate) mod connect;
pub(crate) mod delete_node;
pub(crate) mod drain;
pub(crate) mod enrol;
pub(crate) mod extend_certificate;
pub(crate) mod give_back;
pub(crate) mod hand_over;
pub(crate) mod hook;
pub(crate) mod init;
pub(crate) mod join;
pub(crate) mod label;
pub(crate) mod leave_etcd;
pub(crate) mod observe;
pub(crate) mod patch;
pub(crate) mod poll;
pub(crate) mod prepare;
pub(crate) mod probe_balancers;
pub(crate) mod provision;
pub(crate) mod publish_scrape_config;
pub(crate) mod publish_services;
pub(crate) mod reboot;
pub(crate) mod rekey;
pub(crate) mod release;
pub(crate) mod renew_certificates;
pub(crate) mod reset;
pub(crate) mod restore_etcd;
pub(crate) mod secure;
pub(crate) mod snapshot;
pub(crate) mod stop_control_plane;
pub(crate) mod survey_engines;
pub(crate) mod unpack_snapshot;
pub(crate) mod update_dns;
pub(crate) mod upgrade;
pub(crate) mod watch_services;

mod context;
pub mod infrastructure;
pub(crate) mod kind;
pub(crate) mod pass;

use std::collections::BTreeMap;

use jiff::Timestamp;
use keelson_model::{
    blueprint::Blueprint,
    inventory::Inventory,
    report::Outcome,
    work::{Step, Subject, Work},
};

pub use self::{
    context::{AnyJob, JobContext, Keyring, NoSecrets},
    kind::{Lock, TaskKind},
};
use self::{kind::Need, pass::Pass};
use crate::input::Input;

pub fn of(step: Step) -> &'static TaskKind {
    match step {
        Step::SurveyEngines => &survey_engines::TASK,
        Step::Provision => &provision::TASK,
        Step::UpdateDns => &update_dns::TASK,
        Step::Prepare => &prepare::TASK,
        Step::Connect => &connect::TASK,
        Step::Rekey => &rekey::TASK,
        Step::CheckMesh => &check_mesh::TASK,
        Step::BeforeJoin => &hook::BEFORE_JOIN,
        Step::Init => &init::TASK,
        Step::Join => &join::TASK,
        Step::AfterJoin => &hook::AFTER_JOIN,
        Step::ConfigureBalancer => &configure_balancer::TASK,
        Step::ProbeBalancers => &probe_balancers::TASK,
        Step::Label => &label::TASK,
        Step::Authorise => &authorise::TASK,
        Step::Secure => &secure::TASK,
        Step::Observe => &observe::TASK,
        Step::PublishScrapeConfig => &publish_scrape_config::TASK,
        Step::WatchServices => &watch_services::TASK,
        Step::PublishServices => &publish_services::TASK,
        Step::Deploy => &addon::DEPLOY,
        Step::Inspect => &addon::INSPECT,
        Step::Withdraw => &addon::WITHDRAW,
        Step::Poll => &poll::TASK,
        Step::RenewCertificates => &renew_certificates::TASK,
        Step::Configure => &configure::TASK,
        Step::CertifyKubelet => &certify_kubelet::TASK,
        Step::Upgrade => &upgrade::TASK,
        Step::CheckUpdates => &check_updates::TASK,
        Step::Patch => &patch::TASK,
        Step::Reboot => &reboot::TASK,
        Step::Snapshot => &snapshot::TASK,
        Step::UnpackSnapshot => &unpack_snapshot::TASK,
        Step::StopControlPlane => &stop_control_plane::TASK,
        Step::RestoreEtcd => &restore_etcd::TASK,
        Step::Drain => &drain::TASK,
        Step::BeforeRemoval => &hook::BEFORE_REMOVAL,
        Step::LeaveEtcd => &leave_etcd::TASK,
        Step::Reset => &reset::TASK,
        Step::Release => &release::TASK,
        Step::DeleteNode => &delete_node::TASK,
        Step::HandOverHost => &hand_over::TASK,
        Step::Enrol => &enrol::TASK,
        Step::ExtendCertificate => &extend_certificate::TASK,
        Step::CommitAdoption => &commit_adoption::TASK,
        Step::GiveBack => &give_back::TASK,
    }
}

/// The steps that have the first call on the control plane's lock, in that order.
pub(crate) fn before_nodes(pass: &mut Pass) {
    if pass.cluster.restore().is_some() {
        unpack_snapshot::want(pass);
        stop_control_plane::want(pass);
        restore_etcd::want(pass);
    }
    join::look_for_members(pass);
    // A dead member counts against the quorum that a join needs.
    leave_etcd::want(pass);
}

/// The steps that concern no single node.
pub(crate) fn after_nodes(pass: &mut Pass) {
    if !pass.cluster.is_destroying() {
        probe_balancers::keep_current(pass);
        poll::keep_current(pass.blueprint, pass.inventory, pass.schedule);
        if observe::has_api(pass) {
            secure::keep_current(pass);
            if !secure::comes_first(pass) {
                addon::keep_current(pass.blueprint, pass.input, pass.schedule);
            }
            observe::keep_current(pass);
            snapshot::keep_current(pass);
            publish_scrape_config::keep_current(pass);
            watch_services::keep_current(pass);
            publish_services::keep_current(pass);
        }
    }
    provision::keep_current(pass);
    update_dns::keep_current(pass);
}

/// The positions of the unfinished tasks that nothing needs any more.
pub(crate) fn obsolete(input: &Input, blueprint: &Blueprint) -> Vec<usize> {
    let active = input.active;
    let has_nodes = active.iter().any(|work| work.nodes().next().is_some());
    let nodes = BTreeMap::from_iter(blueprint.nodes().filter(|_| has_nodes).map(|(_, node)| (&node.name, node)));
    let is_obsolete = |work: &Work| {
        let kind = of(work.step);
        let is_unneeded = |subject: &&Subject| {
            let node = subject.node().and_then(|name| nodes.get(name).copied());
            (blueprint.is_destroying() && !kind.outlasts_deletion)
                || ((input.spec.paused || blueprint.is_released()) && kind.is_standing)
                || !(kind.is_needed)(&Need { blueprint, subject, node })
        };
        let unneeded = work.subjects.iter().filter(is_unneeded).count();
        unneeded > 0 && (unneeded == work.subjects.len() || kind.harms_the_unneeded)
    };
    active.iter().enumerate().filter(|(_, work)| is_obsolete(work)).map(|(position, _)| position).collect()
}

/// For a task that a worker has claimed.
pub fn begin(inventory: &mut Inventory, work: &Work) {
    work.subjects.iter().for_each(|subject| (of(work.step).on_claim)(inventory, subject));
}

/// For a subject that its task is finished with.
pub fn conclude(inventory: &mut Inventory, step: Step, subject: Subject, outcome: Outcome, at: Timestamp) {
    (of(step).on_outcome)(inventory, &subject, &outcome);
    match outcome {
        Outcome::Done => inventory.clear_failure(step, &subject),
        Outcome::Failed(kind, message) => inventory.note_failure(step, subject, kind, message, at),
    }
}
