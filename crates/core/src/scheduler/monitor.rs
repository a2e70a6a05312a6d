//! The thread that notices a lane stuck behind a long handler or a busy worker, and timers and
//! sockets that nobody watches.
//!
//! It is a thread, not a task, because tokio's timers can be stuck behind the same worker.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::lanes::{Health, Seen};
use super::{Scheduler, runner};

const INTERVAL: Duration = Duration::from_millis(1);
/// With this many messages in an interval, runners come by the timers and sockets often enough.
const BRISK: u64 = 128;
const LOOKS_BETWEEN_WAKES: u32 = 4;

pub(super) struct Monitor {
    thread: OnceLock<Thread>,
    /// Set before a last look at every lane, whose locks order it with the next push.
    dormant: AtomicBool,
    ended: AtomicBool,
    /// For each lane. Written only when it changes, so that runners can read it all the time.
    others_sleep: Box<[CachePadded<AtomicBool>]>,
}

impl Monitor {
    pub(super) fn new(lanes: usize) -> Self {
        Self {
            thread: OnceLock::new(),
            dormant: AtomicBool::new(false),
            ended: AtomicBool::new(false),
            others_sleep: (0..lanes)
                .map(|_| AtomicBool::new(lanes > 1).into())
                .collect(),
        }
    }

    /// Whether another lane slept at the last look, so that a worker may be idle.
    #[inline]
    pub(super) fn saw_sleeper_besides(&self, lane: usize) -> bool {
        self.others_sleep[lane].load(Relaxed)
    }

    fn tell_of_sleepers(&self, asleep: &[bool]) {
        let sleepers = asleep.iter().filter(|&&asleep| asleep).count();
        for (flag, &own) in self.others_sleep.iter().zip(asleep) {
            let others_sleep = sleepers > usize::from(own);
            if flag.load(Relaxed) != others_sleep {
                flag.store(others_sleep, Relaxed);
            }
        }
    }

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
    let mut asleep = vec![false; scheduler.workers()];
    let (mut delivered, mut slow_looks) = (0, 0_u32);
    while !monitor.ended.load(Relaxed) {
        thread::sleep(INTERVAL);
        // Runners nap between messages all the time; only a whole quiet interval is rest.
        let before = std::mem::replace(&mut delivered, scheduler.meters.delivered());
        monitor.dormant.store(delivered == before, Relaxed);
        for (lane, seen) in seen.iter_mut().enumerate() {
            let health = scheduler.lanes.examine(lane, seen);
            asleep[lane] = matches!(health, Health::Asleep);
            if let Health::Stalled(seat) = health {
                runner::spawn(scheduler, seat);
            }
        }
        monitor.tell_of_sleepers(&asleep);
        let is_awake = asleep.contains(&false);
        let rest = delivered == before && !is_awake;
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
