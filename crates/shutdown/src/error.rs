/// A phase, task or setting that the shutdown cannot accept.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShutdownError {
    /// A task, or another phase's `after` or `before`, names a phase that does not exist.
    #[error("there is no shutdown phase {name:?}; the phases are {}", known.join(", "))]
    UnknownPhase {
        /// The name that was given.
        name: String,
        /// The phases that exist.
        known: Vec<String>,
    },
    /// A phase is not built in, and does not say when it runs.
    #[error(
        "shutdown phase {0:?} is not built in: correct its name, or place it with `after` or `before`"
    )]
    Unplaced(String),
    /// These phases each have to run before the next; the first is repeated at the end.
    #[error("shutdown phases form a cycle: {}; remove an `after` or `before`", .0.join(" -> "))]
    Cycle(Vec<String>),
    /// The timeout at this key is zero, which would cancel tasks before they start.
    #[error("the shutdown setting `{0}` is zero; give tasks some time, such as 5s")]
    ZeroTimeout(String),
    /// The task came too late for its phase.
    #[error("shutdown phase {phase:?} has already begun, so task {task:?} would never run")]
    PhaseBegun {
        /// The phase.
        phase: String,
        /// The task that was refused.
        task: String,
    },
    /// This phase came after the shutdown had started.
    #[error("shutdown has already started, so phase {0:?} cannot be added")]
    Started(String),
    /// This final task came after the shutdown had finished.
    #[error("shutdown has already finished, so final task {0:?} would never run")]
    Finished(String),
}
