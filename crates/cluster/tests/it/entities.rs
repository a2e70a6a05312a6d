//! Singletons and sharded entities.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use quillon::persistence::RawEvent;
use quillon::persistence::store::{JournalStore, Membership, NewEvent};
use quillon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::support::*;

fn clerks(system: &ActorSystem) -> Entities<Command> {
    system.entities("clerks", |_| Clerk::default()).unwrap()
}

#[tokio::test]
async fn the_same_code_runs_on_one_node_with_no_servers() {
    let system = ActorSystem::builder("alone")
        .config_str("")
        .start()
        .await
        .unwrap();
    let chief = system.singleton("chief", Clerk::default).unwrap();
    assert!(system.find_running("/user/chief/singleton").is_some());
    assert_eq!(chief.ask(Command::Where).await.unwrap(), (None, None));
    assert_eq!(
        clerks(&system).ask("7", Command::Where).await.unwrap(),
        (None, None)
    );
    assert!(system.terminate().await.unwrap().is_clean());
}

#[tokio::test(flavor = "multi_thread")]
async fn any_text_is_an_id_with_one_home_whichever_node_asks() {
    let Some(site) = Site::new() else { return };
    let (a, b) = (site.node("a", "").await, site.node("b", "").await);
    let (from_a, from_b) = (clerks(&a), clerks(&b));
    spread_over(&a, "clerks", &["a", "b"]).await;
    let odd = [
        "",
        "a.b",
        "*",
        ">",
        "a/b",
        "\0\r\n",
        "ü %2F",
        &"x".repeat(5_000),
    ]
    .map(String::from);
    let ids = Vec::from_iter(odd.into_iter().chain((0..40).map(|n| n.to_string())));
    until(async || {
        let mut homes = BTreeSet::new();
        for id in &ids {
            let home = from_a.ask(id, Command::Where).await.unwrap();
            if home != from_b.get(id).ask(Command::Where).await.unwrap() {
                return false;
            }
            homes.extend(home.0);
        }
        homes.len() == 2 && from_a.active() + from_b.active() == ids.len()
    })
    .await;

    let metrics = a.metrics().render().await.unwrap();
    assert!(
        metrics.contains("cluster_members{status=\"up\"} 2"),
        "{metrics}"
    );
    assert!(metrics.contains("cluster_shards{family=\"clerks\"}"));
    assert_eq!(
        a.stats().dead_letters_total() + b.stats().dead_letters_total(),
        0
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn every_way_to_an_entity_keeps_one_order_through_moves() {
    let Some(site) = Site::new() else { return };
    let books = Arc::new(Vec::from_iter((0..16).map(|_| Clerk::default())));
    let start = async |name| {
        let (system, books) = (
            site.node(name, "buffer-size = 1000000").await,
            books.clone(),
        );
        let clerks = system.entities("clerks", move |id| {
            books[id.parse::<usize>().unwrap()].clone()
        });
        (system, clerks.unwrap())
    };
    let (a, clerks) = start("a").await;
    let mut held = Vec::new();
    for id in 0..16 {
        held.push(clerks.get(id.to_string()));
    }
    let (mut sent, done) = (0, std::cell::Cell::new(false));
    let load = async {
        while !done.get() {
            for (id, recipient) in held.iter().enumerate() {
                clerks.tell(id.to_string(), Command::Note(sent));
                in_time(recipient.send(Command::Note(sent + 1)))
                    .await
                    .unwrap();
            }
            sent += 2;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    let moves = async {
        for _ in 0..3 {
            let (b, _) = start("b").await;
            spread_over(&a, "clerks", &["a", "b"]).await;
            let (c, _) = start("c").await;
            spread_over(&a, "clerks", &["a", "b", "c"]).await;
            for node in [b, c] {
                assert!(node.terminate().await.unwrap().is_clean());
                assert_eq!(node.stats().dead_letters_total(), 0);
            }
            spread_over(&a, "clerks", &["a"]).await;
        }
        done.set(true);
    };
    tokio::join!(load, moves);
    for id in 0..16 {
        let notes = clerks.ask(id.to_string(), Command::Notes).await.unwrap();
        let stray = notes.iter().zip(0..).find(|(note, n)| *note != n);
        let letters = a.dead_letters().list(Filter::new().limit(3)).await.unwrap();
        assert!(
            stray.is_none() && notes.len() as u64 == sent,
            "{stray:?}, {letters:?}"
        );
    }
}

/// Notes what it is told, and does not finish stopping until the gate is closed.
struct Lingerer {
    notes: Arc<AtomicU64>,
    gate: Arc<tokio::sync::Semaphore>,
}

impl Actor for Lingerer {
    type Message = Command;

    async fn handle(&mut self, _: Command, _: &mut Context<Self>) -> ActorResult {
        self.notes.fetch_add(1, Relaxed);
        Ok(())
    }

    async fn stopped(&mut self, _: &mut Context<Self>) -> ActorResult {
        let _ = self.gate.acquire().await;
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ref_to_an_entity_that_is_handing_over_follows_it() {
    let Some(site) = Site::new() else { return };
    let (notes, gate) = (
        Arc::<AtomicU64>::default(),
        Arc::new(tokio::sync::Semaphore::new(0)),
    );
    let start = async |name| {
        let (system, notes, gate) = (
            site.node(name, "hand-over-timeout = 1h").await,
            Arc::clone(&notes),
            gate.clone(),
        );
        let lingerer = move |_: &str| Lingerer {
            notes: notes.clone(),
            gate: gate.clone(),
        };
        let entities = system.entities("clerks", lingerer).unwrap();
        (system, entities)
    };
    let (a, entities) = start("a").await;
    (0..64).for_each(|id| entities.tell(id.to_string(), Command::Note(0)));
    until(async || notes.load(Relaxed) == 64).await;
    let held = entities.parent().children();

    let _b = start("b").await;
    until(async || {
        held.iter()
            .any(|it| it.status() == quillon::ActorStatus::Stopping)
    })
    .await;
    held.iter().for_each(|entity| entity.tell(Command::Note(1)));
    gate.close();
    until(async || notes.load(Relaxed) + a.stats().dead_letters_total() == 128).await;
    assert_eq!(a.stats().dead_letters_total(), 0);
}

#[test]
fn the_ack_timeout_outlasts_the_lease_by_default() {
    let options = quillon::cluster::ClusterOptions::new().lease(Duration::from_secs(60));
    let builder = ActorSystem::builder("shop").config_str("").cluster(options);
    assert_eq!(
        builder.settings().unwrap().to_masked_json("shop")["cluster"]["ack-timeout"],
        "90s"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_singleton_without_a_host_buffers_a_thousand_messages() {
    let Some(site) = Site::new() else { return };
    let a = site.node("a", "host = false, buffer-timeout = 1h").await;
    let mut letters = a.event_stream().subscribe::<DeadLetter>();
    let chief = a.singleton("chief", Clerk::default).unwrap();
    (0..1_000).for_each(|n| chief.tell(Command::Note(n)));
    chief.tell(Command::Replayed);
    let letter = next_letter(&mut letters).await;
    assert_eq!(
        (letter.reason(), letter.recipient().local()),
        (Reason::NoHost, "/user/chief/singleton")
    );

    let (b, clerk) = (site.node("b", "").await, Clerk::default());
    let notes = clerk.notes.clone();
    b.singleton("chief", move || clerk.clone()).unwrap();
    until(async || notes.lock().len() == 1_000 && unacknowledged(&a) == 0).await;
    a.dead_letters().flush().await.unwrap();
    assert!(
        a.dead_letters()
            .replay(letter.id())
            .await
            .unwrap()
            .is_replayed()
    );
    assert!(
        chief
            .ask(Command::Notes)
            .await
            .unwrap()
            .into_iter()
            .eq((0..1_000).chain([1]))
    );

    // It stays where it is until its node leaves, and a ref to it then follows it.
    let c = site.node("c", "").await;
    c.singleton("chief", Clerk::default).unwrap();
    let instance = chief.ask(Command::Myself).await.unwrap();
    assert_eq!(
        instance.ask(Command::Where).await.unwrap(),
        (Some("b".into()), Some(1))
    );
    b.terminate().await.unwrap();
    in_time(instance.terminated()).await;
    assert_eq!(
        instance.ask(Command::Where).await.unwrap(),
        (Some("c".into()), Some(2))
    );
    assert_eq!(a.stats().dead_letters_total(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn mail_without_a_host_waits_a_bounded_time_and_replays_to_the_next() {
    let Some(site) = Site::new() else { return };
    let a = site.node("a", "host = false, buffer-timeout = 200ms").await;
    let mut letters = a.event_stream().subscribe::<DeadLetter>();
    let from_a = clerks(&a);
    from_a.tell("a/b", Command::Note(7));
    let letter = next_letter(&mut letters).await;
    assert_eq!(letter.reason(), Reason::NoHost);

    let b = site.node("b", "").await;
    let from_b = clerks(&b);
    spread_over(&a, "clerks", &["b"]).await;
    a.dead_letters().flush().await.unwrap();
    until(async || {
        a.dead_letters().replay(letter.id()).await.unwrap();
        from_b.ask("a/b", Command::Notes).await.unwrap() == [7]
    })
    .await;
    assert_eq!(from_a.active(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn entities_that_cannot_travel_are_refused_unless_they_are_local() {
    let Some(site) = Site::new() else { return };
    let a = site.builder("a", "").start().await.unwrap();
    let error = a.entities("clerks", |_| Clerk::default()).unwrap_err();
    assert!(error.to_string().contains("`.register`"), "{error}");
    let local = a.entities_with("clerks", SpawnOptions::new().node_local(), |_| {
        Clerk::default()
    });
    assert_eq!(
        local.unwrap().ask("7", Command::Where).await.unwrap(),
        (Some("a".into()), None)
    );
}

#[derive(Default, Serialize, Deserialize)]
struct Nothing;

impl Durable for Nothing {
    const NAME: &'static str = "test.Nothing";
}

/// Stands still, as a frozen process does, between taking a command and writing its event.
/// It raises the flag, and goes on when that is lowered.
struct Frozen(Arc<AtomicBool>);

impl EventSourced for Frozen {
    type Command = Command;
    type Event = Nothing;
    type State = Nothing;

    async fn handle(
        &mut self,
        _: &Nothing,
        command: Command,
        _: &mut Context<Persistent<Self>>,
    ) -> Result<Effect<Self>, ActorError> {
        self.0.store(true, Relaxed);
        let began = Instant::now();
        while self.0.load(Relaxed) && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(match command {
            Command::Note(_) => Effect::persist(Nothing),
            _ => Effect::none().snapshot(),
        })
    }

    fn apply(_: &mut Nothing, _: Nothing) {}

    fn snapshots(&self) -> Snapshots {
        Snapshots::on_request().delete_events()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_that_outlives_its_lease_cannot_write() {
    let Some(site) = Site::new() else { return };
    let a = outlive_the_lease(&site, Command::Note(1)).await;
    assert_eq!(a.stats().dead_letters_total(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_that_outlives_its_lease_saves_no_snapshot_and_deletes_nothing() {
    let Some(site) = Site::new() else { return };
    outlive_the_lease(&site, Command::Replayed).await;
}

/// Passes the lease on in the middle of `command`, and checks that the journal stays as it was.
async fn outlive_the_lease(site: &Site, command: Command) -> ActorSystem {
    let (a, is_frozen) = (site.node("a", "").await, Arc::<AtomicBool>::default());
    let first = NewEvent {
        payload: quillon::Encoded::new(&Nothing).unwrap(),
        tags: vec![],
    };
    a.journal().append("frozen", 0, vec![first]).await.unwrap();
    let (inside, options) = (is_frozen.clone(), SpawnOptions::new().blocking());
    let frozen = a.singleton_with("frozen", options, move || {
        Persistent::new("frozen", Frozen(inside.clone()))
    });
    frozen.unwrap().tell(command);
    until(async || is_frozen.load(Relaxed)).await;

    let rival = stranger("rival");
    let (store, cluster) = (&site.journal, &site.name);
    let (lease, owner) = store.roster(cluster).await.unwrap().leases.remove(0);
    store.renew(cluster, &rival, PATIENCE).await.unwrap();
    until(async || {
        store.leave(owner).await.unwrap();
        !store
            .acquire(cluster, rival.id, &[&lease.name])
            .await
            .unwrap()
            .is_empty()
    })
    .await;
    is_frozen.store(false, Relaxed);

    until(async || a.find_running("/user/frozen/singleton").is_none()).await;
    a.terminate().await.unwrap();
    let events: Vec<Recorded<RawEvent>> =
        a.journal().events("frozen", 0).try_collect().await.unwrap();
    assert_eq!(events.len(), 1);
    assert_eq!(store.snapshot("frozen").await.unwrap(), None);
    a
}
