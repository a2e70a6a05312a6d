//! The workload's actors, and its projection.

use std::time::Duration;

use quillon::prelude::*;

use super::ledger::Ledger;
use crate::{
    fact::{Fact, violation},
    job::{Act, Done, Job, Mail, ON_PURPOSE, Tally},
};

pub(super) const TAG: &str = "accounts";
const MOMENT: Duration = Duration::from_millis(1);

fn misbehave(job: &Job) -> ActorResult {
    match job.act {
        Act::Panic if fastrand::bool() => panic!("{ON_PURPOSE}{}", job.id),
        Act::Flake if fastrand::bool() => Err(format!("{ON_PURPOSE}{}", job.id).into()),
        Act::Poison => Err(format!("{ON_PURPOSE}{}", job.id).into()),
        _ => Ok(()),
    }
}

/// Nothing may wait or fail after this, or the job would end twice.
fn finish<A: Actor>(ledger: &Ledger, job: Job, ctx: &Context<A>) {
    ledger.handled(job.id, ctx.replay());
    if let Some(reply) = job.reply {
        reply.send(job.id);
    }
}

/// Does what each job says.
#[derive(Clone)]
pub(super) struct Hand {
    ledger: Ledger,
    latest: u64,
}

impl Hand {
    pub(super) fn new(ledger: &Ledger) -> Self {
        Self {
            ledger: ledger.clone(),
            latest: 0,
        }
    }

    async fn work<A: Actor<Message = Mail>>(
        &mut self,
        mail: Mail,
        ctx: &mut Context<A>,
    ) -> ActorResult {
        let Mail::Job(job) = mail else {
            violation(format_args!("a cancelled timer fired at {}", ctx.path()));
        };
        if job.ordered {
            if job.id < self.latest {
                violation(format_args!(
                    "job {} overtook {} at {}",
                    self.latest,
                    job.id,
                    ctx.path()
                ));
            }
            self.latest = job.id;
        }
        misbehave(&job)?;
        match job.act {
            Act::Unhandled => {
                ctx.unhandled(Mail::Job(job));
                return Ok(());
            }
            Act::Yield => tokio::task::yield_now().await,
            Act::Sleep => {
                ctx.timers().once("cancelled", MOMENT, Mail::Cancelled);
                tokio::time::sleep(2 * MOMENT).await;
                ctx.timers().cancel("cancelled");
            }
            Act::Passivate if ctx.path().local().contains("/entity-") => ctx.passivate(),
            _ => {}
        }
        finish(&self.ledger, job, ctx);
        Ok(())
    }
}

impl Actor for Hand {
    type Message = Mail;

    async fn handle(&mut self, mail: Mail, ctx: &mut Context<Self>) -> ActorResult {
        self.work(mail, ctx).await
    }
}

/// Opens and closes on a timer, and stashes jobs while it is closed.
pub(super) struct Gate {
    pub(super) hand: Hand,
    pub(super) open: bool,
}

impl Actor for Gate {
    type Message = Mail;

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        ctx.timers()
            .fixed_delay("swing", 40 * MOMENT, || Mail::Tick);
        Ok(())
    }

    async fn handle(&mut self, mail: Mail, ctx: &mut Context<Self>) -> ActorResult {
        match mail {
            Mail::Tick => {
                let next = !self.open;
                ctx.transition(&mut self.open, next);
            }
            Mail::Job(_) if !self.open => ctx.stash(mail),
            _ => self.hand.work(mail, ctx).await?,
        }
        Ok(())
    }
}

/// Forwards each job to a new child, which it watches and stops.
pub(super) struct Foreman(pub(super) Ledger);

impl Actor for Foreman {
    type Message = Mail;

    async fn handle(&mut self, mail: Mail, ctx: &mut Context<Self>) -> ActorResult {
        if let Mail::Left(watch) = mail {
            self.0.noticed(watch);
            return Ok(());
        }
        let options = SpawnOptions::new().keep_failed();
        let hand = Hand::new(&self.0);
        let child = ctx.spawn_anonymous_with(options, move || hand.clone())?;
        ctx.forward(&child, mail);
        match fastrand::u8(..10) {
            0 => child.stop_now(),
            _ => child.stop(),
        }
        ctx.watch_with(&child, Mail::Left(self.0.watching()));
        Ok(())
    }
}

/// Stores an event for each job.
pub(super) struct Account {
    pub(super) id: String,
    pub(super) ledger: Ledger,
}

impl EventSourced for Account {
    type Command = Mail;
    type Event = Done;
    type State = Tally;

    async fn handle(
        &mut self,
        _: &Tally,
        mail: Mail,
        _: &mut Context<Persistent<Self>>,
    ) -> Result<Effect<Self>, ActorError> {
        let Mail::Job(job) = mail else {
            violation("an account got mail that nobody sent");
        };
        misbehave(&job)?;
        Ok(
            Effect::persist(Done(job.id)).then(|account: &mut Self, tally, ctx| {
                Fact::Acknowledged(account.id.clone(), *tally).print();
                account.ledger.count("events acknowledged");
                if job.act == Act::Passivate {
                    ctx.passivate();
                }
                finish(&account.ledger, job, ctx);
            }),
        )
    }

    fn apply(tally: &mut Tally, event: Done) {
        tally.add(event);
    }

    fn tags(&self, _: &Done) -> Vec<String> {
        vec![TAG.into()]
    }

    fn snapshots(&self) -> Snapshots {
        Snapshots::every(10)
    }
}

/// Tells the driver of each event, unless it fails first.
pub(super) struct Reporter;

impl Projection for Reporter {
    type Event = Done;

    async fn handle(&mut self, recorded: Recorded<Done>) -> ActorResult {
        if fastrand::u8(..100) == 0 {
            panic!("{ON_PURPOSE}{}", recorded.event.0);
        }
        Fact::Projected(recorded.persistence_id, recorded.sequence).print();
        Ok(())
    }
}
