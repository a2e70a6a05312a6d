//! One actor for each id, there when it has mail and gone when it has none.
//!
//! Passivation needs no buffer: an entity ends its instance with the mailbox still open, and gives
//! up mailbox and name only if no mail came meanwhile. Otherwise a new instance goes on in place.

mod region;
mod start;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use dashmap::DashMap;

use crate::ask::Address;
use crate::cell::signal;
use crate::dead_letter::Loss;
use crate::envelope::Envelope;
use crate::refs::{AnyRef, Target};
use crate::remote::{Mail, Pass};
use crate::{ActorPath, ActorRef, Ask, Permit, Reason, Recipient, Reply};
pub(crate) use region::Placed;
pub use region::Region;

pub(crate) const IDLE: Duration = Duration::from_secs(120);

/// A family of actors with one for each id, from [`ActorSystem::entities`](crate::ActorSystem::entities).
///
/// An entity is started by its first message, or by a replay, and passivated after two minutes
/// without mail, unless it has a stash, a piped future, a stream or a `once` timer. No message is
/// lost to passivation, and two instances for one id never overlap.
/// Its path is `/user/<name>/entity-<id>`, with `%`, `/`, `*` and control characters in the id
/// percent-encoded. In a cluster, the entities are spread over the nodes that start the family.
///
/// ```
/// # use quillon_core::*;
/// struct Cart { owner: String, items: u32 }
/// # impl Actor for Cart {
/// #     type Message = u32;
/// #     async fn handle(&mut self, n: u32, _: &mut Context<Self>) -> ActorResult { Ok(self.items += n) }
/// # }
/// # fn run(system: ActorSystem) -> ActorResult {
/// let carts = system.entities("carts", |id| Cart { owner: id.to_owned(), items: 0 })?;
/// carts.tell("customer-7", 2);
/// # Ok(()) }
/// ```
pub struct Entities<M> {
    parent: AnyRef,
    running: Running<M>,
    placed: Arc<Placed>,
}

/// The parent's children by id, so that senders do not all take the parent's one lock.
type Running<M> = Arc<DashMap<CompactString, ActorRef<M>>>;

impl<M: Send + 'static> Entities<M> {
    /// Tells the entity with this id, which may be any text.
    pub fn tell(&self, id: impl AsRef<str>, message: M) {
        self.post(id.as_ref(), Envelope::new(message));
    }

    /// Asks the entity with this id.
    pub fn ask<T: Send + 'static>(
        &self,
        id: impl AsRef<str>,
        make: impl FnOnce(Reply<T>) -> M,
    ) -> Ask<T> {
        let is_local = self.placed.placement.is_none();
        match is_local.then(|| self.locate(id.as_ref())).flatten() {
            Some(entity) => entity.ask(make),
            None => self.get(id).ask(make),
        }
    }

    /// A recipient for this id, which stays good across passivations. Nothing is started yet.
    pub fn get(&self, id: impl AsRef<str>) -> Recipient<M> {
        Recipient(Arc::new(Entity {
            entities: self.clone(),
            id: id.as_ref().into(),
        }))
    }

    /// The number of entities that are running on this node.
    pub fn active(&self) -> usize {
        self.parent.child_count()
    }

    /// The actor whose children the entities are. Stopping it stops them all, for good.
    pub fn parent(&self) -> &AnyRef {
        &self.parent
    }

    fn running(&self, id: &str) -> Option<ActorRef<M>> {
        self.running
            .get(id)
            .map(|it| it.clone())
            .filter(|it| !it.0.node.has(signal::RETIRED))
    }

    fn here(&self, id: &str, pass: Option<&Pass>) -> Option<ActorRef<M>> {
        self.running(id)
            .or_else(|| self.placed.region.find_or_start(id, pass)?.downcast())
    }

    /// The entity, or its stand-in.
    fn locate(&self, id: &str) -> Option<ActorRef<M>> {
        match self.placed.placement.as_ref().map(|it| it.enter(id)) {
            Some(None) => self.placed.stand_in_for(id)?.downcast(),
            pass => self.here(id, pass.flatten().as_ref()),
        }
    }

    fn path(&self, id: &str) -> ActorPath {
        self.placed.region.path_of(id)
    }

    fn post(&self, id: &str, envelope: Envelope<M>) {
        // Held until the message is in the mailbox, so that a hand-over waits for it.
        let mut pass = None;
        if let Some(placement) = &self.placed.placement {
            pass = placement.enter(id);
            if pass.is_none() {
                return placement.send(id, Mail::new(envelope));
            }
        }
        match self.here(id, pass.as_ref()) {
            Some(entity) => entity.0.post(envelope),
            None => {
                let system = self.parent.node().system();
                system.lose(
                    Some(envelope.message),
                    envelope.meta,
                    Loss::new(&self.path(id), Reason::Stopped),
                );
            }
        }
    }
}

struct Entity<M> {
    entities: Entities<M>,
    id: CompactString,
}

impl<M: Send + 'static> Target<M> for Entity<M> {
    fn post(&self, envelope: Envelope<M>) {
        self.entities.post(&self.id, envelope);
    }

    fn post_reserved(&self, permit: Permit, envelope: Envelope<M>) -> Result<(), Envelope<M>> {
        match permit.post(envelope) {
            // The entity has moved to another node since.
            Err(envelope) if self.entities.placed.placement.is_some() => self.post(envelope),
            sent => return sent,
        }
        Ok(())
    }

    fn locate(self: Arc<Self>) -> Option<AnyRef> {
        self.entities.locate(&self.id).map(|entity| entity.erase())
    }

    fn owner(self: Arc<Self>) -> AnyRef {
        self.entities.parent.clone()
    }

    fn address(self: Arc<Self>) -> Address {
        match self.entities.running(&self.id) {
            Some(entity) => Address::Actor(entity.erase()),
            None => Address::path_in(
                self.entities.parent.node().system(),
                self.entities.path(&self.id),
            ),
        }
    }
}

impl<M> Clone for Entities<M> {
    fn clone(&self) -> Self {
        Self {
            parent: self.parent.clone(),
            running: self.running.clone(),
            placed: self.placed.clone(),
        }
    }
}

impl<M> fmt::Debug for Entities<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Entities").field(self.parent.path()).finish()
    }
}
