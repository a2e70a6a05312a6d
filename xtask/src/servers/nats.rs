//! A throwaway NATS server.

use std::{
    fs,
    net::{Ipv4Addr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{Server, free_port, on_path};

/// The program. Debian keeps it off an ordinary user's `PATH`.
pub fn find() -> Option<PathBuf> {
    let debians = Path::new("/usr/sbin/nats-server");
    on_path("nats-server").or_else(|| debians.is_file().then(|| debians.into()))
}

/// Starts the program that [`find`] gave, and returns its URL too.
pub fn start(program: &Path) -> Result<(Server, String)> {
    // Any local user can reach the port.
    let token = format!("{:x}{:x}", getrandom::u64()?, getrandom::u64()?);
    let (server, port) = start_with(program, &format!("authorization {{ token: \"{token}\" }}"))?;
    Ok((server, format!("nats://{token}@127.0.0.1:{port}")))
}

/// Starts it with these lines in its configuration, and returns its port on 127.0.0.1 too.
pub fn start_with(program: &Path, settings: &str) -> Result<(Server, u16)> {
    let folder = tempfile::Builder::new().prefix("quillon-nats-").tempdir()?;
    let port = free_port()?;
    let config = format!("listen: \"127.0.0.1:{port}\"\n{settings}\n");
    fs::write(folder.path().join("nats.conf"), config)?;
    crate::process::output(Command::new("chmod").arg("700").arg(folder.path()))?;

    let mut nats = Command::new(program);
    nats.args(["--config", "nats.conf"]);
    let ready = move || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
    Ok((Server::start(nats, folder, "INT", ready)?, port))
}
