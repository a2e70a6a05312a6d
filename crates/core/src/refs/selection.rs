//! Finding actors by path.

use super::{Addressee, AnyRef, Ask, Reply};
use crate::path::{ActorPath, segment_matches};
use crate::tree::{CellRef, Envelope, Meta, System, current};

/// Whichever actors are at a path when a message is sent. A `*` stands for any text within one
/// segment. No match, and each match that takes another type, makes a dead letter.
///
/// ```
/// # fn run(system: quillon_core::ActorSystem) {
/// system.select("/user/pool/worker-*").tell("flush");
/// # }
/// ```
#[derive(Clone)]
pub struct Selection {
    pub(crate) system: System,
    pub(crate) pattern: String,
}

impl Selection {
    /// The actors that match now, oldest first among siblings.
    pub fn resolve(&self) -> Vec<AnyRef> {
        let matches = self.system.find(&self.pattern, |children, segment| {
            if !segment.contains('*') {
                return Vec::from_iter(children.get_or_start(segment));
            }
            let mut children = children.list();
            children.retain(|child| segment_matches(segment, &child.base().name));
            children.sort_by_key(|child| child.base().serial);
            children
        });
        matches.into_iter().map(AnyRef).collect()
    }

    /// Tells each match.
    pub fn tell<M: Clone + Send + 'static>(&self, message: M) {
        self.deliver(&self.resolve(), self.system.envelope(message));
    }

    /// Asks each match; the first reply wins.
    pub fn ask<M, T>(&self, make: impl FnOnce(Reply<T>) -> M) -> Ask<T>
    where
        M: Clone + Send + 'static,
        T: Send + 'static,
    {
        let (system, actors) = (&self.system, self.resolve());
        let target = match &actors[..] {
            [only] => Addressee::Actor(only.0.clone()),
            _ => Addressee::at(system, ActorPath::attempted(&system.name, &self.pattern)),
        };
        Ask::send(target, system, make, |message, attached| {
            let meta = Meta {
                sender: current::actor(CellRef::clone),
                attached,
            };
            self.deliver(&actors, Envelope { message, meta });
        })
    }

    fn deliver<M: Clone + Send + 'static>(&self, actors: &[AnyRef], envelope: Envelope<M>) {
        match actors {
            [] => self.system.found_nobody(&self.pattern, envelope),
            [only] => only.deliver(envelope),
            [_, others @ ..] => {
                let clones = others.iter().map(|_| envelope.message.clone()).collect();
                let copies = actors.iter().zip(envelope.fan_out(clones));
                copies.for_each(|(actor, copy)| actor.deliver(copy));
            }
        }
    }
}

impl std::fmt::Debug for Selection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Selection").field(&self.pattern).finish()
    }
}
