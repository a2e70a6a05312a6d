//! Finds the topic of an event type without a lock.
//!
//! The table only grows, by one node for each type ever subscribed to, so readers can follow
//! its links with plain loads.

use std::any::TypeId;
use std::hash::{Hash, Hasher};
use std::iter;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::topic::{Listener, Subscriber, Topic};

const BUCKETS: usize = 32;

type Link = OnceLock<Box<Node>>;

struct Node {
    event_type: TypeId,
    topic: Arc<Topic>,
    next: Link,
}

#[derive(Default)]
pub(crate) struct Registry {
    buckets: [Link; BUCKETS],
    /// Held while subscribing, so that `close` cannot miss a subscriber.
    closed: Mutex<bool>,
}

impl Registry {
    /// The topic of `E`, if it has a subscriber.
    #[inline]
    pub(crate) fn subscribed<E: 'static>(&self) -> Option<&Topic> {
        let event_type = TypeId::of::<E>();
        let node = chain(self.bucket(event_type)).find(|node| node.event_type == event_type)?;
        node.topic.has_subscribers().then_some(&node.topic)
    }

    pub(crate) fn add<E: 'static>(&self, subscriber: impl Subscriber<E>) -> Listener {
        let closed = self.closed.lock();
        if *closed {
            drop(closed);
            subscriber.close();
            return Listener::detached();
        }
        self.topic(TypeId::of::<E>()).add(subscriber)
    }

    pub(crate) fn close(&self) {
        *self.closed.lock() = true;
        for node in self.buckets.iter().flat_map(chain) {
            node.topic.close();
        }
    }

    fn topic(&self, event_type: TypeId) -> &Arc<Topic> {
        let mut link = self.bucket(event_type);
        loop {
            let node = link.get_or_init(|| {
                Box::new(Node {
                    event_type,
                    topic: Arc::default(),
                    next: Link::new(),
                })
            });
            if node.event_type == event_type {
                return &node.topic;
            }
            link = &node.next;
        }
    }

    #[inline]
    fn bucket(&self, event_type: TypeId) -> &Link {
        let mut hasher = ByteSum(0);
        event_type.hash(&mut hasher);
        &self.buckets[hasher.finish() as usize % BUCKETS]
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.close();
    }
}

#[inline]
fn chain(link: &Link) -> impl Iterator<Item = &Node> {
    iter::successors(link.get(), |node| node.next.get()).map(|node| &**node)
}

/// A `TypeId` is a hash already. This is simple enough for the compiler to fold to a constant.
struct ByteSum(u8);

impl Hasher for ByteSum {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes
            .iter()
            .fold(self.0, |sum, byte| sum.wrapping_add(*byte));
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0.into()
    }
}
