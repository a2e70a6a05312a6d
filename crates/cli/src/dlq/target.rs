//! Finds the queue: by the options, or else by the application's config file.

use std::env;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::Args;
use quillon::Config;
use quillon::admin::{AdminOptions, wire::reachable};
use quillon::dead_letters::{DeadLetterOptions, Store};
use ureq::http::Uri;

use super::client::Client;
use super::desk::Desk;
use crate::Result;

/// There is no `--token`, which other users could read in the list of processes.
const TOKEN_VARIABLE: &str = "QUILLON_ADMIN_TOKEN";

#[derive(Args, Default)]
#[command(next_help_heading = "Where")]
pub(crate) struct Target {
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
    pub(super) fn desk(&self) -> Result<Desk> {
        match (&self.url, &self.store) {
            (Some(_), Some(_)) => Err("give --url or --store, not both".into()),
            (Some(url), None) => self.connect(url).map(Desk::Running),
            (None, Some(url)) => self.open(url, &self.load()?),
            (None, None) => self.discover(&self.load()?),
        }
    }

    /// For a command that only a running system can answer.
    pub(crate) fn running(
        url: Option<String>,
        token_file: Option<PathBuf>,
        config: Option<PathBuf>,
    ) -> Result<Client> {
        let target = Self {
            token_file,
            config,
            ..Self::default()
        };
        let url = match url {
            Some(url) => url,
            None => url_of(&block(&target.load()?, "admin")?).ok_or(
                "no config file here sets `quillon.admin.listen`; pass --url http://HOST:PORT or --config FILE",
            )?,
        };
        target.connect(&url)
    }

    fn load(&self) -> Result<Config> {
        Ok(Config::discover(self.config.as_deref())?)
    }

    /// Prefers the running system, which alone can replay and has the newest letters.
    fn discover(&self, config: &Config) -> Result<Desk> {
        let admin: AdminOptions = block(config, "admin")?;
        let persistent =
            block::<DeadLetterOptions>(config, "dead-letters")?.get_store() == Store::Persistent;
        let store = config
            .get::<String>("quillon.journal.url")?
            .filter(|_| persistent);
        let url = url_of(&admin);
        match (url, store) {
            (Some(url), Some(store)) if !Client::answers(&url) => {
                eprintln!("Nothing answers at {url}, so this uses the database directly.");
                self.open(&store, config)
            }
            (Some(url), _) => self.connect(&url).map(Desk::Running),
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

    fn connect(&self, url: &str) -> Result<Client> {
        let uri = url.parse::<Uri>().ok().filter(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains(['?', '#', '@'])
        });
        // The text is not quoted, because an inspector's address holds the token.
        let uri =
            uri.ok_or("--url takes the server's address alone, such as http://127.0.0.1:8558")?;
        let port = port(&uri).ok_or("the port in --url must be a number up to 65535")?;
        let options = match (&self.token_file, env::var(TOKEN_VARIABLE)) {
            (Some(file), _) => AdminOptions::new().token_file(file),
            (None, Ok(token)) if !token.is_empty() => AdminOptions::new().token(token),
            (None, _) => block(&self.load()?, "admin")?,
        };
        let Some(token) = options.find_token(&addresses(&uri, port))? else {
            return Err(match options.get_token_file() {
                Some(file) => format!("the token file {} does not exist", file.display()),
                None => format!(
                    "found no token for {url}; is the system running? If it runs elsewhere or as another user, \
                     set {TOKEN_VARIABLE} or pass --token-file"
                ),
            }
            .into());
        };
        Ok(Client::new(url, &token))
    }

    fn open(&self, url: &str, config: &Config) -> Result<Desk> {
        let options: DeadLetterOptions = block(config, "dead-letters")?;
        let table = self.table.as_deref().unwrap_or(options.get_table());
        let configured = Some(options.get_persistence_id("")).filter(|id| !id.is_empty());
        let id = self.persistence_id.as_deref().or(configured);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let archive = runtime.block_on(quillon::open_dead_letters(url, table, id))?;
        Ok(Desk::Stored(archive, runtime))
    }
}

fn url_of(admin: &AdminOptions) -> Option<String> {
    admin.get_listen().map(|listen| match listen.parse() {
        Ok(address) => format!("http://{}", reachable(address)),
        Err(_) => format!("http://{listen}"),
    })
}

/// One block alone, so that the settings of features that this command lacks do not matter.
fn block<T: Default + serde::de::DeserializeOwned>(config: &Config, name: &str) -> Result<T> {
    Ok(config.get(&format!("quillon.{name}"))?.unwrap_or_default())
}

/// The HTTP client would take a port that it cannot read for the scheme's, and send the token there.
fn port(uri: &Uri) -> Option<u16> {
    match uri.authority()?.as_str().strip_prefix(uri.host()?)? {
        "" if uri.scheme_str() == Some("https") => Some(443),
        "" => Some(80),
        _ => uri.port_u16(),
    }
}

fn addresses(uri: &Uri, port: u16) -> Vec<SocketAddr> {
    let address = format!("{}:{port}", uri.host().unwrap_or_default());
    address
        .to_socket_addrs()
        .map(Vec::from_iter)
        .unwrap_or_default()
}
