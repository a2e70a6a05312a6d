//! The threads on which SQLite works. They are apart from the application's blocking pool, which
//! its own work may fill.

use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::sync::oneshot;

use crate::database::Cause;

/// Only its blocking pool is used, which starts threads when they are needed and ends idle ones.
static POOL: LazyLock<Runtime> = LazyLock::new(|| {
    let built = Builder::new_current_thread()
        .thread_name("quillon-sqlite")
        .build();
    built.expect("a runtime with no driver needs nothing that could be lacking")
});

pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Cause> + Send + 'static,
) -> Result<T, Cause> {
    let (clock, (answer, answered)) = (hold_test_clock(), oneshot::channel());
    POOL.spawn_blocking(move || {
        let _ = answer.send(work());
        drop(clock);
    });
    answered
        .await
        .unwrap_or_else(|_| Err("the call panicked".into()))
}

/// A paused tokio clock jumps to the next timeout whenever its runtime has nothing to do, but not
/// while that runtime has a blocking task. So one waits there until the returned value is dropped.
/// Only a current-thread runtime can be paused.
fn hold_test_clock() -> Option<mpsc::Sender<()>> {
    let runtime = Handle::try_current().ok()?;
    (runtime.runtime_flavor() == RuntimeFlavor::CurrentThread).then(|| {
        let (hold, held) = mpsc::channel();
        runtime.spawn_blocking(move || held.recv());
        hold
    })
}
