//! Actors as subscribers of the event stream.

use std::any::TypeId;

use quillon_event_stream::Listener;

use super::state::State;
use crate::message::{DeadLetter, Echo};
use crate::refs::Recipient;
use crate::tree::{Envelope, Meta};

/// Has each event that `convert` accepts told to `subscriber`.
pub(crate) fn listen<E: 'static, M: Send + 'static>(
    events: &quillon_event_stream::EventStream,
    subscriber: Recipient<M>,
    convert: impl Fn(&E) -> Option<M> + Send + Sync + 'static,
) -> Listener {
    events.listen(move |event: &E| match convert(event) {
        Some(message) if TypeId::of::<E>() == TypeId::of::<DeadLetter>() => {
            let mut meta = Meta::default();
            meta.attached.boxed().headers.echo = Some(Echo::Notice);
            subscriber.deliver(Envelope { message, meta });
        }
        Some(message) => subscriber.tell(message),
        None => {}
    })
}

impl<M: Send + 'static> State<M> {
    pub(crate) fn subscribe<E: 'static>(
        &mut self,
        convert: impl Fn(&E) -> Option<M> + Send + Sync + 'static,
    ) {
        let listener = listen(
            &self.system().exit.events,
            Recipient(self.cell.clone()),
            convert,
        );
        self.extras()
            .subscriptions
            .insert(TypeId::of::<E>(), listener);
    }

    pub(crate) fn unsubscribe<E: 'static>(&mut self) {
        self.extras().subscriptions.remove(&TypeId::of::<E>());
    }
}
