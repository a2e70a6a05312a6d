//! The trait that users implement.

use crate::{ActorError, Context, Terminated};

/// What a handler or hook returns. An `Err` goes to [supervision](crate::Supervision).
pub type ActorResult = Result<(), ActorError>;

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
