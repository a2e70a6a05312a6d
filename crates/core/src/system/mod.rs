//! The actor system: the root of the tree, and all that its actors share.

mod events;
mod keeper;
mod stats;
mod teardown;

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use dashmap::DashMap;
use quillon_config::spi::Options;
use quillon_config::{Config, ConfigError};
use quillon_event_stream::EventStream;
use quillon_shutdown::{CoordinatedShutdown, ShutdownError};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::ask::LONG_TIMEOUT;
use crate::cell::{AnyCell, Family, walk_with};
use crate::dead_letter::Exit;
use crate::refs::AnyRef;
use crate::sample::Stopwatches;
use crate::schedule::Jobs;
use crate::scheduler::{Later, Scheduler};
use crate::{ActorPath, DeadLetterSink, SpawnError, SystemOptions, SystemSettings};
use stats::Counters;
pub use stats::Stats;
pub use teardown::TerminateError;

/// A tree of actors, with its event stream, its dead letters and its shutdown. Cheap to clone.
///
/// It runs until [`terminate`](Self::terminate), or until its tokio runtime is dropped. Systems
/// share nothing, so a process can hold many.
///
/// ```
/// use quillon_core::{ActorSystem, SystemOptions};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// // With the `quillon` crate: `ActorSystem::builder("demo").start().await?`
/// let system = ActorSystem::start("demo", SystemOptions::new(), None)?;
/// let report = system.terminate().await?;
/// assert!(report.is_clean());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ActorSystem(
    pub(crate) Arc<Shared>,
    #[expect(dead_code, reason = "it is only held")] Option<Arc<Guard>>,
);

/// Boxed, so that a handle stays two words.
type Guard = Box<dyn Any + Send + Sync>;

pub(crate) struct Shared {
    name: String,
    pub(crate) settings: SystemSettings,
    /// Whether even the default ask timeout must be counted from the very moment of asking: a short
    /// one, or one on a clock that can be virtual.
    pub(crate) exact_timeouts: bool,
    pub(crate) stopwatches: Stopwatches,
    pub(crate) scheduler: Arc<Scheduler>,
    /// The keeper task owns it, so that no cycle outlives the system.
    pub(crate) user: Weak<Family>,
    pub(crate) events: EventStream,
    pub(crate) exit: Exit,
    pub(crate) counters: Counters,
    pub(crate) nudges: Later<Waker>,
    trims: Later<Weak<dyn AnyCell>>,
    pub(crate) jobs: Jobs,
    shutdown: CoordinatedShutdown,
    extensions: DashMap<TypeId, Arc<dyn Any + Send + Sync>>,
}

/// Why a system did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SystemError {
    /// The system's name is not allowed.
    #[error("{name:?} cannot be a system's name: {problem}")]
    InvalidName {
        /// The name that was asked for.
        name: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A setting cannot work.
    #[error(transparent)]
    InvalidOptions(#[from] ConfigError),
    /// The shutdown phases cannot be put in order.
    #[error(transparent)]
    Shutdown(#[from] ShutdownError),
    /// There is no tokio runtime here.
    #[error("an actor system must be started inside a tokio runtime")]
    NoRuntime,
    /// The scheduler's monitor thread could not be started.
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
}

impl ActorSystem {
    /// Starts a bare system on the current tokio runtime, whose timers must be enabled. Dead
    /// letters are counted, published and logged, and also go to `sink` if there is one.
    pub fn start(
        name: impl Into<String>,
        options: SystemOptions,
        sink: Option<Arc<dyn DeadLetterSink>>,
    ) -> Result<Self, SystemError> {
        Self::start_with(name.into(), options.resolve(&Config::default())?, sink)
    }

    /// For the builder, which has read the settings already.
    #[doc(hidden)]
    pub fn start_with(
        name: String,
        settings: SystemSettings,
        sink: Option<Arc<dyn DeadLetterSink>>,
    ) -> Result<Self, SystemError> {
        let has_node = name
            .contains('@')
            .then_some("`@` comes before a node's name in a path");
        if let Some(problem) = crate::path::name_problem(&name).or(has_node) {
            return Err(SystemError::InvalidName { name, problem });
        }
        let shutdown = CoordinatedShutdown::with_settings(settings.coordinated_shutdown.clone())?;
        let runtime = Handle::try_current().map_err(|_| SystemError::NoRuntime)?;
        // tokio says that timers are off only by panicking: better here than in some later ask.
        drop(tokio::time::sleep(Duration::ZERO));
        let scheduler = Scheduler::start(runtime).map_err(SystemError::Thread)?;
        let path = ActorPath::user(&name);
        let user = Arc::new_cyclic(|user| {
            let system = Self(
                Arc::new(Shared {
                    name,
                    exact_timeouts: settings.ask_timeout < LONG_TIMEOUT
                        || scheduler.runtime.runtime_flavor() == RuntimeFlavor::CurrentThread,
                    stopwatches: Stopwatches::new(scheduler.workers()),
                    exit: Exit::new(sink, settings.diagnostics.log_dead_letters),
                    settings,
                    user: user.clone(),
                    events: EventStream::new(),
                    counters: Counters::default(),
                    nudges: Later::new(scheduler.workers()),
                    trims: Later::new(scheduler.workers()),
                    scheduler,
                    jobs: Jobs::default(),
                    shutdown,
                    extensions: DashMap::new(),
                }),
                None,
            );
            Family::new(system, path, None)
        });
        let system = user.system.clone();
        teardown::install(&user)?;
        keeper::spawn(user);
        Ok(system)
    }

    /// The system's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The settings that it runs with.
    pub fn settings(&self) -> &SystemSettings {
        &self.0.settings
    }

    /// The tokio runtime that it runs on.
    pub fn runtime(&self) -> &Handle {
        &self.0.scheduler.runtime
    }

    /// The top-level actors, oldest first.
    pub fn children(&self) -> Vec<AnyRef> {
        self.0
            .user
            .upgrade()
            .map(|user| user.list_in_order())
            .unwrap_or_default()
    }

    /// Every actor, parents before their children. One that starts or stops meanwhile may be missed.
    ///
    /// It holds up no actor, but takes the caller's thread: walk a large system on a blocking one.
    pub fn actors(&self) -> impl Iterator<Item = AnyRef> + use<> {
        walk_with(
            self.0
                .user
                .upgrade()
                .map(|user| user.list_in_parts())
                .unwrap_or_default(),
            Family::list_in_parts,
        )
    }

    /// Keeps one value of type `T` with the system, and returns the one that it replaces. A value
    /// that holds the system itself is never freed.
    pub fn set_extension<T: Send + Sync + 'static>(&self, value: T) -> Option<Arc<T>> {
        self.0
            .extensions
            .insert(TypeId::of::<T>(), Arc::new(value))?
            .downcast()
            .ok()
    }

    /// A handle that, with its clones, keeps `guard` alive. Refs, selections and contexts do not, so
    /// the guard's `Drop` can free what the system holds and what holds the system in turn.
    #[doc(hidden)]
    pub fn guarded_by(self, guard: impl Any + Send + Sync) -> Self {
        Self(self.0, Some(Arc::new(Box::new(guard))))
    }

    pub(crate) fn unguarded(&self) -> Self {
        Self(self.0.clone(), None)
    }

    /// The value given to [`set_extension`](Self::set_extension).
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.0
            .extensions
            .get(&TypeId::of::<T>())?
            .clone()
            .downcast()
            .ok()
    }

    #[inline]
    pub(crate) fn family(&self) -> Result<Arc<Family>, SpawnError> {
        self.0
            .user
            .upgrade()
            .ok_or_else(|| SpawnError::ParentStopped(ActorPath::user(self.name())))
    }

    #[cold]
    pub(crate) fn trim_later(&self, mailbox: Weak<dyn AnyCell>) {
        self.0.trims.add(mailbox);
    }
}

impl fmt::Debug for ActorSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ActorSystem").field(&self.0.name).finish()
    }
}
