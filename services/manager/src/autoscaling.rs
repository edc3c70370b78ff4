//! The calls of the clusters' autoscalers.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use keelson_model::{
    names::{ClusterId, PoolId},
    scaling::{NodeGroup, Resize},
};
use keelson_planner::autoscaler;
use keelson_protocol::autoscaler::AutoscalerApi;
use tonic::Status;

use crate::{
    api::{Api, unavailable},
    clusters::random_seed,
    record::ClusterRecord,
};

/// An autoscaler asks about every node in each of its rounds, which it begins with a refresh.
const ROUND: Duration = Duration::from_secs(10);

type Read = HashMap<ClusterId, (Instant, Arc<[NodeGroup]>)>;

#[derive(Default)]
pub struct RecentGroups(Mutex<Read>);

impl RecentGroups {
    fn lock(&self) -> MutexGuard<'_, Read> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Api {
    async fn cluster(&self, id: &ClusterId) -> Result<ClusterRecord, Status> {
        let record = self.0.store.cluster_with_id(id).await.map_err(unavailable)?;
        record.ok_or_else(|| Status::not_found(format!("there is no cluster {id}")))
    }
}

impl AutoscalerApi for Api {
    async fn groups(&self, cluster: &ClusterId, afresh: bool) -> Result<Arc<[NodeGroup]>, Status> {
        if let Some((_, groups)) =
            self.0.recent_groups.lock().get(cluster).filter(|(at, _)| !afresh && at.elapsed() < ROUND)
        {
            return Ok(Arc::clone(groups));
        }
        let record = self.cluster(cluster).await?;
        let groups: Arc<[NodeGroup]> =
            autoscaler::node_groups(&record.intent.spec, &record.blueprint, &record.inventory).into();
        let mut recent = self.0.recent_groups.lock();
        recent.retain(|_, (at, _)| at.elapsed() < ROUND);
        recent.insert(cluster.clone(), (Instant::now(), Arc::clone(&groups)));
        Ok(groups)
    }

    async fn resize(&self, cluster: ClusterId, pool: PoolId, change: Resize) -> Result<(), Status> {
        let key = self.cluster(&cluster).await?.key;
        let outcome = self.finish(async move |manager| {
            let seed = random_seed()?;
            let resize = |record: &mut Option<ClusterRecord>, now| {
                let record =
                    record.as_mut().filter(|record| record.blueprint.id == cluster).ok_or("the cluster is gone")?;
                let request =
                    autoscaler::request(&record.intent.spec, &record.blueprint, &record.inventory, &pool, &change)?;
                let is_taken = record.ask(&request, manager.timing, now, seed);
                is_taken.then_some(()).ok_or_else(|| "the plan for it was refused; see `keelson status`".to_owned())
            };
            let outcome = manager.update(&key, resize).await;
            manager.recent_groups.lock().remove(&cluster);
            tracing::info!(cluster = %key, %pool, "its autoscaler asks for {change:?}");
            outcome
        });
        outcome.await?.map_err(Status::failed_precondition)
    }
}
