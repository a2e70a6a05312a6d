//! Actors as subscribers of the event stream.

use std::any::TypeId;
use std::sync::Arc;

use quillon_event_stream::{EventStream, Listener};

use crate::dead_letter::Echo;
use crate::envelope::{Envelope, Meta, Ticket};
use crate::{ActorSystem, DeadLetter, Recipient};

impl ActorSystem {
    /// Publishes events, and subscribes to them as a `Stream`. The system itself publishes
    /// [`DeadLetter`], [`ActorFailed`](crate::ActorFailed) and [`Terminated`](crate::Terminated).
    pub fn event_stream(&self) -> &EventStream {
        &self.0.events
    }

    /// Has every event of type `E` told to `subscriber`, until its actor stops. An actor that
    /// subscribes itself should use [`Context::subscribe`](crate::Context::subscribe).
    pub fn subscribe<E: Clone + Send + 'static>(&self, subscriber: impl Into<Recipient<E>>) {
        self.subscribe_where(subscriber, |_| true);
    }

    /// Like [`subscribe`](Self::subscribe), for the events that `wanted` accepts.
    pub fn subscribe_where<E: Clone + Send + 'static>(
        &self,
        subscriber: impl Into<Recipient<E>>,
        wanted: impl Fn(&E) -> bool + Send + Sync + 'static,
    ) {
        let subscriber = subscriber.into();
        let actor = crate::AnyRef::from(&subscriber);
        let listener = self.listen(subscriber, move |event: &E| {
            wanted(event).then(|| event.clone())
        });
        actor.node().tie(|ties| ties.subscriptions.push(listener));
    }

    pub(crate) fn listen<E: 'static, M: Send + 'static>(
        &self,
        subscriber: Recipient<M>,
        convert: impl Fn(&E) -> Option<M> + Send + Sync + 'static,
    ) -> Listener {
        let is_echo = TypeId::of::<E>() == TypeId::of::<DeadLetter>();
        let ticket = is_echo.then(|| Arc::new(Echo) as Arc<dyn Ticket>);
        self.0.events.listen(move |event: &E| {
            if let Some(message) = convert(event) {
                subscriber.0.post(Envelope {
                    message,
                    meta: ticket
                        .clone()
                        .map_or_else(|| Meta::here(None), Meta::Ticket),
                });
            }
        })
    }
}
