//! A family of entities, cut into shards that each have one host.
//!
//! The files, lowest first:
//!
//! 1. `shard` is what this node knows of one shard, and `family` has all the shards of a family.
//! 2. `routing` gets a shard's mail to its host.
//! 3. `hosting` runs a shard here, from the acquisition of its lease until its last entity ends.
//! 4. `placement` decides which leases this node should acquire and release.

mod family;
mod hosting;
mod placement;
mod routing;
mod shard;

pub(crate) use family::Family;
pub(crate) use placement::Plan;
