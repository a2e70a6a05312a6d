//! Tools for testing Quillon actors: a [`TestKit`] around a system, [`Probe`]s that stand in for
//! actors, and an [`Inbox`] to state what must arrive.
//!
//! Virtual time is tokio's own. Under `#[tokio::test(start_paused = true)]`, timers, ask timeouts,
//! backoff, passivation and the kit's waits take no real time.

mod inbox;
mod kit;
mod probe;

use std::fmt::Display;
use std::panic::Location;

pub use inbox::Inbox;
pub use kit::TestKit;
pub use probe::Probe;

/// Where a test made an assertion. `#[track_caller]` does not reach into a future, so the place is
/// taken before the future is made, and goes in the message.
#[derive(Clone, Copy)]
struct Caller(&'static Location<'static>);

impl Caller {
    #[track_caller]
    fn here() -> Self {
        Self(Location::caller())
    }

    fn fail(self, problem: impl Display) -> ! {
        panic!("{}: {problem}", self.0)
    }
}
