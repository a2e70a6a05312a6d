//! What the cluster crate needs of the runtime. It is not for applications.
//!
//! An actor elsewhere is represented by a *stand-in*: a cell with no task, whose mailbox hands each
//! message to a [`Relay`] on the sender's own thread. So order needs no extra care.

mod locator;
mod mail;
mod stand_in;
mod tenure;
mod transit;

use std::any::TypeId;
use std::sync::{Arc, Weak};

use uuid::Uuid;

pub use crate::entities::Region;
use crate::{ActorSystem, AnyRef};
pub use locator::Locator;
pub use mail::{Arrival, Mail};
pub(crate) use stand_in::stand_in;
pub use stand_in::{Congestion, Relay, congestion_at, end};
pub use tenure::{Admission, Pass, Tenure};
pub(crate) use transit::writing_refs;
pub use transit::{Answerer, Asker, Written, reading_stored};

/// A system's way to the other nodes.
pub trait Remoting: Send + Sync + 'static {
    /// This process's id and name.
    fn node(&self) -> (Uuid, &str);

    /// A stand-in for an actor on another node, unless the type is not registered.
    fn import(self: Arc<Self>, locator: Locator, message: TypeId) -> Option<AnyRef>;

    /// Whether messages of this type can be sent.
    fn carries(&self, message: TypeId) -> bool;

    /// Takes charge of where a family's entities run.
    fn spread(self: Arc<Self>, region: Region) -> Arc<dyn Placement>;
}

/// Decides where the entities of one family run.
pub trait Placement: Send + Sync + 'static {
    /// A pass, if a message for this id may go straight to an entity on this node.
    fn enter(&self, id: &str) -> Option<Pass>;

    /// A pass, if an entity with this id may be started on this node.
    fn admit(&self, id: &str) -> Option<Pass>;

    /// Gets the message to wherever the entity is, or accounts for it.
    fn send(&self, id: &str, mail: Mail);

    /// See [`Relay::congestion`].
    fn congestion(&self, id: &str) -> Option<Congestion>;
}

/// Weak, since a node holds its system.
struct Installed(Weak<dyn Remoting>);

/// Makes `system` a node of a cluster.
pub fn install(system: &ActorSystem, remoting: Weak<dyn Remoting>) {
    system.set_extension(Installed(remoting));
}

impl ActorSystem {
    pub(crate) fn remoting(&self) -> Option<Arc<dyn Remoting>> {
        self.extension::<Installed>()?.0.upgrade()
    }
}

/// Counts a reply whose asker had given up.
pub fn count_late_reply(system: &ActorSystem) {
    let late = &system.0.counters.late_replies;
    late.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
}
