//! Reserving room in a mailbox ahead of the message.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use quillon_mailbox::Place;

use super::deadline::Deadline;
use super::send_error::SendFailure;
use crate::message::Reason;
use crate::tree::{AnyCell, Cell, CellRef, Congestion, Envelope, current};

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
    pub(crate) async fn reserve(cell: CellRef) -> Result<Self, SendFailure> {
        let at_successor = WaitForRoom::at(&*cell).await?;
        Ok(at_successor.unwrap_or_else(|| Self(Some(cell))))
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
        cell.use_room(envelope)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.iter().for_each(|cell| cell.give_up(None));
    }
}

/// A wait for room at a cell, or at its successor once it has stopped. Room at a successor comes as a
/// [`Permit`]. Room at the cell itself is `None`, which spares counting a reference: the caller must
/// use it, or give it up, before its next `await`.
pub(super) struct WaitForRoom<'a> {
    cell: &'a dyn AnyCell,
    successor: Option<CellRef>,
    place: Option<Place>,
    congestion: Option<Congestion>,
    deadline: Option<Deadline>,
}

impl<'a> WaitForRoom<'a> {
    #[inline]
    pub(super) fn at(cell: &'a dyn AnyCell) -> Self {
        Self {
            cell,
            successor: None,
            place: None,
            congestion: cell.congestion(),
            deadline: None,
        }
    }

    #[inline]
    fn cell(&self) -> &dyn AnyCell {
        self.successor.as_deref().unwrap_or(self.cell)
    }

    #[inline]
    fn poll_here(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), SendFailure>> {
        let cell = self.successor.as_deref().unwrap_or(self.cell);
        self.congestion
            .take_if(|it| it.as_mut().poll(cx).is_ready());
        if self.congestion.is_none()
            && let Poll::Ready(outcome) = cell.poll_reserve(&mut self.place, Some(cx.waker()))
        {
            return Poll::Ready(outcome.map_err(SendFailure::from));
        }
        if current::actor(|_| ()).is_none() {
            return Poll::Pending;
        }
        let system = cell.base().system();
        let deadline = self.deadline.get_or_insert_with(|| Deadline::of(system));
        deadline
            .poll(system, cx)
            .map(|()| Err(SendFailure::TimedOut))
    }

    #[inline]
    fn leave(&mut self) {
        if let Some(place) = self.place.take() {
            self.cell().give_up(Some(place));
        }
    }
}

impl Future for WaitForRoom<'_> {
    type Output = Result<Option<Permit>, SendFailure>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        while let Err(failure) = ready!(this.poll_here(cx)) {
            this.leave();
            this.successor = Some(this.cell().successor().ok_or(failure)?);
            (this.congestion, this.deadline) = (this.cell().congestion(), None);
        }
        Poll::Ready(Ok(this.successor.take().map(|it| Permit(Some(it)))))
    }
}

impl Drop for WaitForRoom<'_> {
    #[inline]
    fn drop(&mut self) {
        self.leave();
    }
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
