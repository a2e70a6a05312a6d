use quillon_core::*;
use tracing::{info, info_span};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_log_line_in_a_handler_names_the_actor() {
    let (lines, _guard) = capture_logs();
    let (system, _) = start();
    let actor = Puppet::default().spawn(&system, "a", plain());
    actor.tell(Do::run(|_, _| info!("plain")));
    info_span!("request").in_scope(|| actor.tell(Do::run(|_, _| info!("traced"))));
    settle().await;
    let lines = lines();
    assert!(
        lines[0].contains("actor{path=quillon://test/user/a}"),
        "{lines:?}"
    );
    assert!(
        lines[1].contains("handle{actor=quillon://test/user/a"),
        "{lines:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_senders_span_links_to_the_handlers_across_a_tell_and_an_ask() {
    use tracing::span::Id;
    use tracing_subscriber::{Layer, Registry, layer, prelude::*};

    struct Links(Log<(&'static str, &'static str)>);

    impl Layer<Registry> for Links {
        fn on_follows_from(&self, span: &Id, follows: &Id, spans: layer::Context<'_, Registry>) {
            self.0.push((
                spans.span(span).unwrap().name(),
                spans.span(follows).unwrap().name(),
            ));
        }
    }

    let (links, _others) = (Log::default(), capture_logs());
    let _guard =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(Links(links.clone())));
    let (system, _) = start();
    let actor = Puppet::default().spawn(&system, "a", plain());
    info_span!("telling").in_scope(|| actor.tell(Do::Note(1)));
    info_span!("asking")
        .in_scope(|| actor.ask(Do::Count))
        .await
        .unwrap();
    assert_eq!(links.all(), [("handle", "telling"), ("handle", "asking")]);
}

#[tokio::test(start_paused = true)]
async fn a_trace_id_follows_a_chain_of_sends_into_a_dead_letter() {
    let (lines, _guard) = capture_logs();
    let by_name = |span: &tracing::Span| {
        span.metadata()
            .map(|it| it.name())
            .filter(|it| *it == "known")
            .map(String::from)
    };
    let (system, sink) = start_with(SystemOptions::new().trace_id(by_name));
    let actor = Puppet::default().spawn(&system, "a", plain());
    let relay = Do::run(|_, ctx| ctx.myself().tell(Do::Fail(1)));
    info_span!("known").in_scope(|| actor.tell(relay.clone()));
    info_span!("other").in_scope(|| {
        actor.tell(Do::run(|_, ctx| {
            (info!("here"), ctx.myself().tell(Do::Fail(2))).1
        }))
    });
    actor.tell(relay);
    settle().await;

    let letters = sink.letters.all();
    assert_eq!(
        (letters[0].trace_id(), letters[2].trace_id()),
        (Some("known"), None)
    );
    assert!(
        lines()[0].contains(letters[1].trace_id().unwrap()),
        "the made-up id is in the log too"
    );
}

#[tokio::test(start_paused = true)]
async fn the_lines_about_a_failure_have_the_trace_id_of_its_letter() {
    let (lines, _guard) = capture_logs();
    let (system, sink) = start();
    let once_more = plain().retry(Retry::fixed(2, HOUR));
    let failing = Puppet::default().spawn(&system, "failing", plain());
    let retrying = Puppet::default().spawn(&system, "retrying", once_more);
    let spans = [info_span!("first"), info_span!("second")];
    spans[0].in_scope(|| failing.tell(Do::Fail(1)));
    spans[1].in_scope(|| retrying.tell(Do::Fail(2)));
    tokio::time::sleep(2 * HOUR).await;

    let (letters, lines) = (sink.letters.all(), lines());
    for (letter, words) in [
        (0, "dead letter"),
        (0, "an actor failed"),
        (1, "dead-lettered"),
    ] {
        let line = lines.iter().find(|line| line.contains(words)).unwrap();
        assert!(line.contains(letters[letter].trace_id().unwrap()), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_chain_of_self_sends_does_not_deepen_the_spans() {
    fn count_down(left: u32) -> Do {
        Do::run(move |_, ctx| {
            if left.is_multiple_of(50_000) {
                info!("step");
            }
            left.checked_sub(1)
                .into_iter()
                .for_each(|left| ctx.myself().tell(count_down(left)));
        })
    }

    let (lines, _guard) = capture_logs();
    let (system, _) = start();
    let actor = Puppet::default().spawn(&system, "a", plain());
    info_span!("request").in_scope(|| actor.tell(count_down(100_000)));
    settle().await;
    assert_eq!(
        Vec::from_iter(lines().iter().map(|line| line.matches('{').count())),
        [1, 1, 1]
    );
}

#[tokio::test(start_paused = true)]
async fn every_message_is_counted_and_a_sample_is_timed() {
    let (system, _) = start();
    let actor = Puppet::default().spawn(&system, "a", plain());
    for n in 0..5_000 {
        actor.tell(Do::Note(n));
        actor.ask(Do::Count).await.unwrap();
    }
    let stats = system.stats();
    assert_eq!(stats.delivered, 10_000);
    assert_eq!(
        (stats.handler_time.count(), stats.mailbox_wait.count()),
        (40, 40)
    );
}
