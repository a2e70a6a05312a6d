//! The running router.

use std::sync::Arc;

use quillon_mailbox::Refusal;

use super::routing::{Routee, Routing, Targets};
use crate::actor::SpawnError;
use crate::api::{Actor, Context};
use crate::error::ActorResult;
use crate::message::{Loss, Reason};
use crate::refs::{ActorRef, AnyRef, deliver_when_there_is_room};
use crate::tree::{AnyCell, Cell, Children, Envelope, WhenFull};
use crate::unwind::catch;

type SpawnRoutee<M> =
    Arc<dyn Fn(Arc<Children>, &str) -> Result<ActorRef<M>, SpawnError> + Send + Sync>;

pub(super) enum Source<M> {
    Pool(SpawnRoutee<M>),
    Refs(Vec<ActorRef<M>>),
    Paths(Vec<String>),
}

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
                        ctx.spawn_into()?,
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
                let others = found.iter().filter(|actor| **actor != ctx.myself());
                self.routees
                    .extend(others.filter_map(AnyRef::downcast).map(Routee::new));
            }
            // Patterns may overlap.
            self.routees
                .sort_by_key(|routee| routee.actor.0.base.serial);
            self.routees.dedup_by(|a, b| a.actor == b.actor);
        }
        let envelope = ctx.0.pass_on(message);
        // All are made first, so that a cancellation accounts for each.
        let waiting = self.route(envelope, &ctx.0.cell).into_iter();
        for delivery in Vec::from_iter(
            waiting.map(|(cell, envelope)| deliver_when_there_is_room(cell, envelope)),
        ) {
            delivery.await;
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
    fn route(
        &mut self,
        mut envelope: Envelope<M>,
        myself: &Cell<M>,
    ) -> Vec<(Arc<Cell<M>>, Envelope<M>)> {
        let when_full = myself
            .capacity()
            .map_or(WhenFull::Overflow, |_| WhenFull::Refuse);
        let error = loop {
            if self.routees.is_empty() {
                myself.lose(envelope, Reason::NoRoutee);
                return Vec::new();
            }
            match self
                .routing
                .choose(&envelope.message, &self.routees, &mut self.turn)
            {
                Ok(Targets::One(index)) => {
                    let routee = &self.routees[index].actor.0;
                    match routee.send(envelope, when_full) {
                        Ok(()) => return Vec::new(),
                        Err((Refusal::Full, back)) => return vec![(routee.clone(), back)],
                        Err((Refusal::Closed, back)) => envelope = back,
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
                    // One that has stopped meanwhile finds that out when it waits.
                    let copies = self.routees.iter().zip(envelope.fan_out(clones));
                    return Vec::from_iter(copies.filter_map(|(Routee { actor, .. }, copy)| {
                        Some((actor.0.clone(), actor.0.send(copy, when_full).err()?.1))
                    }));
                }
                Err(error) => break error,
            }
        };
        let loss = Loss::new(myself.base.path(), Reason::HandlerFailed).error(&error);
        myself.base.system().lose(envelope, loss);
        Vec::new()
    }
}
