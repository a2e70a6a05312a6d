//! Quillon's storage on PostgreSQL: the journal and the dead letters, for several processes at once.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! use quillon_deadletters::{Archive, Filter};
//! use quillon_postgres::Database;
//!
//! let database = Database::connect("postgres://shop@db.internal/shop?sslmode=verify-full", 8).await?;
//! let letters = Archive::new(database.dead_letters("dead_letters", "orders").await?);
//! println!("{} letters", letters.count(Filter::new()).await?);
//! # Ok(()) }
//! ```
//!
//! Every write is one statement, so a process that freezes holds no lock.

mod address;
mod columns;
mod database;
mod error;
mod hosts;
mod journal;
mod letters;
mod migrate;
mod tls;

pub use database::Database;
pub use error::PostgresError;
