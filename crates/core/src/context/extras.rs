//! The state of the features that an actor has used. One that uses none allocates none of it.

use std::any::TypeId;
use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;
use quillon_event_stream::Listener;
use tokio::task::JoinSet;

use super::timers::{Clock, Tick};
use crate::life::History;
use crate::refs::AnyRef;
use crate::{ActorError, Retry, Terminated};

pub(crate) struct Extras<M> {
    /// How to copy a message before it is handled, and the copy of the current one.
    pub(crate) copy: Option<fn(&M) -> M>,
    pub(crate) kept: Option<M>,
    pub(crate) retry: Option<Retry>,
    pub(crate) stash_capacity: Option<usize>,
    pub(crate) history: History,
    pub(crate) detour: Option<Detour<M>>,
    /// Set for an entity, with its idle time (zero for never).
    pub(crate) passivate_after: Option<std::time::Duration>,
    pub(crate) passivating: bool,
    /// The stash has released messages.
    pub(super) releasing: bool,
    /// Each with the number of messages that must have been taken before it is due.
    pub(super) notices: VecDeque<(u64, Notice)>,
    /// Messages taken from the mailbox, counted at least while a notice waits.
    pub(super) taken: u64,
    pub(super) watching: HashMap<AnyRef, Option<M>>,
    pub(super) clock: Option<Box<Clock<M>>>,
    pub(super) subscriptions: HashMap<TypeId, Listener>,
    pub(crate) tasks: Option<JoinSet<()>>,
    /// Each attached stream holds a clone, which counts it.
    pub(super) streams: Option<Arc<()>>,
}

/// Something that queues behind the mail that was there before it, but outside the mailbox, so
/// that no bound refuses it and no policy evicts it.
pub(super) enum Notice {
    Death(AnyRef),
    Tick(Tick),
}

/// Work that the actor's loop does in a boxed future, so that its own stays small.
pub(crate) enum Detour<M> {
    Observed(M),
    Notice(Terminated),
    Failed(ActorError),
}

impl<M> Default for Extras<M> {
    fn default() -> Self {
        Self {
            copy: None,
            kept: None,
            retry: None,
            stash_capacity: None,
            history: History::default(),
            detour: None,
            passivate_after: None,
            passivating: false,
            releasing: false,
            notices: VecDeque::new(),
            taken: 0,
            watching: HashMap::new(),
            clock: None,
            subscriptions: HashMap::new(),
            tasks: None,
            streams: None,
        }
    }
}

impl<M> Extras<M> {
    pub(super) fn needs_care(&self) -> bool {
        self.copy.is_some()
            || self.releasing
            || self.passivating
            || !self.notices.is_empty()
            || self
                .clock
                .as_ref()
                .is_some_and(|clock| clock.watches_idleness())
    }

    /// Lets go of all that belongs to one instance of the actor rather than to its ref.
    pub(crate) fn end_instance(&mut self) {
        crate::unwind::discard(self.clock.take());
        self.subscriptions.clear();
        self.tasks.iter_mut().for_each(JoinSet::abort_all);
    }
}
