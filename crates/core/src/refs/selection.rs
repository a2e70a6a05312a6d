//! Finding actors by path.

use std::sync::Arc;

use super::AnyRef;
use crate::ask::{Address, Ask};
use crate::cell::Family;
use crate::dead_letter::Loss;
use crate::envelope::Envelope;
use crate::path::{segment_matches, split};
use crate::{ActorPath, ActorRef, ActorSystem, Reason, Reply};

/// Whichever actors are at a path when a message is sent. A `*` stands for any text within one
/// segment. No match, and each match that takes another type, makes a dead letter.
///
/// ```
/// # fn run(system: quillon_core::ActorSystem) {
/// system.select("/user/pool/worker-*").tell("flush");
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Selection {
    system: ActorSystem,
    pattern: String,
}

impl Selection {
    /// The actors that match now, oldest first among siblings.
    pub fn resolve(&self) -> Vec<AnyRef> {
        self.system.find(&self.pattern, |family, segment| {
            if !segment.contains('*') {
                return Vec::from_iter(family.get_or_start(segment));
            }
            let mut children = family.list();
            children.retain(|child| segment_matches(segment, child.name()));
            children.sort_by_key(|child| child.node().serial);
            children
        })
    }

    /// Tells each match.
    pub fn tell<M: Clone + Send + 'static>(&self, message: M) {
        self.post(Envelope::new(message));
    }

    /// Asks each match; the first reply wins.
    pub fn ask<M, T>(&self, make: impl FnOnce(Reply<T>) -> M) -> Ask<T>
    where
        M: Clone + Send + 'static,
        T: Send + 'static,
    {
        let address = match &self.resolve()[..] {
            [only] => Address::Actor(only.clone()),
            _ => Address::path_in(
                &self.system,
                ActorPath::attempted(self.system.name(), &self.pattern),
            ),
        };
        Ask::send(address, make, |message, meta| {
            self.post(Envelope { message, meta })
        })
    }

    fn post<M: Clone + Send + 'static>(&self, envelope: Envelope<M>) {
        let actors = self.resolve();
        if actors.is_empty() {
            return self.system.found_nobody(&self.pattern, envelope);
        }
        let clones = (1..actors.len())
            .map(|_| envelope.message.clone())
            .collect();
        let copies = envelope.fan_out(clones);
        actors
            .iter()
            .zip(copies)
            .for_each(|(actor, envelope)| actor.post(envelope));
    }
}

impl ActorSystem {
    /// The actors at a path, which may have `*` in its segments, looked up anew for each message.
    pub fn select(&self, pattern: impl AsRef<str>) -> Selection {
        Selection {
            system: self.unguarded(),
            pattern: pattern.as_ref().into(),
        }
    }

    /// The actor at exactly this path. An [entity](Self::entities) is started if need be.
    pub fn resolve(&self, path: impl AsRef<str>) -> Option<AnyRef> {
        self.find(path.as_ref(), |family, name| {
            Vec::from_iter(family.get_or_start(name))
        })
        .pop()
    }

    /// Like [`resolve`](Self::resolve), but starts no entity.
    pub fn find_running(&self, path: impl AsRef<str>) -> Option<AnyRef> {
        self.find(path.as_ref(), |family, name| {
            Vec::from_iter(family.get(name))
        })
        .pop()
    }

    /// Like [`resolve`](Self::resolve), for an actor that takes `M`. In a cluster it may be on another
    /// node: see [`resolve_as`](Self::resolve_as).
    pub fn lookup<M: Send + 'static>(&self, path: impl AsRef<str>) -> Option<ActorRef<M>> {
        self.resolve_as(path, std::any::TypeId::of::<M>())?
            .downcast()
    }

    fn find(&self, path: &str, step: impl Fn(&Arc<Family>, &str) -> Vec<AnyRef>) -> Vec<AnyRef> {
        let (system, local) = split(path.strip_suffix('/').unwrap_or(path));
        let below_user = local
            .strip_prefix("/user/")
            .filter(|_| system.is_none_or(|it| it == self.name()));
        let (Some(below_user), Some(user)) = (below_user, self.0.user.upgrade()) else {
            return Vec::new();
        };
        let mut segments = below_user.split('/');
        let top = step(&user, segments.next().unwrap_or_default());
        segments.fold(top, |parents, segment| {
            let families = parents.iter().filter_map(|parent| parent.node().children());
            families.flat_map(|family| step(family, segment)).collect()
        })
    }

    pub(crate) fn found_nobody<M: Send + 'static>(&self, path: &str, envelope: Envelope<M>) {
        let path = ActorPath::attempted(self.name(), path);
        self.lose(
            Some(envelope.message),
            envelope.meta,
            Loss::new(&path, Reason::NoSuchActor),
        );
    }
}
