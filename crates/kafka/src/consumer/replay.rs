//! How parked letters go back to the topic. The dead-letter queue decides; this only sends.

use std::sync::Arc;

use futures::future::join_all;
use quillon_deadletters::store::async_trait;
use quillon_deadletters::{Entry, Outgoing, Source, Transport, TransportError};

use super::replay_header::Letter;
use super::routing::Routing;
use crate::client::{Outbound, Producer};
use crate::options::Settings;
use crate::record::{Batch, header, partition_in};

pub(super) struct Replayer {
    pub(super) settings: Arc<Settings>,
    pub(super) routing: Arc<Routing>,
    pub(super) producer: Producer,
}

fn source_of(entry: &Entry) -> &Source {
    entry
        .source
        .as_ref()
        .expect("a letter names its transport in its source")
}

impl Replayer {
    /// A batch of the one record that the consumer will see.
    fn rebuild(&self, entry: &Entry, payload: &[u8]) -> Batch {
        let (source, id_header) = (source_of(entry), &*self.settings.id_header);
        let build = |new_id: Option<&str>| {
            let stays =
                |name: &str| !header::is_transient(name) && (new_id.is_none() || name != id_header);
            let headers = source.headers.iter().filter(|it| stays(&it.name));
            let headers = headers.map(|it| (&*it.name, it.value.as_deref()));
            let payload = Some(payload).filter(|it| !source.tombstone || !it.is_empty());
            let mut batch = Batch::new(&self.settings, self.settings.topic.as_str().into(), -1);
            let id = new_id.map(|id| (id_header, Some(id.as_bytes())));
            batch.push(
                (-1, None),
                source.key.as_deref(),
                payload,
                headers.chain(id),
            );
            batch
        };
        // An event that was known by its position keeps that id at its new one.
        let (as_stored, id) = (build(None), source.event_id.as_deref());
        match id.is_none_or(|id| id == as_stored.get(0).event_id()) {
            true => as_stored,
            false => build(id),
        }
    }

    /// Queues one record for letters of one event.
    fn produce(
        &self,
        letters: &[Outgoing],
    ) -> impl Future<Output = Result<(), TransportError>> + use<> {
        let (settings, first) = (&self.settings, &letters[0]);
        let batch = self.rebuild(&first.entry, &first.payload);
        let record = batch.get(0);
        let name = if first.all_handlers {
            header::LETTERS
        } else {
            header::TARGET
        };
        let letter = |it: &Outgoing| Letter {
            handler: source_of(&it.entry).handler.clone(),
            id: it.replay.id,
            count: it.replay.count,
            claim: it.replay.claim,
        };
        let signed = self.routing.signer.sign(
            name,
            &settings.group,
            letters.iter().map(letter).collect(),
            record,
        );
        // The stored headers are those of the first failure.
        let before: u32 = record.parse_header(header::REPLAY_COUNT).unwrap_or(0);
        let most = letters.iter().map(|it| it.replay.count).max().unwrap_or(1);
        let count = before.saturating_add(most).to_string();

        let own = record.headers().filter(|it| it.0 != header::REPLAY_COUNT);
        let added = [
            (header::REPLAY_COUNT, Some(count.as_bytes())),
            (name, Some(&signed)),
        ];
        let topic = if settings.replay_topic.is_empty() {
            &settings.topic
        } else {
            &settings.replay_topic
        };
        self.producer.send(&Outbound {
            topic,
            // Beside its key's other records, whichever partitioner put them there.
            partition: partition_in(topic, &source_of(&first.entry).position),
            key: record.key(),
            payload: record.payload(),
            headers: own.chain(added).collect(),
        })
    }
}

#[async_trait]
impl Transport for Replayer {
    fn check(&self, entry: &Entry, payload: &[u8], all_handlers: bool) -> Result<(), String> {
        let batch = self.rebuild(entry, payload);
        let (record, failed) = (batch.get(0), source_of(entry).handler.as_ref());
        let indices = self.routing.of_type(record).unwrap_or_default().iter();
        let mut handlers = Vec::from_iter(indices.map(|&index| &self.routing.handlers[index]));
        let event_type = record.event_type();
        if handlers.is_empty() {
            return Err(format!("no handler takes the type {event_type:?}"));
        }
        match (failed, handlers.iter().find(|it| Some(&it.id) == failed)) {
            (_, Some(&own)) => handlers = vec![own],
            (Some(id), None) if !all_handlers => {
                return Err(format!(
                    "no handler {id:?} takes the type {event_type:?}; replay it to all handlers"
                ));
            }
            _ => {}
        }
        let decoded = handlers
            .iter()
            .map(|it| (it.decodes)(record))
            .reduce(Result::or);
        decoded.unwrap_or(Ok(())).map_err(|error| {
            quillon_core::spi::clean_error_text(&format_args!(
                "the payload does not decode; edit it, or change the handler: {error}"
            ))
        })
    }

    async fn send(&self, letters: &[Outgoing]) -> Vec<Result<(), TransportError>> {
        let together =
            |a: &Outgoing, b: &Outgoing| a.all_handlers && a.entry.is_same_event(&b.entry);
        let events = Vec::from_iter(letters.chunk_by(together));
        let results = join_all(Vec::from_iter(
            events.iter().map(|letters| self.produce(letters)),
        ))
        .await;
        let each = events.iter().zip(results);
        each.flat_map(|(letters, result)| std::iter::repeat_n(result, letters.len()))
            .collect()
    }
}
