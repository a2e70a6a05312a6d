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
//! Every call is one transaction, sent whole, and keeps no session state. So a pooler in transaction
//! mode may stand between it and the server.

mod address;
mod columns;
mod connection;
mod database;
mod error;
mod hosts;
mod journal;
mod letters;
mod migrate;
mod statement;
mod tls;
mod vacuum;

pub use database::Database;
pub use error::PostgresError;
