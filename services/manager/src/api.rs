//! The gRPC calls of the operator and the workers.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use keelson_model::{
    Secret,
    bundle::{BundleSubmission, Delivery},
    holdings::Inquiry,
    names::ManifestKey,
    report::TaskRef,
    state::{ManifestState, Progress, Submission},
    work::Worker,
};
use keelson_protocol::{Grant, ManagerApi, Verdict};
use tokio_stream::wrappers::BroadcastStream;
use tonic::Status;
use tracing::Instrument;

use crate::{Manager, backup::Incomplete, freshness::Doubt};

pub struct Api(pub Arc<Manager>);

impl ManagerApi for Api {
    async fn submit(&self, submission: Submission) -> Result<ManifestState, Status> {
        self.finish(async move |manager| manager.submit(&submission).await).await
    }

    async fn submit_bundle(&self, submission: BundleSubmission) -> Result<Vec<Delivery>, Status> {
        self.finish(async move |manager| manager.submit_bundle(&submission).await).await
    }

    fn watch(&self) -> BoxStream<'static, Result<ManifestKey, Status>> {
        BroadcastStream::new(self.0.changes.subscribe()).map_err(|_| Status::data_loss("the watch fell behind")).boxed()
    }

    async fn export(&self, manifest: ManifestKey) -> Result<Secret, Status> {
        self.finish(async move |manager| manager.export(&manifest).await).await
    }

    async fn import(&self, holdings: Secret) -> Result<(), Status> {
        self.finish(async move |manager| manager.import(&holdings).await).await
    }

    async fn inquire(&self, inquiry: Inquiry) -> Result<Secret, Status> {
        self.finish(async move |manager| manager.inquire(&inquiry).await).await
    }

    async fn claim(&self, task: TaskRef, worker: Worker, holder: String) -> Result<Option<Grant>, Status> {
        self.finish(async move |manager| manager.claim(&task, worker, &holder).await).await
    }

    async fn renew(&self, task: TaskRef, epoch: u64, progress: Vec<Progress>) -> Result<Verdict, Status> {
        self.finish(async move |manager| manager.renew(&task, epoch, &progress).await).await
    }
}

impl Api {
    /// Runs a call to its end even if the caller hangs up, so that what is stored also gets its tickets.
    pub(crate) async fn finish<T, F>(&self, call: impl FnOnce(Arc<Manager>) -> F) -> Result<T, Status>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let answer = tokio::spawn(call(Arc::clone(&self.0)).in_current_span())
            .await
            .map_err(|error| Status::internal(error.to_string()))?;
        answer.map_err(|error| match error.downcast_ref::<Doubt>() {
            Some(doubt) => Status::aborted(doubt.to_string()),
            None if error.is::<Incomplete>() => Status::failed_precondition(format!("{error:#}")),
            None => unavailable(error),
        })
    }
}

pub fn unavailable(error: anyhow::Error) -> Status {
    Status::unavailable(format!("{error:#}"))
}
