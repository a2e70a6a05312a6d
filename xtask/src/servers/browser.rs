//! ChromeDriver, which starts a headless Chromium for each test that asks.

use std::{
    net::{Ipv4Addr, TcpStream},
    path::Path,
    process::Command,
};

use anyhow::Result;

use super::server::{Server, free_port};

pub(super) fn start(program: &Path) -> Result<(Server, String)> {
    let folder = tempfile::Builder::new().prefix("quillon-").tempdir()?;
    let port = free_port()?;
    // Any local user can reach the port, and a session can run programs as the driver's owner.
    let secret = format!("{:x}{:x}", getrandom::u64()?, getrandom::u64()?);
    let mut command = Command::new(program);
    command
        .args([format!("--port={port}"), format!("--url-base={secret}")])
        .env("TMPDIR", folder.path());
    let listening = move || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
    let server = Server::start(command, folder, "TERM", listening)?;
    Ok((server, format!("http://127.0.0.1:{port}/{secret}")))
}
