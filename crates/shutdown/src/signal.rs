use std::io;

use crate::ShutdownReason;

/// Waits for SIGTERM or SIGINT, or for ctrl-c on Windows.
///
/// The handlers are installed by this call, so a signal that comes before the first poll is not
/// lost. They stay for the life of the process: from then on these signals no longer kill it.
/// Dropping the future only stops the waiting.
///
/// # Panics
///
/// Outside a tokio runtime that has its I/O driver enabled.
pub fn signal() -> impl Future<Output = io::Result<ShutdownReason>> + Send + 'static {
    let installed = install();
    async { Ok(ShutdownReason::Signal(installed?.await)) }
}

#[cfg(unix)]
fn install() -> io::Result<impl Future<Output = &'static str>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    })
}

#[cfg(windows)]
fn install() -> io::Result<impl Future<Output = &'static str>> {
    let mut ctrl_c = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        ctrl_c.recv().await;
        "ctrl-c"
    })
}
