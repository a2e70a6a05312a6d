//! A server process with a temporary folder.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::process;

const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it stops the process and removes the folder.
pub(super) struct Server {
    child: Child,
    stop_signal: &'static str,
    folder: TempDir,
}

impl Server {
    /// Runs `command` in `folder` and waits until `ready` holds. `stop_signal` is a name such as
    /// `TERM`.
    pub(super) fn start(
        command: &mut Command,
        folder: TempDir,
        stop_signal: &'static str,
        ready: impl Fn() -> bool,
    ) -> Result<Self> {
        let log = File::create(folder.path().join("log"))?;
        let child = command
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let mut server = Self {
            child,
            stop_signal,
            folder,
        };
        if !eventually(|| server.has_exited() || ready()) || server.has_exited() {
            let log = fs::read_to_string(server.folder.path().join("log"))?;
            bail!("the server never became ready; its log says:\n{log}");
        }
        Ok(server)
    }

    fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Once the process has been waited for, its id may belong to another.
        if self.has_exited() {
            return;
        }
        // The shell's own `kill`, since a minimal system has no such program.
        let kill = format!("kill -s {} {}", self.stop_signal, self.child.id());
        let asked = process::output(Command::new("sh").args(["-c", &kill])).is_ok();
        if !(asked && eventually(|| self.has_exited())) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

/// A port on 127.0.0.1 that nothing was using just now.
pub(super) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port())
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(25));
    }
    true
}
