//! Taking in a frame. A message is acknowledged once it is in a mailbox, or a dead letter here.

use std::sync::Arc;

use quillon_core::remote::{self, Arrival, Locator, Mail, Written};
use quillon_core::{ActorPath, AnyRef, DurableType, Encoded, Reason, ReplayInfo};

use super::Link;
use super::wire::{self, Actor, Header, Item, Message, Refusal, Target};
use crate::node::Node;
use crate::sharding::Entrance;

/// Why an item was not taken.
enum Balk {
    Refused(Refusal),
    /// It is left unacknowledged, with all that follow, to be sent again.
    Later,
}

/// What a frame's last message needed. The next one usually needs the same.
#[derive(Default)]
struct Last<'a> {
    actor: Option<(Actor<'a>, AnyRef)>,
    reading: Reading<'a>,
}

#[derive(Default)]
struct Reading<'a> {
    kind: Option<DurableType>,
    sender: Option<(&'a str, Option<ActorPath>)>,
    buffer: Vec<u8>,
}

/// False if the frame is not of this protocol and version.
pub(super) fn receive(node: &Arc<Node>, frame: &[u8]) -> bool {
    let header = frame.strip_prefix(&wire::VERSION);
    let Some(Ok((header, mut rest))) = header.map(postcard::take_from_bytes::<Header>) else {
        return false;
    };
    let link = node.transport.link(header.from);
    link.name.get_or_init(|| header.name.into());
    link.acknowledge(node, &header);
    if header.is_last {
        link.mark_left();
    }
    let seen = link.inbox.lock().admit(header.floor, header.first);
    let Some(seen) = seen.filter(|_| !rest.is_empty()) else {
        return true;
    };
    let (mut count, mut refused, mut is_whole) = (0, Vec::new(), true);
    let mut last = Last::default();
    for place in 0.. {
        let Ok((item, after)) = postcard::take_from_bytes::<Item>(rest) else {
            is_whole = rest.is_empty();
            break;
        };
        rest = after;
        if place < seen {
            continue;
        }
        match take(node, &link, item, &mut last) {
            Ok(()) => {}
            Err(Balk::Refused(why)) => refused.push((header.first + place, why)),
            Err(Balk::Later) => break,
        }
        count += 1;
    }
    link.inbox.lock().record(count, frame.len(), refused);
    is_whole
}

fn take<'a>(
    node: &Arc<Node>,
    link: &Arc<Link>,
    item: Item<'a>,
    last: &mut Last<'a>,
) -> Result<(), Balk> {
    let system = &node.system;
    match item {
        Item::Message(message) => return deliver(node, link, &message, last),
        Item::Answer { ask, outcome } => match (link.take_asker(ask), outcome) {
            (Some(asker), Ok(body)) => {
                let answerers = asker.answer(system, body.codec, body.bytes);
                link.connect(node, answerers, body.codec, body.first_ask);
            }
            (Some(asker), Err(failure)) => asker.fail(failure.into()),
            (None, Ok(_)) => remote::count_late_reply(system),
            (None, Err(_)) => {}
        },
        Item::Watch(actor) => link.report_death_of(node, actor),
        Item::Died { actor, failed } => link.end_stand_in(actor, failed),
        Item::Mailbox { path, crowd } => link.note_crowd(path, crowd),
        Item::Stop { actor, now } => match Locator::here(system, actor.path, actor.serial) {
            Some(actor) if now => actor.stop_now(),
            Some(actor) => actor.stop(),
            None => {}
        },
    }
    Ok(())
}

fn find<'a, 'b>(
    node: &Node,
    actor: Actor<'a>,
    last: &'b mut Option<(Actor<'a>, AnyRef)>,
) -> Option<&'b AnyRef> {
    if last
        .as_ref()
        .is_none_or(|(known, found)| *known != actor || found.is_terminated())
    {
        *last = Locator::here(&node.system, actor.path, actor.serial).map(|found| (actor, found));
    }
    last.as_ref().map(|(_, found)| found)
}

fn deliver<'a>(
    node: &Node,
    link: &Arc<Link>,
    message: &Message<'a>,
    last: &mut Last<'a>,
) -> Result<(), Balk> {
    let system = &node.system;
    match message.to {
        Target::Entity { family, id, epoch } => {
            let family = node.family(family).ok_or(Balk::Refused(Refusal::Moved))?;
            match family.entrance(id, epoch) {
                Entrance::Open(pass) => {
                    family
                        .region
                        .deliver(id, &pass, open(node, link, message, &mut last.reading)?);
                    if message.has_waited
                        && let Some(entity) = family.region.start(id, &pass)
                    {
                        link.report_crowd_at(node, &entity);
                    }
                }
                Entrance::NotYet => return Err(Balk::Later),
                Entrance::Closed => return Err(Balk::Refused(Refusal::Moved)),
            }
        }
        Target::Actor(actor @ Actor { path, serial }) => match find(node, actor, &mut last.actor) {
            Some(actor) => {
                open(node, link, message, &mut last.reading)?.post(actor);
                if message.has_waited {
                    link.report_crowd_at(node, actor);
                }
            }
            None => {
                let path = format!("quillon://{}@{}{path}", system.name(), node.name);
                let path = path
                    .parse()
                    .map_err(|_| Balk::Refused(Refusal::Undecodable))?;
                let reason = serial.map_or(Reason::NoSuchActor, |_| Reason::Stopped);
                open(node, link, message, &mut last.reading)?.lose(system, &path, reason);
            }
        },
    }
    Ok(())
}

/// Decodes a message that is going to be taken.
fn open<'a>(
    node: &Node,
    link: &Arc<Link>,
    message: &Message<'a>,
    last: &mut Reading<'a>,
) -> Result<Mail, Balk> {
    if last.kind.is_none_or(|kind| kind.name() != message.kind) {
        last.kind = node.registry.by_name(message.kind).copied();
    }
    let kind = last
        .kind
        .as_ref()
        .ok_or(Balk::Refused(Refusal::Unregistered))?;
    message.body.bytes.clone_into(&mut last.buffer);
    let encoded = Encoded {
        codec: message.body.codec,
        name: kind.name().into(),
        version: message.version,
        bytes: std::mem::take(&mut last.buffer),
    };
    let read = Written::read(&node.system, kind, &encoded);
    last.buffer = encoded.bytes;
    let (value, answerers) = read.map_err(|_| Balk::Refused(Refusal::Undecodable))?;
    let sender = message.sender.and_then(|text| {
        last.sender.take_if(|(known, _)| *known != text);
        let read = || (text, sender_at(link, text));
        last.sender.get_or_insert_with(read).1.clone()
    });
    let arrival = Arrival {
        sender,
        replay: message
            .replay
            .map(|(id, count, claim)| ReplayInfo { id, count, claim }),
    };
    let mail = Mail::arrived(value, kind.type_name(), arrival, &answerers);
    if !answerers.is_empty() {
        link.connect(node, answerers, encoded.codec, message.body.first_ask);
    }
    Ok(mail.waited(message.has_waited))
}

/// A sender's path, as it reads from this node.
fn sender_at(link: &Link, path: &str) -> Option<ActorPath> {
    let path: ActorPath = path.parse().ok()?;
    Some(match (path.node(), link.name.get()) {
        (None, Some(peer)) => path.on_node(peer),
        _ => path,
    })
}
