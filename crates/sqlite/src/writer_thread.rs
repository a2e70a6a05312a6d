//! One thread on which all of a database's writes run.
//!
//! glibc keeps freed memory in the arena of the thread that allocated it. On whichever thread the
//! blocking pool offered, the writer's page cache would in time leave a copy of itself in each.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;
use std::{io, thread};

/// The thread ends when this is dropped.
pub(crate) struct WriterThread(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl WriterThread {
    pub(crate) fn start() -> io::Result<Self> {
        let (jobs, inbox) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let thread = thread::Builder::new().name("quillon-sqlite".into());
        thread.spawn(move || inbox.into_iter().for_each(|job| job()))?;
        Ok(Self(jobs))
    }

    /// Blocks until `job` has run there. Its panic continues here.
    pub(crate) fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (done, outcome) = mpsc::sync_channel(1);
        let _ = self.0.send(Box::new(move || {
            _ = done.send(catch_unwind(AssertUnwindSafe(job)))
        }));
        let outcome = outcome
            .recv()
            .expect("the thread outlives this handle, and no job ends it");
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
