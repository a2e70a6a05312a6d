//! Runs Quillon under random faults, through its public API, and checks that every message is
//! accounted for.
//!
//! The `driver` starts a `worker` process for each round, all on one SQLite file, and ends each by a
//! shutdown or a kill. The worker follows every message in its `ledger`, and prints as `fact`s what
//! must outlast it. After the round, the driver looks for those in the file.

mod driver;
mod fact;
mod job;
mod worker;

use std::{path::PathBuf, time::Duration};

use clap::Parser;

/// Runs a mixed workload with panics, stops, overflows, replays, store faults and kills.
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// How long to run. The second half is one round, whose memory is judged if it lasts a minute.
    #[arg(long, default_value = "20m", value_parser = duration)]
    duration: Duration,
    /// Fixes the rounds and the random choices, though not how threads interleave [default: random].
    #[arg(long)]
    seed: Option<u64>,
    /// Messages a second, on average.
    #[arg(long, default_value_t = 2_000)]
    rate: u32,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(clap::Subcommand)]
enum Role {
    #[command(hide = true)]
    Worker {
        database: PathBuf,
        round: u64,
        /// Opens the database by hand, so as to be able to limit its size.
        #[arg(long)]
        fills: bool,
    },
}

fn duration(text: &str) -> Result<Duration, jiff::Error> {
    text.parse::<jiff::SignedDuration>()?.try_into()
}

#[tokio::main(worker_threads = 4)]
async fn main() {
    let Options {
        duration,
        seed,
        rate,
        role,
    } = Options::parse();
    let seed = seed.unwrap_or_else(|| fastrand::u32(..).into());
    let result = match role {
        None => driver::run(duration, seed, rate).await,
        Some(Role::Worker {
            database,
            round,
            fills,
        }) => worker::run(&database, round, fills, seed, rate).await,
    };
    result.unwrap_or_else(|error| fact::violation(format_args!("{error:#}")));
    // At once, so that nothing which a worker's shutdown left unwritten can still be written.
    std::process::exit(0)
}
