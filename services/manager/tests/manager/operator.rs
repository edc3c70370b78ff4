//! Stands in for an operator that reads an object again when the manager doubts it, and finds it unchanged.

use keelson_model::{
    bundle::{BundleSubmission, Delivery},
    state::{ManifestState, Outputs, Submission},
};
use keelson_protocol::ManagerClient;
use tonic::{Code, Status};

/// The version that the manager names.
pub fn doubt<T>(answer: Result<T, Status>) -> Option<String> {
    answer.err().filter(|status| status.code() == Code::Aborted).map(|status| status.message().to_owned())
}

pub async fn submit(manager: &ManagerClient, submission: Submission) -> ManifestState {
    let read_after = doubt(manager.submit(&submission).await);
    manager.submit(&Submission { read_after, ..submission }).await.unwrap()
}

pub async fn submit_bundle(manager: &ManagerClient, submission: BundleSubmission) -> Vec<Delivery> {
    let read_after = doubt(manager.submit_bundle(&submission).await);
    manager.submit_bundle(&BundleSubmission { read_after, ..submission }).await.unwrap()
}

/// Those of the cluster `prod`.
pub async fn outputs(manager: &ManagerClient, state: &ManifestState) -> Outputs {
    manager.outputs(&state.clusters["prod"].blueprint.id).await.unwrap().unwrap()
}
