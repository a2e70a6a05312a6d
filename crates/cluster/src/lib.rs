//! Quillon across machines: remote refs, singletons and sharded entities.
//!
//! Core NATS carries the messages, and the journal's database holds the members and leases. There
//! is no gossip and no consensus here.
//!
//! - `transport` keeps one link to each peer, on which messages are numbered, acknowledged and
//!   sent again. What is not acknowledged is a dead letter at its sender.
//! - `sharding` knows for each shard who hosts it, and buffers its mail while nobody does.
//! - `coordinator` renews this node's membership, and acquires and releases its leases.
//! - `leave` hands everything over in the cluster phases of shutdown.

mod coordinator;
mod error;
mod leave;
mod metrics;
mod node;
mod options;
mod sharding;
mod status;
mod transport;

pub use error::ClusterError;
pub use metrics::ClusterCollector;
pub use node::Wiring;
pub use options::{ClusterOptions, ClusterSettings};
pub use status::{ClusterExt, ClusterStatus, FamilyStatus, MemberStatus};
