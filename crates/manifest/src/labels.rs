//! The labels that Keelson puts on nodes.

pub const POOL: &str = "claudie.io/nodepool";
pub const NODE_TYPE: &str = "claudie.io/node-type";
pub const KERNEL: &str = "kubernetes.io/os";
pub const SYSTEM: &str = "v1.kubeone.io/operating-system";
pub const PROVIDER: &str = "claudie.io/provider";
pub const PROVIDER_INSTANCE: &str = "claudie.io/provider-instance";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const SPOT: &str = "claudie.io/spot";
/// `true` on the nodes where Longhorn keeps replicas.
pub const LONGHORN_DISK: &str = "node.longhorn.io/create-default-disk";
