//! Mailbox depths by actor type: the one figure that takes a visit to every actor.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quillon_core::ActorSystem;

/// Up to this many actors, a visit is short enough for any thread.
const FEW: u64 = 10_000;
/// How long the figures of a larger system serve, so that scraping it in a loop costs little.
const FRESH: Duration = Duration::from_secs(1);

pub(crate) type Classes = BTreeMap<&'static str, Class>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Class {
    pub(crate) actors: usize,
    pub(crate) queued: usize,
    pub(crate) deepest: usize,
}

#[derive(Default)]
pub(crate) struct Census {
    latest: Mutex<Classes>,
    /// When a large system was last visited. It is locked during the visit.
    visited: Mutex<Option<Instant>>,
}

impl Census {
    /// Never takes long: a large system gives its latest figures, and is visited in the background.
    pub(crate) fn read(self: &Arc<Self>, system: &ActorSystem) -> Classes {
        if !is_large(system) {
            self.visit(system);
        } else if self.visited.try_lock().is_some_and(|at| is_stale(*at)) {
            let (census, visited) = (self.clone(), system.clone());
            system
                .runtime()
                .spawn_blocking(move || census.refresh(&visited));
        }
        self.latest.lock().clone()
    }

    /// Blocks until the next [`read`](Self::read) would be up to date.
    pub(crate) fn refresh(&self, system: &ActorSystem) {
        let mut visited = self.visited.lock();
        if is_large(system) && is_stale(*visited) {
            self.visit(system);
            *visited = Some(Instant::now());
        }
    }

    fn visit(&self, system: &ActorSystem) {
        // A type whose last actor has stopped reads zero, so that its series does not come and go.
        let mut classes: Classes = self
            .latest
            .lock()
            .keys()
            .map(|&name| (name, Class::default()))
            .collect();
        for actor in system.actors() {
            let (class, depth) = (
                classes.entry(actor.class()).or_default(),
                actor.mailbox_depth(),
            );
            class.actors += 1;
            class.queued += depth;
            class.deepest = class.deepest.max(depth);
        }
        *self.latest.lock() = classes;
    }
}

fn is_large(system: &ActorSystem) -> bool {
    let stats = system.stats();
    stats.created.saturating_sub(stats.terminated) > FEW
}

fn is_stale(visited: Option<Instant>) -> bool {
    visited.is_none_or(|at| at.elapsed() > FRESH)
}
