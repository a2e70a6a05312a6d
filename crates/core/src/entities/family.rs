//! Sending to an entity by its id.

use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;
use dashmap::DashMap;

use super::placement::Pass;
use super::region::Placed;
use crate::message::{Loss, Reason};
use crate::refs::{ActorRef, Addressee, AnyRef, Ask, Permit, Recipient, Reply, Target};
use crate::tree::{CellRef, Envelope, Mail, System, WhenFull, signal};

/// A family of actors with one for each id, from [`ActorSystem::entities`](crate::ActorSystem::entities).
///
/// An entity is started by its first message, or by a replay, and passivated after two minutes
/// without mail, unless it or a child has a stash, a piped future, a stream or a `once` timer. No message is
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
    pub(super) parent: AnyRef,
    pub(super) running: Running<M>,
    pub(super) placed: Arc<Placed>,
}

/// The parent's children by id, so that senders do not all take the parent's one lock.
pub(super) type Running<M> = Arc<DashMap<CompactString, ActorRef<M>>>;

impl<M: Send + 'static> Entities<M> {
    /// Tells the entity with this id, which may be any text.
    pub fn tell(&self, id: impl AsRef<str>, message: M) {
        self.deliver(id.as_ref(), self.system().envelope(message));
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
            .filter(|it| !it.0.base.has(signal::RETIRED))
    }

    fn here(&self, id: &str, pass: Option<&Pass>) -> Option<ActorRef<M>> {
        self.running(id)
            .or_else(|| AnyRef(self.placed.region.find_or_start(id, pass)?).downcast())
    }

    /// The entity, or a remote ref that follows it.
    pub(super) fn locate(&self, id: &str) -> Option<ActorRef<M>> {
        match self.placed.placement.as_ref().map(|it| it.enter(id)) {
            Some(None) => AnyRef(self.placed.remote_ref(id)?).downcast(),
            pass => self.here(id, pass.flatten().as_ref()),
        }
    }

    fn system(&self) -> &System {
        self.parent.0.base().system()
    }

    fn deliver(&self, id: &str, envelope: Envelope<M>) {
        // Held until the message is in the mailbox, so that a hand-over waits for it.
        let mut pass = None;
        if let Some(placement) = &self.placed.placement {
            pass = placement.enter(id);
            if pass.is_none() {
                return placement.send(id, Mail::of(envelope));
            }
        }
        match self.here(id, pass.as_ref()) {
            Some(entity) => entity.0.deliver(envelope, WhenFull::Overflow),
            None => {
                let path = self.placed.region.path_of(id);
                self.system()
                    .lose(envelope, Loss::new(&path, Reason::Stopped));
            }
        }
    }
}

struct Entity<M> {
    entities: Entities<M>,
    id: CompactString,
}

impl<M: Send + 'static> Target<M> for Entity<M> {
    fn send(&self, mut envelope: Envelope<M>, room: Option<Permit>) -> Result<(), Envelope<M>> {
        if let Some(room) = room {
            match room.send(envelope) {
                // The entity has moved to another node since.
                Err(refused) if self.entities.placed.placement.is_some() => envelope = refused,
                sent => return sent,
            }
        }
        self.entities.deliver(&self.id, envelope);
        Ok(())
    }

    fn system(&self) -> &System {
        self.entities.system()
    }

    fn locate(self: Arc<Self>) -> Option<CellRef> {
        self.entities.locate(&self.id).map(|entity| entity.0 as _)
    }

    fn owner(self: Arc<Self>) -> CellRef {
        self.entities.parent.0.clone()
    }

    fn addressee(self: Arc<Self>) -> Addressee {
        match self.entities.running(&self.id) {
            Some(entity) => Addressee::Actor(entity.0),
            None => Addressee::at(self.system(), self.entities.placed.region.path_of(&self.id)),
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
