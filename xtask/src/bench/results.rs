//! Benchmark results, and the comparison that the table and the chart both show.

use serde::{Deserialize, Serialize};

pub(super) const OURS: &str = "quillon";

/// The actor frameworks to beat. Bare tokio channels are shown for scale and are not one of them.
pub(super) const PEERS: [&str; 3] = ["actix", "ractor", "kameo"];

/// The median for one arm of one workload. Lower is better.
#[derive(Serialize, Deserialize)]
pub(super) struct Measurement {
    pub(super) workload: String,
    pub(super) arm: String,
    pub(super) value: f64,
    pub(super) unit: String,
}

/// The measurements of one workload.
pub(super) struct Row<'a> {
    pub(super) workload: &'a str,
    pub(super) unit: &'a str,
    pub(super) arms: Vec<&'a Measurement>,
}

impl<'a> Row<'a> {
    pub(super) fn value(&self, arm: &str) -> Option<f64> {
        self.arms.iter().find(|m| m.arm == arm).map(|m| m.value)
    }

    pub(super) fn best_peer(&self) -> Option<&'a Measurement> {
        // `actix-1-arbiter` is actix too, but `actix-tell` does other work than its row.
        let is_peer = |arm: &str| PEERS.contains(&arm.trim_end_matches("-1-arbiter"));
        let peers = self.arms.iter().filter(|m| is_peer(&m.arm));
        peers.min_by(|a, b| a.value.total_cmp(&b.value)).copied()
    }

    /// An arm's figure over Quillon's: above 1, Quillon does better.
    pub(super) fn ratio(&self, other: &Measurement) -> Option<f64> {
        Some(other.value / self.value(OURS)?)
    }
}

/// Groups measurements by workload, in order of first appearance.
pub(super) fn rows(results: &[Measurement]) -> Vec<Row<'_>> {
    let mut rows: Vec<Row> = Vec::new();
    for measurement in results {
        match rows
            .iter_mut()
            .find(|row| row.workload == measurement.workload)
        {
            Some(row) => row.arms.push(measurement),
            None => rows.push(Row {
                workload: &measurement.workload,
                unit: &measurement.unit,
                arms: vec![measurement],
            }),
        }
    }
    rows
}

pub(super) fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}

/// Rounds down, so that a near miss never reads as 1× or 2×.
pub(super) fn times(ratio: f64) -> String {
    format!("{:.2}×", (ratio * 100.0 + 1e-9).floor() / 100.0)
}

#[cfg(test)]
pub(super) fn sample(figures: &[(&str, &str, f64)]) -> Vec<Measurement> {
    let measurement = |&(workload, arm, value): &(&str, &str, f64)| Measurement {
        workload: workload.into(),
        arm: arm.into(),
        value,
        unit: "ns".into(),
    };
    figures.iter().map(measurement).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_outliers() {
        assert_eq!(median(vec![900.0, 2.0, 1.0, 3.0, 4.0]), 3.0);
        assert_eq!(median(vec![900.0, 2.0, 1.0, 3.0]), 2.5);
    }

    #[test]
    fn a_near_miss_is_not_rounded_up() {
        assert_eq!(times(1.999), "1.99×");
        assert_eq!(times(2.3), "2.30×");
    }
}
