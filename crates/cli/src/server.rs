//! Finds a running system's admin server, and its token.

use std::env;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;

use quillon::Config;
use quillon::admin::{AdminOptions, wire::reachable};
use quillon_admin::spi::AdminSettings;
use quillon_config::spi::Options;
use ureq::http::Uri;

use crate::Result;
use crate::client::Client;

/// There is no `--token`, which other users could read in the list of processes.
const TOKEN_VARIABLE: &str = "QUILLON_ADMIN_TOKEN";

/// `config` is read only if it is needed for the token.
pub(crate) fn connect(
    url: &str,
    token_file: Option<&Path>,
    config: Option<&Path>,
) -> Result<Client> {
    let uri = url.parse::<Uri>().ok().filter(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains(['?', '#', '@'])
    });
    // The text is not quoted, because an inspector's address holds the token.
    let uri = uri.ok_or("--url takes the server's address alone, such as http://127.0.0.1:8558")?;
    let port = port(&uri).ok_or("the port in --url must be a number up to 65535")?;
    let (options, unset) = (AdminOptions::new(), Config::default());
    let settings = match (token_file, env::var(TOKEN_VARIABLE)) {
        (Some(file), _) => options.token_file(file).resolve(&unset),
        (None, Ok(token)) if !token.is_empty() => options.token(token).resolve(&unset),
        (None, _) => options.resolve(&Config::discover(config)?),
    }?;
    let Some(token) = settings.find_token(&addresses(&uri, port))? else {
        return Err(match settings.token_file {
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

pub(crate) fn url_of(admin: &AdminSettings) -> Option<String> {
    admin.listen.as_ref().map(|listen| match listen.parse() {
        Ok(address) => format!("http://{}", reachable(address)),
        Err(_) => format!("http://{listen}"),
    })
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
