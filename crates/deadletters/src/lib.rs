//! Quillon's dead-letter queue: capture, filter, retention and replay.
