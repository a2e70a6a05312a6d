//! `quillon dlq`.

mod change;
mod client;
mod filters;
mod list;
mod show;
mod target;

use clap::{Args, Subcommand};
use quillon::Uuid;

use crate::Result;
use crate::terminal::Output;
use filters::Filters;
use target::Target;

const EXAMPLES: &str = "\
Examples:
  quillon dlq stats --since 12h
  quillon dlq list --recipient /user/checkout --reason handler-failed --latest
  quillon dlq replay --recipient /user/checkout --all --dry-run
  quillon dlq replay --recipient /user/checkout --all --rate 500
  quillon dlq export --store sqlite:orders.db > letters.jsonl

With neither --url nor --store, the application's config file says where to look.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Dlq {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, one value a line, for scripts
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// List letters, oldest first
    List(Filters),
    /// Show one letter in any status, with its payload, error and history
    Show {
        /// The letter's id
        id: Uuid,
    },
    /// Count letters by recipient, type and reason; --limit cuts the groups, not the count
    Stats(Filters),
    /// Hand letters back to the running system, oldest first
    Replay(change::Replay),
    /// Delete letters for good
    Purge(change::Purge),
    /// Write letters as JSON Lines, with no limit unless one is given
    Export(Filters),
}

impl Dlq {
    pub(crate) fn run(self) -> Result {
        let (target, out) = (&self.target, &mut Output::new(self.json));
        match self.command {
            Command::List(filters) => list::list(&target.client()?, &filters, out),
            Command::Show { id } => show::show(&target.client()?, id, out),
            Command::Stats(filters) => list::stats(&target.client()?, &filters, out),
            Command::Replay(replay) => replay.run(&target.client()?, out),
            Command::Purge(purge) => purge.run(&target.client()?, out),
            Command::Export(filters) => list::export(&target.client()?, &filters, out),
        }?;
        Ok(out.flush()?)
    }
}
