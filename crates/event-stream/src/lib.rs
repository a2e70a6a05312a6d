//! Typed publish and subscribe for Quillon.
//!
//! An [`EventStream`] routes each event by its Rust type, to streams ([`Subscription`]) and to
//! callbacks ([`Listener`]). Publishing never waits: a stream that falls behind loses its oldest
//! events and is told how many.
//!
//! ```
//! use quillon_event_stream::EventStream;
//!
//! #[derive(Clone, Debug, PartialEq)]
//! struct Shipped(u32);
//!
//! let events = EventStream::new();
//! let mut large = events.subscribe_where(|shipped: &Shipped| shipped.0 >= 10);
//! events.publish(Shipped(3));
//! events.publish(Shipped(12));
//! assert_eq!(large.try_recv(), Some(Ok(Shipped(12))));
//! ```

mod registry;
mod subscription;
mod topic;

use std::fmt;
use std::sync::Arc;

use registry::Registry;
pub use subscription::{Missed, Subscription};
pub use topic::Listener;

/// How many unread events a [`Subscription`] keeps, unless it was given a capacity.
pub const DEFAULT_CAPACITY: usize = 1024;

/// A bus that routes events by type. Clones share their subscribers; dropping the last clone
/// [closes](Self::close) the bus.
///
/// Callbacks and predicates run on the publisher's thread with no lock held, so they may publish,
/// subscribe and unsubscribe. A panic in one costs that subscriber that event, and nothing else.
#[derive(Clone, Default)]
pub struct EventStream {
    registry: Arc<Registry>,
}

impl EventStream {
    /// Creates a bus with no subscribers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives `event` to every current subscriber of `E`, oldest subscriber first.
    #[inline]
    pub fn publish<E: Clone + Send + Sync + 'static>(&self, event: E) {
        if let Some(topic) = self.registry.subscribed::<E>() {
            topic.publish(&event);
        }
    }

    /// Whether anyone subscribes to `E`. It takes no lock and writes nothing, so a hot path can ask
    /// before it builds an event.
    #[inline]
    pub fn has_subscribers<E: 'static>(&self) -> bool {
        self.registry.subscribed::<E>().is_some()
    }

    /// Subscribes to every `E` published from now on.
    pub fn subscribe<E: Clone + Send + Sync + 'static>(&self) -> Subscription<E> {
        self.subscribe_where(|_| true)
    }

    /// Subscribes to the events that `predicate` accepts. The others take no room in the buffer.
    pub fn subscribe_where<E: Clone + Send + Sync + 'static>(
        &self,
        predicate: impl Fn(&E) -> bool + Send + Sync + 'static,
    ) -> Subscription<E> {
        self.subscribe_where_with_capacity(DEFAULT_CAPACITY, predicate)
    }

    /// Like [`subscribe`](Self::subscribe), but keeps up to `capacity` unread events. Memory is
    /// taken only as events wait. With a capacity of zero, events are only counted as [`Missed`].
    pub fn subscribe_with_capacity<E: Clone + Send + Sync + 'static>(
        &self,
        capacity: usize,
    ) -> Subscription<E> {
        self.subscribe_where_with_capacity(capacity, |_| true)
    }

    /// Subscribes with both a [capacity](Self::subscribe_with_capacity) and a
    /// [predicate](Self::subscribe_where).
    pub fn subscribe_where_with_capacity<E: Clone + Send + Sync + 'static>(
        &self,
        capacity: usize,
        predicate: impl Fn(&E) -> bool + Send + Sync + 'static,
    ) -> Subscription<E> {
        Subscription::open(&self.registry, capacity, predicate)
    }

    /// Calls `callback` for every `E` published until the returned guard is dropped.
    pub fn listen<E: 'static>(&self, callback: impl Fn(&E) + Send + Sync + 'static) -> Listener {
        self.registry.add(topic::Callback(callback))
    }

    /// Ends every stream, after the events it has buffered, and drops every callback. Later
    /// subscriptions end at once.
    pub fn close(&self) {
        self.registry.close();
    }
}

impl fmt::Debug for EventStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventStream").finish_non_exhaustive()
    }
}
