//! The names of the built-in phases.

/// The first phase, while everything still serves.
pub const BEFORE_SERVICE_UNBIND: &str = "before-service-unbind";
/// Stop accepting connections.
pub const SERVICE_UNBIND: &str = "service-unbind";
/// Wait for the requests under way.
pub const SERVICE_REQUESTS_DONE: &str = "service-requests-done";
/// Close the connections that remain, and stop services.
pub const SERVICE_STOP: &str = "service-stop";
/// The last phase in which the node is a full member of its cluster.
pub const BEFORE_CLUSTER_SHUTDOWN: &str = "before-cluster-shutdown";
/// Hand this node's shards over.
pub const CLUSTER_SHARDING_SHUTDOWN_REGION: &str = "cluster-sharding-shutdown-region";
/// Tell the cluster that this node is leaving.
pub const CLUSTER_LEAVE: &str = "cluster-leave";
/// Hand this node's singletons over.
pub const CLUSTER_EXITING: &str = "cluster-exiting";
/// Confirm that the handover is complete.
pub const CLUSTER_EXITING_DONE: &str = "cluster-exiting-done";
/// Close the cluster's connections.
pub const CLUSTER_SHUTDOWN: &str = "cluster-shutdown";
/// The last phase in which actors are alive. It always runs.
pub const BEFORE_ACTOR_SYSTEM_TERMINATE: &str = "before-actor-system-terminate";
/// Stop the actors. It always runs.
pub const ACTOR_SYSTEM_TERMINATE: &str = "actor-system-terminate";

/// Every built-in phase, in the order in which they run.
pub const BUILT_IN: [&str; 12] = [
    BEFORE_SERVICE_UNBIND,
    SERVICE_UNBIND,
    SERVICE_REQUESTS_DONE,
    SERVICE_STOP,
    BEFORE_CLUSTER_SHUTDOWN,
    CLUSTER_SHARDING_SHUTDOWN_REGION,
    CLUSTER_LEAVE,
    CLUSTER_EXITING,
    CLUSTER_EXITING_DONE,
    CLUSTER_SHUTDOWN,
    BEFORE_ACTOR_SYSTEM_TERMINATE,
    ACTOR_SYSTEM_TERMINATE,
];
