//! What was admitted before. A rule that is newer than a value in force must not lock its manifest.

use crate::{Cluster, DynamicPool, Spec, StaticNode, update::keeps_minor};

#[derive(Clone, Copy)]
pub(crate) enum Precedent<'a> {
    None,
    InForce(&'a Spec),
    /// The spec itself was stored, perhaps by an older release.
    Everything,
}

impl Precedent<'_> {
    pub fn has_minor_of(self, cluster: &Cluster) -> bool {
        self.has(|in_force| keeps_minor(in_force, cluster))
    }

    /// Whether the pool of this name has the same value of `field`.
    pub fn has_in_pool<T: PartialEq>(self, pool: &DynamicPool, field: impl Fn(&DynamicPool) -> &T) -> bool {
        self.has(|in_force| in_force.dynamic_pool(&pool.name).is_some_and(|before| field(before) == field(pool)))
    }

    pub fn has_host(self, node: &StaticNode) -> bool {
        self.has(|in_force| {
            let mut nodes = in_force.node_pools.r#static.iter().flat_map(|pool| &pool.nodes);
            nodes.any(|before| before.endpoint == node.endpoint)
        })
    }

    fn has(self, is_in: impl Fn(&Spec) -> bool) -> bool {
        match self {
            Self::None => false,
            Self::InForce(in_force) => is_in(in_force),
            Self::Everything => true,
        }
    }
}
