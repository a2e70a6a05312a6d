//! With the real `tracing-opentelemetry`. A binary of its own, since the subscriber is global.
#![cfg(all(feature = "opentelemetry", feature = "sqlite"))]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceId, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use quillon::prelude::*;
use tracing::level_filters::LevelFilter;
use tracing::{Instrument, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Order(Reply<()>);

impl Durable for Order {
    const NAME: &'static str = "Order";
}

/// Does some work in a span of its own, and passes the order on. The last one fails until it is mended.
#[derive(Clone)]
struct Stage(Option<ActorRef<Order>>, Arc<AtomicBool>);

impl Actor for Stage {
    type Message = Order;

    async fn handle(&mut self, order: Order, _: &mut Context<Self>) -> ActorResult {
        let work = async {
            tokio::task::yield_now().await;
            match &self.0 {
                Some(next) => {
                    let _ = next.ask(Order).await;
                    order.0.send(());
                }
                None if self.1.load(SeqCst) => {}
                None => return Err("declined".into()),
            }
            Ok(())
        };
        work.instrument(info_span!("work")).await
    }
}

/// A span's name, with its actor's.
fn label(span: &SpanData) -> String {
    let actor = span.attributes.iter().find(|it| it.key.as_str() == "actor");
    let actor = actor.map(|it| it.value.to_string()).unwrap_or_default();
    format!(
        "{}{}",
        span.name,
        actor.trim_start_matches("quillon://shop/user")
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn one_trace_goes_from_a_request_through_three_actors_to_a_dead_letter_and_its_replay() {
    let exporter = InMemorySpanExporter::default();
    let tracers = SdkTracerProvider::builder()
        .with_simple_exporter(exporter.clone())
        .build();
    let layer = tracing_opentelemetry::layer().with_tracer(tracers.tracer("shop"));
    tracing_subscriber::registry()
        .with(LevelFilter::INFO)
        .with(layer)
        .init();

    let (folder, mended) = (
        tempfile::tempdir().unwrap(),
        Arc::new(AtomicBool::new(false)),
    );
    let start = async || {
        let system = ActorSystem::builder("shop")
            .config_str("quillon.dead-letters.store = persistent")
            .journal(JournalOptions::new().sqlite(folder.path().join("shop.db")))
            .register::<Order>();
        let system = system.start().await.unwrap();
        let first = ["ledger", "payments", "checkout"]
            .into_iter()
            .fold(None, |next, name| {
                let (stage, options) = (
                    Stage(next, mended.clone()),
                    SpawnOptions::new().keep_failed(),
                );
                Some(
                    system
                        .spawn_with(name, options, move || stage.clone())
                        .unwrap(),
                )
            });
        (system, first.unwrap())
    };

    // The caller decides, as in an incoming `traceparent`, that the second request is not recorded.
    let (system, checkout) = start().await;
    let (sampled, sampled_out) = (TraceId::from(1), TraceId::from(2));
    for (trace, flags) in [
        (sampled, TraceFlags::SAMPLED),
        (sampled_out, TraceFlags::default()),
    ] {
        let caller = SpanContext::new(trace, 9.into(), flags, true, Default::default());
        let request = info_span!("request");
        request
            .set_parent(opentelemetry::Context::new().with_remote_span_context(caller))
            .unwrap();
        async { checkout.ask(Order).await }
            .instrument(request)
            .await
            .unwrap();
    }
    system.terminate().await.unwrap();

    let spans = exporter.get_finished_spans().unwrap();
    assert!(
        spans.iter().all(|it| it.span_context.trace_id() == sampled),
        "{spans:#?}"
    );
    let child_of = |parent| spans.iter().find(|it| it.parent_span_id == parent);
    let chain = std::iter::successors(child_of(9.into()), |it| child_of(it.span_context.span_id()));
    assert_eq!(
        Vec::from_iter(chain.map(label)).join(" "),
        "request handle/checkout work handle/payments work handle/ledger work"
    );
    assert_eq!(spans.len(), 7);

    // Another system, which knows the trace only from the store.
    exporter.reset();
    mended.store(true, SeqCst);
    let (system, _) = start().await;
    let letters = system.dead_letters().list(Filter::new()).await.unwrap();
    let letter_in = |trace: TraceId| {
        letters
            .iter()
            .find(|it| it.trace_id == Some(trace.to_string()))
    };
    assert!(
        letters.len() == 2 && letter_in(sampled_out).is_some(),
        "{letters:?}"
    );
    let replay = system
        .dead_letters()
        .replay(letter_in(sampled).unwrap().id)
        .await;
    assert!(replay.unwrap().is_replayed());
    system.terminate().await.unwrap();

    let spans = exporter.get_finished_spans().unwrap();
    let spans = Vec::from_iter(
        spans
            .iter()
            .map(|it| (label(it), it.span_context.trace_id())),
    );
    assert_eq!(
        spans,
        [("work".into(), sampled), ("handle/ledger".into(), sampled)]
    );
}
