//! Each of these hangs, rather than fails, if something is starved.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use quillon_core::*;

use crate::support::*;

/// Keeps itself, or a partner, busy for ever.
struct Restless(Option<ActorRef<()>>);

impl Actor for Restless {
    type Message = ();

    async fn handle(&mut self, (): (), ctx: &mut Context<Self>) -> ActorResult {
        match (&self.0, ctx.sender()) {
            (Some(partner), _) => partner.tell(()),
            (None, Some(_)) => ctx.reply(()),
            (None, None) => ctx.myself().tell(()),
        }
        Ok(())
    }
}

#[tokio::test]
async fn endless_messages_starve_nothing_on_one_thread() {
    let (system, _) = start();
    let alone = system.spawn("alone", || Restless(None)).unwrap();
    (0..100).for_each(|_| alone.tell(()));
    let pong = system.spawn("pong", || Restless(None)).unwrap();
    system
        .spawn("ping", move || Restless(Some(pong.clone())))
        .unwrap()
        .tell(());

    tokio::time::sleep(Duration::from_millis(2)).await;
    assert_eq!(tokio::spawn(async { 7 }).await.unwrap(), 7);
    let other = Puppet::default().spawn(&system, "other", plain());
    assert_eq!(other.ask(Do::Count).timeout(HOUR).await.unwrap(), 0);
    alone.stop();
    alone.terminated().await;
}

#[tokio::test(start_paused = true)]
async fn a_handler_never_runs_on_its_callers_stack() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let actor = puppet.spawn(&system, "a", plain());
    settle().await;
    actor.tell(Do::Note(1));
    let mut ask = actor.ask(Do::Count);
    assert!(futures::poll!(&mut ask).is_pending() && puppet.noted.all().is_empty());
    assert_eq!(ask.await.unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn actors_left_behind_a_long_handler_are_taken_by_idle_workers() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let [a, b, c] = ["a", "b", "c"].map(|name| puppet.spawn(&system, name, plain()));
    for _ in 0..20 {
        let barrier = Arc::new(Barrier::new(3));
        let meet = move |next: Option<(ActorRef<Do>, Do)>| {
            let barrier = barrier.clone();
            Do::run(move |_, _| {
                next.iter()
                    .for_each(|(actor, message)| actor.tell(message.clone()));
                barrier.wait();
            })
        };
        a.tell(meet(Some((b.clone(), meet(Some((c.clone(), meet(None))))))));
        a.ask(Do::Count).timeout(HOUR).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_actor_woken_by_a_task_that_then_hogs_its_worker_still_runs() {
    let (system, _) = start();
    let actor = Puppet::default().spawn(&system, "a", plain());
    let hog = tokio::spawn(async move {
        for _ in 0..20 {
            actor.ask(Do::Count).timeout(HOUR).await.unwrap();
            let (done, wait) = std::sync::mpsc::channel();
            actor.tell(Do::run(move |_, _| done.send(7).unwrap()));
            assert_eq!(wait.recv(), Ok(7));
        }
    });
    hog.await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_handler_that_blocks_on_and_on_holds_up_none_of_the_actors_that_it_tells() {
    let (system, _) = start();
    let [blocker, other] = ["a", "b"].map(|name| Puppet::default().spawn(&system, name, plain()));
    blocker.tell(Do::run(move |_, _| {
        for _ in 0..3 {
            let (done, wait) = std::sync::mpsc::channel();
            other.tell(Do::run(move |_, _| done.send(7).unwrap()));
            assert_eq!(wait.recv(), Ok(7));
            // Long enough for all else to fall asleep.
            std::thread::sleep(Duration::from_millis(20));
        }
    }));
    blocker.ask(Do::Count).timeout(HOUR).await.unwrap();
    assert_eq!(blocker.erase().restarts(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn timers_fire_while_a_handler_blocks_the_worker_that_was_watching_them() {
    let (system, _) = start();
    let actor = Puppet::default().spawn(&system, "a", plain());
    for _ in 0..5 {
        let (actor, barrier) = (actor.clone(), Arc::new(Barrier::new(2)));
        let theirs = barrier.clone();
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(10)).await;
            actor.tell(Do::run(move |_, _| _ = theirs.wait()));
        });
        tokio::time::sleep(Duration::from_millis(30)).await;
        barrier.wait();
    }
    assert_eq!(actor.ask(Do::Count).timeout(HOUR).await.unwrap(), 0);
}

/// Once past the gate, uses this many tokio resources that are ready, and replies.
struct Spender(u64);

impl Actor for Spender {
    type Message = (Gate, Reply<()>);

    async fn handle(&mut self, (gate, done): Self::Message, _: &mut Context<Self>) -> ActorResult {
        gate.pass().await;
        for _ in 0..self.0 {
            tokio::task::coop::consume_budget().await;
        }
        done.send(());
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn actors_that_use_up_tokios_budget_do_not_starve_one_between_them() {
    let ((system, _), gate) = (start(), Gate::new());
    let [_before, modest, _after] = [u64::MAX, 1, u64::MAX].map(|units| {
        let spender = system.spawn_anonymous(move || Spender(units)).unwrap();
        spender.ask(|done| (gate.clone(), done))
    });
    settle().await;
    gate.open();
    modest.await.unwrap();
}

/// Spawns children, `depth` levels down, and stops when they have all reported.
#[derive(Clone)]
struct Fork {
    depth: u32,
    waiting: u32,
    parent: Option<ActorRef<()>>,
    most_alive: Arc<AtomicU64>,
}

impl Fork {
    fn report(&self, ctx: &Context<Self>) {
        self.parent.iter().for_each(|parent| parent.tell(()));
        ctx.stop();
    }
}

impl Actor for Fork {
    type Message = ();

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        let Some(depth) = self.depth.checked_sub(1) else {
            self.report(ctx);
            return Ok(());
        };
        let child = Self {
            depth,
            parent: Some(ctx.myself()),
            ..self.clone()
        };
        for child in vec![child; self.waiting as usize] {
            ctx.spawn_anonymous(move || child.clone())?;
        }
        let stats = ctx.system().stats();
        self.most_alive
            .fetch_max(stats.created - stats.terminated, Relaxed);
        Ok(())
    }

    async fn handle(&mut self, (): (), ctx: &mut Context<Self>) -> ActorResult {
        self.waiting -= 1;
        if self.waiting == 0 {
            self.report(ctx);
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_tree_that_forks_and_joins_keeps_few_actors_alive() {
    let ((system, _), most_alive) = (start(), Arc::<AtomicU64>::default());
    let root = Fork {
        depth: 5,
        waiting: 10,
        parent: None,
        most_alive: most_alive.clone(),
    };
    system
        .spawn("root", move || root.clone())
        .unwrap()
        .terminated()
        .await;
    assert_eq!(system.stats().terminated, 111_111);
    assert!(most_alive.load(Relaxed) < 10_000, "{most_alive:?}");
}
