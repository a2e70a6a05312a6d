use std::io;

use quillon_core::ShutdownError;

/// Why the endpoints cannot be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdminError {
    /// A setting cannot work.
    #[error("quillon.admin.{key}: {problem}")]
    Invalid {
        /// The key within the `admin` block.
        key: &'static str,
        /// What is wrong, and what to write.
        problem: String,
    },
    /// The address could not be listened on.
    #[error(
        "quillon.admin.listen: cannot listen on {address}: {cause}; choose another address or port"
    )]
    Bind {
        /// The address that was asked for.
        address: String,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The system has already shut down.
    #[error(transparent)]
    Shutdown(#[from] ShutdownError),
}
