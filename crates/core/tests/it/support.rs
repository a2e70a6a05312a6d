use std::any::TypeId;
use std::sync::Arc;
use std::time::Duration;

use ::tracing::level_filters::LevelFilter;
use ::tracing::subscriber::DefaultGuard;
use parking_lot::Mutex;
use quillon_core::*;
use tokio::sync::Semaphore;
use tracing_subscriber::fmt::format::{DefaultFields, Format};
use tracing_subscriber::fmt::writer::BoxMakeWriter;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// A list that several actors and the test can add to.
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub(crate) fn push(&self, item: T) {
        self.0.lock().push(item);
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().clone()
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[derive(Default)]
pub(crate) struct Sink {
    pub(crate) letters: Log<DeadLetter>,
}

impl spi::DeadLetterSink for Sink {
    fn capture(&self, letter: DeadLetter) {
        self.letters.push(letter);
    }

    fn spawned(&self, _: TypeId, _: &'static str) {}
}

impl Sink {
    /// Each letter's reason, with the number in its message if that was kept.
    pub(crate) fn summary(&self) -> Vec<(Reason, Option<u32>)> {
        let summary = |letter: &DeadLetter| (letter.reason(), letter.with(Do::number).flatten());
        self.letters.all().iter().map(summary).collect()
    }
}

pub(crate) fn start() -> (ActorSystem, Arc<Sink>) {
    start_with(SystemOptions::new())
}

pub(crate) fn start_with(options: SystemOptions) -> (ActorSystem, Arc<Sink>) {
    let sink = Arc::<Sink>::default();
    (
        ActorSystem::start("test", options, Some(sink.clone())).unwrap(),
        sink,
    )
}

/// Under virtual time, returns once nothing else can run.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// Holds up whoever passes it, until it is opened.
#[derive(Clone)]
pub(crate) struct Gate(Arc<Semaphore>);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub(crate) fn open(&self) {
        self.0.close();
    }

    pub(crate) async fn pass(&self) {
        let _ = self.0.acquire().await;
    }
}

#[derive(Debug, thiserror::Error)]
#[error("number {0} is bad")]
pub(crate) struct Bad(pub(crate) u32);

type Script = Arc<dyn Fn(&mut Puppet, &mut Context<Puppet>) + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Do {
    Note(u32),
    Fail(u32),
    Panic(u32),
    /// Stashed until `Unstash`, and noted after that.
    Stash(u32),
    Unstash,
    Wait(Gate),
    /// How many numbers this instance has noted.
    Count(Reply<usize>),
    FailToAnswer(Reply<usize>),
    Run(Script),
}

impl Do {
    pub(crate) fn number(&self) -> Option<u32> {
        match self {
            Self::Note(n) | Self::Fail(n) | Self::Panic(n) | Self::Stash(n) => Some(*n),
            _ => None,
        }
    }

    pub(crate) fn run(
        script: impl Fn(&mut Puppet, &mut Context<Puppet>) + Send + Sync + 'static,
    ) -> Self {
        Self::Run(Arc::new(script))
    }
}

/// An actor that does as it is told.
#[derive(Clone, Default)]
pub(crate) struct Puppet {
    pub(crate) noted: Log<u32>,
    pub(crate) events: Log<String>,
    pub(crate) stop_gate: Option<Gate>,
    count: usize,
    unstashed: bool,
}

impl Puppet {
    pub(crate) fn factory(&self) -> impl FnMut() -> Self + Send + use<> {
        let fresh = Self {
            count: 0,
            unstashed: false,
            ..self.clone()
        };
        move || fresh.clone()
    }

    pub(crate) fn spawn(
        &self,
        system: &ActorSystem,
        name: &str,
        options: SpawnOptions<Do>,
    ) -> ActorRef<Do> {
        system.spawn_with(name, options, self.factory()).unwrap()
    }

    pub(crate) async fn spawn_child(
        &self,
        parent: &ActorRef<Do>,
        name: &'static str,
        options: SpawnOptions<Do>,
    ) -> ActorRef<Do> {
        let template = self.clone();
        let spawn = |reply: Reply<_>| {
            Do::run(move |_, ctx| {
                reply
                    .clone()
                    .send(ctx.spawn_with(name, options.clone(), template.factory()))
            })
        };
        parent.ask(spawn).await.unwrap().unwrap()
    }

    fn note(&mut self, number: u32) {
        self.count += 1;
        self.noted.push(number);
    }
}

impl Actor for Puppet {
    type Message = Do;

    async fn handle(&mut self, message: Do, ctx: &mut Context<Self>) -> ActorResult {
        match message {
            Do::Stash(_) if !self.unstashed => ctx.stash(message),
            Do::Note(n) | Do::Stash(n) => self.note(n),
            Do::Fail(n) => Err(Bad(n))?,
            Do::Panic(n) => quiet_panic(format!("on {n}")),
            Do::Unstash => ctx.transition(&mut self.unstashed, true),
            Do::Wait(gate) => gate.pass().await,
            Do::Count(reply) => reply.send(self.count),
            Do::FailToAnswer(_reply) => Err(Bad(0))?,
            Do::Run(script) => script(self, ctx),
        }
        Ok(())
    }

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        self.events.push(format!("started {}", ctx.path().name()));
        Ok(())
    }

    async fn stopped(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        self.events.push(format!("stopped {}", ctx.path().name()));
        if let Some(gate) = &self.stop_gate {
            gate.pass().await;
        }
        Ok(())
    }

    async fn on_terminated(&mut self, notice: Terminated, _: &mut Context<Self>) -> ActorResult {
        self.events.push(format!(
            "notice {} after {}",
            notice.path().name(),
            self.count
        ));
        Ok(())
    }
}

/// Unwinds as a panic does, without the hook's slow backtrace.
pub(crate) fn quiet_panic(text: impl Into<String>) -> ! {
    std::panic::resume_unwind(Box::new(text.into()))
}

pub(crate) fn plain() -> SpawnOptions<Do> {
    SpawnOptions::new()
}

/// Spawns an actor that is held inside its first handler until the gate opens.
pub(crate) async fn held(
    system: &ActorSystem,
    puppet: &Puppet,
    name: &str,
    options: SpawnOptions<Do>,
) -> (ActorRef<Do>, Gate) {
    let (actor, gate) = (puppet.spawn(system, name, options), Gate::new());
    actor.tell(Do::Wait(gate.clone()));
    settle().await;
    (actor, gate)
}

/// The log lines of this thread, for as long as the guard lives.
pub(crate) fn capture_logs() -> (impl Fn() -> Vec<String>, DefaultGuard) {
    capture_logs_with(|log| log.with_ansi(false).finish().into())
}

type Logging = tracing_subscriber::fmt::SubscriberBuilder<
    DefaultFields,
    Format,
    LevelFilter,
    NameActors<BoxMakeWriter>,
>;

pub(crate) fn capture_logs_with<F: FnOnce(Logging) -> ::tracing::Dispatch>(
    finish: F,
) -> (impl Fn() -> Vec<String> + use<F>, DefaultGuard) {
    struct Writer(Log<String>);

    impl std::io::Write for Writer {
        fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
            self.0.push(String::from_utf8_lossy(line).into());
            Ok(line.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    // With one subscriber alone, a callsite that another test's thread meets first is cached as off.
    static SECOND: std::sync::OnceLock<::tracing::Dispatch> = std::sync::OnceLock::new();
    SECOND.get_or_init(|| ::tracing::Dispatch::new(tracing_subscriber::registry()));

    let log = Log::<String>::default();
    let lines = log.clone();
    let writer = BoxMakeWriter::new(move || Writer(log.clone()));
    let subscriber = finish(
        tracing_subscriber::fmt()
            .with_writer(writer)
            .map_writer(name_actors),
    );
    (
        move || lines.all(),
        ::tracing::dispatcher::set_default(&subscriber),
    )
}

/// Fails the test if `work` has not ended within a minute, even if it holds up its thread.
pub(crate) fn on_workers(workers: usize, work: impl Future<Output = ()> + Send + 'static) {
    let mut runtime = match workers {
        0 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime
        .worker_threads(workers.max(1))
        .enable_all()
        .build()
        .unwrap();
    let (done, wait) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        runtime.block_on(work);
        done.send(()).unwrap();
    });
    wait.recv_timeout(Duration::from_secs(60))
        .expect("the test ends, without a panic");
}
