//! Quillon's storage on SQLite, which is bundled.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use quillon_deadletters::{Archive, Filter};
//! use quillon_sqlite::Database;
//!
//! # let folder = tempfile::tempdir()?;
//! let database = Database::open(folder.path().join("orders.db")).await?;
//! let letters = Archive::new(database.dead_letters("dead_letters", "orders").await?);
//! assert_eq!(letters.count(Filter::new()).await?, 0);
//! # Ok(()) }
//! ```

mod database;
mod format;
mod journal;
mod letters;
mod threads;

pub use database::{Database, SqliteError};
