use std::time::Duration;

use futures::FutureExt;
use quillon_core::*;
use tokio::time::Instant;

use crate::support::*;

const POLICIES: [Overflow; 4] = [
    Overflow::Reject,
    Overflow::DropNew,
    Overflow::DropHead,
    Overflow::DropLowestPriority,
];

fn by_last_digit(message: &Do) -> i64 {
    message.number().map_or(9, |n| i64::from(n % 10))
}

#[tokio::test(start_paused = true)]
async fn each_overflow_policy_keeps_what_it_says_and_accounts_for_the_rest() {
    let cases = [
        (false, Overflow::Reject, [11, 23, 32], [41, 53]),
        (false, Overflow::DropNew, [11, 23, 32], [41, 53]),
        (false, Overflow::DropHead, [32, 41, 53], [11, 23]),
        (false, Overflow::DropLowestPriority, [11, 23, 32], [41, 53]),
        (true, Overflow::Reject, [11, 32, 23], [41, 53]),
        (true, Overflow::DropHead, [41, 32, 53], [11, 23]),
        (true, Overflow::DropLowestPriority, [11, 41, 32], [23, 53]),
    ];
    for (prioritized, overflow, kept, lost) in cases {
        for letters in [false, true] {
            let ((system, sink), puppet) = (start(), Puppet::default());
            let mailbox = if prioritized {
                Mailbox::priority(by_last_digit)
            } else {
                Mailbox::default()
            };
            let mailbox = mailbox
                .capacity(3)
                .overflow(overflow)
                .dead_letter_drops(letters);
            let (actor, gate) = held(&system, &puppet, "a", plain().mailbox(mailbox)).await;
            [11, 23, 32, 41, 53]
                .into_iter()
                .for_each(|n| actor.tell(Do::Note(n)));
            assert_eq!(actor.mailbox_depth(), 3);
            gate.open();
            settle().await;

            assert_eq!(puppet.noted.all(), kept, "{overflow:?}");
            let (expected, shed) = match overflow {
                Overflow::Reject => (lost.map(|n| (Reason::MailboxFull, Some(n))).to_vec(), 0),
                _ if letters => (lost.map(|n| (Reason::Shed, Some(n))).to_vec(), 2),
                _ => (Vec::new(), 2),
            };
            assert_eq!(
                (sink.summary(), system.stats().shed_total()),
                (expected, shed),
                "{overflow:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn try_tell_hands_back_what_does_not_fit() {
    for overflow in POLICIES {
        let ((system, sink), puppet) = (start(), Puppet::default());
        let options = plain().mailbox(Mailbox::bounded(1).overflow(overflow));
        let (actor, _gate) = held(&system, &puppet, "a", options).await;
        actor.try_tell(Do::Note(1)).unwrap();
        let full = actor.try_tell(Do::Note(2)).unwrap_err();
        assert_eq!(
            (full.failure(), full.into_message().number()),
            (SendFailure::Full, Some(2))
        );
        actor.stop();
        let stopped = actor.try_tell(Do::Note(3)).unwrap_err();
        assert_eq!(
            stopped.to_string(),
            "could not send to quillon://test/user/a: it has stopped"
        );
        assert_eq!((sink.summary(), system.stats().shed_total()), (vec![], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_senders_get_room_in_the_order_they_came() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let (actor, gate) = held(&system, &puppet, "a", plain().mailbox(Mailbox::bounded(1))).await;
    for n in 0..20 {
        let actor = actor.clone();
        tokio::spawn(async move { actor.send(Do::Note(n)).await.unwrap() });
    }
    tokio::time::sleep(HOUR).await;
    gate.open();
    settle().await;
    assert_eq!(puppet.noted.all(), Vec::from_iter(0..20));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_send_was_never_sent_and_a_stop_hands_a_waiting_one_back() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    let (actor, gate) = held(&system, &puppet, "a", plain().mailbox(Mailbox::bounded(1))).await;
    actor.tell(Do::Note(1));
    assert!(actor.send(Do::Note(2)).now_or_never().is_none());
    let (returned, ()) = tokio::join!(actor.send(Do::Note(3)), async { actor.stop() });
    assert_eq!(returned.unwrap_err().with(Do::number), Some(3));
    gate.open();
    actor.terminated().await;
    assert_eq!((puppet.noted.all(), sink.summary()), (vec![1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_handler_waits_for_room_only_until_the_ask_timeout() {
    struct Forwarder(ActorRef<Do>);

    impl Actor for Forwarder {
        type Message = Reply<SendError<Do>>;

        async fn handle(&mut self, reply: Self::Message, _: &mut Context<Self>) -> ActorResult {
            reply.send(self.0.send(Do::Note(2)).await.unwrap_err());
            Ok(())
        }
    }

    let (system, _) = start();
    let (full, _gate) = held(
        &system,
        &Puppet::default(),
        "full",
        plain().mailbox(Mailbox::bounded(1)),
    )
    .await;
    full.tell(Do::Note(1));
    let forwarder = system
        .spawn("forwarder", move || Forwarder(full.clone()))
        .unwrap();
    let begun = Instant::now();
    let error = forwarder.ask(|reply| reply).timeout(HOUR).await.unwrap();
    assert_eq!(
        (error.failure(), begun.elapsed()),
        (SendFailure::TimedOut, Duration::from_secs(5))
    );
    assert!(
        error
            .to_string()
            .contains("/user/forwarder could not send to quillon://test/user/full")
    );
}

#[tokio::test(start_paused = true)]
async fn send_order_holds_within_a_priority_through_a_stash() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let priority = |message: &Do| message.number().map_or(-1, |n| i64::from(n % 3));
    let actor = puppet.spawn(&system, "a", plain().mailbox(Mailbox::priority(priority)));
    (0..500).for_each(|n| actor.tell(Do::Stash(n)));
    settle().await;
    (500..1000).for_each(|n| actor.tell(Do::Stash(n)));
    actor.tell(Do::Unstash);
    settle().await;

    let noted = puppet.noted.all();
    for class in 0..3 {
        let in_class = |n: &u32| n % 3 == class;
        assert!(
            noted
                .iter()
                .copied()
                .filter(in_class)
                .eq((0..1000).filter(in_class))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_death_notice_passes_a_full_mailbox_exactly_once() {
    for overflow in POLICIES {
        let ((system, _), puppet) = (start(), Puppet::default());
        let watched = Puppet::default().spawn(&system, "watched", plain());
        let watcher = puppet.spawn(
            &system,
            "watcher",
            plain().mailbox(Mailbox::bounded(4).overflow(overflow)),
        );
        let (target, gate) = (watched.clone(), Gate::new());
        watcher.tell(Do::run(move |_, ctx| ctx.watch(&target)));
        watcher.tell(Do::Wait(gate.clone()));
        settle().await;
        watched.stop();
        watched.terminated().await;
        (0..50).for_each(|n| watcher.tell(Do::Note(n)));
        gate.open();
        settle().await;
        assert_eq!(
            puppet.events.all(),
            ["started watcher", "notice watched after 4"],
            "{overflow:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_growing_mailbox_warns_at_ten_thousand_and_at_each_doubling() {
    let (lines, _guard) = capture_logs();
    let (system, _) = start();
    let (actor, _gate) = held(&system, &Puppet::default(), "a", plain()).await;
    (0..45_000).for_each(|n| actor.tell(Do::Note(n)));
    let depths: Vec<_> = lines()
        .iter()
        .filter_map(|line| Some(line.split_once("depth=")?.1.trim().to_owned()))
        .collect();
    assert_eq!(depths, ["10000", "20000", "40000"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn order_holds_from_each_of_many_threads() {
    for mailbox in [Mailbox::unbounded(), Mailbox::bounded(8)] {
        let ((system, _), puppet) = (start(), Puppet::default());
        let actor = puppet.spawn(&system, "a", plain().mailbox(mailbox));
        let senders = (0..4).map(|sender| {
            let actor = actor.clone();
            tokio::spawn(async move {
                for n in 0..5_000 {
                    actor.send(Do::Note(n * 4 + sender)).await.unwrap();
                }
            })
        });
        futures::future::try_join_all(senders).await.unwrap();
        actor.stop();
        actor.terminated().await;
        for sender in 0..4 {
            let theirs = puppet.noted.all().into_iter().filter(|n| n % 4 == sender);
            assert!(theirs.eq((0..5_000).map(|n| n * 4 + sender)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn code_beats_a_deployment_field_by_field() {
    let all = Deployment::new().mailbox(Mailbox::bounded(5).overflow(Overflow::DropHead));
    let workers = Deployment::new().mailbox(Mailbox::bounded(3));
    let options = SystemOptions::new()
        .deployment("/user/worker-*", workers)
        .deployment("/user/*", all);
    let ((system, _), puppet) = (start_with(options), Puppet::default());
    let capacity = |name, options| {
        puppet
            .spawn(&system, name, options)
            .erase()
            .mailbox_capacity()
    };
    assert_eq!(capacity("other", plain()), Some(5));
    assert_eq!(capacity("worker-1", plain()), Some(3));
    assert_eq!(
        capacity("worker-2", plain().mailbox(Mailbox::unbounded())),
        None
    );

    let (actor, gate) = held(
        &system,
        &puppet,
        "worker-3",
        plain().mailbox(Mailbox::bounded(1)),
    )
    .await;
    (1..=3).for_each(|n| actor.tell(Do::Note(n)));
    gate.open();
    settle().await;
    assert_eq!(puppet.noted.all(), [3]);
}

#[tokio::test(start_paused = true)]
async fn a_send_to_a_singleton_waits_for_room_in_the_mailbox_of_its_instance() {
    let ((system, sink), puppet, gate) = (start(), Puppet::default(), Gate::new());
    let (options, template) = (plain().mailbox(Mailbox::bounded(2)), puppet.clone());
    let proxy = system
        .singleton_with("one", options, move || template.clone())
        .unwrap();
    proxy.tell(Do::Wait(gate.clone()));
    let sender = proxy.clone();
    let sending = tokio::spawn(async move {
        for number in 0..100 {
            sender.send(Do::Note(number)).await.unwrap();
        }
    });
    settle().await;
    assert!(!sending.is_finished() && proxy.try_tell(Do::Note(100)).is_err());
    gate.open();
    sending.await.unwrap();
    settle().await;
    assert_eq!(puppet.noted.all(), Vec::from_iter(0..100));
    assert!(sink.letters.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_death_notice_follows_the_dead_actors_last_message_in_a_priority_mailbox() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let by_number = Mailbox::priority(|message: &Do| message.number().unwrap_or(0));
    let watcher = puppet.spawn(&system, "watcher", plain().mailbox(by_number));
    let dying = Puppet::default().spawn(&system, "dying", plain());
    let (watched, gate) = (dying.clone(), Gate::new());
    watcher.tell(Do::run(move |_, ctx| ctx.watch_with(&watched, Do::Note(0))));
    watcher.tell(Do::Wait(gate.clone()));
    let recipient = watcher.clone();
    dying.tell(Do::run(move |_, _| recipient.tell(Do::Note(9))));
    dying.stop();
    settle().await;
    watcher.tell(Do::run(|_, ctx| {
        (1..4).for_each(|n| ctx.myself().tell(Do::Note(n)))
    }));
    gate.open();
    settle().await;
    assert_eq!(puppet.noted.all(), [1, 2, 3, 9, 0]);
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_send_reaches_a_passivated_entity() {
    for mailbox in [Mailbox::unbounded(), Mailbox::bounded(10)] {
        let ((system, sink), puppet) = (start(), Puppet::default());
        let template = puppet.clone();
        let options = plain().mailbox(mailbox);
        system
            .entities_with("all", options, move |_| template.clone())
            .unwrap();
        let entity = system.lookup::<Do>("/user/all/entity-a").unwrap();
        let recipient = entity.recipient();
        for n in 0..8 {
            tokio::time::sleep(HOUR).await;
            assert!(system.find_running("/user/all/entity-a").is_none());
            match n {
                0 => entity.tell(Do::Note(n)),
                1 => entity.try_tell(Do::Note(n)).unwrap(),
                2 => entity.send(Do::Note(n)).await.unwrap(),
                3 => recipient.tell(Do::Note(n)),
                4 => recipient.try_tell(Do::Note(n)).unwrap(),
                5 => recipient.send(Do::Note(n)).await.unwrap(),
                6 => entity.erase().tell(Do::Note(n)),
                _ => assert_eq!(entity.ask(Do::Count).await.unwrap(), 0),
            }
        }
        assert_eq!(
            (puppet.noted.all(), sink.summary()),
            (Vec::from_iter(0..7), vec![])
        );
    }
}
