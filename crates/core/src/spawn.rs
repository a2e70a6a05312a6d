//! Starting actors, at the top of the tree or as children.

use std::any::{TypeId, type_name};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use compact_str::{CompactString, ToCompactString};
use futures::TryFutureExt;
use parking_lot::Mutex;

use crate::cell::{Cell, Family, Node, Refused, Rules, signal};
use crate::context::Extras;
use crate::life::{self, Factory};
use crate::path::name_problem;
use crate::{
    Actor, ActorError, ActorPath, ActorRef, ActorSystem, Context, Overflow, Router, SpawnOptions,
};

/// Why an actor was not spawned.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpawnError {
    /// The name is not allowed.
    #[error("{name:?} cannot be an actor's name: {problem}")]
    InvalidName {
        /// The name that was asked for.
        name: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A sibling has the name.
    #[error("{0} is taken: choose another name, or stop that actor and await `terminated()` first")]
    NameTaken(ActorPath),
    /// The parent, or the system, is stopping.
    #[error("{0} is stopping, and takes no more children")]
    ParentStopped(ActorPath),
    /// The options cannot work.
    #[error("cannot spawn {path}: {problem}")]
    InvalidOptions {
        /// Where the actor would have been.
        path: ActorPath,
        /// What is wrong with them.
        problem: &'static str,
    },
}

pub(crate) enum Name<'a> {
    Given(&'a str),
    Anonymous,
    /// An entity's, which is already fit for a path.
    Entity(&'a str),
}

pub(crate) struct Plain<F>(pub(crate) F);

impl<A: Send, F: FnMut() -> A + Send + 'static> Factory<A> for Plain<F> {
    #[inline]
    fn build(&mut self) -> impl Future<Output = Result<A, ActorError>> + Send {
        std::future::poll_fn(|_| Ok(self.0()).into())
    }
}

struct Fallible<F>(F);

impl<A, E, R, F> Factory<A> for Fallible<F>
where
    F: FnMut() -> R + Send + 'static,
    R: Future<Output = Result<A, E>> + Send,
    E: Into<ActorError>,
{
    fn build(&mut self) -> impl Future<Output = Result<A, ActorError>> + Send {
        Box::pin(self.0().err_into())
    }
}

/// What a spawn's options come to.
struct Settled<M> {
    flags: u32,
    rules: Option<Box<Rules<M>>>,
    extras: Option<Box<Mutex<Extras<M>>>>,
    supervision: Option<Box<crate::Supervision>>,
}

#[inline(never)]
fn settle<M>(
    family: &Family,
    name: &str,
    class: &'static str,
    options: SpawnOptions<M>,
    is_entity: bool,
) -> Result<Settled<M>, SpawnError> {
    let invalid = |problem| SpawnError::InvalidOptions {
        path: family.path.child(name),
        problem,
    };
    let SpawnOptions {
        deployment,
        priority,
        copy,
        relay,
        ..
    } = options;
    let system = &family.system.0;
    let deployment = system
        .options
        .deployment
        .complete(deployment, &family.path, name);

    let discipline = deployment.mailbox.discipline(priority.is_some());
    if discipline.capacity == Some(0) {
        return Err(invalid("a mailbox's capacity must be at least 1"));
    }
    if deployment.retry.is_some() && copy.is_none() {
        return Err(invalid(
            "its deployment sets `retry`, which needs `SpawnOptions::keep_failed()`",
        ));
    }
    let rules = (discipline.capacity.is_some() || discipline.prioritized).then(|| {
        let sheds = discipline.capacity.is_some() && discipline.overflow != Overflow::Reject;
        let shed = sheds.then(|| system.counters.shed(class, discipline.overflow));
        Box::new(Rules {
            discipline,
            priority,
            dead_letter_drops: deployment.mailbox.dead_letters_drops(),
            shed,
            relay: None,
        })
    });
    let extras = (copy.is_some() || deployment.stash_capacity.is_some() || is_entity).then(|| {
        let mut extras = Extras::default();
        (extras.copy, extras.retry) = (copy, deployment.retry);
        extras.stash_capacity = deployment.stash_capacity;
        extras.passivate_after =
            is_entity.then(|| deployment.passivate_after.unwrap_or(crate::entities::IDLE));
        Box::new(Mutex::new(extras))
    });
    let flag = |on: Option<bool>, flag| if on == Some(true) { flag } else { 0 };
    let flags = flag(deployment.blocking, signal::BLOCKING)
        | flag(deployment.ordered_stop, signal::ORDERED_STOP);
    Ok(Settled {
        flags,
        rules: relay.map(Rules::relaying).or(rules),
        extras,
        supervision: deployment.supervision.map(Box::new),
    })
}

/// Entities start where no error can be returned, so their options are checked ahead.
pub(crate) fn check_entity<A: Actor>(
    system: &ActorSystem,
    parent: &str,
    name: &str,
    options: &SpawnOptions<A::Message>,
) -> Result<(), SpawnError> {
    let family = Family::new(system.clone(), system.family()?.path.child(parent), None);
    settle(&family, name, type_name::<A>(), options.clone(), true).map(drop)
}

#[inline]
pub(crate) fn spawn<A: Actor>(
    family: Arc<Family>,
    name: Name<'_>,
    options: Option<SpawnOptions<A::Message>>,
    factory: impl Factory<A>,
) -> Result<ActorRef<A::Message>, SpawnError> {
    let ctx = enrol(family, name, options)?;
    let actor = ctx.myself();
    actor.0.node.schedule(life::task(factory, ctx));
    Ok(actor)
}

/// Gives the actor its place in the tree. Its task must follow.
pub(crate) fn enrol<A: Actor>(
    family: Arc<Family>,
    name: Name<'_>,
    options: Option<SpawnOptions<A::Message>>,
) -> Result<Context<A>, SpawnError> {
    let system = &family.system.0;
    let serial = system.counters.serials.fetch_add(1, Relaxed);
    let refuse = |system: &ActorSystem, error| {
        system.0.counters.refused.fetch_add(1, Relaxed);
        error
    };
    let is_entity = matches!(name, Name::Entity(_));
    let name = match name {
        Name::Given(name) => match name_problem(name) {
            Some(problem) => {
                return Err(refuse(
                    &family.system,
                    SpawnError::InvalidName {
                        name: name.into(),
                        problem,
                    },
                ));
            }
            None => CompactString::new(name),
        },
        Name::Anonymous => {
            let mut name = CompactString::const_new("$");
            name.push_str(&serial.to_compact_string());
            name
        }
        Name::Entity(name) => CompactString::new(name),
    };
    let settled = if options.is_none() && system.options.deployment.is_empty() {
        Settled {
            flags: 0,
            rules: None,
            extras: None,
            supervision: None,
        }
    } else {
        let settled = settle(
            &family,
            &name,
            type_name::<A>(),
            options.unwrap_or_default(),
            is_entity,
        );
        settled.map_err(|error| refuse(&family.system, error))?
    };
    if let Some(sink) = &system.exit.sink
        && TypeId::of::<A::Message>() != TypeId::of::<Infallible>()
    {
        sink.spawned(TypeId::of::<A::Message>(), type_name::<A::Message>());
    }

    let node = Node::new(family, name, type_name::<A>, serial, settled.flags);
    let actor = ActorRef(Arc::new(Cell::new(node, settled.rules)));
    let node = &actor.0.node;
    if settled.supervision.is_some() {
        node.tie(|ties| ties.supervision = settled.supervision);
    }
    node.parent.add(actor.erase()).map_err(|refused| {
        refuse(
            node.system(),
            match refused {
                Refused::NameTaken => SpawnError::NameTaken(node.path().clone()),
                Refused::Closed => SpawnError::ParentStopped(node.parent.path.clone()),
            },
        )
    })?;
    Ok(Context::new(actor, settled.extras))
}

/// The system and a context spawn alike; only the family differs.
macro_rules! spawn_methods {
    () => {
        /// Starts an actor. `factory` builds its state, in the actor's own task: now, and again for
        /// each restart. The ref takes mail at once.
        pub fn spawn<C: Actor>(
            &self,
            name: impl AsRef<str>,
            factory: impl FnMut() -> C + Send + 'static,
        ) -> Result<ActorRef<C::Message>, SpawnError> {
            spawn(
                self.family()?,
                Name::Given(name.as_ref()),
                None,
                Plain(factory),
            )
        }

        /// Like [`spawn`](Self::spawn), with options.
        pub fn spawn_with<C: Actor>(
            &self,
            name: impl AsRef<str>,
            options: SpawnOptions<C::Message>,
            factory: impl FnMut() -> C + Send + 'static,
        ) -> Result<ActorRef<C::Message>, SpawnError> {
            spawn(
                self.family()?,
                Name::Given(name.as_ref()),
                Some(options),
                Plain(factory),
            )
        }

        /// Like [`spawn`](Self::spawn), under a made-up name such as `$17`.
        pub fn spawn_anonymous<C: Actor>(
            &self,
            factory: impl FnMut() -> C + Send + 'static,
        ) -> Result<ActorRef<C::Message>, SpawnError> {
            spawn(self.family()?, Name::Anonymous, None, Plain(factory))
        }

        /// Like [`spawn_anonymous`](Self::spawn_anonymous), with options.
        pub fn spawn_anonymous_with<C: Actor>(
            &self,
            options: SpawnOptions<C::Message>,
            factory: impl FnMut() -> C + Send + 'static,
        ) -> Result<ActorRef<C::Message>, SpawnError> {
            spawn(
                self.family()?,
                Name::Anonymous,
                Some(options),
                Plain(factory),
            )
        }

        /// Like [`spawn`](Self::spawn), with a factory that is async and may fail. Its errors go
        /// to supervision.
        pub fn spawn_try<C: Actor, E: Into<ActorError>, R: Future<Output = Result<C, E>> + Send>(
            &self,
            name: impl AsRef<str>,
            factory: impl FnMut() -> R + Send + 'static,
        ) -> Result<ActorRef<C::Message>, SpawnError> {
            spawn(
                self.family()?,
                Name::Given(name.as_ref()),
                None,
                Fallible(factory),
            )
        }

        /// Like [`spawn_try`](Self::spawn_try), with options.
        pub fn spawn_try_with<
            C: Actor,
            E: Into<ActorError>,
            R: Future<Output = Result<C, E>> + Send,
        >(
            &self,
            name: impl AsRef<str>,
            options: SpawnOptions<C::Message>,
            factory: impl FnMut() -> R + Send + 'static,
        ) -> Result<ActorRef<C::Message>, SpawnError> {
            spawn(
                self.family()?,
                Name::Given(name.as_ref()),
                Some(options),
                Fallible(factory),
            )
        }

        /// Starts an actor from its one value, for state that cannot be built again, such as a
        /// connection. Where supervision would restart it, it stops.
        pub fn spawn_once<C: Actor>(
            &self,
            name: impl AsRef<str>,
            actor: C,
        ) -> Result<ActorRef<C::Message>, SpawnError> {
            self.spawn_once_with(name, SpawnOptions::new(), actor)
        }

        /// Like [`spawn_once`](Self::spawn_once), with options.
        pub fn spawn_once_with<C: Actor>(
            &self,
            name: impl AsRef<str>,
            mut options: SpawnOptions<C::Message>,
            actor: C,
        ) -> Result<ActorRef<C::Message>, SpawnError> {
            let supervision = options.deployment.supervision.take().unwrap_or_default();
            let options = options.supervision(supervision.max_restarts(0, Default::default()));
            let mut actor = Some(actor);
            let spent = "an actor from `spawn_once` cannot restart";
            self.spawn_try_with(name, options, move || {
                std::future::ready(actor.take().ok_or(spent))
            })
        }

        /// Starts a router, which is an actor like any other.
        pub fn spawn_router<M: Send + 'static>(
            &self,
            name: impl AsRef<str>,
            router: Router<M>,
        ) -> Result<ActorRef<M>, SpawnError> {
            router.spawn(self.family()?, name.as_ref())
        }
    };
}

/// Spawning top-level actors, under `/user`.
impl ActorSystem {
    spawn_methods!();
}

/// Spawning children, which stop before this actor does, and when it restarts.
impl<A: Actor> Context<A> {
    spawn_methods!();
}
