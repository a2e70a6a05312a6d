//! sent = handled + handed back + dead-lettered + shed, for every id, under random abuse.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use quillon_core::*;
// Both preludes have one.
use proptest::strategy::Strategy;

use crate::support::{Bad, Log, quiet_panic, start_with};

const ACTORS: usize = 3;
const MILLI: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug)]
enum Act {
    Handle,
    Yield,
    Sleep,
    Hang,
    Fail,
    Panic,
    Unhandled,
    Stash,
    StashThenFail,
    Unstash,
    Forward,
    Pipe,
    Stream,
    Passivate,
    Stop,
}

#[derive(Clone)]
struct Job {
    id: usize,
    act: Act,
    reply: Option<Reply<()>>,
}

#[derive(Clone, Copy, Debug)]
enum Via {
    Tell,
    TryTell,
    Send,
    Ask,
    Mapped,
    Select,
    Pool,
    Group,
    Entity,
    Schedule,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Send(usize, Via, Act),
    Stop(usize),
    StopNow(usize),
    StopWithin(usize),
    Respawn(usize),
    Pause,
}

#[derive(Clone, Debug)]
struct Setup {
    capacity: Option<usize>,
    overflow: Overflow,
    prioritized: bool,
    letters_for_drops: bool,
    directive: Directive,
    all_for_one: bool,
    backoff: bool,
    retry: bool,
}

impl Setup {
    fn options(&self) -> SpawnOptions<Job> {
        let mailbox = if self.prioritized {
            Mailbox::priority(|job: &Job| job.id as i64 % 3)
        } else {
            Mailbox::default()
        };
        let mailbox = mailbox
            .capacity(self.capacity.unwrap_or(usize::MAX))
            .overflow(self.overflow);
        let mut supervision = Supervision::always(self.directive).max_restarts(3, 10 * MILLI);
        if self.all_for_one {
            supervision = supervision.all_for_one();
        }
        if self.backoff {
            supervision = supervision.backoff(Backoff::fixed(MILLI));
        }
        let options = SpawnOptions::new()
            .mailbox(mailbox.dead_letter_drops(self.letters_for_drops))
            .supervision(supervision)
            .stash_capacity(3)
            .passivate_after(2 * MILLI)
            .keep_failed();
        if self.retry {
            options.retry(Retry::fixed(2, MILLI))
        } else {
            options
        }
    }
}

/// Ids that were handled, and ids that an actor's own futures have sent.
#[derive(Clone, Default)]
struct Worker {
    handled: Log<usize>,
    produced: Log<usize>,
}

impl Worker {
    fn produce(&self, id: usize) -> Job {
        self.produced.push(id);
        Job {
            id,
            act: Act::Handle,
            reply: None,
        }
    }
}

impl Actor for Worker {
    type Message = Job;

    async fn handle(&mut self, job: Job, ctx: &mut Context<Self>) -> ActorResult {
        let (id, worker) = (job.id, self.clone());
        let tamed = Job {
            act: Act::Handle,
            ..job.clone()
        };
        match job.act {
            Act::Handle => {}
            Act::Yield => tokio::task::yield_now().await,
            Act::Sleep => tokio::time::sleep(MILLI).await,
            Act::Hang => std::future::pending().await,
            Act::Fail => Err(Bad(0))?,
            Act::Panic => quiet_panic("at random"),
            Act::Unstash => ctx.unstash_all(),
            Act::Passivate => ctx.passivate(),
            Act::Stop => ctx.stop(),
            Act::Pipe => drop(ctx.pipe_to_self(async move { worker.produce(1_000 + id * 10) })),
            Act::Stream => drop(ctx.attach_stream(futures::stream::iter(
                (0..5).map(move |n| worker.produce(1_000 + id * 10 + n)),
            ))),
            Act::Unhandled | Act::Stash | Act::StashThenFail | Act::Forward => {
                match (job.act, ctx.system().lookup::<Job>(path(id % ACTORS))) {
                    (Act::Forward, Some(other)) => ctx.forward(&other, tamed),
                    (Act::Stash | Act::StashThenFail, _) => ctx.stash(tamed),
                    _ => ctx.unhandled(tamed),
                }
                return if matches!(job.act, Act::StashThenFail) {
                    Err(Bad(0).into())
                } else {
                    Ok(())
                };
            }
        }
        self.handled.push(id);
        job.reply.into_iter().for_each(|reply| reply.send(()));
        Ok(())
    }
}

fn path(actor: usize) -> String {
    format!("/user/worker-{actor}")
}

async fn run(setups: Vec<Setup>, steps: Vec<Step>, options: SystemOptions) {
    let (system, sink) = start_with(
        options
            .log_dead_letters(0)
            .ask_timeout(Duration::from_secs(3600)),
    );
    let worker = Worker::default();
    let factory = || {
        let worker = worker.clone();
        move || worker.clone()
    };
    let spawn = |n: usize| system.spawn_with(format!("worker-{n}"), setups[n].options(), factory());
    let mut actors: Vec<_> = (0..ACTORS).map(|n| spawn(n).unwrap()).collect();
    let pool =
        Router::pool_with(Routing::smallest_mailbox(), setups[0].options(), factory()).size(2);
    // With a bound of its own, the pool holds a message while it waits for room in a routee.
    let bound = Mailbox::bounded(setups[2].capacity.unwrap_or(usize::MAX));
    let pool = pool.options(SpawnOptions::new().mailbox(bound));
    let group = Router::group(Routing::round_robin(), actors.clone());
    let (pool, group) = (
        system.spawn_router("pool", pool),
        system.spawn_router("group", group),
    );
    let (pool, group, template) = (pool.unwrap(), group.unwrap(), factory());
    let entities = system
        .entities_with("entities", setups[1].options(), move |_| template())
        .unwrap();

    let (mut sent, mut handed_back, mut asks) = (Vec::new(), Vec::new(), Vec::new());
    for (id, step) in steps.into_iter().enumerate() {
        let (n, via, act) = match step {
            Step::Send(n, via, act) => (n, via, act),
            other => {
                match other {
                    Step::Stop(n) => actors[n].stop(),
                    Step::StopNow(n) => actors[n].stop_now(),
                    Step::StopWithin(n) => _ = actors[n].stop_within(MILLI).await,
                    Step::Respawn(n) => spawn(n).into_iter().for_each(|new| actors[n] = new),
                    _ => tokio::time::sleep(MILLI).await,
                }
                continue;
            }
        };
        let (actor, job) = (
            &actors[n],
            Job {
                id,
                act,
                reply: None,
            },
        );
        sent.push(id);
        let mut returned = |outcome: Result<(), SendError<Job>>| {
            handed_back.extend(outcome.err().map(|it| it.into_message().id))
        };
        match via {
            Via::Tell => actor.tell(job),
            Via::TryTell => returned(actor.try_tell(job)),
            Via::Send => match tokio::time::timeout(MILLI, actor.send(job)).await {
                Ok(outcome) => returned(outcome),
                Err(_never_sent) => handed_back.push(id),
            },
            Via::Ask => asks.push((
                id,
                actor.ask(|reply| Job {
                    reply: Some(reply),
                    ..job
                }),
            )),
            Via::Mapped => returned(actor.map(|job| job).try_tell(job)),
            Via::Select => system.select(path(n)).tell(job),
            Via::Pool => pool.tell(job),
            Via::Group => group.tell(job),
            Via::Entity => entities.tell(n.to_string(), job),
            Via::Schedule => drop(system.scheduler().once(n as u32 * MILLI, actor, job)),
        }
    }
    system.terminate().await.unwrap();
    check(&system, &sink, &worker, sent, handed_back, asks).await;
}

async fn check(
    system: &ActorSystem,
    sink: &Arc<crate::support::Sink>,
    worker: &Worker,
    mut sent: Vec<usize>,
    handed_back: Vec<usize>,
    asks: Vec<(usize, Ask<()>)>,
) {
    // A loaded machine can use up the last phase before every task has been dropped.
    while system.stats().terminated < system.stats().created {
        tokio::time::sleep(MILLI).await;
    }
    sent.extend(worker.produced.all());
    let letters = sink.letters.all();
    let lettered = letters
        .iter()
        .map(|letter| letter.with(|job: &Job| job.id).expect("kept"));
    let mut accounted: Vec<_> = worker
        .handled
        .all()
        .into_iter()
        .chain(handed_back)
        .chain(lettered)
        .collect();
    accounted.sort_unstable();
    assert!(
        accounted.is_sorted_by(|a, b| a < b),
        "an id is accounted for twice: {accounted:?}"
    );
    assert!(accounted.iter().all(|id| sent.contains(id)));

    let stats = system.stats();
    let silently_shed = stats.shed_total() - stats.dead_letters[&Reason::Shed];
    let missing: Vec<_> = sent.iter().filter(|id| !accounted.contains(id)).collect();
    assert_eq!(missing.len() as u64, silently_shed, "{missing:?}");
    assert_eq!(stats.dead_letters_total(), letters.len() as u64);
    for (id, ask) in asks {
        let outcome = ask.now_or_never().expect("no ask is left waiting");
        assert_eq!(
            outcome.is_ok(),
            worker.handled.all().contains(&id),
            "{id}: {outcome:?}"
        );
    }
}

fn setups() -> impl Strategy<Value = Vec<Setup>> {
    use {Directive::*, Overflow::*};
    let overflow = prop::sample::select(vec![Reject, DropNew, DropHead, DropLowestPriority]);
    let directive = prop::sample::select(vec![Resume, Restart, Restart, Stop, Escalate]);
    let setup = (
        prop::option::of(1..5_usize),
        overflow,
        directive,
        any::<[bool; 4]>(),
        prop::bool::weighted(0.1),
    )
        .prop_map(
            |(
                capacity,
                overflow,
                directive,
                [prioritized, letters_for_drops, backoff, retry],
                all_for_one,
            )| Setup {
                capacity,
                overflow,
                prioritized,
                letters_for_drops,
                directive,
                all_for_one,
                backoff,
                retry,
            },
        );
    prop::collection::vec(setup, ACTORS)
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use {Act::*, Via::*};
    let via = prop::sample::select(vec![
        Tell,
        Tell,
        TryTell,
        Via::Send,
        Ask,
        Mapped,
        Select,
        Pool,
        Group,
        Entity,
        Schedule,
    ]);
    let common = vec![
        Yield,
        Sleep,
        Fail,
        Panic,
        Unhandled,
        Stash,
        StashThenFail,
        Unstash,
        Forward,
        Pipe,
        Stream,
    ];
    let act = prop_oneof![
        30 => Just(Handle),
        50 => prop::sample::select(common),
        3 => prop::sample::select(vec![Hang, Passivate, Passivate, Act::Stop]),
    ];
    let step = prop_oneof![
        80 => (0..ACTORS, via, act).prop_map(|(n, via, act)| Step::Send(n, via, act)),
        10 => Just(Step::Pause),
        6 => (0..ACTORS).prop_map(Step::Respawn),
        1 => (0..ACTORS).prop_map(Step::Stop),
        1 => (0..ACTORS).prop_map(Step::StopNow),
        1 => (0..ACTORS).prop_map(Step::StopWithin),
    ];
    prop::collection::vec(step, 0..150)
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x5eed),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn every_message_is_accounted_for_in_virtual_time(setups in setups(), steps in steps()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        runtime.block_on(run(setups, steps, SystemOptions::new()));
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_message_is_accounted_for_on_many_threads(setups in setups(), steps in steps()) {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build()?;
        let last_phase = PhaseOptions::new().timeout(100 * MILLI);
        let shutdown = ShutdownOptions::new().phase(phase::ACTOR_SYSTEM_TERMINATE, last_phase);
        runtime.block_on(run(setups, steps, SystemOptions::new().coordinated_shutdown(shutdown)));
    }
}
