//! Benchmark results as a bar chart of each workload's ratio to its best peer.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::results::{Measurement, rows, times};

const WIDTH: f64 = 760.0;
const LEFT: f64 = 160.0;
const PLOT: f64 = 460.0;
const TOP: f64 = 92.0;
const ROW: f64 = 26.0;
/// A longer bar is cut short with a pointed end, so that one outlier cannot squash the rest.
const LONGEST: f64 = 8.0;

/// The chart paints its own background: a page's theme need not match the reader's system.
const STYLE: &str = "\
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 }
.muted { fill: #59636e }
.paper { fill: #ffffff }
.goal { fill: #0969da } .ahead { fill: #80b8f0 } .behind { fill: #d4690f }
line { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .muted { fill: #9198a1 } .paper { fill: #0d1117 }
  .goal { fill: #58a6ff } .ahead { fill: #2b5f9e } .behind { fill: #f0883e }
  line { stroke: #f0f6fc }
}";

pub(super) fn svg(results: &[Measurement]) -> Result<String> {
    let bars: Vec<_> = rows(results)
        .iter()
        .filter_map(|row| {
            let peer = row.best_peer()?;
            Some((peer, row.ratio(peer)?))
        })
        .collect();
    ensure!(
        !bars.is_empty(),
        "no workload has figures for both Quillon and a peer"
    );
    for (peer, ratio) in &bars {
        let workload = &peer.workload;
        ensure!(
            ratio.is_finite() && *ratio > 0.0,
            "`{workload}` has a figure that is not positive"
        );
    }
    let longest = bars
        .iter()
        .map(|bar| bar.1)
        .fold(2.5, f64::max)
        .min(LONGEST);
    let x = |ratio: f64| (LEFT + PLOT * ratio.min(longest) / longest).round();
    let bottom = TOP + ROW * bars.len() as f64;
    let height = bottom + 16.0;

    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" role="img">
<title>Quillon against the best of actix, ractor and kameo</title>
<style>
{STYLE}
</style>
<rect class="paper" width="100%" height="100%" rx="6"/>
<text class="title" x="16" y="28">Quillon against the best of actix, ractor and kameo</text>
<text class="muted" x="16" y="48">The best peer's time or memory, divided by Quillon's. Longer is better; below 1×, the peer wins.</text>
"#
    );
    for (index, &(peer, ratio)) in bars.iter().enumerate() {
        let top = TOP + ROW * index as f64 + 4.0;
        let (baseline, end) = (top + 14.0, x(ratio));
        let tip = if ratio > longest { 9 } else { 0 };
        let class = match ratio {
            2.0.. => "goal",
            1.0.. => "ahead",
            _ => "behind",
        };
        let workload = peer.workload.replace('&', "&amp;").replace('<', "&lt;");
        writeln!(
            svg,
            r#"<text x="{name}" y="{baseline}" text-anchor="end">{workload}</text>
<path class="{class}" d="M{LEFT} {top}H{end}l{tip} 9l-{tip} 9H{LEFT}z"/>
<text x="{figure}" y="{baseline}" text-anchor="end">{ratio}</text>
<text class="muted" x="{arm_x}" y="{baseline}">{arm}</text>"#,
            name = LEFT - 10.0,
            figure = WIDTH - 72.0,
            arm_x = WIDTH - 64.0,
            ratio = times(ratio),
            arm = peer.arm,
        )?;
    }
    for (ratio, dashes) in [(1.0, "none"), (2.0, "4 3")] {
        let (x, start, label) = (x(ratio), TOP - 6.0, TOP - 12.0);
        writeln!(
            svg,
            r#"<line x1="{x}" x2="{x}" y1="{start}" y2="{bottom}" stroke-dasharray="{dashes}"/>
<text x="{x}" y="{label}" text-anchor="middle">{ratio}×</text>"#
        )?;
    }
    Ok(svg + "</svg>")
}

#[cfg(test)]
mod tests {
    use super::{super::results::sample, *};

    #[test]
    fn a_lost_row_is_drawn_as_lost() {
        let svg = svg(&sample(&[
            ("a<b", "actix", 50.0),
            ("a<b", "quillon", 100.0),
        ]))
        .unwrap();
        assert!(svg.contains(r#"<path class="behind""#));
        assert!(svg.contains(">0.50×<"));
        assert!(svg.contains(">a&lt;b<"));
    }

    #[test]
    fn results_without_a_comparison_are_refused() {
        let error = svg(&sample(&[("tell", "quillon", 20.0)])).unwrap_err();
        assert!(error.to_string().contains("both Quillon and a peer"));
    }
}
