//! An actor whose stream cannot be recovered says why, and comes back when that is put right.

use std::fs::{self, File};
use std::sync::OnceLock;
use std::time::Duration;

use quillon_core::*;
use quillon_persistence::*;
use tokio::time::sleep;
use tracing::Dispatch;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_log_the_asker_and_the_letter_get_the_cause() {
    // With one subscriber alone, a callsite that another test's thread meets first is cached as off.
    static SECOND: OnceLock<Dispatch> = OnceLock::new();
    SECOND.get_or_init(|| Dispatch::new(tracing_subscriber::registry()));

    let causes = [
        ("x".into(), "cannot be decoded"),
        (POISON.to_string(), "it is poison"),
    ];
    for (form, (event, cause)) in FORMS
        .into_iter()
        .flat_map(|form| causes.clone().map(|it| (form, it)))
    {
        let log = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(File::create(&log).unwrap());
        let _logging = tracing::subscriber::set_default(subscriber.finish());
        let (disk, system) = Disk::start();
        let mut letters = system.event_stream().subscribe::<DeadLetter>();
        disk.plant("a", 2, &event).await;

        let actor = form.spawn(&system, SpawnOptions::new(), Notebook::default());
        let asker = actor
            .ask(|reply| Note(vec![1], reply))
            .await
            .unwrap_err()
            .to_string();
        actor.tell(Note(vec![2], Reply::detached()));
        let log = fs::read_to_string(&log).unwrap();
        system.terminate().await.unwrap();
        let letter = drain(&mut letters)
            .pop()
            .unwrap()
            .error()
            .unwrap_or_default()
            .to_owned();
        for text in [asker, log, letter] {
            assert!(
                text.contains("event 1 of") && text.contains(cause),
                "{form:?}: {text}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn mail_waits_for_a_repair_and_the_tries_back_off() {
    for form in FORMS {
        let (disk, system) = Disk::start();
        disk.plant("a", 2, "x").await;
        let actor = form.spawn(&system, SpawnOptions::new(), Notebook::default());
        actor.tell(Note(vec![1], Reply::detached()));
        sleep(Duration::from_secs(3_600)).await;
        let journal = system.journal();
        assert!(
            (10..500).contains(&journal.stats().unrecoverable),
            "{form:?}"
        );
        journal.check().await.expect("one stream is no outage");

        let plan = journal.plan_repair("a", Repair::Skip(1..=1)).await.unwrap();
        plan.apply().await.unwrap();
        let ask = actor.ask(|reply| Note(vec![2], reply));
        assert_eq!(ask.timeout(Duration::from_secs(120)).await.unwrap(), [1, 2]);
        assert_eq!(system.stats().dead_letters_total(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn good_mail_behind_any_number_of_poisonous_commands_is_handled() {
    for form in FORMS {
        let (_, system) = Disk::start();
        let actor = form.spawn(&system, SpawnOptions::new(), Notebook::default());
        (0..50).for_each(|_| actor.tell(Note(vec![POISON], Reply::detached())));
        assert_eq!(
            actor.ask(|reply| Note(vec![1], reply)).await.unwrap(),
            [1],
            "{form:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_entity_with_an_impossible_id_says_so_and_does_not_linger() {
    let (_, system) = Disk::start();
    let books = system
        .entities("books", |id| {
            Persistent::new(id.repeat(600), Notebook::default())
        })
        .unwrap();
    let error = books
        .ask("a", |reply| Note(vec![1], reply))
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("1 to 512 bytes"), "{error}");
    sleep(Duration::from_secs(1)).await;
    assert_eq!(books.active(), 0);
}
