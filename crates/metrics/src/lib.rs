//! Prometheus metrics for a Quillon actor system.
//!
//! Every figure is read at the time of the scrape, from counters that the system keeps anyway, so
//! metrics add nothing to the path of a message. No label takes an actor's path.

mod catalog;
mod census;
mod collector;
mod family;
mod metrics;

pub use collector::SystemCollector;
pub use metrics::{Metrics, MetricsExt};
pub use prometheus;
