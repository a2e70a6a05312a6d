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
/// With this many messages in an interval, runners come by the timers and sockets often enough.
const BRISK: u64 = 128;
const LOOKS_BETWEEN_WAKES: u32 = 4;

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
    let (mut delivered, mut slow_looks) = (0, 0_u32);
    while !monitor.ended.load(Relaxed) {
        thread::sleep(INTERVAL);
        // Runners nap between messages all the time; only a whole quiet interval is rest.
        let before = std::mem::replace(&mut delivered, scheduler.meters.delivered());
        let mut rest = delivered == before;
        monitor.dormant.store(rest, Relaxed);
        let mut is_awake = false;
        for (lane, seen) in seen.iter_mut().enumerate() {
            match scheduler.lanes.examine(lane, seen) {
                Health::Asleep => continue,
                Health::Awake => {}
                Health::Stalled(seat) => runner::spawn(scheduler, seat),
            }
            (rest, is_awake) = (false, true);
        }
        // A worker in slow handlers seldom looks at timers and sockets. An idle one may have fallen
        // asleep while that worker was watching them, and takes them over only if it is woken.
        let is_slow = is_awake && delivered - before < BRISK;
        slow_looks = if is_slow {
            slow_looks.wrapping_add(1)
        } else {
            0
        };
        if slow_looks % LOOKS_BETWEEN_WAKES == 2 {
            scheduler.runtime.spawn(async {});
        }
        while rest && monitor.dormant.load(Relaxed) && !monitor.ended.load(Relaxed) {
            thread::park();
        }
        monitor.dormant.store(false, Relaxed);
    }
}
