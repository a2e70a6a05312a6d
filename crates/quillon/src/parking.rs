//! Joins projections to the dead-letter queue, which do not know each other.

use quillon_core::{ActorError, ActorSystem, Encoded};
use quillon_deadletters::{DeadLettersExt, Parked, Source};
use quillon_persistence::spi::Skipped;
use uuid::Uuid;

pub(crate) async fn park(system: ActorSystem, skipped: Skipped) -> Result<Uuid, ActorError> {
    let Skipped {
        projection,
        event,
        reason,
        error,
        attempts,
        ..
    } = skipped;
    let position = format!("{}/{}", event.persistence_id, event.sequence);
    let source = Source {
        event_id: Some(position.clone()),
        position,
        handler: Some(projection.local().into()),
        ..Source::default()
    };
    let letter = Parked::new(&projection, reason, Encoded::new(&event)?, source);
    let letter = letter.error(error.type_name(), &error).attempts(attempts);
    Ok(system.dead_letters().park(letter).await?)
}
