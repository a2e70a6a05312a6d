use std::any::type_name;
use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::Duration;

use quillon_core::Listener;
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use crate::Caller;

/// Long, because only a failing test waits it out, and a loaded machine must not fail a good one.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Messages or events in order of arrival, and assertions on them. It has no bound.
///
/// Each wait panics after 30 seconds, or the time given to [`within`](Self::within), with a
/// message that starts with the caller's file and line. All waits are cancel safe, except that
/// `receive_n`, `expect_all` and `fish` do not put back what they have taken.
///
/// ```
/// # use quillon_testkit::TestKit;
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let kit = TestKit::new();
/// let numbers = kit.events::<u32>();
/// (1..=4_u32).for_each(|n| kit.event_stream().publish(n));
///
/// numbers.expect(1).await;
/// assert_eq!(numbers.fish(|n| n % 3 == 0).await, 3);
/// assert_eq!(numbers.drain(), [4]);
/// # }
/// ```
pub struct Inbox<T> {
    shared: Arc<Shared<T>>,
    patience: Duration,
}

struct Shared<T> {
    name: String,
    items: Mutex<UnboundedReceiver<T>>,
    _listener: Option<Listener>,
}

impl<T> Inbox<T> {
    /// `listener` is the subscription that fills `items`, if one does.
    pub(crate) fn new(
        name: String,
        items: UnboundedReceiver<T>,
        listener: Option<Listener>,
    ) -> Self {
        Self {
            shared: Arc::new(Shared {
                name,
                items: Mutex::new(items),
                _listener: listener,
            }),
            patience: PATIENCE,
        }
    }

    /// The same inbox, with another limit on each wait.
    #[must_use]
    pub fn within(&self, patience: Duration) -> Self {
        Self {
            shared: self.shared.clone(),
            patience,
        }
    }

    /// Takes the next item.
    #[track_caller]
    pub fn receive(&self) -> impl Future<Output = T> {
        let caller = Caller::here();
        async move {
            let next = self.next_in_time().await;
            next.unwrap_or_else(|why| self.fail(caller, format!("a {}", type_name::<T>()), why))
        }
    }

    /// Takes the next `count` items. The time limit applies to each.
    #[track_caller]
    pub fn receive_n(&self, count: usize) -> impl Future<Output = Vec<T>> {
        let caller = Caller::here();
        async move {
            let mut items = Vec::new();
            while items.len() < count {
                match self.next_in_time().await {
                    Ok(item) => items.push(item),
                    Err(why) => {
                        let found = format!("after {} of them {why}", items.len());
                        self.fail(caller, format!("{count} items"), found)
                    }
                }
            }
            items
        }
    }

    /// Takes the next item, which must equal `expected`.
    #[track_caller]
    pub fn expect(&self, expected: T) -> impl Future<Output = ()>
    where
        T: PartialEq + Debug,
    {
        self.expect_all([expected])
    }

    /// Takes the next items, which must equal these, in this order.
    #[track_caller]
    pub fn expect_all(&self, expected: impl IntoIterator<Item = T>) -> impl Future<Output = ()>
    where
        T: PartialEq + Debug,
    {
        let caller = Caller::here();
        async move {
            for expected in expected {
                let found = match self.next_in_time().await {
                    Ok(item) if item == expected => continue,
                    Ok(item) => format!("got {item:?}"),
                    Err(why) => why,
                };
                self.fail(caller, format!("{expected:?}"), found);
            }
        }
    }

    /// Lets `duration` pass, in which nothing may be waiting or arrive.
    #[track_caller]
    pub fn expect_none(&self, duration: Duration) -> impl Future<Output = ()>
    where
        T: Debug,
    {
        let caller = Caller::here();
        async move {
            if let Ok(Some(item)) = timeout(duration, self.next()).await {
                let expected = format!("nothing for {duration:?}");
                self.fail(caller, expected, format!("got {item:?}"));
            }
        }
    }

    /// Drops items until one is `wanted`, and returns it. The time limit applies to the whole.
    #[track_caller]
    pub fn fish(&self, mut wanted: impl FnMut(&T) -> bool) -> impl Future<Output = T>
    where
        T: Debug,
    {
        let caller = Caller::here();
        async move {
            let (mut passed, mut last) = (0, None);
            let search = async {
                loop {
                    match self.next().await? {
                        item if wanted(&item) => return Some(item),
                        item => (passed, last) = (passed + 1, Some(item)),
                    }
                }
            };
            self.in_time(search).await.unwrap_or_else(|why| {
                let found = match last {
                    Some(last) => format!("after {passed} others, the last {last:?}, {why}"),
                    None => why,
                };
                self.fail(caller, "an item that matches", found)
            })
        }
    }

    /// Takes all that has arrived, without waiting.
    pub fn drain(&self) -> Vec<T> {
        // Whoever holds the lock is waiting, so there is nothing to take.
        let Ok(mut items) = self.shared.items.try_lock() else {
            return Vec::new();
        };
        std::iter::from_fn(|| items.try_recv().ok()).collect()
    }

    async fn next(&self) -> Option<T> {
        self.shared.items.lock().await.recv().await
    }

    async fn next_in_time(&self) -> Result<T, String> {
        self.in_time(self.next()).await
    }

    async fn in_time(&self, next: impl Future<Output = Option<T>>) -> Result<T, String> {
        match timeout(self.patience, next).await {
            Ok(item) => item.ok_or_else(|| "it has stopped, so none can come".into()),
            Err(_) => Err(format!("none came within {:?}", self.patience)),
        }
    }

    fn fail(&self, caller: Caller, expected: impl fmt::Display, found: String) -> ! {
        let name = &self.shared.name;
        caller.fail(format_args!("{name} expected {expected}, but {found}"))
    }
}

impl<T> Clone for Inbox<T> {
    fn clone(&self) -> Self {
        self.within(self.patience)
    }
}

impl<T> Debug for Inbox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inbox").field(&self.shared.name).finish()
    }
}
