//! The phase graph of Quillon's coordinated shutdown, and its runner.
//!
//! Phases run one after another, in the order of [`phase::BUILT_IN`] with your own phases in
//! between. The tasks of a phase run together, and are cancelled when its time is up. Then the
//! final tasks run, one by one. Nothing that goes wrong stops the shutdown: it goes in the report.
//!
//! # The deadline
//!
//! Each phase has its own timeout, and one overall timeout covers them all. Its last third is a
//! reserve, so that slow early phases cannot cost the system its teardown:
//!
//! | What | Ends at the latest by | Of 25 s |
//! |---|---|---|
//! | any other phase, built in or not; skipped if it cannot start by then | 8/12 | 16.7 s |
//! | `before-actor-system-terminate` | 9/12 | 18.8 s |
//! | `actor-system-terminate` | 11/12 | 22.9 s |
//! | final tasks | their own judgement | |
//!
//! ```
//! use quillon_shutdown::{CoordinatedShutdown, ShutdownOptions, ShutdownReason, phase};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let shutdown = CoordinatedShutdown::new(ShutdownOptions::new())?;
//! shutdown.add_task(phase::SERVICE_UNBIND, "close-port", |task| async move {
//!     println!("closing, because {}", task.reason());
//!     Ok(())
//! })?;
//! shutdown.start(ShutdownReason::Terminate, &tokio::runtime::Handle::current());
//! assert!(shutdown.finished().await.is_clean());
//! # Ok(())
//! # }
//! ```

mod budget;
mod coordinator;
mod error;
mod graph;
mod options;
pub mod phase;
mod report;
mod runner;
mod signal;
mod task;

pub use coordinator::CoordinatedShutdown;
pub use error::ShutdownError;
pub use options::{PhaseOptions, ShutdownOptions, ShutdownSettings};
pub use report::{FailureCause, ShutdownReason, ShutdownReport, TaskFailure};
pub use signal::signal;
pub use task::{TaskContext, TaskResult};
