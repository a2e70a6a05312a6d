//! The thread that notices a lane stuck behind a long handler or a busy worker.
//!
//! It is a thread, not a task, because tokio's timers can be stuck behind the same worker.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use super::lanes::{Health, Seen};
use super::{Scheduler, runner};

const INTERVAL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Monitor {
    thread: OnceLock<Thread>,
    /// Set before a last look at every lane, whose locks order it with the next push.
    dormant: AtomicBool,
    ended: AtomicBool,
}

impl Monitor {
    /// Called after waking a runner.
    #[inline]
    pub(super) fn rouse(&self) {
        if self.dormant.load(Relaxed) && self.dormant.swap(false, Relaxed) {
            self.unpark();
        }
    }

    pub(super) fn end(&self) {
        self.ended.store(true, Relaxed);
        self.unpark();
    }

    fn unpark(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}

pub(super) fn start(scheduler: &Arc<Scheduler>) -> std::io::Result<()> {
    let watched = scheduler.clone();
    let handle = thread::Builder::new()
        .name("quillon-monitor".into())
        .spawn(move || watch(&watched))?;
    scheduler
        .monitor
        .thread
        .get_or_init(|| handle.thread().clone());
    Ok(())
}

fn watch(scheduler: &Arc<Scheduler>) {
    let monitor = &scheduler.monitor;
    let mut seen = vec![Seen::default(); scheduler.workers()];
    let mut delivered = 0;
    while !monitor.ended.load(Relaxed) {
        thread::sleep(INTERVAL);
        // Runners nap between messages all the time; only a whole quiet interval is rest.
        let before = std::mem::replace(&mut delivered, scheduler.meters.delivered());
        let mut rest = delivered == before;
        monitor.dormant.store(rest, Relaxed);
        for (lane, seen) in seen.iter_mut().enumerate() {
            match scheduler.lanes.examine(lane, seen) {
                Health::Asleep => continue,
                Health::Awake => {}
                Health::Stalled(seat) => runner::spawn(scheduler, seat),
            }
            rest = false;
        }
        while rest && monitor.dormant.load(Relaxed) && !monitor.ended.load(Relaxed) {
            thread::park();
        }
        monitor.dormant.store(false, Relaxed);
    }
}
