//! What this crate adds to a system.

use quillon_core::{ActorSystem, SpawnError};

use crate::{EventSource, Journal, Projection, ProjectionHandle, ProjectionOptions};

/// Adds the journal and projections to [`ActorSystem`].
pub trait PersistenceExt {
    /// The system's journal. Its database is opened at first use.
    fn journal(&self) -> Journal;

    /// Starts a projection at `/user/<name>`, from the offset stored for that name and source.
    fn project<P: Projection>(
        &self,
        name: &str,
        source: EventSource,
        projection: P,
    ) -> Result<ProjectionHandle, SpawnError> {
        self.project_with(name, source, ProjectionOptions::new(), projection)
    }

    /// Like [`project`](Self::project), with options.
    fn project_with<P: Projection>(
        &self,
        name: &str,
        source: EventSource,
        options: ProjectionOptions,
        projection: P,
    ) -> Result<ProjectionHandle, SpawnError>;
}

impl PersistenceExt for ActorSystem {
    fn journal(&self) -> Journal {
        Journal::of(self)
    }

    fn project_with<P: Projection>(
        &self,
        name: &str,
        source: EventSource,
        options: ProjectionOptions,
        projection: P,
    ) -> Result<ProjectionHandle, SpawnError> {
        crate::projection::spawn(self, name, source, options, projection)
    }
}
