//! Refs to actors on a peer. Each is watched from the start, and its stand-in ends with it.

use std::sync::Arc;

use hashbrown::HashMap;
use quillon_core::remote::{self, Congestion, Locator, Mail, Relay};
use quillon_core::{AnyRef, DurableType};
use tokio::task::AbortHandle;

use super::wire::{Actor, Item};
use super::{Destination, Link};
use crate::node::Node;

type Key = (String, Option<u64>);

fn key(actor: Actor<'_>) -> Key {
    (actor.path.into(), actor.serial)
}

#[derive(Default)]
pub(super) struct Ties {
    /// For the peer's actors; more than one only if lookups disagree on the message type.
    stand_ins: HashMap<Key, Vec<StandIn>>,
    /// The peer's watches on this node's actors.
    watches: HashMap<Key, AbortHandle>,
}

struct StandIn {
    actor: AnyRef,
    is_entity: bool,
}

struct Remote {
    node: Arc<Node>,
    link: Arc<Link>,
    locator: Locator,
    kind: DurableType,
    /// For an entity, whose mail follows it from instance to instance.
    follower: Option<AnyRef>,
}

impl Remote {
    fn actor(&self) -> Actor<'_> {
        actor_of(&self.locator)
    }
}

fn actor_of(locator: &Locator) -> Actor<'_> {
    Actor {
        path: locator.path.local(),
        serial: locator.instance.map(|(_, serial)| serial),
    }
}

impl Relay for Remote {
    fn send(&self, mail: Mail) {
        match &self.follower {
            Some(follower) => mail.post(follower),
            None => {
                let to = Destination::Actor(self.locator.path.clone(), self.actor().serial);
                self.link.send(&self.node, &self.kind, to, mail);
            }
        }
    }

    fn congestion(&self) -> Option<Congestion> {
        match &self.follower {
            Some(follower) => remote::congestion_at(follower),
            None => self.link.congestion(|| self.locator.path.clone()),
        }
    }

    fn stop(&self, now: bool) {
        let actor = self.actor();
        self.link.signal(&Item::Stop { actor, now });
    }

    fn locator(&self) -> Option<Locator> {
        Some(self.locator.clone())
    }
}

/// The one stand-in for that actor, or none if no member has the name in its path.
pub(crate) fn import(node: &Arc<Node>, locator: Locator, kind: &DurableType) -> Option<AnyRef> {
    let by_name = || {
        let (name, roster) = (locator.path.node()?, node.roster());
        let members = roster.members.iter().filter(|it| it.name == name);
        // A newcomer's first message can be here before the roster has it.
        let mut heard = node.transport.links();
        heard.retain(|link| link.name.get().is_some_and(|it| it == name) && link.is_present());
        members
            .map(|it| it.id)
            .chain(heard.iter().map(|it| it.peer))
            .max()
    };
    let link = node
        .transport
        .link(locator.instance.map(|(id, _)| id).or_else(by_name)?);
    let (actor, follower) = (actor_of(&locator), locator.follow(&node.system));

    let mut ties = link.ties.lock();
    let known = ties.stand_ins.entry(key(actor)).or_default();
    if let Some(known) = known
        .iter()
        .find(|it| it.actor.message_type_id() == kind.id())
    {
        return Some(known.actor.clone());
    }
    let is_entity = follower.is_some();
    let remote = Remote {
        node: node.clone(),
        link: link.clone(),
        locator: locator.clone(),
        kind: *kind,
        follower,
    };
    let stand_in = kind.stand_in(&node.system, &locator.path, Arc::new(remote));
    known.push(StandIn {
        actor: stand_in.clone(),
        is_entity,
    });
    drop(ties);
    if !link.signal(&Item::Watch(actor)) {
        link.end_stand_ins();
    }
    Some(stand_in)
}

fn end(stand_ins: impl IntoIterator<Item = Vec<StandIn>>, failed: bool) {
    for stand_in in stand_ins.into_iter().flatten() {
        remote::end(&stand_in.actor, failed, stand_in.is_entity);
    }
}

impl Link {
    pub(super) fn end_stand_in(&self, actor: Actor<'_>, failed: bool) {
        let stand_ins = self.ties.lock().stand_ins.remove(&key(actor));
        end(stand_ins, failed);
    }

    pub(super) fn end_stand_ins(&self) {
        let stand_ins = std::mem::take(&mut self.ties.lock().stand_ins);
        end(stand_ins.into_values(), false);
    }

    pub(super) fn watch_again(&self) {
        let keys = Vec::from_iter(self.ties.lock().stand_ins.keys().cloned());
        for (path, serial) in keys {
            self.signal(&Item::Watch(Actor {
                path: &path,
                serial,
            }));
        }
    }

    /// The notice takes the same link as the actor's messages did, and so comes after them.
    pub(super) fn report_death_of(self: &Arc<Self>, node: &Node, actor: Actor<'_>) {
        let Some(watched) = Locator::here(&node.system, actor.path, actor.serial) else {
            self.signal(&Item::Died {
                actor,
                failed: false,
            });
            return;
        };
        let (link, entry) = (self.clone(), key(actor));
        let report = async move {
            watched.terminated().await;
            link.ties.lock().watches.remove(&entry);
            let (path, serial, failed) = (&*entry.0, entry.1, Locator::has_failed(&watched));
            let actor = Actor { path, serial };
            link.signal(&Item::Died { actor, failed });
        };
        let start = || node.system.runtime().spawn(report).abort_handle();
        self.ties
            .lock()
            .watches
            .entry(key(actor))
            .or_insert_with(start);
    }

    pub(super) fn end_watches(&self) {
        let watches = std::mem::take(&mut self.ties.lock().watches);
        watches.values().for_each(AbortHandle::abort);
    }
}
