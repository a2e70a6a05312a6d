//! Benchmark results as Markdown.

use super::results::{Measurement, OURS, PEERS, Row, rows, times};

const COLUMNS: [&str; 5] = ["tokio", PEERS[0], PEERS[1], PEERS[2], OURS];

/// One table for the workloads that peers run, and one for every arm that is not in the first.
pub(super) fn markdown(results: &[Measurement]) -> String {
    let mut compared = Vec::new();
    let mut others = Vec::new();
    for row in rows(results) {
        let best = row.best_peer();
        if let Some(best) = best {
            let figures = COLUMNS.map(|arm| figure(row.value(arm))).join(" | ");
            compared.push(line(&row, &figures, best));
        }
        for arm in &row.arms {
            if best.is_none() || !COLUMNS.contains(&arm.arm.as_str()) {
                let cells = format!("{} | {}", arm.arm, figure(Some(arm.value)));
                others.push(line(&row, &cells, arm));
            }
        }
    }
    let heading = format!(
        "| Workload | Unit | {} | Best peer ÷ {OURS} |\n|---|---|{}\n",
        COLUMNS.join(" | "),
        "--:|".repeat(COLUMNS.len() + 1)
    );
    let other_heading =
        format!("| Workload | Unit | Arm | Figure | Arm ÷ {OURS} |\n|---|---|---|--:|--:|\n");
    let tables: Vec<_> = [(heading, compared), (other_heading, others)]
        .into_iter()
        .filter(|(_, lines)| !lines.is_empty())
        .map(|(heading, lines)| heading + &lines.concat())
        .collect();
    tables.join("\n")
}

fn line(row: &Row, cells: &str, against: &Measurement) -> String {
    let ratio = row.ratio(against).map_or("–".into(), times);
    format!(
        "| `{}` | {} | {cells} | {ratio} |\n",
        row.workload, row.unit
    )
}

fn figure(value: Option<f64>) -> String {
    match value {
        None => "–".into(),
        Some(value) if value < 100.0 => format!("{value:.1}"),
        Some(value) => format!("{value:.0}"),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::results::sample, *};

    #[test]
    fn the_ratio_is_to_the_best_actor_framework() {
        let table = markdown(&sample(&[
            ("tell", "tokio", 10.0),
            ("tell", "actix", 300.0),
            ("tell", "kameo", 60.0),
            ("tell", "quillon", 20.0),
        ]));
        assert!(table.ends_with("| `tell` | ns | 10.0 | 300 | – | 60.0 | 20.0 | 3.00× |\n"));
    }

    #[test]
    fn other_arms_are_listed_beside_quillon() {
        let table = markdown(&sample(&[
            ("store", "quillon", 200.0),
            ("store", "bare", 150.0),
        ]));
        assert!(table.ends_with("| `store` | ns | bare | 150 | 0.75× |\n"));
        assert!(!table.contains("Best peer"));
    }
}
