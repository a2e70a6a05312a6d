use quillon_core::ShutdownError;
use quillon_persistence::store::StoreError;

/// Why a node did not join its cluster.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// A setting cannot work.
    #[error("quillon.cluster.{key}: {problem}")]
    Invalid {
        /// The setting.
        key: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// NATS cannot be reached, or refuses this node.
    #[error("cannot use NATS at {servers}: {cause}")]
    Nats {
        /// Each host and port.
        servers: String,
        /// What went wrong.
        cause: String,
    },
    /// The database did not take the new member.
    #[error("cannot join the cluster: {0}")]
    Store(#[from] StoreError),
    /// The system is shutting down already.
    #[error(transparent)]
    Shutdown(#[from] ShutdownError),
}

impl ClusterError {
    pub(crate) fn invalid(key: &'static str, problem: impl ToString) -> Self {
        let problem = problem.to_string();
        Self::Invalid { key, problem }
    }
}
