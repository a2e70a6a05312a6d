//! Starting actors, at the top of the tree or as children.

mod methods;

use std::any::{TypeId, type_name};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use compact_str::{CompactString, ToCompactString};
use parking_lot::Mutex;

use crate::cell::{Cell, Family, Node, Refused, Rules, signal};
use crate::context::Extras;
use crate::life::{self, Factory};
use crate::path::name_problem;
use crate::{Actor, ActorError, ActorPath, ActorRef, ActorSystem, Context, Overflow, SpawnOptions};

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
        .settings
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
    let mut actor = None;
    let task = life::task_ahead(factory, || {
        enrol(family, name, options).inspect(|ctx: &Context<A>| actor = Some(ctx.myself()))
    })?;
    let actor = actor.expect("it is enrolled");
    actor.0.node.schedule(task);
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
    let settled = if options.is_none() && system.settings.deployment.is_empty() {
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
