//! A subscriber that buffers events for a reader.
//!
//! Overflow drops the oldest event, so the gap is always just ahead of the buffer's front.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{error, fmt, mem};

use futures::{Stream, StreamExt};
use parking_lot::{Mutex, MutexGuard};

use crate::registry::Registry;
use crate::topic::{Listener, Subscriber};

/// Slots that a drained buffer keeps; the rest of a burst's memory goes back.
const IDLE_SLOTS: usize = 64;

/// This many events were dropped at this point of a stream, because its reader fell behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Missed(pub u64);

impl fmt::Display for Missed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the subscriber fell behind and missed {} event(s)",
            self.0
        )
    }
}

impl error::Error for Missed {}

struct Buffer<E> {
    events: VecDeque<E>,
    missed: u64,
    closed: bool,
    reader: Option<Waker>,
}

impl<E> Buffer<E> {
    fn pop(&mut self) -> Option<Result<E, Missed>> {
        if self.missed > 0 {
            return Some(Err(Missed(mem::take(&mut self.missed))));
        }
        let event = self.events.pop_front()?;
        if self.events.is_empty() {
            self.events.shrink_to(IDLE_SLOTS);
        }
        Some(Ok(event))
    }
}

fn unlock_and_wake<E>(mut buffer: MutexGuard<'_, Buffer<E>>) {
    let reader = buffer.reader.take();
    drop(buffer);
    if let Some(reader) = reader {
        reader.wake();
    }
}

struct Writer<E, P> {
    buffer: Arc<Mutex<Buffer<E>>>,
    capacity: usize,
    predicate: P,
}

impl<E, P> Subscriber<E> for Writer<E, P>
where
    E: Clone + Send + 'static,
    P: Fn(&E) -> bool + Send + Sync + 'static,
{
    fn deliver(&self, event: &E) {
        if !(self.predicate)(event) {
            return;
        }
        let event = event.clone();
        let mut buffer = self.buffer.lock();
        if buffer.closed {
            drop(buffer);
            return;
        }
        // Evicting before the push keeps a full buffer from doubling its allocation.
        let evicted = if buffer.events.len() < self.capacity {
            buffer.events.push_back(event);
            None
        } else if let Some(oldest) = buffer.events.pop_front() {
            buffer.events.push_back(event);
            Some(oldest)
        } else {
            Some(event)
        };
        buffer.missed += u64::from(evicted.is_some());
        unlock_and_wake(buffer);
    }

    fn close(&self) {
        let mut buffer = self.buffer.lock();
        buffer.closed = true;
        unlock_and_wake(buffer);
    }
}

/// A [`Stream`] of the events of one type. Dropping it unsubscribes.
///
/// A reader that falls behind gets one [`Missed`] where the gap is, and stays subscribed.
///
/// ```
/// use quillon_event_stream::{EventStream, Missed};
///
/// let events = EventStream::new();
/// let mut numbers = events.subscribe_with_capacity::<u32>(2);
/// (1..=5_u32).for_each(|n| events.publish(n));
/// assert_eq!(numbers.try_recv(), Some(Err(Missed(3))));
/// assert_eq!(numbers.try_recv(), Some(Ok(4)));
/// ```
#[must_use = "dropping a subscription unsubscribes it"]
pub struct Subscription<E> {
    _listener: Listener,
    buffer: Arc<Mutex<Buffer<E>>>,
}

impl<E: Clone + Send + 'static> Subscription<E> {
    pub(crate) fn open(
        registry: &Registry,
        capacity: usize,
        predicate: impl Fn(&E) -> bool + Send + Sync + 'static,
    ) -> Self {
        let empty = Buffer {
            events: VecDeque::new(),
            missed: 0,
            closed: false,
            reader: None,
        };
        let buffer = Arc::new(Mutex::new(empty));
        let writer = Writer {
            buffer: Arc::clone(&buffer),
            capacity,
            predicate,
        };
        Self {
            _listener: registry.add(writer),
            buffer,
        }
    }
}

impl<E> Subscription<E> {
    /// Waits for the next event. `None` means that the bus has closed and everything was read.
    ///
    /// Cancel safe: a dropped call takes nothing.
    pub async fn recv(&mut self) -> Option<Result<E, Missed>> {
        self.next().await
    }

    /// Takes the next event if one is waiting.
    pub fn try_recv(&mut self) -> Option<Result<E, Missed>> {
        self.buffer.lock().pop()
    }
}

impl<E> Stream for Subscription<E> {
    type Item = Result<E, Missed>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut buffer = self.buffer.lock();
        let item = buffer.pop();
        if item.is_some() || buffer.closed {
            return Poll::Ready(item);
        }
        let replaced = buffer.reader.replace(cx.waker().clone());
        // A waker can own a task, and dropping that task can publish.
        drop(buffer);
        drop(replaced);
        Poll::Pending
    }
}

impl<E> fmt::Debug for Subscription<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
