//! The behaviour that every [`MailStore`] must have.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use quillon_core::{Encoded, Lease, Reason};
use quillon_deadletters::store::{LetterStore, LetterWrite, Query};
use quillon_deadletters::{Entry, Status};
use uuid::Uuid;

use super::run;
use crate::store::{
    Append, Appended, Change, Committed, JournalStore, MOST_AHEAD, Mail, MailChanges, MailStore,
    MailTally, Origin, Receipt, Wanted,
};

/// Runs the suite on a journal that has no mail, and on an empty queue in the same database.
pub async fn check_mail(journal: Arc<dyn JournalStore>, letters: Arc<dyn LetterStore>) {
    let store = journal.mail().expect("the store holds mail");
    mail_comes_back_exactly_and_in_order(store).await;
    a_read_passes_over_what_it_is_told_to(store).await;
    a_commit_is_all_or_nothing(&*journal, store).await;
    a_receipt_tells_a_repeat_from_a_duplicate(store).await;
    one_of_many_consumers_wins(store).await;
    a_name_holds_one_reminder(store).await;
    what_is_due_joins_its_queue_in_order(store).await;
    recipients_are_listed_in_ranges(store).await;
    a_letter_and_its_mail_change_places(store, letters).await;
    if let Some(view) = journal.mail_inspection() {
        super::inspection::check(store, view).await;
    }
    if journal.clone().membership().is_some() {
        a_lease_that_has_passed_on_changes_no_mail(store).await;
    }
}

pub(super) fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub(super) fn mail(recipient: &str, number: u64) -> Mail {
    let payload = Encoded::json("test.Mail", 1, number.to_string());
    Mail::new(recipient.into(), Uuid::now_v7(), payload, at(0))
}

pub(super) fn later(recipient: &str, number: u64, seconds: i64, name: Option<&str>) -> Mail {
    Mail {
        due: at(seconds),
        wake_at: Some(at(seconds)),
        reminder: name.map(Into::into),
        ..mail(recipient, number)
    }
}

pub(super) fn send(mail: Mail) -> Change {
    let (is_watched, mail) = (mail.wake_at.is_none(), Arc::new(mail));
    Change::Send { mail, is_watched }
}

fn only(changes: impl IntoIterator<Item = Change>) -> MailChanges {
    MailChanges {
        changes: changes.into_iter().collect(),
        ..MailChanges::default()
    }
}

fn consuming(mail: &Mail, then: Change) -> MailChanges {
    MailChanges {
        required: Some(mail.identity()),
        ..only([Change::Remove(mail.identity()), then])
    }
}

fn with(mut append: Append, mail: MailChanges) -> Append {
    append.mail = Some(mail.into());
    append
}

async fn commit(store: &dyn MailStore, appends: Vec<Append>) -> Vec<Appended> {
    let committed = store.commit(appends.into()).await.unwrap();
    committed.iter().map(|it| it.outcome).collect()
}

pub(super) async fn change(
    store: &dyn MailStore,
    changes: impl IntoIterator<Item = Change>,
) -> Committed {
    let appends = vec![Append::of_mail(only(changes))];
    store.commit(appends.into()).await.unwrap().remove(0)
}

fn wanted(recipient: &str, limit: usize, bytes: usize) -> Wanted {
    Wanted {
        bytes,
        ..Wanted::first(recipient.into(), limit)
    }
}

pub(super) async fn queue(store: &dyn MailStore, recipient: &str) -> Vec<Mail> {
    let queues = store
        .read_queues(vec![wanted(recipient, 1_000, 1 << 20)])
        .await;
    queues.unwrap().remove(0)
}

async fn numbers(store: &dyn MailStore, recipient: &str) -> Vec<u64> {
    let queue = queue(store, recipient).await;
    queue.iter().map(|it| it.payload.read().unwrap()).collect()
}

async fn mail_comes_back_exactly_and_in_order(store: &dyn MailStore) {
    let recipient = "exact/it's \0\u{1} ü";
    let first = Mail {
        payload: Encoded::raw("odd\0name", [0, 255, 1]),
        origin: Origin {
            sender: "/user/sender".parse().ok(),
            ..Origin::default()
        },
        ..mail(recipient, 0)
    };
    let rest = (1..=5).map(|number| send(mail(recipient, number)));
    let placed = change(store, [send(first.clone())].into_iter().chain(rest))
        .await
        .placed;
    let read = queue(store, recipient).await;
    let positions = Vec::from_iter(read.iter().map(|it| it.position));
    assert!(positions.len() == 6 && positions.is_sorted());
    for (index, placed) in placed.iter().enumerate() {
        assert_eq!(placed.position, positions[index]);
        assert_eq!(*placed.ahead, positions[..index.min(MOST_AHEAD)]);
    }
    let fields = |it: &Mail| {
        (
            it.id,
            it.payload.clone(),
            it.due,
            it.origin.pack(),
            it.wake_at,
        )
    };
    assert_eq!((placed.len(), fields(&read[0])), (6, fields(&first)));

    let limits = [
        (recipient, 2, 100),
        ("exact/nobody", 2, 100),
        (recipient, 9, 5),
        (recipient, 9, 1),
    ];
    let limits = limits.map(|it| wanted(it.0, it.1, it.2));
    let queues = store.read_queues(limits.into()).await.unwrap();
    assert_eq!(Vec::from_iter(queues.iter().map(Vec::len)), [2, 0, 3, 1]);

    let large = |number: u64| Mail {
        payload: Encoded::raw("large", vec![7; 3 << 20]),
        ..mail(&format!("large/{number}"), 0)
    };
    change(store, (0..5).map(large).map(send)).await;
    let all = (0..5).map(|number| wanted(&format!("large/{number}"), 9, 1));
    let queues = store.read_queues(all.collect()).await.unwrap();
    assert!(queues.len() >= 3 && queues.iter().all(|it| it.len() == 1));
}

async fn a_read_passes_over_what_it_is_told_to(store: &dyn MailStore) {
    change(store, (0..6).map(|number| send(mail("skip/some", number)))).await;
    change(store, [send(mail("skip/none", 0))]).await;
    let some = Vec::from_iter(queue(store, "skip/some").await.iter().map(|it| it.position));
    let none = queue(store, "skip/none").await[0].position;
    let reads = vec![
        wanted("skip/some", 3, 9).skipping([some[3], some[0], some[1]]),
        wanted("skip/none", 3, 9),
    ];
    let queues = store.read_queues(reads).await.unwrap();
    let found = queues.iter().flatten().map(|it| it.position);
    assert_eq!(Vec::from_iter(found), [some[2], some[4], some[5], none]);

    let by_size = wanted("skip/some", 9, 2).skipping([some[0], some[1]]);
    let queues = store.read_queues(vec![by_size]).await.unwrap();
    let found = queues[0].iter().map(|it| it.position);
    assert_eq!(Vec::from_iter(found), some[2..4]);
}

async fn a_commit_is_all_or_nothing(journal: &dyn JournalStore, store: &dyn MailStore) {
    change(store, (1..=4).map(|number| send(mail("whole/in", number)))).await;
    let taken = queue(store, "whole/in").await;
    let onward = |number| send(mail("whole/out", number));
    let stranger = Mail {
        id: Uuid::now_v7(),
        ..taken[1].clone()
    };
    let batch = vec![
        with(
            run("whole-e", 0, 2, &["whole"]),
            consuming(&taken[0], onward(1)),
        ),
        with(
            run("whole-d", 0, 1, &["whole"]),
            consuming(&stranger, onward(2)),
        ),
        with(
            run("whole-c", 7, 1, &["whole"]),
            consuming(&taken[1], onward(3)),
        ),
        with(run("whole-b", 7, 0, &[]), consuming(&taken[2], onward(4))),
        run("whole-plain", 0, 1, &[]),
        with(run("whole-a", 0, 0, &[]), consuming(&taken[3], onward(5))),
    ];
    let conflict = Appended::Conflict { head: 0 };
    let written = Appended::Written;
    let expected = [
        written,
        Appended::Gone,
        conflict,
        conflict,
        written,
        written,
    ];
    assert_eq!(commit(store, batch.clone()).await, expected);
    // Again, as after a lost answer.
    assert_eq!(commit(store, batch).await[..5], expected[..5]);
    assert_eq!(numbers(store, "whole/in").await, [2, 3]);
    assert_eq!(numbers(store, "whole/out").await, [1, 5]);
    assert_eq!(journal.read("whole-d", 0).await.unwrap().head, 0);
    assert_eq!(journal.read_tag("whole", 0).await.unwrap().events.len(), 2);

    let behind = with(run("whole-e", 1, 0, &[]), only([onward(6)]));
    assert_eq!(
        commit(store, vec![behind]).await,
        [Appended::Conflict { head: 2 }]
    );
}

async fn a_receipt_tells_a_repeat_from_a_duplicate(store: &dyn MailStore) {
    let offer = |key: &[u8], now, number| {
        let (key, now, until) = (key.into(), at(now), at(now + 10));
        Append::of_mail(MailChanges {
            receipt: Some(Receipt { key, now, until }),
            ..only([send(mail("keys/a", number))])
        })
    };
    let (written, duplicate) = (Appended::Written, Appended::Duplicate);
    let batch = vec![
        offer(b"k\xff", 0, 1),
        offer(b"k\xff", 0, 2),
        offer(b"j", 0, 3),
    ];
    for _ in 0..2 {
        assert_eq!(
            commit(store, batch.clone()).await,
            [written, duplicate, written]
        );
    }
    assert_eq!(commit(store, vec![offer(b"j", 9, 4)]).await, [duplicate]);
    assert_eq!(commit(store, vec![offer(b"j", 10, 5)]).await, [written]);
    assert_eq!(numbers(store, "keys/a").await, [1, 3, 5]);

    let rivals = join_all((0..8).map(|_| commit(store, vec![offer(b"race", 0, 6)]))).await;
    assert_eq!(rivals.iter().filter(|it| **it == [written]).count(), 1);
    assert_eq!(store.forget_receipts(at(9)).await.unwrap(), 0);
    assert_eq!(store.forget_receipts(at(10)).await.unwrap(), 2);
    assert_eq!(commit(store, vec![offer(b"j", 11, 7)]).await, [duplicate]);
}

async fn one_of_many_consumers_wins(store: &dyn MailStore) {
    change(store, [send(mail("race/in", 0))]).await;
    let taken = &queue(store, "race/in").await[0];
    let rival = |number| {
        let append = run(&format!("race-{number}"), 0, number % 2, &[]);
        commit(
            store,
            vec![with(
                append,
                consuming(taken, send(mail("race/out", number))),
            )],
        )
    };
    let outcomes = join_all((0..8).map(rival)).await.concat();
    assert_eq!(
        outcomes.iter().filter(|it| **it == Appended::Gone).count(),
        7
    );
    assert_eq!(numbers(store, "race/out").await.len(), 1);
}

async fn a_name_holds_one_reminder(store: &dyn MailStore) {
    let set = |number, name| send(later("names/a", number, 5, Some(name)));
    let cancel = |name: &str| Change::Cancel {
        recipient: "names/a".into(),
        reminder: name.into(),
    };
    change(
        store,
        [
            set(1, "x"),
            set(2, "x"),
            set(3, "y"),
            cancel("y"),
            cancel("z"),
            set(4, "z"),
        ],
    )
    .await;
    let other = send(later("names/b", 8, 5, Some("x")));
    let batch = [
        vec![set(5, "w"), other],
        vec![cancel("w")],
        vec![set(6, "v")],
        vec![set(7, "v")],
    ];
    commit(store, batch.map(|it| Append::of_mail(only(it))).into()).await;
    assert_eq!(store.wake(at(5)).await.unwrap().len(), 4);
    assert_eq!(numbers(store, "names/a").await, [2, 4, 7]);

    // Those that have joined their queue are cancelled and replaced too.
    change(store, [cancel("x"), set(9, "z")]).await;
    assert_eq!(numbers(store, "names/a").await, [7]);
    assert_eq!(numbers(store, "names/b").await, [8]);
    change(store, [cancel("z")]).await;
    assert_eq!(store.next_wake().await.unwrap(), None);
}

async fn what_is_due_joins_its_queue_in_order(store: &dyn MailStore) {
    let ticking = Mail {
        period: Some(Duration::from_secs(90)),
        ..later("due/a", 3, 10, Some("tick"))
    };
    let all = [
        later("due/a", 4, 20, None),
        ticking,
        later("due/a", 5, 20, None),
        later("due/a", 6, 21, None),
    ];
    change(store, all.into_iter().chain([mail("due/a", 1)]).map(send)).await;
    let tally = |waiting, retrying, reminders, delayed| MailTally {
        group: "a".into(),
        waiting,
        retrying,
        reminders,
        delayed,
        earliest_due: Some(at(0)),
    };
    assert_eq!(store.tally("due/").await.unwrap(), [tally(1, 0, 1, 3)]);
    assert_eq!(store.next_wake().await.unwrap(), Some(at(10)));
    assert!(store.wake(at(9)).await.unwrap().is_empty());
    change(store, [send(mail("due/a", 2))]).await;
    assert_eq!(store.wake(at(20)).await.unwrap().len(), 3);
    assert_eq!(numbers(store, "due/a").await, [1, 2, 3, 4, 5]);

    let (read, id) = (queue(store, "due/a").await, Uuid::now_v7());
    let count = |mail: &Mail, wake_at| Change::Count {
        mail: mail.identity(),
        attempts: 3,
        unfinished: 2,
        wake_at,
        error: Some("it\0failed".into()),
    };
    change(
        store,
        [count(&read[0], Some(at(30))), count(&read[2], None)],
    )
    .await;
    let (mail, due) = (read[2].identity(), at(100));
    change(store, [Change::Repeat { mail, id, due }]).await;
    let first = queue(store, "due/a").await.remove(0);
    assert_eq!(
        (first.attempts, first.unfinished, first.wake_at),
        (3, 2, Some(at(30)))
    );
    assert_eq!(
        store.recipients("due/", "due0", 9).await.unwrap(),
        [("due/a".into(), true)]
    );
    assert_eq!(store.tally("due/").await.unwrap(), [tally(4, 1, 1, 1)]);

    // A retry keeps its place, and a tick takes a new one.
    assert_eq!(store.wake(at(100)).await.unwrap().len(), 3);
    assert_eq!(numbers(store, "due/a").await, [1, 2, 4, 5, 6, 3]);
    let tick = queue(store, "due/a").await.remove(5);
    assert_eq!(
        (tick.id, tick.due, tick.attempts, tick.unfinished),
        (id, due, 0, 0)
    );
    assert_eq!(
        (tick.reminder.as_deref(), tick.period),
        (Some("tick"), read[2].period)
    );
    assert_eq!(
        (
            read[2].period.unwrap().as_secs(),
            store.next_wake().await.unwrap()
        ),
        (90, None)
    );
}

async fn recipients_are_listed_in_ranges(store: &dyn MailStore) {
    let names = [
        "list/\0",
        "list/\u{1}",
        "list/B",
        "list/a",
        "list/a/b",
        "list/é",
    ];
    let twice = names.iter().rev().chain(&names).chain(&["list0", "list"]);
    change(store, twice.map(|name| send(mail(name, 0)))).await;
    change(store, [send(later("list/later", 0, 500, None))]).await;
    let list = async |after, limit| {
        let found = store.recipients(after, "list0", limit).await.unwrap();
        Vec::from_iter(found.iter().map(|it| it.0.to_string()))
    };
    assert_eq!(list("list/", 9).await, names);
    assert_eq!(list("list/\0", 3).await, names[1..4]);
}

async fn a_letter_and_its_mail_change_places(store: &dyn MailStore, letters: Arc<dyn LetterStore>) {
    assert!(store.shares_commits_with(&*letters));
    change(store, [1, 2].map(|number| send(mail("park/a", number)))).await;
    let park = async |mail: &Mail, write| {
        let (identity, removal) = (mail.identity(), Change::Remove(mail.identity()));
        store
            .park(letters.clone(), write, identity, removal)
            .await
            .unwrap()
    };
    let new = |mail: &Mail| {
        let (recipient, payload) = ("/user/a".into(), mail.payload.clone().into());
        Entry::new(
            Uuid::now_v7(),
            recipient,
            "test.Mail".into(),
            Reason::Unhandled,
            payload,
        )
    };
    let stored = async || letters.fetch(&Query::default(), usize::MAX).await.unwrap();
    for mail in queue(store, "park/a").await {
        assert!(park(&mail, LetterWrite::Insert(new(&mail))).await);
        assert!(!park(&mail, LetterWrite::Insert(new(&mail))).await);
    }
    assert_eq!(
        (stored().await.len(), numbers(store, "park/a").await),
        (2, vec![])
    );

    let (before, mut replayed) = (stored().await, stored().await);
    replayed
        .iter_mut()
        .for_each(|it| it.status = Status::Replayed);
    let requeue = async |entries: &[Entry]| {
        let with_mail = entries.iter().zip(3..);
        let all = with_mail.map(|(entry, number)| (entry.clone(), mail("park/a", number)));
        store.requeue(letters.clone(), all.collect()).await.unwrap()
    };
    assert_eq!(requeue(&replayed[..1]).await, [true]);
    assert_eq!(requeue(&replayed).await, [false, true]);
    assert_eq!(numbers(store, "park/a").await, [3, 4]);
    assert_eq!(letters.sizes().await.unwrap().replayed, 2);

    let (again, mut current) = (
        queue(store, "park/a").await.remove(0),
        stored().await.remove(0),
    );
    assert!(!park(&again, LetterWrite::Swap(before[0].clone())).await);
    assert_eq!(numbers(store, "park/a").await, [3, 4]);
    current.status = Status::Failed;
    assert!(park(&again, LetterWrite::Swap(current)).await);
    assert_eq!(
        (
            letters.sizes().await.unwrap().failed,
            numbers(store, "park/a").await
        ),
        (1, vec![4])
    );
}

async fn a_lease_that_has_passed_on_changes_no_mail(store: &dyn MailStore) {
    change(store, [send(mail("fenced/in", 0))]).await;
    let taken = &queue(store, "fenced/in").await[0];
    for events in [0, 1] {
        let mut append = with(
            run("fenced", 0, events, &[]),
            consuming(taken, send(mail("fenced/out", 0))),
        );
        append.lease = Some(Lease::new("nobody's", 1));
        assert_eq!(commit(store, vec![append]).await, [Appended::Fenced]);
    }
    assert_eq!(numbers(store, "fenced/in").await, [0]);
    assert!(numbers(store, "fenced/out").await.is_empty());
}
