//! The thread that looks at each run queue every millisecond, and relieves workers that are stuck.
//!
//! It is a thread, not a task, because tokio's timers can be stuck behind the same worker. It
//! sleeps while the executor has nothing to do.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use crate::run_queue::{Health, Seen};
use crate::shared::Shared;
use crate::worker::{self, Task};

const INTERVAL: Duration = Duration::from_millis(1);

pub(crate) fn start<T: Task>(shared: &Arc<Shared<T, T::Local>>) -> std::io::Result<()> {
    let watched = shared.clone();
    let thread = thread::Builder::new().name("quillon-monitor".into());
    let handle = thread.spawn(move || watch::<T>(&watched))?;
    shared.monitor.get_or_init(|| handle.thread().clone());
    Ok(())
}

fn watch<T: Task>(shared: &Arc<Shared<T, T::Local>>) {
    let mut seen = vec![Seen::default(); shared.queues.len()];
    let mut asleep = vec![false; shared.queues.len()];
    // Workers nap between tasks all the time; only a whole quiet interval is rest.
    let mut was_resting = false;
    while !shared.is_closed.load(Relaxed) {
        thread::sleep(INTERVAL);
        shared.monitor_is_dormant.store(was_resting, Relaxed);
        was_resting = true;
        for (index, seen) in seen.iter_mut().enumerate() {
            let health = shared.queues[index].examine(seen);
            asleep[index] = matches!(health, Health::Resting | Health::Asleep);
            was_resting &= matches!(health, Health::Resting);
            if let Health::Stalled(role) = health {
                worker::spawn::<T>(shared, index, role);
            }
        }
        let sleepers = asleep.iter().filter(|&&asleep| asleep).count();
        for (flag, &own) in shared.others_sleep.iter().zip(&asleep) {
            let others_sleep = sleepers > usize::from(own);
            if flag.load(Relaxed) != others_sleep {
                flag.store(others_sleep, Relaxed);
            }
        }
        let dormant = &shared.monitor_is_dormant;
        while was_resting && dormant.load(Relaxed) && !shared.is_closed.load(Relaxed) {
            thread::park();
        }
        dormant.store(false, Relaxed);
    }
}
