//! Routers: one ref in front of several actors.

mod routing;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use quillon_mailbox::{Refusal, Room};

use crate::cell::Family;
use crate::envelope::Envelope;
use crate::spawn::{Name, Plain, spawn};
use crate::{Actor, ActorRef, ActorResult, Context, Reason, SpawnError, SpawnOptions};
pub use routing::Routing;
use routing::{Routee, Targets};

type SpawnRoutee<M> =
    Arc<dyn Fn(Arc<Family>, &str) -> Result<ActorRef<M>, SpawnError> + Send + Sync>;

/// An actor that passes each message on to one, or all, of its routees.
///
/// The routee sees the original sender, and its own mailbox policy applies. A routee that has
/// stopped is passed over; with none left, messages become `no-routee` dead letters.
///
/// ```
/// # use quillon_core::*;
/// # #[derive(Default)] struct Worker;
/// # impl Actor for Worker {
/// #     type Message = u64;
/// #     async fn handle(&mut self, _: u64, _: &mut Context<Self>) -> ActorResult { Ok(()) }
/// # }
/// # fn run(system: ActorSystem) -> ActorResult {
/// let pool = Router::pool(Routing::round_robin(), Worker::default).size(4);
/// let workers = system.spawn_router("workers", pool)?;
/// workers.tell(7);
/// # Ok(()) }
/// ```
pub struct Router<M> {
    routing: Routing<M>,
    source: Source<M>,
    size: Option<usize>,
    options: SpawnOptions<M>,
}

enum Source<M> {
    Pool(SpawnRoutee<M>),
    Refs(Vec<ActorRef<M>>),
    Paths(Vec<String>),
}

impl<M: Send + 'static> Router<M> {
    /// Spawns and supervises its own routees, as the children `routee-0`, `routee-1` and so on.
    pub fn pool<A: Actor<Message = M>>(
        routing: Routing<M>,
        factory: impl FnMut() -> A + Send + 'static,
    ) -> Self {
        Self::pool_with(routing, SpawnOptions::new(), factory)
    }

    /// Like [`pool`](Self::pool), with options for each routee.
    pub fn pool_with<A: Actor<Message = M>>(
        routing: Routing<M>,
        routee: SpawnOptions<M>,
        factory: impl FnMut() -> A + Send + 'static,
    ) -> Self {
        let factory = Arc::new(Mutex::new(factory));
        Self::new(
            routing,
            Source::Pool(Arc::new(move |family, name| {
                let factory = factory.clone();
                spawn(
                    family,
                    Name::Given(name),
                    Some(routee.clone()),
                    Plain(move || factory.lock()()),
                )
            })),
        )
    }

    /// Routes to actors that others own.
    pub fn group(routing: Routing<M>, routees: impl IntoIterator<Item = ActorRef<M>>) -> Self {
        Self::new(routing, Source::Refs(routees.into_iter().collect()))
    }

    /// Routes to whichever actors of its type match these [selections](crate::Selection) when a
    /// message comes, so that routees can join and leave.
    pub fn group_at(
        routing: Routing<M>,
        patterns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::new(
            routing,
            Source::Paths(patterns.into_iter().map(Into::into).collect()),
        )
    }

    fn new(routing: Routing<M>, source: Source<M>) -> Self {
        Self {
            routing,
            source,
            size: None,
            options: SpawnOptions::new(),
        }
    }

    /// The number of a pool's routees. Without it, the deployment's `router.size` applies, and
    /// then the number of the runtime's workers.
    pub fn size(mut self, size: usize) -> Self {
        self.size = Some(size);
        self
    }

    /// Options for the router itself.
    pub fn options(mut self, options: SpawnOptions<M>) -> Self {
        self.options = options;
        self
    }

    pub(crate) fn spawn(self, family: Arc<Family>, name: &str) -> Result<ActorRef<M>, SpawnError> {
        let Self {
            routing,
            source,
            size,
            options,
        } = self;
        let system = &family.system.0;
        let deployed = system
            .options
            .deployment
            .complete(Default::default(), &family.path, name)
            .router
            .size;
        let size = size
            .or(deployed.map(usize::from))
            .unwrap_or(system.scheduler.workers());
        if size == 0 {
            let problem = "a pool needs at least one routee";
            return Err(SpawnError::InvalidOptions {
                path: family.path.child(name),
                problem,
            });
        }
        let source = Arc::new(source);
        let factory = move || Routes {
            routing: routing.clone(),
            source: source.clone(),
            size,
            routees: Vec::new(),
            turn: 0,
        };
        spawn(family, Name::Given(name), Some(options), Plain(factory))
    }
}

impl<M> fmt::Debug for Router<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router")
            .field("size", &self.size)
            .finish_non_exhaustive()
    }
}

/// The running router.
struct Routes<M> {
    routing: Routing<M>,
    source: Arc<Source<M>>,
    size: usize,
    routees: Vec<Routee<M>>,
    turn: usize,
}

impl<M: Send + 'static> Actor for Routes<M> {
    type Message = M;

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        match &*self.source {
            Source::Pool(spawn) => {
                for index in 0..self.size {
                    self.routees.push(Routee::new(spawn(
                        ctx.family()?,
                        &format!("routee-{index}"),
                    )?));
                }
            }
            Source::Refs(actors) => self.routees.extend(actors.iter().cloned().map(Routee::new)),
            Source::Paths(_) => {}
        }
        Ok(())
    }

    async fn handle(&mut self, message: M, ctx: &mut Context<Self>) -> ActorResult {
        if let Source::Paths(patterns) = &*self.source {
            let found = patterns
                .iter()
                .flat_map(|pattern| ctx.system().select(pattern).resolve());
            let others = found.filter(|actor| actor != ctx.own_ref());
            self.routees = others
                .filter_map(|actor| actor.downcast())
                .map(Routee::new)
                .collect();
        }
        let envelope = ctx.pass_on(message);
        self.route(envelope, ctx.own_ref());
        Ok(())
    }
}

impl<M: Send + 'static> Routes<M> {
    fn route(&mut self, mut envelope: Envelope<M>, myself: &ActorRef<M>) {
        while !self.routees.is_empty() {
            let index = match self
                .routing
                .choose(&envelope.message, &self.routees, &mut self.turn)
            {
                Ok(Targets::One(index)) => index,
                Ok(Targets::All(clone)) => {
                    self.routees
                        .retain(|routee| !routee.actor.0.queue.is_closed());
                    if self.routees.is_empty() {
                        break;
                    }
                    let copies = envelope.copies(self.routees.len(), clone);
                    return self
                        .routees
                        .iter()
                        .zip(copies)
                        .for_each(|(routee, copy)| routee.actor.0.post(copy));
                }
                Err(error) => {
                    return myself
                        .0
                        .lose_with(envelope, myself.0.loss(Reason::HandlerFailed).error(&error));
                }
            };
            let cell = &self.routees[index].actor.0;
            match cell.offer(envelope, Room::Free) {
                Ok(()) => return,
                Err((Refusal::Full, refused)) => return cell.turn_away(Refusal::Full, refused),
                Err((Refusal::Closed, refused)) => envelope = refused,
            }
            self.routees.remove(index);
            self.turn = index;
        }
        myself.0.lose(envelope, Reason::NoRoutee);
    }
}
