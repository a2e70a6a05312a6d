//! Runs the benchmarks: each measurement in a process of its own, the arms taking turns.

mod chart;
mod results;
mod table;

use std::{
    env::consts::EXE_SUFFIX,
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use self::results::Measurement;
use crate::process::{self, cargo, output, output_within};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use a tenth of each workload's size.
    #[arg(long)]
    quick: bool,
    /// Also write the results to this file.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// How the program is set up: with no `tracing` subscriber, with one, with the sender inside a
    /// span, and with `tracing-opentelemetry` too.
    #[arg(long, default_value = "logged", value_parser = ["bare", "logged", "traced", "sampled-out", "sampled"])]
    setting: String,
    /// Worker threads.
    #[arg(long, default_value = "2")]
    workers: NonZeroUsize,
    /// Measurements of each arm, of which the median counts.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(5..))]
    rounds: u16,
    /// Run only these arms, separated by commas.
    #[arg(long, value_delimiter = ',')]
    arms: Vec<String>,
    /// Run only these workloads.
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
}

/// A line of the benchmark program's list.
struct Workload<'a> {
    name: &'a str,
    unit: &'a str,
    arms: Vec<&'a str>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let features = match options.setting.as_str() {
        "bare" | "logged" => "",
        "traced" => "peer-tracing",
        _ => "peer-tracing,opentelemetry",
    };
    process::run(cargo("build --release -p quillon-benches --features").arg(features))?;
    let program = process::target_dir()?.join(format!("release/quillon-benches{EXE_SUFFIX}"));
    let list = output(&mut Command::new(&program))?;

    let mut results = Vec::new();
    for workload in select(&list, options)? {
        let start = Instant::now();
        results.extend(measure(&program, &workload, options)?);
        eprintln!("{} took {:.1?}", workload.name, start.elapsed());
    }
    print!("{}", table::markdown(&results));
    match &options.json {
        Some(path) => write(path, &serde_json::to_string_pretty(&results)?),
        None => Ok(()),
    }
}

pub(crate) fn chart(json: &Path, output: &Path) -> Result<()> {
    let text = fs::read(json).with_context(|| format!("cannot read {}", json.display()))?;
    let results: Vec<Measurement> = serde_json::from_slice(&text)
        .with_context(|| format!("{} is not from `cargo xtask bench --json`", json.display()))?;
    write(output, &chart::svg(&results)?)
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, format!("{text}\n")))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn select<'a>(list: &'a str, options: &Options) -> Result<Vec<Workload<'a>>> {
    let parse = |line: &'a str| {
        let mut words = line.split_whitespace();
        let (name, unit) = (words.next()?, words.next()?);
        let arms = words.collect();
        Some(Workload { name, unit, arms })
    };
    let mut workloads: Vec<_> = list.lines().filter_map(parse).collect();
    let chosen = |names: &[String], name: &str| names.is_empty() || names.iter().any(|n| n == name);

    for name in &options.workloads {
        let known = workloads.iter().any(|workload| workload.name == name);
        ensure!(known, "no workload `{name}`; choose from:\n{list}");
    }
    workloads.retain(|workload| chosen(&options.workloads, workload.name));
    for name in &options.arms {
        let known = workloads
            .iter()
            .any(|workload| workload.arms.contains(&name.as_str()));
        ensure!(
            known,
            "no chosen workload has an arm `{name}`; choose from:\n{list}"
        );
    }
    for workload in &mut workloads {
        workload.arms.retain(|arm| chosen(&options.arms, arm));
    }
    Ok(workloads)
}

const LONGEST_RUN: Duration = Duration::from_secs(120);

fn measure(program: &Path, workload: &Workload, options: &Options) -> Result<Vec<Measurement>> {
    let arms = &workload.arms;
    let mut samples = vec![Vec::new(); arms.len()];
    for round in 0..usize::from(options.rounds) {
        // Each round opens with a different arm, so that no arm always has the same place.
        for index in (0..arms.len()).map(|turn| (round + turn) % arms.len()) {
            let figure = output_within(
                LONGEST_RUN,
                Command::new(program)
                    .args([workload.name, arms[index]])
                    .args(["--setting", &options.setting])
                    .arg(format!("--workers={}", options.workers))
                    .args(options.quick.then_some("--quick")),
            )?;
            samples[index].push(
                figure
                    .parse()
                    .with_context(|| format!("`{figure}` is no figure"))?,
            );
        }
    }
    let measurements = arms.iter().zip(samples).map(|(&arm, samples)| Measurement {
        workload: workload.name.into(),
        arm: arm.into(),
        value: results::median(samples),
        unit: workload.unit.into(),
    });
    Ok(measurements.collect())
}
