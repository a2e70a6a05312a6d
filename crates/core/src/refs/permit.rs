//! Reserving room in a mailbox ahead of the message.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use quillon_mailbox::Place;

use super::deadline::Deadline;
use super::send_error::SendFailure;
use crate::message::Reason;
use crate::tree::{AnyCell, Cell, CellRef, Congestion, Envelope, WhenFull, current};

/// Room for one message in an actor's mailbox. Dropping it gives the room back.
pub struct Permit(Option<CellRef>);

impl Permit {
    /// Reserves room at `cell` or its successor, if there is some now.
    pub(crate) fn try_reserve(cell: CellRef) -> Result<Self, SendFailure> {
        match cell
            .congestion()
            .is_none()
            .then(|| cell.poll_reserve(&mut None, None))
        {
            Some(Poll::Ready(Ok(()))) => Ok(Self(Some(cell))),
            Some(Poll::Ready(Err(refusal))) => Self::try_reserve(cell.successor().ok_or(refusal)?),
            _ => Err(SendFailure::Full),
        }
    }

    /// Waits its turn for room: in a handler, for at most `ask-timeout`. Cancel safe.
    pub(crate) async fn reserve(mut cell: CellRef) -> Result<Self, SendFailure> {
        while let Err(failure) = wait_for_room(&*cell).await {
            cell = cell.successor().ok_or(failure)?;
        }
        Ok(Self(Some(cell)))
    }

    /// The caller takes over the duty to use the room.
    pub(crate) fn into_cell(mut self) -> CellRef {
        self.0
            .take()
            .expect("a permit is emptied only when it is consumed")
    }

    /// Uses the room. The message comes back if the actor has stopped since.
    pub(crate) fn send<M: Send + 'static>(self, envelope: Envelope<M>) -> Result<(), Envelope<M>> {
        let cell = self.into_cell();
        let cell = cell
            .downcast::<M>()
            .expect("room is reserved where the message is to go");
        cell.send(envelope, WhenFull::UseReserved)
            .map_err(|(_, envelope)| envelope)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.iter().for_each(|cell| cell.give_up(None));
    }
}

/// On success the caller must use the room, or give it up, before its next `await`.
async fn wait_for_room(cell: &dyn AnyCell) -> Result<(), SendFailure> {
    struct InLine<'a>(&'a dyn AnyCell, Option<Place>);

    impl Drop for InLine<'_> {
        fn drop(&mut self) {
            if self.1.is_some() {
                self.0.give_up(self.1.take());
            }
        }
    }

    let system = cell.base().system();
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

/// The wait that a `send` to `cell` would have on this node.
pub(crate) fn congestion_at(cell: &CellRef) -> Option<Congestion> {
    let Err(SendFailure::Full) = Permit::try_reserve(cell.clone()) else {
        return None;
    };
    // The sender has a deadline of its own.
    Some(Box::pin(reserve_patiently(cell.clone()).map(drop)))
}

async fn reserve_patiently(cell: CellRef) -> Option<Permit> {
    loop {
        match Permit::reserve(cell.clone()).await {
            Err(SendFailure::TimedOut) => {}
            room => return room.ok(),
        }
    }
}

/// Delivers a message that has no sender to go back to, however long that takes. If the future is
/// dropped, even unpolled, the message is a dead letter. False if the actor has stopped.
pub(crate) fn deliver_when_there_is_room<M: Send + 'static>(
    cell: Arc<Cell<M>>,
    envelope: Envelope<M>,
) -> impl Future<Output = bool> {
    struct Waiting<M: Send + 'static>(Arc<Cell<M>>, Option<Envelope<M>>);

    impl<M: Send + 'static> Drop for Waiting<M> {
        fn drop(&mut self) {
            self.1
                .take()
                .into_iter()
                .for_each(|it| self.0.lose(it, Reason::Cancelled));
        }
    }

    let waiting = Waiting(cell, Some(envelope));
    async move {
        let mut waiting = waiting;
        let room = reserve_patiently(waiting.0.clone()).await;
        let refused = waiting.1.take().and_then(|envelope| match room {
            Some(room) => room.send(envelope).err(),
            None => Some(envelope),
        });
        refused
            .map(|it| waiting.0.lose(it, Reason::Stopped))
            .is_none()
    }
}
