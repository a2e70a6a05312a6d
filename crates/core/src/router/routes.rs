//! The running router.

use std::sync::Arc;

use quillon_mailbox::{Refusal, Room};

use super::Source;
use super::routing::{Routee, Routing, Targets};
use crate::envelope::Envelope;
use crate::refs::{AnyRef, Parcel};
use crate::unwind::catch;
use crate::{Actor, ActorRef, ActorResult, Context, Reason, SendFailure};

pub(super) struct Routes<M> {
    routing: Routing<M>,
    source: Arc<Source<M>>,
    size: usize,
    routees: Vec<Routee<M>>,
    turn: usize,
}

impl<M: Send + 'static> Actor for Routes<M> {
    type Message = M;

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        match &*self.source {
            Source::Pool(spawn) => {
                for index in 0..self.size {
                    self.routees.push(Routee::new(spawn(
                        ctx.family()?,
                        &format!("routee-{index}"),
                    )?));
                }
            }
            Source::Refs(actors) => self.routees.extend(actors.iter().cloned().map(Routee::new)),
            Source::Paths(_) => {}
        }
        Ok(())
    }

    async fn handle(&mut self, message: M, ctx: &mut Context<Self>) -> ActorResult {
        if let Source::Paths(patterns) = &*self.source {
            self.routees.clear();
            for pattern in patterns {
                let found = ctx.system().select(pattern).resolve();
                let others = found.iter().filter(|actor| *actor != ctx.own_ref());
                self.routees
                    .extend(others.filter_map(AnyRef::downcast).map(Routee::new));
            }
            // Patterns may overlap.
            self.routees
                .sort_by_key(|routee| routee.actor.0.node.serial);
            self.routees.dedup_by(|a, b| a.actor == b.actor);
        }
        let envelope = ctx.pass_on(message);
        for parcel in self.route(envelope, ctx.own_ref()) {
            // Giving up would lose the message, so a router outwaits `ask-timeout`.
            let permit = loop {
                match parcel.actor().erase().reserve().await {
                    Err(SendFailure::TimedOut) => {}
                    outcome => break outcome,
                }
            };
            parcel.deliver(permit);
        }
        Ok(())
    }
}

impl<M: Send + 'static> Routes<M> {
    pub(super) fn new(routing: Routing<M>, source: Arc<Source<M>>, size: usize) -> Self {
        Self {
            routing,
            source,
            size,
            routees: Vec::new(),
            turn: 0,
        }
    }

    /// Returns what has to wait for room.
    fn route(&mut self, mut envelope: Envelope<M>, myself: &ActorRef<M>) -> Vec<Parcel<M>> {
        let refused = |routee: &ActorRef<M>, refusal, envelope| {
            if refusal == Refusal::Full && myself.erase().mailbox_capacity().is_some() {
                return Some(Parcel::new(routee.clone(), envelope));
            }
            routee.0.turn_away(refusal, envelope);
            None
        };
        let error = loop {
            if self.routees.is_empty() {
                myself.0.lose(envelope, Reason::NoRoutee);
                return Vec::new();
            }
            match self
                .routing
                .choose(&envelope.message, &self.routees, &mut self.turn)
            {
                Ok(Targets::One(index)) => {
                    let routee = &self.routees[index];
                    match routee.actor.0.offer(envelope, Room::Free) {
                        Ok(()) => return Vec::new(),
                        Err((Refusal::Closed, back)) if routee.is_gone() => envelope = back,
                        Err((refusal, back)) => {
                            return Vec::from_iter(refused(&routee.actor, refusal, back));
                        }
                    }
                    self.routees.remove(index);
                    self.turn = index;
                }
                Ok(Targets::All(clone)) => {
                    self.routees.retain(|routee| !routee.is_gone());
                    let Some(others) = self.routees.get(1..) else {
                        continue;
                    };
                    let clones = others.iter().map(|_| clone(&envelope.message));
                    let clones = match catch(|| clones.collect()) {
                        Ok(clones) => clones,
                        Err(error) => break error,
                    };
                    let copies = self.routees.iter().zip(envelope.fan_out(clones));
                    return Vec::from_iter(copies.filter_map(|(Routee { actor, .. }, copy)| {
                        let (refusal, copy) = actor.0.offer(copy, Room::Free).err()?;
                        refused(actor, refusal, copy)
                    }));
                }
                Err(error) => break error,
            }
        };
        let loss = myself.0.loss(Reason::HandlerFailed).error(&error);
        myself.0.lose_with(envelope, loss);
        Vec::new()
    }
}
