//! A throwaway PostgreSQL cluster.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{
    on_path,
    server::{Server, free_port},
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

/// Starts one from the folder that [`find`] gave, and returns its URL too.
pub fn start(programs: &Path) -> Result<(Server, String)> {
    let folder = tempfile::Builder::new()
        .prefix("quillon-postgres-")
        .tempdir()?;
    // Any local user can reach the port, and a superuser can run programs as the server's owner.
    let password = format!("{:x}{:x}", getrandom::u64()?, getrandom::u64()?);
    fs::write(folder.path().join("password"), &password)?;
    output(Command::new("chmod").arg("700").arg(folder.path()))?;

    // PostgreSQL refuses to run as root.
    let as_root = output(Command::new("id").arg("-u"))? == "0";
    if as_root {
        output(
            Command::new("chown")
                .args(["-R", "postgres:"])
                .arg(folder.path()),
        )?;
    }
    let program = |name: &str| {
        if !as_root {
            return Command::new(programs.join(name));
        }
        let mut command = Command::new("setpriv");
        command.args(["--reuid=postgres", "--regid=postgres", "--init-groups"]);
        command.arg(programs.join(name));
        command
    };

    output(
        program("initdb")
            .current_dir(&folder)
            .args(["--pgdata=data", "--username=postgres", "--pwfile=password"])
            .args([
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                "--no-locale",
                "--no-sync",
            ]),
    )?;

    let port = free_port()?.to_string();
    let address = ["-h", "127.0.0.1", "-p", &port];
    let mut is_ready = Command::new(programs.join("pg_isready"));
    is_ready.args(address);
    let ready = move || output(&mut is_ready).is_ok();
    let mut postgres = program("postgres");
    postgres.args(["-D", "data"]).args(address).args([
        "--unix_socket_directories=",
        "--fsync=off",
        "--max_connections=300",
    ]);
    // On TERM it would wait for its clients to leave.
    let server = Server::start(postgres, folder, "INT", ready)?;
    let url = format!("postgres://postgres:{password}@127.0.0.1:{port}/postgres");
    Ok((server, url))
}
