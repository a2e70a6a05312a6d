use std::sync::Arc;

use quillon_core::*;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_path_finds_its_actor_with_or_without_the_system() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let child = puppet
        .spawn_child(&puppet.spawn(&system, "a", plain()), "b é", plain())
        .await;
    assert_eq!(child.path().as_str(), "quillon://test/user/a/b é");
    for path in ["/user/a/b é", "/user/a/b é/", "quillon://test/user/a/b é"] {
        assert_eq!(system.lookup::<Do>(path), Some(child.clone()));
    }
    for path in [
        "quillon://other/user/a/b é",
        "/user/a/*",
        "/a/b é",
        "/user",
        "",
    ] {
        assert_eq!(system.resolve(path), None, "{path}");
    }
    assert!(child.path().is_within(&"/user/a".parse().unwrap()));
    assert!(!child.path().is_within(&"/user/a/b".parse().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_bad_name_or_option_is_an_error_that_says_why() {
    let (system, _) = start();
    let long = "x".repeat(256);
    let cases = [
        ("", "empty"),
        ("a/b", "`/`"),
        ("a*", "wildcard"),
        ("$1", "anonymous"),
        ("..", "relative"),
        ("a\n", "control"),
        (&long, "255"),
    ];
    for (name, why) in cases {
        let error = system.spawn(name, Puppet::default).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    let error = system
        .spawn_with("a", plain().mailbox(Mailbox::bounded(0)), Puppet::default)
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot spawn quillon://test/user/a: a mailbox's capacity must be at least 1"
    );
    assert_eq!(system.stats().created, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_name_is_free_once_terminated_resolves_and_the_old_ref_stays_dead() {
    let (system, _) = start();
    let mut old = system.spawn("a", Puppet::default).unwrap();
    for _ in 0..2_000 {
        assert!(matches!(
            system.spawn("a", Puppet::default),
            Err(SpawnError::NameTaken(_))
        ));
        old.stop();
        old.terminated().await;
        let new = system.spawn("a", Puppet::default).unwrap();
        assert!(old != new && old.try_tell(Do::Unstash).is_err());
        old = new;
    }
}

#[tokio::test(start_paused = true)]
async fn children_stop_before_their_parent_and_each_hook_runs_once() {
    let ((system, _), puppet) = (start(), Puppet::default());
    let parent = puppet.spawn(&system, "parent", plain());
    let child = puppet.spawn_child(&parent, "child", plain()).await;
    puppet.spawn_child(&child, "grandchild", plain()).await;
    settle().await;
    parent.stop();
    parent.stop_now();
    parent.terminated().await;
    let expected = [
        "started parent",
        "started child",
        "started grandchild",
        "stopped grandchild",
        "stopped child",
        "stopped parent",
    ];
    assert_eq!(puppet.events.all(), expected);
    assert_eq!(
        (
            system.stats().created,
            system.stats().terminated,
            system.actors().count()
        ),
        (3, 3, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_stopped_actor_frees_all_it_held_although_a_ref_lingers() {
    let (system, _) = start();
    let witness = Arc::new(());
    let holding = || {
        let witness = witness.clone();
        Do::run(move |_, _| drop(witness.clone()))
    };
    let other = Puppet::default().spawn(&system, "other", plain());
    let (in_factory, in_decider, held) = (holding(), holding(), holding());
    let options = plain()
        .supervision(Supervision::decide(move |_| {
            (in_decider.number(), Directive::Stop).1
        }))
        .mailbox(Mailbox::priority(|_| 0));
    let actor = system
        .spawn_with("a", options, move || {
            (in_factory.number(), Puppet::default()).1
        })
        .unwrap();
    actor.tell(Do::run(move |_, ctx| {
        ctx.timers().once("later", HOUR, held.clone());
        ctx.watch_with(&other, held.clone());
        let held = held.clone();
        ctx.subscribe(move |_: u8| Some(held.clone()));
    }));
    settle().await;
    assert!(Arc::strong_count(&witness) > 1);
    actor.stop();
    actor.terminated().await;
    assert_eq!(Arc::strong_count(&witness), 1);
    assert!(!system.event_stream().has_subscribers::<u8>());
}

#[tokio::test(start_paused = true)]
async fn an_actor_outlives_its_refs() {
    let (system, _) = start();
    Puppet::default()
        .spawn(&system, "a", plain())
        .tell(Do::Note(1));
    tokio::time::sleep(HOUR).await;
    assert_eq!(
        system
            .lookup("/user/a")
            .unwrap()
            .ask(Do::Count)
            .await
            .unwrap(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_send_from_a_handler_records_its_sender_and_a_reply_finds_it() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    let (client, server) = (
        puppet.spawn(&system, "client", plain()),
        puppet.spawn(&system, "server", plain()),
    );
    let request = Do::run(|puppet, ctx| {
        puppet.events.push(format!("from {:?}", ctx.sender()));
        ctx.reply(Do::Note(1));
        ctx.reply("of the wrong type");
    });
    server.tell(request.clone());
    client.tell(Do::run(move |_, _| server.tell(request.clone())));
    settle().await;

    assert_eq!(
        puppet.events.all()[2..],
        ["from None", "from Some(quillon://test/user/client)"]
    );
    assert_eq!(client.ask(Do::Count).await.unwrap(), 1);
    let reasons: Vec<_> = sink.letters.all().iter().map(DeadLetter::reason).collect();
    assert_eq!(
        reasons,
        [Reason::NoSuchActor, Reason::NoSuchActor, Reason::WrongType]
    );
    assert_eq!(
        sink.letters.all()[2].sender().unwrap().local(),
        "/user/server"
    );
}

#[test]
fn a_very_deep_tree_stops_and_is_freed_without_recursion() {
    struct Link(u32, Reply<()>);

    impl Actor for Link {
        type Message = ();

        async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
            let (below, done) = (self.0.checked_sub(1), self.1.clone());
            match below {
                Some(below) => drop(ctx.spawn("c", move || Link(below, done.clone()))?),
                None => done.send(()),
            }
            Ok(())
        }

        async fn handle(&mut self, (): (), _: &mut Context<Self>) -> ActorResult {
            Ok(())
        }
    }

    for terminate in [true, false] {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let system = runtime.block_on(async {
            let (system, _) = start();
            let root = Puppet::default().spawn(&system, "root", plain());
            let grow = |done: Reply<()>| {
                Do::run(move |_, ctx| {
                    let done = done.clone();
                    ctx.spawn("c", move || Link(5_000, done.clone())).unwrap();
                })
            };
            root.ask(grow).await.unwrap();
            if terminate {
                assert!(system.terminate().await.unwrap().is_clean());
            }
            system
        });
        drop(runtime);
        assert_eq!(system.stats().terminated, 5_002);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_see_its_senders_ref_and_the_size_of_its_stash() {
    let (system, _) = start();
    let [from, to] = ["from", "to"].map(|name| Puppet::default().spawn(&system, name, plain()));
    (0..3).for_each(|number| to.tell(Do::Stash(number)));
    let look = |reply: Reply<_>| {
        let look = Do::run(move |_, ctx| reply.clone().send((ctx.sender_ref(), ctx.stash_len())));
        Do::run(move |_, _| to.tell(look.clone()))
    };
    assert_eq!(from.ask(look).await.unwrap(), (Some(from.erase()), 3));
}

#[tokio::test(start_paused = true)]
async fn a_fallible_factory_is_supervised_as_its_options_say() {
    let ((system, _), mut attempts) = (start(), 0);
    let options = plain().mailbox(Mailbox::bounded(5));
    let factory = move || {
        attempts += 1;
        std::future::ready((attempts == 3).then(Puppet::default).ok_or(Bad(attempts)))
    };
    let actor = system
        .spawn_try_with("third-time", options, factory)
        .unwrap();
    assert_eq!(actor.ask(Do::Count).await.unwrap(), 0);
    let actor = actor.erase();
    assert_eq!((actor.restarts(), actor.mailbox_capacity()), (2, Some(5)));
}
