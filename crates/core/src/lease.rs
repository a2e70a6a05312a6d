//! The right to run an entity or a singleton on one node of a cluster.

use std::sync::Arc;

use crate::{Actor, AnyRef, Context};

/// The lease under which a node runs an entity or a singleton, from [`Context::lease`].
///
/// A node that was frozen can still be in a handler after its lease has passed on. The journal
/// refuses its writes. To protect anything else, send the epoch with each effect, and have the other
/// side refuse one that is lower than the highest that it has seen for this name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// Which shard or singleton it is for.
    pub name: Arc<str>,
    /// Rises each time that a node acquires it.
    pub epoch: u64,
}

impl Lease {
    /// The lease of this name, at this epoch.
    pub fn new(name: impl Into<Arc<str>>, epoch: u64) -> Self {
        let name = name.into();
        Self { name, epoch }
    }
}

impl<A: Actor> Context<A> {
    /// In a cluster, the lease of the entity or singleton that this actor is, or is below.
    pub fn lease(&self) -> Option<Lease> {
        std::iter::successors(Some(self.myself().erase()), AnyRef::parent).find_map(|actor| {
            let tenure = actor.node().existing_links()?.tenure.get()?;
            Some(tenure.lease().clone())
        })
    }
}
