//! The one way out for a message that will not be handled: capture, publish, announce.

use std::any::{TypeId, type_name};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use scoped_tls_hkt::scoped_thread_local;

use super::announce::Announcer;
use super::{DeadLetter, DeadLetterSink, Detail, Payload, Reason, Value, clean_error_text};
use crate::envelope::{Admission, Meta, Ticket};
use crate::unwind::{catch, discard};
use crate::{ActorError, ActorPath, ActorSystem};

const CONSUMED: &str = "its handler consumed it; spawn the actor with \
                        `SpawnOptions::keep_failed()` to keep a copy";
const UNCONVERTED: &str =
    "the function given to `map` consumed it, and panicked; fix that function";

scoped_thread_local!(
    /// True while this thread is passing on, or handling, the news of a dead letter.
    pub(crate) static IN_ECHO: bool
);

/// Marks a message that tells an actor of a dead letter. Losing one makes no further letter.
pub(crate) struct Echo;

impl Ticket for Echo {
    fn admission(&self) -> Admission {
        Admission::Observed
    }

    fn is_echo(&self) -> bool {
        true
    }
}

/// How a message was lost.
#[derive(Clone, Copy)]
pub(crate) struct Loss<'a> {
    pub(crate) recipient: &'a ActorPath,
    pub(crate) reason: Reason,
    pub(crate) error: Option<&'a ActorError>,
    pub(crate) attempts: Option<u32>,
    pub(crate) in_doubt: bool,
    in_conversion: bool,
}

impl<'a> Loss<'a> {
    #[inline]
    pub(crate) fn new(recipient: &'a ActorPath, reason: Reason) -> Self {
        Self {
            recipient,
            reason,
            error: None,
            attempts: None,
            in_doubt: false,
            in_conversion: false,
        }
    }

    pub(crate) fn error(self, error: &'a ActorError) -> Self {
        Self {
            error: Some(error),
            ..self
        }
    }

    /// It was lost on its way to the mailbox, where the actor could not have kept a copy.
    pub(crate) fn in_conversion(self) -> Self {
        Self {
            in_conversion: true,
            ..self
        }
    }

    pub(crate) fn attempts(self, attempts: u32) -> Self {
        Self {
            attempts: Some(attempts),
            ..self
        }
    }
}

pub(crate) struct Exit {
    pub(crate) sink: Option<Arc<dyn DeadLetterSink>>,
    pub(crate) announcer: Arc<Announcer>,
    pub(super) by_reason: [AtomicU64; Reason::ALL.len()],
    pub(crate) echoes_lost: AtomicU64,
}

impl Exit {
    pub(crate) fn new(sink: Option<Arc<dyn DeadLetterSink>>, log_limit: u64) -> Self {
        let announcer = Arc::new(Announcer::new(log_limit));
        Self {
            sink,
            announcer,
            by_reason: Default::default(),
            echoes_lost: AtomicU64::new(0),
        }
    }

    pub(crate) fn count(&self, reason: Reason) -> u64 {
        self.by_reason[reason as usize].load(Relaxed)
    }
}

impl ActorSystem {
    /// Makes a dead letter of a message that something other than a mailbox could not deliver.
    pub fn dead_letter<M: Send + 'static>(
        &self,
        recipient: &ActorPath,
        message: M,
        reason: Reason,
    ) {
        self.lose(
            Some(message),
            Meta::here(None),
            Loss::new(recipient, reason),
        );
    }

    /// Like [`dead_letter`](Self::dead_letter), for a message that was tried and failed.
    pub fn failed_letter<M: Send + 'static>(
        &self,
        recipient: &ActorPath,
        message: M,
        reason: Reason,
        error: &ActorError,
        attempts: u32,
    ) {
        let loss = Loss::new(recipient, reason).error(error).attempts(attempts);
        self.lose(Some(message), Meta::here(None), loss);
    }

    /// `message` is `None` if a handler consumed it.
    #[inline]
    pub(crate) fn lose<M: Send + 'static>(
        &self,
        mut message: Option<M>,
        meta: Meta,
        loss: Loss<'_>,
    ) {
        let message_type = (TypeId::of::<M>(), type_name::<M>());
        self.exit(
            message_type,
            &mut || message.take().map(Value::new),
            &meta,
            loss,
        );
        discard(message);
    }

    /// `capture` is called only if somebody will look at the letter.
    pub(crate) fn exit(
        &self,
        message_type: (TypeId, &'static str),
        capture: &mut dyn FnMut() -> Option<Value>,
        meta: &Meta,
        loss: Loss<'_>,
    ) {
        let (exit, events) = (&self.0.exit, &self.0.events);
        let ticket = meta.ticket().filter(|_| meta.is_followed());
        if let Some(ticket) = ticket {
            if ticket.is_echo() {
                exit.echoes_lost.fetch_add(1, Relaxed);
                return;
            }
            if matches!(ticket.admission(), Admission::Withdrawn) {
                return;
            }
        }
        exit.by_reason[loss.reason as usize].fetch_add(1, Relaxed);

        let asked = ticket.and_then(|ticket| ticket.hold_ask());
        // A subscriber that loses a message for each letter must not hear of those too.
        let publish = events.has_subscribers::<DeadLetter>()
            && !(IN_ECHO.is_set() && IN_ECHO.with(|echo| *echo));
        let exhausted = loss.reason == Reason::RetriesExhausted;
        let mut write = || self.write_letter(message_type, capture(), meta, loss, asked.is_some());
        if publish || exhausted {
            let letter = write();
            if let Some(sink) = &exit.sink {
                let _ = catch(|| sink.capture(letter.clone()));
            }
            if publish {
                self.publish_letter(&letter);
            }
            if exhausted {
                super::announce::exhausted(&letter, super::announce::LOCAL, message_type.1);
            }
        } else if let Some(sink) = &exit.sink {
            let _ = catch(|| sink.capture(write()));
        }
        if !exhausted {
            let trace_id = || Some(meta.ticket()?.trace()?.id(self));
            exit.announcer
                .announce(&loss, message_type.1, trace_id, &self.0.scheduler.runtime);
        }
        // Last, so that an asker who hears of the failure can already find the letter.
        if let Some(ticket) = ticket {
            ticket.lost(&loss);
        }
    }

    pub(super) fn publish_letter(&self, letter: &DeadLetter) {
        IN_ECHO.set(&true, || self.0.events.publish(letter.clone()));
    }

    #[inline(always)]
    fn write_letter(
        &self,
        message_type: (TypeId, &'static str),
        value: Option<Value>,
        meta: &Meta,
        loss: Loss<'_>,
        asked: bool,
    ) -> DeadLetter {
        let degraded = || Payload::Degraded {
            type_name: message_type.1,
            reason: if loss.in_conversion {
                UNCONVERTED
            } else {
                CONSUMED
            },
        };
        let sink = self.0.exit.sink.as_ref();
        let trace = meta.ticket().and_then(|ticket| ticket.trace());
        let detail =
            (loss.error.is_some() || trace.is_some() || meta.replayed().is_some()).then(|| {
                Arc::new(Detail {
                    error: loss
                        .error
                        .map(|error| (clean_error_text(error), error.type_name())),
                    whole_error: loss
                        .error
                        .filter(|_| sink.is_some_and(|sink| sink.wants_whole_errors()))
                        .and_then(|error| catch(|| error.to_string()).ok()),
                    attempts: loss.attempts,
                    trace_id: trace.map(|trace| trace.id(self)),
                    replay: meta.replayed().map(|replayed| replayed.info),
                })
            });
        DeadLetter {
            id: DeadLetter::next_id(),
            recipient: loss.recipient.clone(),
            sender: meta.sender_path().cloned(),
            reason: loss.reason,
            message_type,
            payload: value.map_or_else(degraded, Payload::Captured),
            in_doubt: asked || loss.in_doubt || loss.error.is_some_and(ActorError::is_cancellation),
            detail,
        }
    }
}
