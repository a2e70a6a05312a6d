use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use quillon_core::*;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Factory,
    Started,
    Handler,
    Stopped,
    StateDrop,
    Decider,
}

struct Brittle {
    place: Place,
    panics_left: Arc<AtomicU32>,
}

fn maybe_panic(panics_left: &AtomicU32, here: bool) {
    if here
        && panics_left
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .is_ok()
    {
        quiet_panic("brittle");
    }
}

impl Brittle {
    fn factory(place: Place, panics_left: &Arc<AtomicU32>) -> impl FnMut() -> Self + Send + use<> {
        let panics_left = panics_left.clone();
        move || {
            maybe_panic(&panics_left, place == Place::Factory);
            Self {
                place,
                panics_left: panics_left.clone(),
            }
        }
    }

    fn at(&self, place: Place) -> ActorResult {
        maybe_panic(&self.panics_left, self.place == place);
        Ok(())
    }
}

impl Actor for Brittle {
    type Message = Option<Reply<()>>;

    async fn started(&mut self, _: &mut Context<Self>) -> ActorResult {
        self.at(Place::Started)
    }

    async fn handle(&mut self, reply: Self::Message, _: &mut Context<Self>) -> ActorResult {
        tokio::task::yield_now().await;
        self.at(Place::Handler)?;
        reply.ok_or("asked to restart")?.send(());
        Ok(())
    }

    // Not `async`, so that it panics before there is a future.
    fn stopped(&mut self, _: &mut Context<Self>) -> impl Future<Output = ActorResult> + Send {
        std::future::ready(self.at(Place::Stopped))
    }
}

impl Drop for Brittle {
    fn drop(&mut self) {
        self.at(Place::StateDrop).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_ref_works_after_a_panic_anywhere_in_the_lifecycle() {
    for place in [
        Place::Factory,
        Place::Started,
        Place::Handler,
        Place::Stopped,
        Place::StateDrop,
    ] {
        let ((system, _), panics_left) = (start(), Arc::new(AtomicU32::new(1)));
        let sibling = Puppet::default().spawn(&system, "sibling", plain());
        let actor = system
            .spawn("brittle", Brittle::factory(place, &panics_left))
            .unwrap();
        actor.tell(None);
        actor.ask(Some).await.unwrap();
        sibling.ask(Do::Count).await.unwrap();
        assert_eq!(panics_left.load(Relaxed), 0, "{place:?}");
        assert!(system.terminate().await.unwrap().is_clean());
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_that_always_fails_runs_out_of_budget() {
    for place in [Place::Factory, Place::Started] {
        let ((system, sink), panics_left) = (start(), Arc::new(AtomicU32::new(100)));
        let limited = Supervision::resume().max_restarts(10, HOUR);
        let options = SpawnOptions::new().supervision(limited);
        let actor = system
            .spawn_with("brittle", options, Brittle::factory(place, &panics_left))
            .unwrap();
        assert!(actor.ask(Some).await.unwrap_err().is_stopped());
        assert_eq!(
            (panics_left.load(Relaxed), sink.letters.all().len()),
            (100 - 11, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_async_factory_is_tried_again_after_an_error() {
    let (system, _) = start();
    let mut calls = 0;
    let factory = move || {
        calls += 1;
        async move {
            if calls < 3 {
                Err(Bad(calls))
            } else {
                Ok(Puppet::default())
            }
        }
    };
    let actor = system.spawn_try("a", factory).unwrap();
    actor.ask(Do::Count).await.unwrap();
    assert_eq!(actor.erase().restarts(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_decider_stops_the_actor() {
    let (system, _) = start();
    let options =
        SpawnOptions::new().supervision(Supervision::decide(|_| quiet_panic("undecided")));
    let actor = system
        .spawn_with(
            "brittle",
            options,
            Brittle::factory(Place::Decider, &Arc::default()),
        )
        .unwrap();
    actor.tell(None);
    assert!(actor.ask(Some).await.unwrap_err().is_stopped());
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_priority_function_makes_a_letter_and_spares_the_sender() {
    let ((system, sink), puppet) = (start(), Puppet::default());
    let priority = |message: &Do| {
        if message.number() == Some(13) {
            quiet_panic("unlucky")
        } else {
            0
        }
    };
    let actor = puppet.spawn(
        &system,
        "a",
        plain().mailbox(Mailbox::priority(priority).capacity(1)),
    );
    actor.tell(Do::Note(13));
    actor.recipient().try_tell(Do::Note(13)).unwrap();
    actor.tell(Do::Note(14));
    settle().await;
    assert_eq!(puppet.noted.all(), [14]);
    assert_eq!(sink.summary(), [(Reason::HandlerFailed, Some(13)); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_drop_panics_harms_nobody() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            quiet_panic("boom");
        }
    }

    struct Range;

    impl Actor for Range {
        type Message = Result<Reply<()>, Bomb>;

        async fn handle(&mut self, message: Self::Message, _: &mut Context<Self>) -> ActorResult {
            message.into_iter().for_each(|reply| reply.send(()));
            Ok(())
        }
    }

    for subscribed in [false, true] {
        let system = ActorSystem::start("test", SystemOptions::new(), None).unwrap();
        let letters = subscribed.then(|| system.event_stream().subscribe::<DeadLetter>());
        let options = SpawnOptions::new().mailbox(Mailbox::bounded(2).overflow(Overflow::DropHead));
        let actor = system.spawn_with("range", options, || Range).unwrap();
        (0..3).for_each(|_| actor.tell(Err(Bomb)));
        actor.ask(Ok).await.unwrap();
        actor.tell(Err(Bomb));
        actor.stop_now();
        actor.tell(Err(Bomb));
        actor.terminated().await;
        drop(letters);
        assert_eq!(
            (
                system.stats().shed_total(),
                system.stats().dead_letters_total()
            ),
            (2, 3)
        );
    }
}
