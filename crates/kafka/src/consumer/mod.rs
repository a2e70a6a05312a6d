//! The consumer.
//!
//! 1. A partition has one lane, which begins a record only when every handler has finished with the one before.
//! 2. An offset is stored only when each record below it is handled or parked, and its keys are written.
//! 3. One thread polls the group and never runs a handler, so a slow partition costs no membership.
//! 4. A partition's records wait in its own queue in librdkafka, which stops fetching when that is full.
//! 5. A halt cuts pauses short, never handlers. The record that it interrupts is delivered again.

mod claims;
mod feed;
mod host;
mod lane;
mod member;
mod parking;
mod queue;
mod replay;
mod routing;
mod ticket;

use std::sync::{Arc, OnceLock};

use quillon_core::{ActorPath, ActorRef, ActorSystem, phase};
use quillon_deadletters::{DeadLetters, DeadLettersExt};
use quillon_persistence::store::KeyStore;
use quillon_persistence::{Journal, PersistenceExt};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::client::Producer;
use crate::options::Settings;
use crate::{Handler, KafkaError};
use host::{Job, Parent, Registered, Task};
use member::Member;
use replay::Replayer;
use routing::Routing;

/// What the parts of one consumer share.
struct Shared {
    system: ActorSystem,
    queue: DeadLetters,
    keys: Journal,
    settings: Arc<Settings>,
    routing: Arc<Routing>,
    producer: Producer,
    path: ActorPath,
    /// The parent of each handler's instances.
    parents: Vec<ActorRef<Task>>,
    halt: CancellationToken,
    failure: OnceLock<KafkaError>,
}

impl Shared {
    /// Ends the consumer, since to go on would pass over a record.
    fn fail(&self, error: KafkaError) {
        if !self.halt.is_cancelled() && self.failure.set(error.clone()).is_ok() {
            tracing::error!(transport = self.settings.name, %error, "a Kafka consumer failed, and stops");
        }
        self.halt.cancel();
    }
}

/// Collects the handlers of one transport.
///
/// ```no_run
/// # use quillon_core::*;
/// # use quillon_kafka::*;
/// # #[derive(Default)] struct Billing;
/// # impl Handler for Billing {
/// #     type Event = Raw;
/// #     async fn handle(&mut self, _: Raw, _: Record<'_>) -> ActorResult { Ok(()) }
/// # }
/// # async fn run(system: ActorSystem) -> Result<(), KafkaError> {
/// let consumer = system
///     .kafka_consumer("orders")
///     .handler("billing", &["OrderPlaced", "OrderRefunded"], Billing::default)
///     .start()
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "a builder does nothing until `start`"]
pub struct ConsumerBuilder {
    system: ActorSystem,
    transport: String,
    handlers: Vec<Registered>,
}

impl ConsumerBuilder {
    pub(crate) fn new(system: ActorSystem, transport: String) -> Self {
        Self {
            system,
            transport,
            handlers: Vec::new(),
        }
    }

    /// Has a handler take the events of these types. Letters and idempotency keys are stored under
    /// `id`, so keep it when the Rust type is renamed.
    pub fn handler<H: Handler>(
        mut self,
        id: &str,
        event_types: &[&str],
        factory: impl Fn() -> H + Send + Sync + 'static,
    ) -> Self {
        self.handlers
            .push(Registered::new(id, event_types, factory));
        self
    }

    /// Checks the brokers, the topics and the journal, and joins the group. The consumer's actor is
    /// `/user/kafka-<transport>`. Once it has terminated, the transport can be started again.
    pub async fn start(self) -> Result<ConsumerHandle, KafkaError> {
        let Self {
            system,
            transport,
            handlers,
        } = self;
        let settings = crate::system::settings(&system, &transport)?;
        if settings.group.is_empty() {
            return Err(KafkaError::setting(
                &transport,
                "group",
                "a consumer needs one",
            ));
        }
        let routing = Arc::new(Routing::new(&settings, handlers, secret(&system).await?)?);
        let topics = vec![
            ("topic", settings.topic.clone()),
            ("replay-topic", settings.replay_topic.clone()),
            ("dead-letter-topic", settings.dead_letter_topic.clone()),
        ];
        let producer = Producer::connect(&settings, topics).await?;

        let (queue, halt) = (system.dead_letters(), CancellationToken::new());
        queue.allow_unregistered::<Job>();
        queue.allow_unregistered::<Task>();
        let name = format!("kafka-{transport}");
        let root = Parent::spawn_root(&system, &name, &halt)?;
        let actors = StopOnDrop(root.clone());
        let handle = ConsumerHandle {
            halt: halt.clone(),
            end: Arc::default(),
        };
        let replayer = Replayer {
            settings: settings.clone(),
            routing: routing.clone(),
            producer: producer.clone(),
        };
        let member = Member::new(Arc::new(Shared {
            parents: host::spawn_parents(&root, &routing.handlers, &halt).await?,
            path: root.path().clone(),
            keys: system.journal(),
            system: system.clone(),
            queue: queue.clone(),

            failure: OnceLock::new(),
            settings,
            routing,
            producer,
            halt,
        }))?;
        // The actor's name was free, so only a consumer that has ended can have left one.
        queue.unregister_transport(&transport);
        queue
            .register_transport(transport, Arc::new(replayer))
            .map_err(|error| KafkaError::Invalid(error.to_string()))?;

        let (end, runtime) = (handle.end.clone(), system.runtime().clone());
        member.start(move |result| {
            drop(actors);
            runtime.spawn(async move {
                root.terminated().await;
                end.set(result)
            });
        })?;
        let unless_added = handle.halt.clone().drop_guard();
        let (shutdown, first, second) = (
            system.coordinated_shutdown(),
            handle.clone(),
            handle.clone(),
        );
        shutdown.add_task(phase::SERVICE_UNBIND, &name, |_| async move {
            first.stop();
            Ok(())
        })?;
        shutdown.add_task(phase::SERVICE_REQUESTS_DONE, &name, |_| async move {
            second.stop();
            Ok(second.terminated().await?)
        })?;
        unless_added.disarm();
        Ok(handle)
    }
}

/// Takes the actors down when the member ends, or when the start fails or is dropped.
struct StopOnDrop(ActorRef<Task>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// What replays are signed with.
async fn secret(system: &ActorSystem) -> Result<Vec<u8>, KafkaError> {
    let (journal, given) = (
        system.journal(),
        crate::system::all_settings(system).secret(),
    );
    let unavailable = |error: &dyn ToString| KafkaError::Journal(error.to_string());
    if let Some(secret) = given {
        // Any call shows that the database opens, and has keys.
        return journal
            .sweep()
            .await
            .map(|_| secret)
            .map_err(|it| unavailable(&it));
    }
    let mut fresh = vec![0; 32];
    getrandom::fill(&mut fresh)
        .map_err(|error| KafkaError::Invalid(format!("cannot make a replay secret: {error}")))?;
    journal
        .secret("kafka-replay", fresh)
        .await
        .map_err(|it| unavailable(&it))
}

/// A running consumer. Dropping this does not stop it; the system's shutdown does.
#[derive(Clone, Debug)]
pub struct ConsumerHandle {
    halt: CancellationToken,
    end: Arc<SetOnce<Result<(), KafkaError>>>,
}

impl ConsumerHandle {
    /// Has it take no more messages, finish those that it has begun, commit and leave the group.
    pub fn stop(&self) {
        self.halt.cancel();
    }

    /// Waits until it has stopped, and gives the failure that stopped it or its last commit. Cancel safe.
    pub async fn terminated(&self) -> Result<(), KafkaError> {
        self.end.wait().await.clone()
    }
}
