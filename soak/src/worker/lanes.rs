//! The places that jobs are sent to: one for each kind of mailbox, supervision and routing.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use parking_lot::Mutex;
use quillon::{AnyRef, prelude::*};

use super::{
    actors::{Account, Foreman, Gate, Hand},
    ledger::Ledger,
};
use crate::job::{Mail, job_of};

const MOMENT: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    /// Keeps no copy of a job that fails, and so makes degraded letters.
    Consuming,
    Rejecting,
    Dropping,
    /// Sheds without a letter.
    Silent,
    Priority,
    Retrying,
    Blocking,
    Gate,
    Pool,
    BoundedPool,
    Foreman,
    Entities,
    Accounts,
}

const LANES: [(&str, Kind); 14] = [
    ("plain", Kind::Plain),
    ("consuming", Kind::Consuming),
    ("rejecting", Kind::Rejecting),
    ("dropping", Kind::Dropping),
    ("silent", Kind::Silent),
    ("priority", Kind::Priority),
    ("retrying", Kind::Retrying),
    ("blocking", Kind::Blocking),
    ("gate", Kind::Gate),
    ("pool", Kind::Pool),
    ("bounded-pool", Kind::BoundedPool),
    ("foreman", Kind::Foreman),
    ("entities", Kind::Entities),
    ("accounts", Kind::Accounts),
];

pub(super) struct Lane {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    target: Mutex<Target>,
}

enum Target {
    Actor(ActorRef<Mail>),
    Entities(Entities<Mail>),
}

impl Lane {
    pub(super) fn spawn_all(system: &ActorSystem, ledger: &Ledger) -> Result<Vec<Self>> {
        let lane = |&(name, kind)| {
            let target = Mutex::new(spawn(name, kind, system, ledger)?);
            Ok(Self { name, kind, target })
        };
        LANES.iter().map(lane).collect()
    }

    pub(super) fn respawn(&self, system: &ActorSystem, ledger: &Ledger) -> Result<()> {
        *self.target.lock() = spawn(self.name, self.kind, system, ledger)?;
        Ok(())
    }

    /// The actor that ends the lane by stopping.
    pub(super) fn top(&self) -> AnyRef {
        match &*self.target.lock() {
            Target::Actor(actor) => actor.erase(),
            Target::Entities(entities) => entities.parent().clone(),
        }
    }

    pub(super) fn recipient(&self, rng: &mut Rng) -> Recipient<Mail> {
        // Some ids never come again, so whatever is kept for each would show as growth.
        let once = self.kind == Kind::Entities && rng.bool();
        match &*self.target.lock() {
            Target::Actor(actor) => actor.recipient(),
            Target::Entities(entities) if once => entities.get(rng.u64(..).to_string()),
            Target::Entities(entities) => entities.get(rng.u8(..16).to_string()),
        }
    }
}

fn spawn(name: &str, kind: Kind, system: &ActorSystem, ledger: &Ledger) -> Result<Target> {
    let (ledger, hand) = (ledger.clone(), Hand::new(ledger));
    let hand = move || hand.clone();
    let restarts = || Supervision::restart().max_restarts(1_000, Duration::from_secs(1));
    let kept = || SpawnOptions::new().keep_failed().supervision(restarts());
    let bounded = |overflow| Mailbox::bounded(16).overflow(overflow);
    let id = |mail: &Mail| job_of(Some(mail), None).unwrap_or(0);
    let options = match kind {
        Kind::Consuming => SpawnOptions::new().supervision(Supervision::resume()),
        Kind::Rejecting => kept()
            .mailbox(bounded(Overflow::Reject))
            .supervision(restarts().backoff(Backoff::fixed(5 * MOMENT))),
        Kind::Dropping => kept().mailbox(bounded(Overflow::DropNew).dead_letter_drops(true)),
        Kind::Silent => kept().mailbox(bounded(Overflow::DropHead)),
        Kind::Priority => kept().mailbox(
            Mailbox::priority(move |mail| (id(mail) % 5) as u8)
                .capacity(16)
                .overflow(Overflow::DropLowestPriority)
                .dead_letter_drops(true),
        ),
        Kind::Retrying => kept().retry(Retry::fixed(3, MOMENT)),
        Kind::Blocking => kept().blocking(),
        Kind::Gate => kept().stash_capacity(32),
        Kind::Entities | Kind::Accounts => kept().passivate_after(50 * MOMENT),
        Kind::BoundedPool => kept().mailbox(Mailbox::bounded(4)),
        Kind::Pool => kept().supervision(restarts().all_for_one()),
        Kind::Plain | Kind::Foreman => kept(),
    };
    let actor = match kind {
        Kind::Entities => {
            return Ok(Target::Entities(system.entities_with(
                name,
                options,
                move |_| hand(),
            )?));
        }
        Kind::Accounts => {
            let account = move |id: &str| {
                Persistent::new(
                    id,
                    Account {
                        id: id.into(),
                        ledger: ledger.clone(),
                    },
                )
            };
            return Ok(Target::Entities(
                system.entities_with(name, options, account)?,
            ));
        }
        Kind::Pool => {
            let pool = Router::pool_with(Routing::consistent_hash(id), options, hand);
            system.spawn_router(name, pool.size(3))
        }
        Kind::BoundedPool => {
            let pool = Router::pool_with(Routing::smallest_mailbox(), options, hand);
            let own = SpawnOptions::new().mailbox(Mailbox::bounded(32));
            system.spawn_router(name, pool.size(3).options(own))
        }
        Kind::Gate => system.spawn_with(name, options, move || Gate {
            hand: hand(),
            open: true,
        }),
        Kind::Foreman => system.spawn_with(name, options, move || Foreman(ledger.clone())),
        _ => system.spawn_with(name, options, hand),
    };
    Ok(Target::Actor(actor?))
}
