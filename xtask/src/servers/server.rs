//! A server process with a temporary folder.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::process;

const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it stops the process and removes the folder.
pub struct Server {
    command: Command,
    child: Option<Child>,
    stop_signal: &'static str,
    ready: Box<dyn FnMut() -> bool + Send>,
    folder: TempDir,
}

impl Server {
    /// Runs `command` in `folder` and waits until `ready` holds. `stop_signal` is a name such as
    /// `TERM`.
    pub fn start(
        mut command: Command,
        folder: TempDir,
        stop_signal: &'static str,
        ready: impl FnMut() -> bool + Send + 'static,
    ) -> Result<Self> {
        let log = File::create(folder.path().join("log"))?;
        command.current_dir(&folder).stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        let mut server = Self {
            command,
            child: None,
            stop_signal,
            ready: Box::new(ready),
            folder,
        };
        server.restart()?;
        Ok(server)
    }

    /// Stops it if it runs, and starts it again with the same port and files.
    pub fn restart(&mut self) -> Result<()> {
        self.stop();
        let spawned = self.command.spawn();
        let program = self.command.get_program().display();
        let child = self
            .child
            .insert(spawned.with_context(|| format!("cannot run {program}"))?);
        if !eventually(|| has_exited(child) || (self.ready)()) || has_exited(child) {
            let log = fs::read_to_string(self.folder.path().join("log"))?;
            bail!("the server never became ready; its log says:\n{log}");
        }
        Ok(())
    }

    /// Restarts it with more arguments, and another test of whether it is ready.
    pub(super) fn restart_with(
        &mut self,
        arguments: &[&str],
        ready: impl FnMut() -> bool + Send + 'static,
    ) -> Result<()> {
        self.command.args(arguments);
        self.ready = Box::new(ready);
        self.restart()
    }

    /// Its process id, while it runs.
    pub fn id(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    /// Stops the process, and waits for that.
    pub fn stop(&mut self) {
        let Some(mut child) = self.child.take() else {
            return;
        };
        // Once the process has been waited for, its id may belong to another.
        if has_exited(&mut child) {
            return;
        }
        let asked = signal(&child, self.stop_signal).is_ok();
        if !(asked && eventually(|| has_exited(&mut child))) {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn has_exited(child: &mut Child) -> bool {
    !matches!(child.try_wait(), Ok(None))
}

/// Sends a signal such as `TERM` to a child that has not been waited for.
pub fn signal(child: &Child, name: &str) -> Result<()> {
    // The shell's own `kill`, since a minimal system has no such program.
    let kill = format!("kill -s {name} {}", child.id());
    process::output(Command::new("sh").args(["-c", &kill])).map(drop)
}

fn is_root() -> Result<bool> {
    Ok(process::output(Command::new("id").arg("-u"))? == "0")
}

/// PostgreSQL and PgBouncer refuse to run as root, so root runs them as the user `postgres`.
pub(super) fn unprivileged(program: &Path) -> Result<Command> {
    if !is_root()? {
        return Ok(Command::new(program));
    }
    let mut command = Command::new("setpriv");
    command.args(["--reuid=postgres", "--regid=postgres", "--init-groups"]);
    command.arg(program);
    Ok(command)
}

/// A temporary folder with these files, which only the user of [`unprivileged`] may open.
pub(super) fn private_folder(prefix: &str, files: &[(&str, &str)]) -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix(prefix).tempdir()?;
    process::output(Command::new("chmod").arg("700").arg(folder.path()))?;
    for (name, text) in files {
        fs::write(folder.path().join(name), text)?;
    }
    if is_root()? {
        process::output(
            Command::new("chown")
                .args(["-R", "postgres:"])
                .arg(folder.path()),
        )?;
    }
    Ok(folder)
}

/// A port on 127.0.0.1 that nothing was using just now.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port())
}

pub(super) fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(25));
    }
    true
}
