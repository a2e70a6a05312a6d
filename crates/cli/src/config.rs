//! `quillon config`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Subcommand;
use quillon::{ActorSystem, ActorSystemExt, Config, Settings};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Find what would stop a system from starting with this file, without opening anything
    Check {
        /// The HOCON file
        file: PathBuf,
    },
    /// Print the whole resolved file as JSON, unvalidated, with secrets masked
    Render {
        /// The HOCON file
        file: PathBuf,
    },
    /// Print every key, with its default and what it does
    Reference,
}

impl Command {
    pub(crate) fn run(self) -> crate::Result {
        let output = match self {
            Self::Check { file } => {
                ActorSystem::builder("").config_file(&file).settings()?;
                format!("{}: ok", file.display())
            }
            Self::Reference => Settings::REFERENCE.trim_end().into(),
            Self::Render { file } => format!("{:#}", Config::from_file(file)?.to_masked_json()),
        };
        Ok(writeln!(io::stdout(), "{output}")?)
    }
}
