//! What an application implements.

use quillon_core::{ActorError, ActorResult, Durable, Encoded};
use serde::de::DeserializeOwned;

use crate::Record;
use crate::record::header;

/// Handles events of a topic. Each partition has an instance of its own, in a supervised actor.
///
/// ```
/// use quillon_core::ActorResult;
/// use quillon_kafka::{Handler, Record};
///
/// #[derive(serde::Deserialize)]
/// struct OrderPlaced { cents: u64 }
///
/// struct Billing;
///
/// impl Handler for Billing {
///     type Event = OrderPlaced;
///
///     async fn handle(&mut self, order: OrderPlaced, record: Record<'_>) -> ActorResult {
///         println!("charging {} for {}", order.cents, record.event_id());
///         Ok(())
///     }
/// }
/// ```
pub trait Handler: Send + 'static {
    /// What records are read as. One that does not decode is parked without a retry.
    type Event: FromRecord;

    /// Whether handling an event twice does no harm. If so, it has no idempotency keys, and always runs.
    const IDEMPOTENT: bool = false;

    /// Handles one event. After an `Err` it is tried again on this instance, and after a panic on a
    /// fresh one, until the transport's `retry` is used up; then it is parked.
    fn handle(
        &mut self,
        event: Self::Event,
        record: Record<'_>,
    ) -> impl Future<Output = ActorResult> + Send;
}

/// What a record can be read as: any serde type (from JSON), [`Versioned`], [`Raw`], or a format of your own.
pub trait FromRecord: Sized + Send + 'static {
    /// Decodes one record.
    fn from_record(record: Record<'_>) -> Result<Self, ActorError>;
}

/// A tombstone reads as `null`, so an `Option` gets `None`.
impl<T: DeserializeOwned + Send + 'static> FromRecord for T {
    fn from_record(record: Record<'_>) -> Result<Self, ActorError> {
        let json = record.payload().unwrap_or(b"null");
        // Some producers write a byte order mark.
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        Ok(serde_json::from_slice(json)?)
    }
}

/// Decodes nothing, for a handler that reads [`Record::payload`] itself.
#[derive(Clone, Copy, Debug)]
pub struct Raw;

impl FromRecord for Raw {
    fn from_record(_: Record<'_>) -> Result<Self, ActorError> {
        Ok(Self)
    }
}

/// An event that a [relay](crate::KafkaExt::kafka_relay) sent, [upgraded](Durable::upgrade) if it
/// is of an older version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Versioned<T>(pub T);

impl<T: Durable> FromRecord for Versioned<T> {
    fn from_record(record: Record<'_>) -> Result<Self, ActorError> {
        let encoded = Encoded {
            name: record.event_type().into_owned().into(),
            version: record.parse_header(header::VERSION).unwrap_or(T::VERSION),
            codec: record.parse_header(header::CODEC).unwrap_or(T::CODEC),
            bytes: record.payload().unwrap_or_default().into(),
        };
        Ok(Self(encoded.decode()?))
    }
}
