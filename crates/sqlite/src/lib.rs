//! Quillon's storage on SQLite.
