use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use quillon_core::{
    Actor, ActorPath, ActorRef, ActorResult, ActorSystem, Context, Recipient, SpawnError,
};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::Inbox;

/// A real actor that keeps all that it is sent for the test, which reads it as an [`Inbox`].
///
/// A request keeps its `Reply`, so the test can answer in the place of a collaborator.
///
/// ```
/// # use quillon_core::Reply;
/// # use quillon_testkit::TestKit;
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// struct Price(Reply<u32>);
///
/// let kit = TestKit::new();
/// let catalogue = kit.probe::<Price>();
/// let price = catalogue.actor_ref().ask(Price);
///
/// let Price(reply) = catalogue.receive().await;
/// reply.send(42);
/// assert_eq!(price.await.unwrap(), 42);
/// # }
/// ```
pub struct Probe<M> {
    actor: ActorRef<M>,
    inbox: Inbox<M>,
    last_sender: Arc<Mutex<Option<ActorPath>>>,
}

struct Recorder<M> {
    inbox: UnboundedSender<M>,
    last_sender: Arc<Mutex<Option<ActorPath>>>,
}

impl<M: Send + 'static> Actor for Recorder<M> {
    type Message = M;

    async fn handle(&mut self, message: M, ctx: &mut Context<Self>) -> ActorResult {
        *self.last_sender.lock() = ctx.sender().cloned();
        // A test that dropped its probe has no interest in the rest.
        let _ = self.inbox.send(message);
        Ok(())
    }
}

impl<M: Send + 'static> Probe<M> {
    pub(crate) fn spawn(system: &ActorSystem, name: &str) -> Result<Self, SpawnError> {
        let (sender, items) = unbounded_channel();
        let inbox = Inbox::new(format!("/user/{name}"), items, None);
        let last_sender = Arc::<Mutex<_>>::default();
        let noted = last_sender.clone();
        let actor = system.spawn(name, move || Recorder {
            inbox: sender.clone(),
            last_sender: noted.clone(),
        })?;
        Ok(Self {
            actor,
            inbox,
            last_sender,
        })
    }

    /// The ref to hand to the code under test.
    pub fn actor_ref(&self) -> ActorRef<M> {
        self.actor.clone()
    }

    /// The same, as a recipient.
    pub fn recipient(&self) -> Recipient<M> {
        self.actor.recipient()
    }

    /// The actor that sent the latest message to arrive, if an actor did.
    pub fn last_sender(&self) -> Option<ActorPath> {
        self.last_sender.lock().clone()
    }
}

impl<M> Deref for Probe<M> {
    type Target = Inbox<M>;

    fn deref(&self) -> &Inbox<M> {
        &self.inbox
    }
}

impl<M: Send + 'static> From<&Probe<M>> for Recipient<M> {
    fn from(probe: &Probe<M>) -> Self {
        probe.recipient()
    }
}

impl<M> fmt::Debug for Probe<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Probe").field(&self.actor).finish()
    }
}
