//! The trait that users implement.

use super::Context;
use crate::actor::{Behavior, State, Terminated};
use crate::error::ActorResult;

/// State that is reached only through messages, one at a time.
///
/// ```
/// use quillon_core::*;
///
/// #[derive(Default)]
/// struct Counter { total: u64 }
///
/// enum Command { Add(u64), Total(Reply<u64>) }
///
/// impl Actor for Counter {
///     type Message = Command;
///
///     async fn handle(&mut self, message: Command, _: &mut Context<Self>) -> ActorResult {
///         match message {
///             Command::Add(n) => self.total += n,
///             Command::Total(reply) => reply.send(self.total),
///         }
///         Ok(())
///     }
/// }
///
/// # async fn run(system: ActorSystem) -> ActorResult {
/// let counter = system.spawn("counter", Counter::default)?;
/// counter.tell(Command::Add(2));
/// assert_eq!(counter.ask(Command::Total).await?, 2);
/// # Ok(()) }
/// ```
#[allow(unused_variables)]
pub trait Actor: Sized + Send + 'static {
    /// All that this actor can be sent.
    type Message: Send + 'static;

    /// Handles one message. The next one waits until this returns, across every `await`.
    fn handle(
        &mut self,
        message: Self::Message,
        ctx: &mut Context<Self>,
    ) -> impl Future<Output = ActorResult> + Send;

    /// Runs once for each instance, before its first message.
    fn started(&mut self, ctx: &mut Context<Self>) -> impl Future<Output = ActorResult> + Send {
        std::future::ready(Ok(()))
    }

    /// Runs once for each instance that started, after its children have stopped: at a stop, and
    /// before a restart. An error here is logged, and the stop or restart goes on.
    fn stopped(&mut self, ctx: &mut Context<Self>) -> impl Future<Output = ActorResult> + Send {
        std::future::ready(Ok(()))
    }

    /// Receives the notice for an actor given to [`Context::watch`].
    fn on_terminated(
        &mut self,
        notice: Terminated,
        ctx: &mut Context<Self>,
    ) -> impl Future<Output = ActorResult> + Send {
        std::future::ready(Ok(()))
    }
}

impl<A: Actor> Behavior for A {
    type Message = A::Message;
    type Context = Context<A>;

    #[inline(always)]
    fn context(state: State<A::Message>) -> Context<A> {
        Context(state)
    }

    #[inline(always)]
    fn state(ctx: &mut Context<A>) -> &mut State<A::Message> {
        &mut ctx.0
    }

    #[inline(always)]
    fn on_start(&mut self, ctx: &mut Context<A>) -> impl Future<Output = ActorResult> + Send {
        self.started(ctx)
    }

    #[inline(always)]
    fn on_message(
        &mut self,
        message: A::Message,
        ctx: &mut Context<A>,
    ) -> impl Future<Output = ActorResult> + Send {
        self.handle(message, ctx)
    }

    fn on_notice(
        &mut self,
        notice: Terminated,
        ctx: &mut Context<A>,
    ) -> impl Future<Output = ActorResult> + Send {
        self.on_terminated(notice, ctx)
    }

    #[inline(always)]
    fn on_stop(&mut self, ctx: &mut Context<A>) -> impl Future<Output = ActorResult> + Send {
        self.stopped(ctx)
    }
}
