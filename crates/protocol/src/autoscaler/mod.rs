//! The provider that a cluster's autoscaler calls. Its certificate alone says which cluster that is.

mod template;

/// Public for the tests, which play the autoscaler.
pub mod wire {
    tonic::include_proto!("clusterautoscaler.cloudprovider.v1.externalgrpc");
}

use std::sync::Arc;

use keelson_model::{
    names::{ClusterId, NodeName, PoolId},
    scaling::{AUTOSCALER_NAME_SUFFIX, GPU_LABEL, InstanceState, NodeGroup, Resize},
};
use tonic::{Request, Response, Status};

use self::wire::{Nothing, instance};

pub trait AutoscalerApi: Send + Sync + 'static {
    /// Unless `afresh`, they may be as they were at an earlier call.
    fn groups(
        &self,
        cluster: &ClusterId,
        afresh: bool,
    ) -> impl Future<Output = Result<Arc<[NodeGroup]>, Status>> + Send;

    fn resize(
        &self,
        cluster: ClusterId,
        pool: PoolId,
        change: Resize,
    ) -> impl Future<Output = Result<(), Status>> + Send;
}

pub(crate) struct Provider<A>(pub A);

type Answer<T> = Result<Response<T>, Status>;

fn caller<T>(request: &Request<T>) -> Result<ClusterId, Status> {
    let chain = request.peer_certs().ok_or_else(|| Status::unauthenticated("the provider needs mutual TLS"))?;
    let name = chain.first().and_then(|certificate| keelson_tls::common_name(certificate));
    let cluster = name.as_deref().and_then(|name| name.strip_suffix(AUTOSCALER_NAME_SUFFIX));
    cluster.map(ClusterId::from).ok_or_else(|| Status::permission_denied("this call needs an autoscaler's certificate"))
}

fn number(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

fn describe(group: &NodeGroup) -> wire::Group {
    wire::Group { id: group.id.to_string(), min: number(group.range.min), max: number(group.range.max) }
}

fn instance((name, state): &(NodeName, InstanceState)) -> wire::Instance {
    let error = |code: &str, class: instance::Class, message: &String| {
        Some(instance::Error { code: code.to_owned(), message: message.clone(), class: class.into() })
    };
    // An instance that is being created and has an error makes the autoscaler delete it, and try another pool.
    let (state, error) = match state {
        InstanceState::Running => (instance::State::Running, None),
        InstanceState::Deleting => (instance::State::Deleting, None),
        InstanceState::Creating => (instance::State::Creating, None),
        InstanceState::Refused(cause) => {
            (instance::State::Creating, error("MachineRefused", instance::Class::OutOfResources, cause))
        }
        InstanceState::Broken(cause) => (instance::State::Creating, error("NodeBroken", instance::Class::Other, cause)),
    };
    wire::Instance { provider_id: name.provider_id(), status: Some(instance::Status { state: state.into(), error }) }
}

impl<A: AutoscalerApi> Provider<A> {
    async fn of_group<T>(
        &self,
        request: &Request<wire::GroupId>,
        answer: impl FnOnce(&NodeGroup) -> Result<T, Status>,
    ) -> Answer<T> {
        let (groups, id) = (self.0.groups(&caller(request)?, false).await?, &request.get_ref().id);
        let group = groups.iter().find(|group| group.id.as_str() == id);
        answer(group.ok_or_else(|| Status::not_found(format!("the cluster has no pool {id} that can be scaled now")))?)
            .map(Response::new)
    }

    async fn resize<T>(&self, request: &Request<T>, id: &str, change: Option<Resize>) -> Answer<Nothing> {
        let cluster = caller(request)?;
        let change =
            change.ok_or_else(|| Status::invalid_argument("the change has the wrong sign, or names a foreign node"))?;
        self.0.resize(cluster, id.into(), change).await.map(|()| Response::new(Nothing {}))
    }
}

#[tonic::async_trait]
impl<A: AutoscalerApi> wire::cloud_provider_server::CloudProvider for Provider<A> {
    async fn refresh(&self, request: Request<Nothing>) -> Answer<Nothing> {
        self.0.groups(&caller(&request)?, true).await.map(|_| Response::new(Nothing {}))
    }

    async fn cleanup(&self, request: Request<Nothing>) -> Answer<Nothing> {
        caller(&request).map(|_| Response::new(Nothing {}))
    }

    async fn gpu_label(&self, request: Request<Nothing>) -> Answer<wire::Label> {
        caller(&request).map(|_| Response::new(wire::Label { label: GPU_LABEL.to_owned() }))
    }

    /// The autoscaler uses these only to label its metrics.
    async fn get_available_gpu_types(&self, request: Request<Nothing>) -> Answer<Nothing> {
        caller(&request).map(|_| Response::new(Nothing {}))
    }

    async fn node_groups(&self, request: Request<Nothing>) -> Answer<wire::Groups> {
        let groups = self.0.groups(&caller(&request)?, false).await?;
        Ok(Response::new(wire::Groups { groups: groups.iter().map(describe).collect() }))
    }

    async fn node_group_for_node(&self, request: Request<wire::OneNode>) -> Answer<wire::OneGroup> {
        let groups = self.0.groups(&caller(&request)?, false).await?;
        let node = request.get_ref().node.as_ref().and_then(|node| NodeName::from_provider_id(&node.provider_id));
        let group = groups.iter().find(|group| group.instances.iter().any(|(name, _)| Some(name) == node.as_ref()));
        Ok(Response::new(wire::OneGroup { group: group.map(describe) }))
    }

    async fn node_group_target_size(&self, request: Request<wire::GroupId>) -> Answer<wire::Size> {
        self.of_group(&request, |group| Ok(wire::Size { size: number(group.target) })).await
    }

    async fn node_group_nodes(&self, request: Request<wire::GroupId>) -> Answer<wire::Instances> {
        self.of_group(&request, |group| {
            Ok(wire::Instances { instances: group.instances.iter().map(instance).collect() })
        })
        .await
    }

    async fn node_group_template_node_info(&self, request: Request<wire::GroupId>) -> Answer<wire::Template> {
        // To the autoscaler, any other code is an error that stops the scaling of every pool.
        let unknown = || Status::unimplemented("the size of the pool's machines is not known; give machineSpec");
        let template = |node: wire::Node| wire::Template { older: Some(node.clone()), newer: Some(node) };
        self.of_group(&request, |group| template::node(group).map(template).ok_or_else(unknown)).await
    }

    async fn node_group_increase_size(&self, request: Request<wire::Delta>) -> Answer<Nothing> {
        let wire::Delta { delta, id } = request.get_ref();
        self.resize(&request, id, usize::try_from(*delta).ok().map(Resize::Grow)).await
    }

    async fn node_group_decrease_target_size(&self, request: Request<wire::Delta>) -> Answer<Nothing> {
        let wire::Delta { delta, id } = request.get_ref();
        self.resize(&request, id, usize::try_from(delta.saturating_neg()).ok().map(Resize::CallOff)).await
    }

    async fn node_group_delete_nodes(&self, request: Request<wire::GroupNodes>) -> Answer<Nothing> {
        let wire::GroupNodes { nodes, id } = request.get_ref();
        let names = nodes.iter().map(|node| NodeName::from_provider_id(&node.provider_id)).collect::<Option<_>>();
        self.resize(&request, id, names.map(Resize::Delete)).await
    }
}
