//! An actor framework on tokio in which every message is accounted for.
