//! Choosing among routees.

use std::cell::OnceCell;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::error::ActorError;
use crate::refs::ActorRef;
use crate::tree::AnyCell;
use crate::unwind::catch;

/// How a [`Router`](crate::Router) chooses where a message goes.
///
/// ```
/// struct Order { customer: u64 }
///
/// let by_customer = quillon_core::Routing::consistent_hash(|order: &Order| order.customer);
/// ```
pub struct Routing<M>(Logic<M>);

enum Logic<M> {
    RoundRobin,
    Random,
    SmallestMailbox,
    ConsistentHash(Arc<dyn Fn(&M) -> u64 + Send + Sync>),
    All(fn(&M) -> M),
}

pub(super) enum Targets<M> {
    One(usize),
    All(fn(&M) -> M),
}

pub(super) struct Routee<M> {
    pub(super) actor: ActorRef<M>,
    seed: OnceCell<u64>,
}

impl<M: Send + 'static> Routee<M> {
    pub(super) fn new(actor: ActorRef<M>) -> Self {
        Self {
            seed: OnceCell::new(),
            actor,
        }
    }

    /// From its path, so that keys find the same routee after the router restarts.
    fn seed(&self) -> u64 {
        *self.seed.get_or_init(|| hash(self.actor.path().local()))
    }

    /// An entity that has only passivated is not gone.
    pub(super) fn is_gone(&self) -> bool {
        (&*self.actor.0 as &dyn AnyCell).is_gone()
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl<M: Send + 'static> Routing<M> {
    /// Each in turn.
    pub fn round_robin() -> Self {
        Self(Logic::RoundRobin)
    }

    /// Any, with equal chances.
    pub fn random() -> Self {
        Self(Logic::Random)
    }

    /// An idle one, or else the one with the fewest messages queued.
    pub fn smallest_mailbox() -> Self {
        Self(Logic::SmallestMailbox)
    }

    /// The same one for the same key. When a routee leaves, only its keys move.
    pub fn consistent_hash<K: Hash>(key: impl Fn(&M) -> K + Send + Sync + 'static) -> Self {
        Self(Logic::ConsistentHash(Arc::new(move |message| {
            hash(key(message))
        })))
    }

    /// A copy to each.
    pub fn broadcast() -> Self
    where
        M: Clone,
    {
        Self(Logic::All(M::clone))
    }

    /// For asks: a copy to each, and the first reply wins. The ask fails early only when every
    /// copy is lost. Since a [`Reply`](crate::Reply) works that way, this routes as `broadcast` does.
    pub fn scatter_gather() -> Self
    where
        M: Clone,
    {
        Self::broadcast()
    }

    /// `routees` is not empty, and `turn` is where a rotation goes on.
    pub(super) fn choose(
        &self,
        message: &M,
        routees: &[Routee<M>],
        turn: &mut usize,
    ) -> Result<Targets<M>, ActorError> {
        let next = if *turn < routees.len() { *turn } else { 0 };
        let index = match &self.0 {
            Logic::All(clone) => return Ok(Targets::All(*clone)),
            Logic::RoundRobin => next,
            Logic::Random => fastrand::usize(..routees.len()),
            Logic::SmallestMailbox => {
                let queue = |index: usize| &routees[index].actor.0.mailbox;
                let rotation = (next..routees.len()).chain(0..next);
                let idle = rotation.clone().find(|&index| queue(index).is_idle());
                idle.or_else(|| rotation.min_by_key(|&index| queue(index).depth()))
                    .unwrap_or(next)
            }
            Logic::ConsistentHash(key) => {
                // Rendezvous hashing: each routee bids for the key, and the highest bid wins.
                let key = catch(|| key(message))?;
                let bid =
                    |index: &usize| fastrand::Rng::with_seed(key ^ routees[*index].seed()).u64(..);
                (0..routees.len()).max_by_key(bid).unwrap_or(next)
            }
        };
        *turn = index + 1;
        Ok(Targets::One(index))
    }
}

impl<M> Clone for Routing<M> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Logic::RoundRobin => Logic::RoundRobin,
            Logic::Random => Logic::Random,
            Logic::SmallestMailbox => Logic::SmallestMailbox,
            Logic::ConsistentHash(key) => Logic::ConsistentHash(key.clone()),
            Logic::All(clone) => Logic::All(*clone),
        })
    }
}

impl<M> fmt::Debug for Routing<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Routing").finish_non_exhaustive()
    }
}
