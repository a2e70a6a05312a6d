//! Encoding messages and answers, and putting them on a link.

use std::cell::Cell;
use std::sync::Arc;

use quillon_core::spi::{Answerer, Mail, Written};
use quillon_core::{ActorPath, AskFailure, DurableError, DurableType};

use super::asks::Asks;
use super::in_flight::{Destination, InFlight, Outcome};
use super::link::Link;
use super::wire::{self, Body, Item, Message};

/// Buffers that a message has grown past this are not kept.
const SCRATCH_BYTES: usize = 64 << 10;

// For a message's value and for its item, so that sending one allocates neither.
thread_local!(static SCRATCH: Cell<(Vec<u8>, Vec<u8>)> = Cell::default());

pub(super) fn send(link: &Link, kind: &DurableType, to: Destination, mail: Mail) {
    let (name, limit) = (kind.name(), link.local.settings.max_message_len());
    let (value, mut bytes) = SCRATCH.try_with(Cell::take).unwrap_or_default();
    let mut written = match Written::message(kind, mail.message(), limit, value) {
        Ok(written) => written,
        Err(error) => {
            let message = InFlight::Message(mail, to, Asks::default());
            return link.settle(message, Outcome::Unsendable(error));
        }
    };
    let asks = link.asks.number(std::mem::take(&mut written.askers));
    let item = Item::Message(Message {
        to: to.target(),
        kind: name,
        version: kind.version(),
        sender: mail.sender().map(ActorPath::as_str),
        replay: mail
            .headers()
            .and_then(|it| it.replay)
            .map(|it| (it.id, it.count, it.claim)),
        has_waited: mail.has_waited(),
        body: body(&written, &asks),
    });
    bytes.clear();
    let bytes = wire::append(&item, bytes);
    let message = InFlight::Message(mail, to, asks);
    if bytes.len() > limit {
        let error = DurableError::TooLarge { name, limit };
        link.settle(message, Outcome::Unsendable(error));
    } else {
        link.push(&bytes, message);
    }
    if bytes.len() <= SCRATCH_BYTES {
        let _ = SCRATCH.try_with(|scratch| scratch.set((written.bytes, bytes)));
    }
}

/// Has the outcome of each `Reply` that came in `body` sent back to the peer.
pub(super) fn route_answers(link: &Arc<Link>, answerers: Vec<Answerer>, body: &Body<'_>) {
    for answerer in answerers {
        let limit = link.local.settings.max_message_len();
        let (link, ask) = (link.clone(), body.first_ask.wrapping_add(answerer.place()));
        answerer.connect(body.codec, limit, move |it| answer(&link, ask, it));
    }
}

fn answer(link: &Link, ask: u64, mut outcome: Result<Written, AskFailure>) {
    let askers = outcome.as_mut().map(|it| std::mem::take(&mut it.askers));
    let asks = link.asks.number(askers.unwrap_or_default());
    let outcome = match &outcome {
        Ok(written) => Ok(body(written, &asks)),
        Err(failure) => Err(failure.clone().into()),
    };
    let bytes = wire::append(&Item::Answer { ask, outcome }, Vec::with_capacity(64));
    link.push(&bytes, InFlight::Answer(asks));
}

fn body<'a>(written: &'a Written, asks: &Asks) -> Body<'a> {
    Body {
        codec: written.codec,
        first_ask: asks.first,
        bytes: &written.bytes,
    }
}
