//! Tests of the public API, on virtual time.

mod phases;
mod running;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quillon_shutdown::{CoordinatedShutdown, ShutdownOptions, ShutdownReason, ShutdownReport};
use tokio::runtime::Handle;

type Log<T> = Arc<Mutex<Vec<T>>>;

fn with_timeout(timeout: Duration) -> CoordinatedShutdown {
    CoordinatedShutdown::new(ShutdownOptions::new().timeout(timeout)).unwrap()
}

async fn run(shutdown: &CoordinatedShutdown) -> ShutdownReport {
    shutdown.start(ShutdownReason::Terminate, &Handle::current());
    shutdown.finished().await
}

#[cfg(unix)]
#[tokio::test]
async fn a_signal_that_comes_before_the_first_poll_is_kept() {
    for name in ["SIGTERM", "SIGINT"] {
        let signal = quillon_shutdown::signal();
        let kill = format!("kill -s {} {}", &name[3..], std::process::id());
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(signal.await.unwrap(), ShutdownReason::Signal(name));
    }
}
