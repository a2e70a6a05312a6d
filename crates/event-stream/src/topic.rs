//! The subscribers of one event type.
//!
//! 1. No user code runs under the lock, and that includes dropping a subscriber.
//! 2. A change only discards the snapshot. The next publish, which visits every subscriber anyway,
//!    rebuilds it, so a run of changes is never quadratic.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::{fmt, mem};

use parking_lot::Mutex;

pub(crate) trait Subscriber<E>: Send + Sync + 'static {
    fn deliver(&self, event: &E);

    /// The bus has closed.
    fn close(&self) {}
}

pub(crate) struct Callback<F>(pub(crate) F);

impl<E, F: Fn(&E) + Send + Sync + 'static> Subscriber<E> for Callback<F> {
    fn deliver(&self, event: &E) {
        (self.0)(event);
    }
}

/// Hides a subscriber's event type, so that one table and one guard type serve them all.
struct Erased<E, S>(S, PhantomData<fn(&E)>);

trait AnySubscriber: Send + Sync {
    fn deliver(&self, event: &dyn Any);
    fn close(&self);
}

impl<E: 'static, S: Subscriber<E>> AnySubscriber for Erased<E, S> {
    fn deliver(&self, event: &dyn Any) {
        if let Some(event) = event.downcast_ref() {
            self.0.deliver(event);
        }
    }

    fn close(&self) {
        self.0.close();
    }
}

struct Entry<S: ?Sized = dyn AnySubscriber> {
    /// Cleared on removal, because a publish under way may still hold the entry.
    active: AtomicBool,
    subscriber: S,
}

#[derive(Default)]
struct Members {
    next_id: u64,
    entries: BTreeMap<u64, Arc<Entry>>,
    snapshot: Option<Arc<[Arc<Entry>]>>,
}

#[derive(Default)]
pub(crate) struct Topic {
    occupied: AtomicBool,
    members: Mutex<Members>,
}

impl Topic {
    #[inline]
    pub(crate) fn has_subscribers(&self) -> bool {
        self.occupied.load(Ordering::Acquire)
    }

    pub(crate) fn publish(&self, event: &dyn Any) {
        let snapshot = {
            let Members {
                entries, snapshot, ..
            } = &mut *self.members.lock();
            Arc::clone(snapshot.get_or_insert_with(|| entries.values().cloned().collect()))
        };
        for entry in snapshot.iter() {
            if entry.active.load(Ordering::Acquire) {
                contain(|| entry.subscriber.deliver(event));
            }
        }
        // This may be the last owner of a callback that was removed meanwhile.
        contain(|| drop(snapshot));
    }

    pub(crate) fn add<E: 'static>(self: &Arc<Self>, subscriber: impl Subscriber<E>) -> Listener {
        let subscriber = Erased(subscriber, PhantomData);
        let entry = Arc::new(Entry {
            active: AtomicBool::new(true),
            subscriber,
        });
        let mut members = self.members.lock();
        let id = members.next_id;
        members.next_id += 1;
        members.entries.insert(id, entry);
        members.snapshot = None;
        self.occupied.store(true, Ordering::Release);
        Listener {
            topic: Arc::downgrade(self),
            id,
        }
    }

    fn remove(&self, id: u64) {
        let mut members = self.members.lock();
        let Some(entry) = members.entries.remove(&id) else {
            return;
        };
        entry.active.store(false, Ordering::Release);
        members.snapshot = None;
        self.occupied
            .store(!members.entries.is_empty(), Ordering::Release);
        drop(members);
        drop(entry);
    }

    pub(crate) fn close(&self) {
        let entries = {
            let mut members = self.members.lock();
            members.snapshot = None;
            self.occupied.store(false, Ordering::Release);
            mem::take(&mut members.entries)
        };
        for entry in entries.into_values() {
            entry.active.store(false, Ordering::Release);
            contain(move || entry.subscriber.close());
        }
    }
}

/// Runs a subscriber's code. The panic hook has already reported a panic that is caught here.
fn contain(subscriber_code: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(subscriber_code));
}

/// Keeps a callback subscribed, until it is dropped.
///
/// Dropping it does not wait: a delivery that another thread has begun still finishes.
#[must_use = "dropping a listener unsubscribes it"]
pub struct Listener {
    topic: Weak<Topic>,
    id: u64,
}

impl Listener {
    pub(crate) fn detached() -> Self {
        Self {
            topic: Weak::new(),
            id: 0,
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(topic) = self.topic.upgrade() {
            topic.remove(self.id);
        }
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}
