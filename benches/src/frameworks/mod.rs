//! What a workload needs from an actor framework, and an adapter for each framework.
//!
//! Everything here is generic and statically dispatched, so an arm compiles to the calls that a
//! user of that framework would write. An adapter uses the cheapest call that does the job.

#[cfg(feature = "peers")]
mod actix;
#[cfg(feature = "peers")]
mod kameo;
mod quillon;
#[cfg(feature = "peers")]
mod ractor;
#[cfg(feature = "peers")]
mod tokio;

use futures::future::BoxFuture;

pub(crate) use self::quillon::Quillon;
#[cfg(feature = "peers")]
pub(crate) use self::{actix::Actix, kameo::Kameo, ractor::Ractor, tokio::Tokio};

/// An actor's state and logic. It is `Clone` because Quillon builds actors from a factory.
pub(crate) trait Behavior<F: Framework>: Clone + Send + Sync + 'static {
    type Message: Send + 'static;

    fn handle(&mut self, message: Self::Message, scope: &mut impl Scope<F, Self>);

    /// The reply to an ask.
    fn answer(&self) -> u64 {
        0
    }
}

/// What a handler can do to its own actor.
pub(crate) trait Scope<F: Framework, B: Behavior<F>> {
    fn myself(&self) -> F::Ref<B>;

    /// Spawns an actor of the same type and tells it `first`.
    fn spawn(&mut self, child: B, first: B::Message);

    fn stop(&mut self);
}

/// A running framework. Mailboxes are unbounded, and any failure is a panic.
pub(crate) trait Framework: Clone + Send + Sync + 'static {
    type Ref<B: Behavior<Self>>: Clone + Send + Sync + 'static;

    /// Starts the framework and runs `driver` as a task on one of its threads. Nothing is shut
    /// down afterwards, since the process is about to end.
    fn run<D>(workers: usize, driver: impl FnOnce(Self) -> D + Send + 'static) -> f64
    where
        D: Future<Output = f64> + Send + 'static;

    fn spawn<B: Behavior<Self>>(&self, behavior: B) -> impl Future<Output = Self::Ref<B>> + Send;

    /// Spawns on the given worker, if the framework leaves placement to its user. The driver is on
    /// worker 0.
    fn spawn_on<B: Behavior<Self>>(
        &self,
        _worker: usize,
        behavior: B,
    ) -> impl Future<Output = Self::Ref<B>> + Send {
        self.spawn(behavior)
    }

    /// Runs `job` as a plain task: on the given worker, if the framework leaves that to its user.
    fn spawn_task(&self, _worker: usize, job: Job) {
        ::tokio::spawn(job);
    }

    /// Has a new actor await `job` in its handler.
    fn spawn_job(&self, job: Job) -> impl Future<Output = ()> + Send;

    fn tell<B: Behavior<Self>>(actor: &Self::Ref<B>, message: B::Message);

    fn ask<B: Behavior<Self>>(actor: &Self::Ref<B>) -> impl Future<Output = u64> + Send;

    /// Tells all the actors to stop, then waits until they have.
    fn stop_all<B: Behavior<Self>>(actors: &[Self::Ref<B>]) -> impl Future<Output = ()> + Send;
}

/// A framework that has bounded mailboxes.
pub(crate) trait Bounded: Framework {
    type BoundedRef<B: Behavior<Self>>: Send + Sync;

    fn spawn_bounded<B: Behavior<Self>>(&self, behavior: B, capacity: usize)
    -> Self::BoundedRef<B>;

    /// Waits for room in the mailbox.
    fn send<B: Behavior<Self>>(
        actor: &Self::BoundedRef<B>,
        message: B::Message,
    ) -> impl Future<Output = ()> + Send;
}

pub(crate) type Job = BoxFuture<'static, ()>;

/// Runs the driver as a spawned task: `block_on` would put it on a thread that is not a worker.
pub(crate) fn on_tokio(workers: usize, driver: impl Future<Output = f64> + Send + 'static) -> f64 {
    let runtime = ::tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()
        .expect("the runtime starts");
    let runtime = Box::leak(Box::new(runtime));
    runtime
        .block_on(runtime.spawn(driver))
        .expect("the driver finishes")
}
