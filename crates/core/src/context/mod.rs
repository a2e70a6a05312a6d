//! What an actor can do while it handles a message.

mod children;
mod delivery;
mod extras;
mod inbox;
mod stash;
mod tasks;
mod timers;
mod watch;

use std::any::TypeId;
use std::fmt;

use parking_lot::Mutex;
use quillon_mailbox::Cursor;

use crate::cell::Node;
use crate::envelope::{Admission, Envelope, Meta};
use crate::refs::AnyRef;
use crate::{Actor, ActorPath, ActorRef, ActorSystem, Reason, Recipient, ReplayInfo};

pub(crate) use extras::{Detour, Extras};
pub(crate) use inbox::Pause;
pub use timers::{TimerKey, Timers};
pub use watch::Terminated;

/// An actor's view of itself, its message, its children and its system.
///
/// ```
/// # use quillon_core::*;
/// struct Echo;
///
/// impl Actor for Echo {
///     type Message = String;
///
///     async fn handle(&mut self, text: String, ctx: &mut Context<Self>) -> ActorResult {
///         match text.as_str() {
///             "" => ctx.unhandled(text),
///             "bye" => ctx.stop(),
///             _ => ctx.reply(text),
///         }
///         Ok(())
///     }
/// }
/// ```
pub struct Context<A: Actor> {
    myself: ActorRef<A::Message>,
    cursor: Cursor<Envelope<A::Message>>,
    /// Of the message being handled.
    meta: Meta,
    admission: Admission,
    duty: Duty,
    /// Why `try_next` gave no message.
    pause: Pause,
    /// Something in `extras` needs a look before each message.
    careful: bool,
    /// Locked only so that the context is `Sync` for every message type.
    extras: Option<Box<Mutex<Extras<A::Message>>>>,
}

/// Whether this actor answers for a message at the moment.
#[derive(Clone, Copy, PartialEq)]
enum Duty {
    None,
    Handling,
    /// The handler passed it on, with its ticket: to the stash, another actor or the exit.
    PassedOn,
}

impl<A: Actor> Context<A> {
    #[inline]
    pub(crate) fn new(
        myself: ActorRef<A::Message>,
        extras: Option<Box<Mutex<Extras<A::Message>>>>,
    ) -> Self {
        let careful = extras.is_some();
        Self {
            myself,
            cursor: Cursor::default(),
            meta: Meta::default(),
            admission: Admission::Signed,
            duty: Duty::None,
            pause: Pause::Wait,
            careful,
            extras,
        }
    }

    #[inline(always)]
    pub(crate) fn node(&self) -> &Node {
        &self.myself.0.node
    }

    pub(crate) fn extras(&mut self) -> &mut Extras<A::Message> {
        self.careful = true;
        self.extras.get_or_insert_default().get_mut()
    }

    #[inline(always)]
    pub(crate) fn existing_extras(&mut self) -> Option<&mut Extras<A::Message>> {
        self.extras.as_mut().map(|extras| extras.get_mut())
    }

    /// This actor's own ref.
    pub fn myself(&self) -> ActorRef<A::Message> {
        self.myself.clone()
    }

    #[inline(always)]
    pub(crate) fn own_ref(&self) -> &ActorRef<A::Message> {
        &self.myself
    }

    /// This actor's path.
    pub fn path(&self) -> &ActorPath {
        self.node().path()
    }

    /// The system that it runs in.
    pub fn system(&self) -> &ActorSystem {
        self.node().system()
    }

    /// The path of the actor that sent the current message; for a replay, the recorded one.
    pub fn sender(&self) -> Option<&ActorPath> {
        self.meta()?.sender_path()
    }

    /// The actor that sent the current message; for a replay, whichever is at the recorded path.
    pub fn sender_ref(&self) -> Option<AnyRef> {
        self.meta()?
            .sender()
            .or_else(|| self.system().resolve(self.sender()?))
    }

    /// Tells the sender. If there is none, or it takes another type, that is a dead letter.
    pub fn reply<R: Send + 'static>(&self, message: R) {
        let elsewhere = || self.system().resolve_as(self.sender()?, TypeId::of::<R>());
        match self.sender_ref().or_else(elsewhere) {
            Some(sender) => sender.tell(message),
            None => {
                let path = self.sender().map_or("/no-sender", ActorPath::as_str);
                self.system().found_nobody(path, Envelope::new(message));
            }
        }
    }

    /// Passes the current message on to `target`, which sees the original sender. An ask or a
    /// replay follows it there.
    pub fn forward<N: Send + 'static>(&mut self, target: impl Into<Recipient<N>>, message: N) {
        target.into().0.post(self.pass_on(message));
    }

    /// Makes a dead letter of a message that has no place in the actor's present state.
    pub fn unhandled(&mut self, message: A::Message) {
        let envelope = self.pass_on(message);
        self.myself.0.lose(envelope, Reason::Unhandled);
    }

    /// The stored letter that the current message is a replay of, for handlers that must not act
    /// twice.
    pub fn replay(&self) -> Option<ReplayInfo> {
        self.meta()?.replayed().map(|replayed| replayed.info)
    }

    /// Closes the mailbox; the actor stops when it has handled what is in it.
    pub fn stop(&self) {
        self.myself.stop();
    }

    /// Stops after the current message. Those still queued become dead letters.
    pub fn stop_now(&self) {
        self.myself.stop_now();
    }

    /// Has each event of type `E` that `convert` accepts told to this actor, until it restarts or
    /// stops. Subscribing again to the same type replaces the subscription.
    pub fn subscribe<E: Clone + Send + 'static>(
        &mut self,
        convert: impl Fn(E) -> Option<A::Message> + Send + Sync + 'static,
    ) {
        let myself = self.myself.recipient();
        let listener = self
            .system()
            .listen(myself, move |event: &E| convert(event.clone()));
        self.extras()
            .subscriptions
            .insert(TypeId::of::<E>(), listener);
    }

    /// Ends a subscription made with [`subscribe`](Self::subscribe).
    pub fn unsubscribe<E: 'static>(&mut self) {
        self.extras().subscriptions.remove(&TypeId::of::<E>());
    }
}

impl<A: Actor> fmt::Debug for Context<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(self.path()).finish()
    }
}
