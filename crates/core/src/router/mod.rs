//! Routers: one ref in front of several actors.

mod routes;
mod routing;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::actor::{Name, Plain, SpawnError, deployment_of, spawn};
use crate::api::{Actor, ActorSystem, Context};
use crate::options::SpawnOptions;
use crate::refs::ActorRef;
use crate::tree::Children;
use routes::{Routes, Source};
pub use routing::Routing;

/// An actor that passes each message on to one, or all, of its routees.
///
/// The routee sees the original sender, and its own mailbox policy applies. A routee that has
/// stopped is passed over; with none left, messages become `no-routee` dead letters.
///
/// A router whose [own mailbox](Self::options) is bounded waits for room in a full routee instead,
/// so that `send` slows down to the routees' pace.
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
            Source::Pool(Arc::new(move |siblings, name| {
                let factory = factory.clone();
                spawn(
                    siblings,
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

    fn spawn(self, siblings: Arc<Children>, name: &str) -> Result<ActorRef<M>, SpawnError> {
        let Self {
            routing,
            source,
            size,
            options,
        } = self;
        let deployed = deployment_of(&siblings, name, Default::default())
            .router
            .size;
        let size = size.or(deployed.map(usize::from));
        let size = size.unwrap_or(siblings.system.executor.workers());
        if size == 0 {
            let problem = "a pool needs at least one routee";
            return Err(SpawnError::InvalidOptions {
                path: siblings.parent_path().child(name),
                problem,
            });
        }
        let source = Arc::new(source);
        let factory = move || Routes::new(routing.clone(), source.clone(), size);
        // It passes each message on, whatever happens.
        spawn(
            siblings,
            Name::Given(name),
            Some(options.forget_failed()),
            Plain(factory),
        )
    }
}

impl ActorSystem {
    /// Starts a router, which is an actor like any other.
    pub fn spawn_router<M: Send + 'static>(
        &self,
        name: impl AsRef<str>,
        router: Router<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        router.spawn(self.spawn_into()?, name.as_ref())
    }
}

impl<A: Actor> Context<A> {
    /// Starts a router as a child.
    pub fn spawn_router<M: Send + 'static>(
        &self,
        name: impl AsRef<str>,
        router: Router<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        router.spawn(self.spawn_into()?, name.as_ref())
    }
}

impl<M> fmt::Debug for Router<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router")
            .field("size", &self.size)
            .finish_non_exhaustive()
    }
}
