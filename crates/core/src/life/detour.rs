//! The rare turns of an actor's loop: a death notice, a traced message, a failure and its retries.

use std::any::type_name;
use std::future::poll_fn;
use std::pin::pin;

use tracing::Span;

use super::Verdict;
use crate::context::Detour;
use crate::dead_letter::IN_ECHO;
use crate::observe::TRACE_ID;

use crate::unwind::guarded;
use crate::{Actor, ActorError, ActorResult, Context, Reason};

pub(super) async fn take<A: Actor>(actor: &mut A, ctx: &mut Context<A>) -> Option<Verdict> {
    let outcome = match ctx.existing_extras()?.detour.take()? {
        Detour::Observed(message) => handle_observed(actor, message, ctx).await,
        Detour::Notice(notice) => guarded(|| actor.on_terminated(notice, ctx)).await,
        Detour::Failed(error) => Err(error),
    };
    let Err(error) = outcome else {
        ctx.finish();
        return None;
    };
    let trace = crate::observe::Aftermath::of(ctx.ticket(), ctx.system());
    let error = retry(actor, ctx, error).await?;
    trace.resume(|| ctx.judge(&error, None))
}

/// Sees the failed message to its end. Returns the error if supervision is to decide on it.
async fn retry<A: Actor>(
    actor: &mut A,
    ctx: &mut Context<A>,
    mut error: ActorError,
) -> Option<ActorError> {
    let policy = ctx
        .existing_extras()
        .and_then(|extras| extras.retry)
        .filter(|_| ctx.is_handling());
    let mut attempts = 1;
    while let Some(policy) = policy.filter(|_| !error.is_cancellation()) {
        let Some(delay) = policy.delay_after(attempts) else {
            ctx.fail_message(Reason::RetriesExhausted, &error, attempts);
            return None;
        };
        let Some(message) = ctx.copy_for_retry() else {
            break;
        };
        if !ctx.pause(delay, false).await {
            ctx.fail_message(Reason::HandlerFailed, &error, attempts);
            return Some(ActorError::cancelled());
        }
        attempts += 1;
        match handle_observed(actor, message, ctx).await {
            Ok(()) => {
                ctx.finish();
                return None;
            }
            Err(again) => error = again,
        }
    }
    ctx.fail_message(Reason::HandlerFailed, &error, attempts);
    Some(error)
}

/// Runs the handler inside whatever the message's ticket asks for: a span, or quiet.
async fn handle_observed<A: Actor>(
    actor: &mut A,
    message: A::Message,
    ctx: &mut Context<A>,
) -> ActorResult {
    let is_echo = ctx.ticket().is_some_and(|ticket| ticket.is_echo());
    let (span, trace_id) = match ctx.ticket().and_then(|ticket| ticket.trace()) {
        Some(trace) => {
            let id = trace.id(ctx.system());
            (
                trace.handler_span(ctx.node(), type_name::<A::Message>(), &id),
                Some(id),
            )
        }
        None => (Span::none(), None),
    };

    let mut handler = pin!(async { guarded(|| actor.handle(message, ctx)).await });
    poll_fn(|cx| {
        let _entered = span.enter();
        TRACE_ID.set(&trace_id, || {
            IN_ECHO.set(&is_echo, || handler.as_mut().poll(cx))
        })
    })
    .await
}
