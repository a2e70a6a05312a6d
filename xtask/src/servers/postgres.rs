//! A throwaway PostgreSQL cluster.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    on_path,
    server::{Server, free_port, private_folder, unprivileged},
};
use crate::process::output;

/// The folder of PostgreSQL's programs. Debian keeps it off the `PATH`.
pub fn find() -> Option<PathBuf> {
    let initdb = on_path("initdb").and_then(|path| path.canonicalize().ok());
    initdb
        .and_then(|initdb| Some(initdb.parent()?.to_owned()))
        .or_else(|| {
            Some(
                output(Command::new("pg_config").arg("--bindir"))
                    .ok()?
                    .into(),
            )
        })
        .filter(|programs| programs.join("initdb").is_file())
}

/// Starts one from the folder that [`find`] gave, and returns its URL too. It does not wait for the disk.
pub fn start(programs: &Path) -> Result<(Server, String)> {
    create(programs, "--fsync=off")
}

/// Like [`start`], but a commit waits for the disk, as it does on users' servers.
pub fn start_durable(programs: &Path) -> Result<(Server, String)> {
    create(programs, "--fsync=on")
}

/// Takes apart a URL that this module gave.
pub(super) fn port_and_password(url: &str) -> Result<(&str, &str)> {
    let parts = url.strip_prefix("postgres://postgres:").and_then(|rest| {
        let (password, port) = rest.strip_suffix("/postgres")?.split_once("@127.0.0.1:")?;
        Some((port, password))
    });
    parts.context("the URL is not that of a throwaway server")
}

fn create(programs: &Path, fsync: &str) -> Result<(Server, String)> {
    // Any local user can reach the port, and a superuser can run programs as the server's owner.
    let password = format!("{:x}{:x}", getrandom::u64()?, getrandom::u64()?);
    let folder = private_folder("quillon-postgres-", &[("password", &password)])?;
    output(
        unprivileged(&programs.join("initdb"))?
            .current_dir(&folder)
            .args(["--pgdata=data", "--username=postgres", "--pwfile=password"])
            .args([
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                "--no-locale",
                "--no-sync",
            ]),
    )?;
    serve(programs, folder, &password, fsync)
}

pub(super) fn serve(
    programs: &Path,
    folder: TempDir,
    password: &str,
    fsync: &str,
) -> Result<(Server, String)> {
    let port = free_port()?.to_string();
    let address = ["-h", "127.0.0.1", "-p", &port];
    let mut postgres = unprivileged(&programs.join("postgres"))?;
    postgres.args(["-D", "data"]).args(address).args([
        "--unix_socket_directories=",
        fsync,
        "--max_connections=300",
    ]);
    // On TERM it would wait for its clients to leave.
    let server = Server::start(postgres, folder, "INT", is_ready(programs, &port))?;
    let url = format!("postgres://postgres:{password}@127.0.0.1:{port}/postgres");
    Ok((server, url))
}

pub(super) fn is_ready(programs: &Path, port: &str) -> impl FnMut() -> bool + Send + use<> {
    let mut command = Command::new(programs.join("pg_isready"));
    command.args(["-h", "127.0.0.1", "-p", port]);
    move || output(&mut command).is_ok()
}
