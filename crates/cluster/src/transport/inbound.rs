//! Taking in a frame. A message is acknowledged once it is in a mailbox, or a dead letter here.

use quillon_core::spi::{self, Headers, Locator, Mail, Written};
use quillon_core::{ActorPath, AnyRef, DurableType, Encoded, Reason, ReplayInfo};

use super::outbound::route_answers;
use super::peers::{Peer, Transport};
use super::upcalls::Listener;
use super::upcalls::NotTaken::{self, Later, Refused};
use super::wire::{self, Actor, Header, Item, Message, Refusal, Target};

/// What was looked up for the frame's previous message, since the next usually needs the same.
#[derive(Default)]
struct Cache<'a> {
    recipient: Option<(Actor<'a>, AnyRef)>,
    decoder: Decoder<'a>,
}

#[derive(Default)]
struct Decoder<'a> {
    kind: Option<DurableType>,
    sender: Option<(&'a str, Option<ActorPath>)>,
    buffer: Vec<u8>,
}

/// False if the frame is not of this protocol and version.
pub(super) fn receive(transport: &Transport, listener: &dyn Listener, frame: &[u8]) -> bool {
    let header = frame.strip_prefix(&wire::VERSION);
    let Some(Ok((header, mut rest))) = header.map(postcard::take_from_bytes::<Header>) else {
        return false;
    };
    let peer = transport.peer(header.from);
    peer.name.get_or_init(|| header.name.into());
    peer.link.read_header(&header);
    let seen = peer.link.inbox.lock().admit(header.floor, header.first);
    let Some(seen) = seen.filter(|_| !rest.is_empty()) else {
        return true;
    };
    let (mut count, mut refused, mut is_whole) = (0, Vec::new(), true);
    let mut cache = Cache::default();
    for index in 0.. {
        let Ok((item, after)) = postcard::take_from_bytes::<Item>(rest) else {
            is_whole = rest.is_empty();
            break;
        };
        rest = after;
        if index < seen {
            continue;
        }
        match take(&peer, listener, item, &mut cache) {
            Ok(()) => {}
            Err(Refused(why)) => refused.push((header.first + index, why)),
            Err(Later) => break,
        }
        count += 1;
    }
    peer.link.inbox.lock().record(count, frame.len(), refused);
    is_whole
}

fn take<'a>(
    peer: &Peer,
    listener: &dyn Listener,
    item: Item<'a>,
    cache: &mut Cache<'a>,
) -> Result<(), NotTaken> {
    let (link, system) = (&peer.link, &peer.link.local.system);
    match item {
        Item::Message(message) => return deliver(peer, listener, &message, cache),
        Item::Answer { ask, outcome } => match (link.asks.remove(ask), outcome) {
            (Some(asker), Ok(body)) => {
                route_answers(link, asker.answer(system, body.codec, body.bytes), &body);
            }
            (Some(asker), Err(failure)) => asker.fail(failure.into()),
            (None, Ok(_)) => spi::count_late_reply(system),
            (None, Err(_)) => {}
        },
        Item::Watch(actor) => peer.refs.on_watch(actor),
        Item::Died { actor, failed } => peer.refs.on_died(actor, failed),
        Item::Mailbox { path, fullness } => peer.backpressure.on_report(path, fullness),
        Item::Stop { actor, now } => match Locator::here(system, actor.path, actor.serial) {
            Some(actor) if now => actor.stop_now(),
            Some(actor) => actor.stop(),
            None => {}
        },
    }
    Ok(())
}

fn deliver<'a>(
    peer: &Peer,
    listener: &dyn Listener,
    message: &Message<'a>,
    Cache { recipient, decoder }: &mut Cache<'a>,
) -> Result<(), NotTaken> {
    let (system, node) = (&peer.link.local.system, &peer.link.local.name);
    match message.to {
        Target::Entity { family, id, epoch } => {
            let host = listener.host_of(family).ok_or(Refused(Refusal::Moved))?;
            let (region, pass) = (host.region(), host.accept(id, epoch)?);
            region.deliver(id, &pass, decoder.decode(peer, message)?);
            if message.has_waited
                && let Some(entity) = region.start(id, &pass)
            {
                peer.backpressure.report_while_full(&entity);
            }
        }
        Target::Actor(actor @ Actor { path, serial }) => {
            recipient.take_if(|(known, found)| *known != actor || found.is_terminated());
            if recipient.is_none() {
                *recipient = Locator::here(system, path, serial).map(|found| (actor, found));
            }
            if let Some((_, actor)) = recipient {
                decoder.decode(peer, message)?.deliver(actor);
                if message.has_waited {
                    peer.backpressure.report_while_full(actor);
                }
            } else {
                let path = format!("quillon://{}@{node}{path}", system.name());
                let path = path.parse().map_err(|_| Refused(Refusal::Undecodable))?;
                let reason = serial.map_or(Reason::NoSuchActor, |_| Reason::Stopped);
                decoder.decode(peer, message)?.lose(system, &path, reason);
            }
        }
    }
    Ok(())
}

impl<'a> Decoder<'a> {
    /// Only for a message that is going to be taken, since this routes its answers to the peer.
    fn decode(&mut self, peer: &Peer, message: &Message<'a>) -> Result<Mail, NotTaken> {
        let local = &peer.link.local;
        if self.kind.is_none_or(|kind| kind.name() != message.kind) {
            self.kind = local.registry.by_name(message.kind).copied();
        }
        let kind = self.kind.as_ref().ok_or(Refused(Refusal::Unregistered))?;
        message.body.bytes.clone_into(&mut self.buffer);
        let encoded = Encoded {
            codec: message.body.codec,
            name: kind.name().into(),
            version: message.version,
            bytes: std::mem::take(&mut self.buffer),
        };
        let read = Written::read(&local.system, kind, &encoded);
        self.buffer = encoded.bytes;
        let (value, answerers) = read.map_err(|_| Refused(Refusal::Undecodable))?;
        let sender = message.sender.and_then(|text| {
            self.sender.take_if(|(known, _)| *known != text);
            let read = || (text, sender_at(peer, text));
            self.sender.get_or_insert_with(read).1.clone()
        });
        let replay = message.replay;
        let replay = replay.map(|(id, count, claim)| ReplayInfo { id, count, claim });
        let headers = Headers {
            sender,
            replay,
            ..Headers::default()
        };
        let mail = Mail::new(value, kind.type_name(), headers).answered_by(&answerers);
        route_answers(&peer.link, answerers, &message.body);
        Ok(mail.waited(message.has_waited))
    }
}

/// A sender's path, as it reads from this node.
fn sender_at(peer: &Peer, path: &str) -> Option<ActorPath> {
    let path: ActorPath = path.parse().ok()?;
    Some(match (path.node(), peer.name.get()) {
        (None, Some(peer)) => path.on_node(peer),
        _ => path,
    })
}
