//! The `quillon` command.

mod config;

use std::error::Error;
use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Operates Quillon actor systems.
#[derive(Parser)]
#[command(name = "quillon", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check or show a HOCON configuration file
    #[command(subcommand)]
    Config(config::Command),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Config(command) => command.run(),
    };
    match outcome {
        Err(error) if !reader_left(&*error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// As when the output is piped into `head`.
fn reader_left(error: &(dyn Error + 'static)) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
