//! The API's token: where it comes from, and where a client on the same machine finds it.

use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::{env, fs};

use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

use crate::AdminError;
use crate::options::AdminSettings;

const SHORTEST: usize = 16;

/// It has neither `Debug` nor `Display`, so it cannot reach a log by accident.
pub(crate) struct Token(String);

/// A random one.
impl Default for Token {
    fn default() -> Self {
        let mut bytes = [0u8; 32];
        getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
        Self(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

impl Token {
    /// Ignores what editors and `echo` put around it.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.len() >= SHORTEST && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(Self(text.into()));
        }
        Err(format!(
            "a token is at least {SHORTEST} characters of printable ASCII without spaces; \
             make one with `openssl rand -hex 32`"
        ))
    }

    /// `None` if there is no such file.
    fn read(path: &Path) -> Result<Option<Self>, AdminError> {
        match fs::read_to_string(path) {
            Ok(text) => Self::parse(&text).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.to_string()),
        }
        .map_err(|problem| file_error(path, problem))
    }

    /// A temporary file is private from its first moment, and appears at `path` whole.
    fn draft(&self, path: &Path) -> io::Result<NamedTempFile> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", self.0)?;
        Ok(file)
    }

    pub(crate) fn matches(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

fn file_error(path: &Path, problem: impl std::fmt::Display) -> AdminError {
    AdminError::Invalid {
        key: "token-file",
        problem: format!("{}: {problem}", path.display()),
    }
}

/// A token file that is removed with its server.
pub(crate) struct Published(PathBuf);

impl Drop for Published {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Named after the address, so that a client finds it from any folder and offers it to no other server.
fn default_file(address: SocketAddr) -> Option<PathBuf> {
    let name = format!("{address}.token").replace(':', "_");
    Some(env::home_dir()?.join(".quillon").join(name))
}

/// Reads or makes the token of a server that listens on `address`.
pub(crate) fn establish(
    settings: &AdminSettings,
    address: Option<SocketAddr>,
) -> Result<(Token, Option<Published>), AdminError> {
    if let Some(token) = settings.configured_token() {
        return Ok((token, None));
    }
    if let Some(path) = &settings.token_file {
        return Ok((read_or_create(path)?, None));
    }
    let token = Token::default();
    // A read-only container that wants only its metrics and probes must still start.
    let published = address.and_then(|address| {
        let warn = |error: &io::Error| {
            tracing::warn!(%error, "cannot write the admin token under ~/.quillon, so no client can use the API; set `quillon.admin.token` or `token-file`");
        };
        publish(&token, address).inspect_err(warn).ok()
    });
    Ok((token, published))
}

fn publish(token: &Token, address: SocketAddr) -> io::Result<Published> {
    let path = default_file(address).ok_or_else(|| io::Error::other("there is no home folder"))?;
    token.draft(&path)?.persist(&path)?;
    tracing::info!(file = %path.display(), "wrote the admin token");
    Ok(Published(path))
}

fn read_or_create(path: &Path) -> Result<Token, AdminError> {
    if let Some(token) = Token::read(path)? {
        return Ok(token);
    }
    let token = Token::default();
    match token
        .draft(path)
        .and_then(|file| Ok(file.persist_noclobber(path)?))
    {
        Ok(_) => Ok(token),
        // Another process may have been first.
        Err(error) => Token::read(path)?.ok_or_else(|| file_error(path, error)),
    }
}

impl AdminSettings {
    fn configured_token(&self) -> Option<Token> {
        self.token.as_deref().and_then(|it| Token::parse(it).ok())
    }

    /// For a client: the token of the server that has these settings and answers at one of
    /// `addresses`. It creates nothing.
    pub fn find_token(&self, addresses: &[SocketAddr]) -> Result<Option<String>, AdminError> {
        if let Some(token) = self.configured_token() {
            return Ok(Some(token.0));
        }
        let files: Vec<PathBuf> = match &self.token_file {
            Some(path) => vec![path.into()],
            None => addresses
                .iter()
                .flat_map(listeners)
                .filter_map(default_file)
                .collect(),
        };
        let found = files.iter().find_map(|path| Token::read(path).transpose());
        Ok(found.transpose()?.map(|token| token.0))
    }
}

/// The addresses on which a server of this machine would answer at `address`.
fn listeners(address: &SocketAddr) -> Vec<SocketAddr> {
    let mut listeners = vec![*address];
    if address.ip().is_loopback() {
        listeners.push((Ipv4Addr::UNSPECIFIED, address.port()).into());
        listeners.push((Ipv6Addr::UNSPECIFIED, address.port()).into());
    }
    listeners
}
