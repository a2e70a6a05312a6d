//! A throwaway PgBouncer in transaction mode.

use std::{
    net::{Ipv4Addr, TcpStream},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    on_path,
    server::{Server, free_port, private_folder, unprivileged},
};

/// The program. Debian keeps it off an ordinary user's `PATH`.
pub fn find() -> Option<PathBuf> {
    on_path("pgbouncer")
        .or_else(|| Some("/usr/sbin/pgbouncer".into()).filter(|it: &PathBuf| it.is_file()))
}

/// Starts one for a single user, and returns its port too. `server` is like `host=127.0.0.1 port=5432`,
/// and `settings` are more lines for its `[pgbouncer]` section.
pub fn start(
    program: &Path,
    server: &str,
    (user, password): (&str, &str),
    settings: &str,
) -> Result<(Server, u16)> {
    let port = free_port()?;
    let config = format!(
        "[databases]\n* = {server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n{settings}\n"
    );
    let users = format!("\"{user}\" \"{password}\"\n");
    let folder = private_folder(
        "quillon-pgbouncer-",
        &[("config", &config), ("users", &users)],
    )?;
    let mut command = unprivileged(program)?;
    command.arg("config");
    let ready = move || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
    // From version 1.23, TERM waits for the clients to leave.
    Ok((Server::start(command, folder, "KILL", ready)?, port))
}
