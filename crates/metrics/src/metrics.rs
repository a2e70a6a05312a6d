//! The registry of one system.

use std::collections::HashMap;
use std::sync::Arc;

use prometheus::{Registry, TextEncoder};
use quillon_core::ActorSystem;

use crate::SystemCollector;
use crate::collector::Source;

/// Gives every [`ActorSystem`] its metrics.
pub trait MetricsExt {
    /// The system's metrics.
    fn metrics(&self) -> Metrics;
}

impl MetricsExt for ActorSystem {
    fn metrics(&self) -> Metrics {
        // The system builder makes the first call, before any other thread has the system.
        let shared = self.extension::<Shared>().as_deref().cloned();
        let shared = shared.unwrap_or_else(|| {
            let shared = Shared::new(self);
            self.set_extension(shared.clone());
            shared
        });
        Metrics {
            shared,
            system: self.clone(),
        }
    }
}

#[derive(Clone)]
struct Shared {
    registry: Registry,
    source: Arc<Source>,
}

impl Shared {
    fn new(system: &ActorSystem) -> Self {
        let (registry, source) = (Registry::new(), Source::new(system));
        let collector = SystemCollector::new(source.clone(), &HashMap::new());
        registry
            .register(Box::new(collector))
            .expect("the catalog names each metric once");
        Self { registry, source }
    }
}

/// A system's Prometheus registry.
///
/// ```
/// use quillon_metrics::{MetricsExt, prometheus::IntCounter};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let system = quillon_core::ActorSystem::start("shop", Default::default(), None)?;
/// let orders = IntCounter::new("shop_orders_total", "Orders taken.")?;
/// system.metrics().registry().register(Box::new(orders.clone()))?;
/// orders.inc();
///
/// let text = system.metrics().render().await?;
/// assert!(text.contains("shop_orders_total 1") && text.contains("actor_created_total 0"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Metrics {
    shared: Shared,
    system: ActorSystem,
}

impl Metrics {
    /// The registry, which takes collectors of yours beside the system's.
    pub fn registry(&self) -> &Registry {
        &self.shared.registry
    }

    /// The system's metrics for another registry. They carry its name in the label `system`, so
    /// that several systems can share one.
    pub fn collector(&self) -> SystemCollector {
        let labels = [("system".into(), self.system.name().into())].into();
        SystemCollector::new(self.shared.source.clone(), &labels)
    }

    /// All of the registry in Prometheus' text format, gathered on a blocking thread. Cancel safe.
    pub async fn render(&self) -> prometheus::Result<String> {
        let Self { shared, system } = self.clone();
        let gathering = self.system.runtime().spawn_blocking(move || {
            shared.source.census.refresh(&system);
            TextEncoder::new().encode_to_string(&shared.registry.gather())
        });
        let failed = |cause| prometheus::Error::Msg(format!("cannot gather the metrics: {cause}"));
        gathering.await.map_err(failed)?
    }
}
