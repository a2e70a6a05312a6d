//! Projections: handlers that follow the journal.
//!
//! A projection is an actor, so that it has a path and a place in shutdown. A task of its own follows
//! the journal, and its mailbox takes the replays of events that it skipped.

mod follow;
mod options;
mod parking;
mod skipped;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use quillon_core::{
    Actor, ActorError, ActorRef, ActorResult, ActorSystem, Context, SpawnError, SpawnOptions,
};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;

use crate::{FromJournal, Journal, JournalError, Recorded};
use follow::Follower;
pub use options::{EventSource, ProjectionOptions, ProjectionSettings, Recovery};
pub use parking::{Parking, Skipped};
pub use skipped::SkippedEvent;

/// Handles each event of one [`EventSource`], in order and at least once.
///
/// ```
/// use quillon_core::*;
/// use quillon_persistence::*;
///
/// struct Audit;
///
/// impl Projection for Audit {
///     type Event = RawEvent;
///
///     async fn handle(&mut self, recorded: Recorded<RawEvent>) -> ActorResult {
///         println!("{} #{}", recorded.persistence_id, recorded.sequence);
///         Ok(())
///     }
/// }
///
/// # async fn run(system: ActorSystem) -> ActorResult {
/// let audit = system.project("audit", EventSource::tag("accounts"), Audit)?;
/// audit.caught_up().await?;
/// # Ok(()) }
/// ```
pub trait Projection: Send + 'static {
    /// What the events are read as.
    type Event: FromJournal;

    /// Handles one event. After a crash the latest ones come again, so it must tolerate repeats.
    /// An `Err` or a panic goes to the [`Recovery`] strategy.
    fn handle(
        &mut self,
        recorded: Recorded<Self::Event>,
    ) -> impl Future<Output = ActorResult> + Send;
}

/// Why a projection is not running.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its fields")]
pub enum ProjectionError {
    #[error("the projection stopped at event {sequence} of {persistence_id:?}: {error}")]
    Failed {
        persistence_id: String,
        sequence: u64,
        error: ActorError,
    },
    #[error(transparent)]
    Journal(JournalError),
    #[error("the projection was stopped")]
    Stopped,
}

/// What the handles, the actor and its task tell each other.
struct Signals {
    /// How many calls of `caught_up` there have been.
    asked: watch::Sender<u64>,
    /// How many of them have been satisfied.
    progress: watch::Sender<Result<u64, ProjectionError>>,
}

/// A running projection. Dropping this does not stop it.
#[derive(Clone)]
pub struct ProjectionHandle {
    actor: ActorRef<SkippedEvent>,
    signals: Arc<Signals>,
}

impl ProjectionHandle {
    /// Waits until every event committed before this call is handled or skipped, and the offset is
    /// stored. Cancel safe.
    pub async fn caught_up(&self) -> Result<(), ProjectionError> {
        let mut ticket = 0;
        self.signals.asked.send_modify(|asked| {
            *asked += 1;
            ticket = *asked;
        });
        let mut progress = self.signals.progress.subscribe();
        tokio::select! {
            biased;
            Ok(seen) = progress.wait_for(|seen| seen.as_ref().is_ok_and(|&done| done >= ticket)).map(|seen| seen.map(drop)) => Ok(seen),
            ended = self.terminated() => ended.and(Err(ProjectionError::Stopped)),
        }
    }

    /// Has it finish the current event, store its offset and stop.
    pub fn stop(&self) {
        self.actor.stop();
    }

    /// Waits until it has stopped, and gives the failure that stopped it, if one did. Cancel safe.
    pub async fn terminated(&self) -> Result<(), ProjectionError> {
        self.actor.terminated().await;
        self.signals.progress.borrow().clone().map(drop)
    }
}

impl std::fmt::Debug for ProjectionHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ProjectionHandle")
            .field(self.actor.path())
            .finish()
    }
}

pub(crate) fn spawn<P: Projection>(
    system: &ActorSystem,
    name: &str,
    source: EventSource,
    options: ProjectionOptions,
    projection: P,
) -> Result<ProjectionHandle, SpawnError> {
    let followed = source.to_string();
    let signals = Arc::new(Signals {
        asked: watch::Sender::new(0),
        progress: watch::Sender::new(Ok(0)),
    });
    let shared = Arc::new(Shared {
        projection: Mutex::new(projection),
        source,
        settings: options.settings_in(system),
        signals: signals.clone(),
    });
    let factory = move || Host {
        shared: shared.clone(),
        stopping: watch::Sender::new(false),
        follower: JoinSet::new(),
    };
    let actor = system.spawn_with(name, SpawnOptions::new().keep_failed(), factory)?;
    Journal::of(system).add_projection(actor.path().to_string(), followed);
    Ok(ProjectionHandle { actor, signals })
}

struct Shared<P> {
    projection: Mutex<P>,
    source: EventSource,
    settings: ProjectionSettings,
    signals: Arc<Signals>,
}

impl<P: Projection> Shared<P> {
    async fn handle(&self, recorded: Recorded<P::Event>) -> ActorResult {
        let handled =
            AssertUnwindSafe(async { self.projection.lock().await.handle(recorded).await });
        handled
            .catch_unwind()
            .await
            .unwrap_or_else(|panic| Err(ActorError::from_panic(panic)))
    }
}

struct Host<P> {
    shared: Arc<Shared<P>>,
    stopping: watch::Sender<bool>,
    /// A set, because that cancels its task if shutdown drops the actor.
    follower: JoinSet<()>,
}

impl<P: Projection> Actor for Host<P> {
    type Message = SkippedEvent;

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        let follower = Follower::new(
            self.shared.clone(),
            ctx.system().clone(),
            ctx.myself(),
            self.stopping.subscribe(),
        );
        self.follower.spawn(follower.run());
        Ok(())
    }

    async fn handle(&mut self, skipped: SkippedEvent, ctx: &mut Context<Self>) -> ActorResult {
        let handled = match skipped.to_stored().recorded() {
            Ok(recorded) => self.shared.handle(recorded).await,
            Err(error) => Err(error.into()),
        };
        // A replay that fails again is no reason to interrupt the projection.
        if let Err(error) = handled {
            ctx.reject_with(skipped, error);
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &mut Context<Self>) -> ActorResult {
        self.stopping.send_replace(true);
        self.follower.join_next().await.transpose()?;
        Ok(())
    }
}
