//! Membership of the group: a thread that polls, follows rebalances and stores offsets.

use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use tokio::task::JoinHandle;

use super::feed::Feed;
use super::queue::Turns;
use super::{Shared, lane};
use crate::KafkaError;
use crate::client::{Log, consumer_config};

const TICK: Duration = Duration::from_millis(50);

type Place = (String, i32);

pub(super) struct Member(Arc<BaseConsumer<Group>>);

/// What librdkafka calls back, on the member's thread.
pub(super) struct Group {
    shared: Arc<Shared>,
    log: Log,
    pub(super) turns: Turns,
    consumer: OnceLock<Weak<BaseConsumer<Group>>>,
    /// A revoked lane stays until it has ended, so that the next one of its partition can wait for it.
    lanes: Mutex<HashMap<Place, Lane>>,
}

struct Lane {
    /// None once it is revoked.
    feed: Option<Arc<Feed>>,
    task: JoinHandle<()>,
}

impl Member {
    pub(super) fn new(shared: Arc<Shared>) -> Result<Self, KafkaError> {
        let settings = shared.settings.clone();
        let group = Group {
            shared,
            log: Log::new(&settings),
            turns: Turns::default(),
            consumer: OnceLock::new(),
            lanes: Mutex::default(),
        };
        let consumer = consumer_config(&settings).create_with_context(group);
        let consumer: Arc<BaseConsumer<Group>> =
            Arc::new(consumer.map_err(|it| settings.refused(it))?);
        let _ = consumer.context().consumer.set(Arc::downgrade(&consumer));
        Ok(Self(consumer))
    }

    /// Joins the group, and calls `ended` when it has left.
    pub(super) fn start(
        self,
        ended: impl FnOnce(Result<(), KafkaError>) + Send + 'static,
    ) -> Result<(), KafkaError> {
        let settings = self.0.context().shared.settings.clone();
        let cannot =
            |error: &dyn std::fmt::Display| settings.broker_error(format!("cannot start: {error}"));
        let mut topics = vec![&*settings.topic, &settings.replay_topic];
        topics.retain(|topic| !topic.is_empty());
        self.0.subscribe(&topics).map_err(|it| cannot(&it))?;
        let thread = thread::Builder::new().name("quillon-kafka".into());
        thread
            .spawn(move || ended(self.run()))
            .map(drop)
            .map_err(|it| cannot(&it))
    }

    fn run(self) -> Result<(), KafkaError> {
        let (consumer, group) = (&self.0, self.0.context());
        let (shared, settings) = (&group.shared, &group.shared.settings);
        while !shared.halt.is_cancelled()
            || !group.lanes.lock().values().all(|it| it.task.is_finished())
        {
            match consumer.poll(TICK) {
                None => {}
                Some(Ok(_)) => shared.fail(
                    settings.broker_error("got a record outside its partition's queue".into()),
                ),
                Some(Err(error)) => shared
                    .judge(&error)
                    .unwrap_or_else(|error| shared.fail(error)),
            }
            group.store_progress(consumer);
        }
        group.store_progress(consumer);
        // The feeds hold the consumer, which leaves the group when it is dropped.
        let lanes = std::mem::take(&mut *group.lanes.lock());
        lanes
            .values()
            .flat_map(|it| &it.feed)
            .for_each(|feed| feed.close());
        let committed = match consumer.commit_consumer_state(CommitMode::Sync) {
            Err(error) if error.rdkafka_error_code() != Some(Code::NoOffset) => Err(settings
                .broker_error(format!(
                    "could not commit its last offsets, so some messages will come again: {error}"
                ))),
            _ => Ok(()),
        };
        shared.failure.get().cloned().map_or(committed, Err)
    }
}

impl Group {
    fn assign(&self, places: impl Iterator<Item = Place>) {
        let Some(consumer) = self.consumer.get().and_then(Weak::upgrade) else {
            return;
        };
        let mut lanes = self.lanes.lock();
        for place in places {
            // Without a queue its records come to the thread's poll, which fails the consumer.
            let Some(feed) = Feed::new(self.shared.clone(), &consumer, &place.0, place.1) else {
                continue;
            };
            let feed = Arc::new(feed);
            let earlier = lanes.remove(&place).map(|lane| lane.task);
            let task = self
                .shared
                .system
                .runtime()
                .spawn(lane::run(feed.clone(), earlier));
            lanes.insert(
                place,
                Lane {
                    feed: Some(feed),
                    task,
                },
            );
        }
    }

    /// librdkafka commits what is stored before it lets the partitions go.
    fn revoke(&self, consumer: &BaseConsumer<Self>, places: &[Place]) {
        let mut lanes = self.lanes.lock();
        let mut revoked = Vec::from_iter(
            lanes
                .iter_mut()
                .filter(|it| places.contains(it.0))
                .map(|it| it.1),
        );
        let feeds = Vec::from_iter(revoked.iter_mut().filter_map(|lane| lane.feed.take()));
        feeds.iter().for_each(|feed| feed.close());
        let deadline = Instant::now() + self.shared.settings.revoke_timeout;
        while !revoked.iter().all(|lane| lane.task.is_finished()) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(2));
        }
        self.store(consumer, feeds.iter());
    }

    fn store_progress(&self, consumer: &BaseConsumer<Self>) {
        self.store(
            consumer,
            self.lanes.lock().values().flat_map(|lane| &lane.feed),
        );
    }

    fn store<'a>(&self, consumer: &BaseConsumer<Self>, feeds: impl Iterator<Item = &'a Arc<Feed>>) {
        let mut offsets = TopicPartitionList::new();
        for feed in feeds {
            if let Some(offset) = feed.take_progress() {
                let _ = offsets.add_partition_offset(
                    &feed.topic,
                    feed.partition,
                    Offset::Offset(offset),
                );
            }
        }
        if offsets.count() > 0 {
            self.commit_callback(consumer.store_offsets(&offsets), &offsets);
        }
    }
}

impl ConsumerContext for Group {
    /// Before, because a queue that is split off after fetching has begun would miss records.
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let places = |list: &TopicPartitionList| {
            Vec::from_iter(
                list.elements()
                    .iter()
                    .map(|it| (it.topic().to_owned(), it.partition())),
            )
        };
        let transport = &self.shared.settings.name;
        match rebalance {
            Rebalance::Assign(list) => {
                tracing::info!(transport, partitions = ?places(list), "partitions are assigned");
                self.assign(places(list).into_iter());
            }
            Rebalance::Revoke(list) => {
                tracing::info!(transport, partitions = ?places(list), "partitions are revoked");
                self.revoke(consumer, &places(list));
            }
            Rebalance::Error(_) => {
                let places = Vec::from_iter(self.lanes.lock().keys().cloned());
                self.revoke(consumer, &places);
            }
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        if let Err(error) = result
            && error.rdkafka_error_code() != Some(Code::NoOffset)
        {
            let transport = &self.shared.settings.name;
            tracing::warn!(transport, %error, "offsets were not committed, so some messages may come again");
        }
    }
}

impl ClientContext for Group {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        self.log.log(level, facility, text);
    }

    fn error(&self, error: ClientError, reason: &str) {
        self.log.error(error, reason);
    }
}
