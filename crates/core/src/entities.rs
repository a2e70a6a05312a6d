//! One actor for each id, there when it has mail and gone when it has none.
//!
//! Passivation needs no buffer: an entity ends its instance with the mailbox still open, and gives
//! up mailbox and name only if no mail came meanwhile. Otherwise a new instance goes on in place.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use dashmap::DashMap;
use percent_encoding::percent_decode_str;

use crate::ask::Address;
use crate::cell::{Family, signal};
use crate::dead_letter::Loss;
use crate::envelope::Envelope;
use crate::refs::{AnyRef, Target};
use crate::spawn::{Name, Plain, enrol};
use crate::{
    Actor, ActorPath, ActorRef, ActorResult, ActorSystem, Ask, Context, Permit, Reason, Recipient,
    Reply, SpawnError, SpawnOptions,
};

pub(crate) const IDLE: Duration = Duration::from_secs(120);
const PREFIX: &str = "entity-";

/// A family of actors with one for each id, from [`ActorSystem::entities`].
///
/// An entity is started by its first message, or by a replay, and passivated after two minutes
/// without mail, unless it has a stash, a piped future, a stream or a `once` timer. No message is
/// lost to passivation, and two instances for one id never overlap.
/// Its path is `/user/<name>/entity-<id>`, with `%`, `/`, `*` and control characters in the id
/// percent-encoded.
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
}

/// The parent's children by id, so that senders do not all take the parent's one lock.
type Running<M> = Arc<DashMap<CompactString, ActorRef<M>>>;

/// Lives as long as an entity's task, and takes it out of the index after that.
struct Listed<M> {
    running: Running<M>,
    id: CompactString,
    actor: ActorRef<M>,
}

impl<M> Drop for Listed<M> {
    fn drop(&mut self) {
        self.running
            .remove_if(&self.id, |_, listed| *listed == self.actor);
    }
}

/// The entities' parent, which only holds them.
struct Region;

impl Actor for Region {
    type Message = Infallible;

    async fn handle(&mut self, message: Infallible, _: &mut Context<Self>) -> ActorResult {
        match message {}
    }
}

fn name_of(id: &str) -> String {
    let mut name = String::from(PREFIX);
    for c in id.chars() {
        if matches!(c, '%' | '/' | '*') || c.is_control() {
            name.extend(
                c.encode_utf8(&mut [0; 4])
                    .bytes()
                    .map(percent_encoding::percent_encode_byte),
            );
        } else {
            name.push(c);
        }
    }
    name
}

/// Only the one spelling that [`name_of`] gives is an entity's name.
fn id_of(name: &str) -> Option<CompactString> {
    let id = percent_decode_str(name.strip_prefix(PREFIX)?)
        .decode_utf8()
        .ok()?;
    (name_of(&id) == name).then(|| id.into())
}

impl ActorSystem {
    /// Starts a family of entities at `/user/<name>`. `factory` builds the state for an id.
    pub fn entities<A: Actor>(
        &self,
        name: impl AsRef<str>,
        factory: impl Fn(&str) -> A + Send + Sync + 'static,
    ) -> Result<Entities<A::Message>, SpawnError> {
        self.entities_with(name, SpawnOptions::new(), factory)
    }

    /// Like [`entities`](Self::entities), with options for each entity.
    pub fn entities_with<A: Actor>(
        &self,
        name: impl AsRef<str>,
        options: SpawnOptions<A::Message>,
        factory: impl Fn(&str) -> A + Send + Sync + 'static,
    ) -> Result<Entities<A::Message>, SpawnError> {
        crate::spawn::check_entity::<A>(self, name.as_ref(), PREFIX, &options)?;
        // The parent's task owns the factory, so that a handle which lingers does not keep it.
        let owned = Arc::new(factory);
        let factory = Arc::downgrade(&owned);
        let region = move || {
            let _factory = &owned;
            Region
        };
        let parent = self.spawn(name, region)?.erase();
        let running = Running::default();
        let index = running.clone();
        let start = move |family: &Arc<Family>, name: &str| loop {
            let (id, factory) = (id_of(name)?, factory.upgrade()?);
            let ctx = match enrol::<A>(family.clone(), Name::Entity(name), Some(options.clone())) {
                Ok(ctx) => ctx,
                Err(SpawnError::NameTaken(_)) => match family.get(name) {
                    Some(winner) => return Some(winner),
                    None => continue,
                },
                Err(_) => return None,
            };
            let actor = ctx.myself();
            index.insert(id.clone(), actor.clone());
            let listed = Listed {
                running: index.clone(),
                id,
                actor: actor.clone(),
            };
            let factory = Plain(move || {
                let listed = &listed;
                factory(&listed.id)
            });
            actor.0.node.schedule(crate::life::task(factory, ctx));
            return Some(actor.erase());
        };
        parent.family().starter.get_or_init(|| Box::new(start));
        Ok(Entities { parent, running })
    }
}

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
        match self.locate(id.as_ref()) {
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

    /// The number of entities that are running.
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

    fn locate(&self, id: &str) -> Option<ActorRef<M>> {
        self.running(id)
            .or_else(|| self.parent.family().get_or_start(&name_of(id))?.downcast())
    }

    fn path(&self, id: &str) -> ActorPath {
        self.parent.path().child(&name_of(id))
    }

    fn post(&self, id: &str, envelope: Envelope<M>) {
        match self.locate(id) {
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
        permit.post(envelope)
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
        }
    }
}

impl<M> fmt::Debug for Entities<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Entities").field(self.parent.path()).finish()
    }
}
