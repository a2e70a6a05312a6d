use std::any::{Any, TypeId};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::cell::{AnyCell, Family, Node, Order, signal, walk};
use crate::dead_letter::Loss;
use crate::envelope::Envelope;
use crate::scheduler::current;
use crate::{ActorPath, ActorRef, Reason};

/// A handle to an actor whose message type is not known.
///
/// ```
/// # fn run(system: quillon_core::ActorSystem) {
/// for actor in system.actors() {
///     println!("{} has {} queued", actor.path(), actor.mailbox_depth());
/// }
/// # }
/// ```
#[derive(Clone)]
pub struct AnyRef(pub(crate) Arc<dyn AnyCell>);

/// What an actor is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ActorStatus {
    /// Waiting for mail.
    Idle,
    /// Starting, handling, restarting, or about to.
    Busy,
    /// Its mailbox is closed.
    Stopping,
    /// Stopped for good.
    Terminated,
}

impl AnyRef {
    #[inline]
    pub(crate) fn node(&self) -> &Node {
        self.0.node()
    }

    /// The typed handle, if the actor takes `M`.
    pub fn downcast<M: Send + 'static>(&self) -> Option<ActorRef<M>> {
        let cell: Arc<dyn Any + Send + Sync> = self.0.clone();
        cell.downcast().ok().map(ActorRef)
    }

    /// Like [`ActorRef::tell`]. A message of the wrong type becomes a dead letter.
    pub fn tell<M: Send + 'static>(&self, message: M) {
        self.post(Envelope::new(message));
    }

    pub(crate) fn post<M: Send + 'static>(&self, envelope: Envelope<M>) {
        match self.downcast() {
            Some(actor) => actor.0.post(envelope),
            None => {
                let loss = Loss::new(self.path(), Reason::WrongType);
                self.node()
                    .system()
                    .lose(Some(envelope.message), envelope.meta, loss);
            }
        }
    }

    /// The actor's path.
    pub fn path(&self) -> &ActorPath {
        self.node().path()
    }

    /// The last segment of its path.
    #[inline]
    pub fn name(&self) -> &str {
        &self.node().name
    }

    /// The Rust type that implements the actor, for people to read.
    pub fn class(&self) -> &'static str {
        (self.node().class)()
    }

    /// The Rust type of its messages, for people to read.
    pub fn message_type(&self) -> &'static str {
        self.0.message_type().1
    }

    /// The type of its messages.
    pub fn message_type_id(&self) -> TypeId {
        self.0.message_type().0
    }

    /// The number of messages not yet given to the handler.
    pub fn mailbox_depth(&self) -> usize {
        self.0.depth()
    }

    /// The mailbox's bound, if it has one.
    pub fn mailbox_capacity(&self) -> Option<usize> {
        self.0.capacity()
    }

    /// How often supervision has restarted it.
    pub fn restarts(&self) -> u32 {
        self.node().restarts.load(Relaxed)
    }

    /// What it is doing at this moment.
    pub fn status(&self) -> ActorStatus {
        match () {
            _ if self.is_terminated() => ActorStatus::Terminated,
            _ if self.0.is_closed() => ActorStatus::Stopping,
            _ if self.0.is_idle() => ActorStatus::Idle,
            _ => ActorStatus::Busy,
        }
    }

    /// Its parent, unless it is a top-level actor.
    pub fn parent(&self) -> Option<AnyRef> {
        self.node().parent.owner()
    }

    /// Its children, oldest first.
    pub fn children(&self) -> Vec<AnyRef> {
        self.node()
            .children()
            .map(|family| family.list_in_order())
            .unwrap_or_default()
    }

    /// The number of its children.
    pub fn child_count(&self) -> usize {
        self.node().children().map_or(0, |family| family.len())
    }

    /// See [`ActorRef::stop`].
    pub fn stop(&self) {
        self.0.close();
    }

    /// See [`ActorRef::stop_now`].
    pub fn stop_now(&self) {
        self.stop_with(signal::STOP_NOW);
    }

    /// Stops the actor as [`stop`](Self::stop) does, and waits for it. After `timeout`, handlers
    /// still at work in it or below it are cancelled and their mail becomes dead letters; `stopped`
    /// hooks then get `timeout` once more. Returns whether it stopped within the first.
    ///
    /// If the future is dropped, the actor goes on stopping, but nothing is cancelled.
    pub async fn stop_within(&self, timeout: Duration) -> bool {
        self.stop();
        if self.is_waiting_for_current() {
            return false;
        }
        let ended = || tokio::time::timeout(timeout, self.ended());
        let in_time = ended().await.is_ok();
        if !in_time {
            walk(vec![self.clone()]).for_each(|actor| actor.cancel_if_busy());
            if ended().await.is_err() {
                Self::kill_all(vec![self.clone()]);
                let _ = ended().await;
            }
        }
        in_time
    }

    /// Waits until the actor has stopped: its hooks have run, its state is dropped and its name is
    /// free. In the actor's own handler, or a descendant's, where that could never happen, it
    /// logs a warning and returns at once.
    ///
    /// Cancel safe.
    pub async fn terminated(&self) {
        if !self.is_waiting_for_current() {
            self.ended().await;
        }
    }

    /// Whether the actor has stopped for good.
    pub fn is_terminated(&self) -> bool {
        self.node().has(signal::TERMINATED)
    }

    fn is_waiting_for_current(&self) -> bool {
        let caller = current::actor(|actor| actor.share());
        let waiting = std::iter::successors(caller.clone(), Self::parent).any(|it| it == *self);
        if waiting {
            tracing::warn!(
                actor = %self.path(), waiter = caller.as_ref().map(|it| it.path().as_str()),
                "an actor cannot wait for its own end, or an ancestor's: not waiting"
            );
        }
        waiting
    }

    pub(crate) async fn ended(&self) {
        if !self.is_terminated() {
            let ended = self.node().links().ended.notified();
            if self.node().raise(signal::WATCHED) & signal::TERMINATED == 0 {
                ended.await;
            }
        }
    }

    pub(crate) fn stop_with(&self, signals: u32) {
        self.node().raise(signals);
        self.0.close();
    }

    /// An idle actor is spared, so that it can still take what a sibling's `stopped` hook sends.
    pub(crate) fn cancel_if_busy(&self) {
        if !self.0.is_idle() {
            self.stop_with(signal::CANCEL);
        }
    }

    /// Drops the tasks of these actors and all below them, children first, and empties their
    /// mailboxes from here, since a handler that blocks its thread never will.
    pub(crate) fn kill_all(roots: Vec<AnyRef>) -> Vec<AnyRef> {
        let close_family = |actor: &AnyRef| actor.node().children().map(|it| it.set_closed(true));
        let actors: Vec<_> = walk(roots)
            .inspect(|actor| _ = close_family(actor))
            .collect();
        for actor in actors.iter().rev() {
            actor.stop_with(signal::KILL);
            actor.0.sweep();
        }
        actors
    }

    pub(crate) fn notify(&self, signals: u32) {
        self.node().raise(signals);
        self.0.wake();
    }

    /// A failure that waits is never replaced, since it may be the one that stops the actor.
    pub(crate) fn order(&self, order: Order) {
        self.node().tie(|ties| {
            let is_restart = |order: &mut Order| matches!(order, Order::Restart(_));
            let restart = ties.orders.pop_back_if(is_restart);
            let earlier = restart.filter(|_| matches!(order, Order::Fail(..)));
            ties.orders.push_back(order);
            ties.orders.extend(earlier);
        });
        self.notify(signal::ORDER);
    }

    /// The family of this actor's children.
    pub(crate) fn family(&self) -> &Arc<Family> {
        let node = self.node();
        node.links().children.get_or_init(|| {
            Family::new(node.system().clone(), node.path().clone(), Some(self)).into()
        })
    }
}

impl<M: Send + 'static> From<&ActorRef<M>> for AnyRef {
    fn from(actor: &ActorRef<M>) -> Self {
        actor.erase()
    }
}

impl<M: Send + 'static> From<ActorRef<M>> for AnyRef {
    fn from(actor: ActorRef<M>) -> Self {
        Self(actor.0)
    }
}

impl From<&AnyRef> for AnyRef {
    fn from(actor: &AnyRef) -> Self {
        actor.clone()
    }
}

impl PartialEq for AnyRef {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.0), Arc::as_ptr(&other.0))
    }
}

impl<M> PartialEq<ActorRef<M>> for AnyRef {
    fn eq(&self, other: &ActorRef<M>) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.0), Arc::as_ptr(&other.0))
    }
}

impl Eq for AnyRef {}

impl Hash for AnyRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.node().serial.hash(state);
    }
}

impl fmt::Debug for AnyRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyRef").field(self.path()).finish()
    }
}
