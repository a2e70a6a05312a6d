//! Reserving room in a mailbox ahead of the message.

use std::any::Any;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use quillon_mailbox::{Place, Room};

use super::{AnyRef, SendFailure};
use crate::ask::Deadline;
use crate::cell::AnyCell;
use crate::dead_letter::{Loss, Replayed};
use crate::envelope::{Envelope, Meta};
use crate::scheduler::current;
use crate::{ActorPath, Reason, ReplayInfo, Value};

/// Room for one message in an actor's mailbox. Dropping it gives the room back.
#[derive(Debug)]
pub struct Permit(Option<AnyRef>);

impl AnyRef {
    /// Reserves room for one message, if there is some now.
    pub fn try_reserve(&self) -> Result<Permit, SendFailure> {
        if self.0.congestion().is_some() {
            return Err(SendFailure::Full);
        }
        match self.0.poll_reserve(&mut None, None) {
            Poll::Ready(Ok(())) => Ok(Permit(Some(self.clone()))),
            Poll::Ready(Err(refusal)) => self.node().successor().ok_or(refusal)?.try_reserve(),
            Poll::Pending => Err(SendFailure::Full),
        }
    }

    /// Waits for room as [`ActorRef::send`](crate::ActorRef::send) does, and reserves it.
    ///
    /// Cancel safe.
    pub async fn reserve(&self) -> Result<Permit, SendFailure> {
        let mut actor = self.clone();
        while let Err(failure) = wait_for_room(&*actor.0).await {
            actor = actor.node().successor().ok_or(failure)?;
        }
        Ok(Permit(Some(actor)))
    }
}

/// On success the caller must use the room, or give it up, before its next `await`.
pub(super) async fn wait_for_room(cell: &dyn AnyCell) -> Result<(), SendFailure> {
    struct InLine<'a>(&'a dyn AnyCell, Option<Place>);

    impl Drop for InLine<'_> {
        fn drop(&mut self) {
            if self.1.is_some() {
                self.0.give_up(self.1.take());
            }
        }
    }

    let system = cell.node().system();
    let mut line = InLine(cell, None);
    let mut deadline = None;
    let mut congestion = cell.congestion();
    poll_fn(|cx| {
        congestion.take_if(|it| it.as_mut().poll(cx).is_ready());
        if congestion.is_none()
            && let Poll::Ready(outcome) = cell.poll_reserve(&mut line.1, Some(cx.waker()))
        {
            return Poll::Ready(outcome.map_err(SendFailure::from));
        }
        if current::actor(|_| ()).is_none() {
            return Poll::Pending;
        }
        let deadline = deadline.get_or_insert_with(|| Deadline::of(system));
        deadline
            .poll(system, cx)
            .map(|()| Err(SendFailure::TimedOut))
    })
    .await
}

impl Permit {
    /// The actor in whose mailbox the room is.
    pub fn actor(&self) -> &AnyRef {
        self.0
            .as_ref()
            .expect("a permit is emptied only when it is consumed")
    }

    /// The caller takes over the duty to use the room.
    pub(crate) fn into_actor(mut self) -> AnyRef {
        self.0
            .take()
            .expect("a permit is emptied only when it is consumed")
    }

    /// Delivers the message of a stored letter, as from its recorded `sender`. The system's
    /// [sink](crate::DeadLetterSink) will hear of it once more: handled, or captured again.
    pub fn redeliver(
        self,
        message: Box<dyn Any + Send>,
        sender: Option<ActorPath>,
        info: ReplayInfo,
    ) {
        let actor = self.into_actor();
        let system = actor.node().system();
        let ticket = Replayed {
            info,
            sender,
            sink: system.0.exit.sink.clone(),
        };
        let envelope = Envelope {
            message,
            meta: Meta::ticketed(None, Arc::new(ticket)),
        };
        if let Some(Envelope { message, meta }) = actor.0.post_any(envelope, Room::Reserved) {
            actor.0.give_up(None);
            let value = Value::from_box(message);
            let message_type = (value.message_type_id(), "a replayed message");
            let loss = Loss::new(actor.path(), Reason::WrongType);
            system.exit(message_type, &mut || Some(value.clone()), &meta, loss);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(actor) = &self.0 {
            actor.0.give_up(None);
        }
    }
}
