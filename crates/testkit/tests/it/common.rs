//! One actor that does whatever a test tells it to.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
pub(crate) use quillon_core::*;
pub(crate) use quillon_testkit::{Probe, TestKit};
use tokio::sync::Semaphore;

pub(crate) fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) type Ctx = Context<Puppet>;
type Script = Box<dyn for<'a> FnOnce(&'a mut Ctx) -> BoxFuture<'a, ()> + Send>;

pub(crate) enum Cue {
    /// Reported to the probe.
    Note(u32),
    Fail,
    Run(Script),
}

impl fmt::Debug for Cue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cue")
    }
}

/// What a puppet reports for a call of `on_terminated`.
pub(crate) const DEATH: u32 = 666;

pub(crate) struct Puppet(pub(crate) Recipient<u32>);

impl Actor for Puppet {
    type Message = Cue;

    async fn handle(&mut self, cue: Cue, ctx: &mut Ctx) -> ActorResult {
        match cue {
            Cue::Note(n) => self.0.tell(n),
            Cue::Fail => return Err("told to fail".into()),
            Cue::Run(script) => script(ctx).await,
        }
        Ok(())
    }

    async fn on_terminated(&mut self, _: Terminated, _: &mut Ctx) -> ActorResult {
        self.0.tell(DEATH);
        Ok(())
    }
}

pub(crate) fn puppet(kit: &TestKit, name: &str) -> (ActorRef<Cue>, Probe<u32>) {
    puppet_with(kit, name, SpawnOptions::new())
}

pub(crate) fn puppet_with(
    kit: &TestKit,
    name: &str,
    options: SpawnOptions<Cue>,
) -> (ActorRef<Cue>, Probe<u32>) {
    let probe = kit.probe();
    let actor = kit.spawn_with(name, options, reporting_to(&probe));
    (actor.unwrap(), probe)
}

pub(crate) fn reporting_to(probe: &Probe<u32>) -> impl Fn() -> Puppet + Send + Sync + use<> {
    let notes = probe.recipient();
    move || Puppet(notes.clone())
}

pub(crate) fn bounded<M>(capacity: usize) -> SpawnOptions<M> {
    SpawnOptions::new().mailbox(Mailbox::bounded(capacity))
}

pub(crate) fn script(
    script: impl for<'a> FnOnce(&'a mut Ctx) -> BoxFuture<'a, ()> + Send + 'static,
) -> Cue {
    Cue::Run(Box::new(script))
}

pub(crate) fn act(act: impl FnOnce(&mut Ctx) + Send + 'static) -> Cue {
    script(|ctx| Box::pin(async { act(ctx) }))
}

pub(crate) fn nap(duration: Duration) -> Cue {
    script(move |_| Box::pin(tokio::time::sleep(duration)))
}

/// Runs `act` in the actor's handler, and returns its result.
pub(crate) async fn within<T: Send + 'static>(
    actor: &ActorRef<Cue>,
    run: impl FnOnce(&mut Ctx) -> T + Send + 'static,
) -> T {
    let answer = actor.ask(|reply| act(|ctx| reply.send(run(ctx))));
    answer.await.unwrap()
}

/// Keeps a handler busy until it is dropped.
pub(crate) struct Hold(Arc<Semaphore>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub(crate) async fn hold(actor: &ActorRef<Cue>) -> Hold {
    let gate = Arc::new(Semaphore::new(0));
    let hold = Hold(gate.clone());
    let entered = actor.ask(|reply| {
        script(|_| {
            Box::pin(async move {
                reply.send(());
                let _ = gate.acquire().await;
            })
        })
    });
    entered.await.unwrap();
    hold
}

pub(crate) fn note_in(letter: &DeadLetter) -> Option<u32> {
    letter.with(|cue: &Cue| match cue {
        Cue::Note(n) => Some(*n),
        _ => None,
    })?
}
