//! Finds the queue: by the options, or else by the application's config file.

use std::path::PathBuf;

use clap::Args;
use quillon::Config;
use quillon::admin::AdminOptions;
use quillon::dead_letters::{DeadLetterOptions, Store};
use quillon_config::spi::Options;

use super::client::QueueClient;
use crate::Result;
use crate::client::Client;
use crate::server::{self, url_of};

#[derive(Args)]
#[command(next_help_heading = "Where")]
pub(super) struct Target {
    /// The admin server of a running system, such as http://127.0.0.1:8558
    #[arg(long, global = true, conflicts_with = "store")]
    url: Option<String>,
    /// A file with that server's token [default: $QUILLON_ADMIN_TOKEN, or where the server put it]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A journal database to open directly, such as sqlite:orders.db; it cannot replay
    #[arg(long, global = true, value_name = "URL")]
    store: Option<String>,
    /// The queue in that database, if it holds several; by default a queue has its system's name
    #[arg(long, global = true, value_name = "ID")]
    persistence_id: Option<String>,
    /// The queue's table in that database [default: the config's, or dead_letters]
    #[arg(long, global = true, value_name = "NAME")]
    table: Option<String>,
    /// The application's config file [default: $QUILLON_CONFIG, or ./application.conf]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Target {
    pub(super) fn client(&self) -> Result<QueueClient> {
        match (&self.url, &self.store) {
            (Some(_), Some(_)) => Err("give --url or --store, not both".into()),
            (Some(url), None) => self.connect(url),
            (None, Some(url)) => self.open(url, &self.load()?),
            (None, None) => self.discover(&self.load()?),
        }
    }

    fn load(&self) -> Result<Config> {
        Ok(Config::discover(self.config.as_deref())?)
    }

    /// Prefers the running system, which alone can replay and has the newest letters.
    fn discover(&self, config: &Config) -> Result<QueueClient> {
        // Single blocks, so that the settings of features that this command lacks do not matter.
        let admin = AdminOptions::new().resolve(config)?;
        let persistent = DeadLetterOptions::new().resolve(config)?.store == Store::Persistent;
        let store = config
            .get::<String>("quillon.journal.url")?
            .filter(|_| persistent);
        let url = url_of(&admin);
        match (url, store) {
            (Some(url), Some(store)) if !Client::answers(&url) => {
                eprintln!("Nothing answers at {url}, so this uses the database directly.");
                self.open(&store, config)
            }
            (Some(url), None) if persistent && !Client::answers(&url) => Err(format!(
                "nothing answers at {url}, and the config file names no `quillon.journal.url`; \
                 pass --store, such as --store sqlite:<system name>.db"
            )
            .into()),
            (Some(url), _) => self.connect(&url),
            (None, Some(store)) => self.open(&store, config),
            (None, None) => {
                let problem = match config.path() {
                    Some(path) => format!(
                        "{} sets neither `quillon.admin.listen` nor a persistent store with a `quillon.journal.url`",
                        path.display()
                    ),
                    None => "there is no application.conf here".into(),
                };
                Err(format!(
                    "{problem}; pass --url http://HOST:PORT, --store sqlite:FILE or --config FILE"
                )
                .into())
            }
        }
    }

    fn connect(&self, url: &str) -> Result<QueueClient> {
        server::connect(url, self.token_file.as_deref(), self.config.as_deref())
            .map(QueueClient::Running)
    }

    fn open(&self, url: &str, config: &Config) -> Result<QueueClient> {
        let settings = DeadLetterOptions::new().resolve(config)?;
        let table = self.table.as_deref().unwrap_or(&settings.table);
        let id = self
            .persistence_id
            .as_deref()
            .or(settings.persistence_id.as_deref());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let archive = runtime.block_on(quillon::open_dead_letters(url, table, id))?;
        Ok(QueueClient::Stored(archive, runtime))
    }
}
