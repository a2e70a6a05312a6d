//! Running other programs.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;

/// The workspace's folder.
pub fn root() -> PathBuf {
    // Read at run time where possible, since a target folder can be shared between checkouts.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let root = Path::new(&xtask).parent();
    root.expect("xtask is inside the workspace").to_owned()
}

/// Where cargo puts what it builds.
pub fn target_dir() -> Result<PathBuf> {
    #[derive(serde::Deserialize)]
    struct Metadata {
        target_directory: PathBuf,
    }
    let json = output(&mut cargo("metadata --no-deps --format-version 1"))?;
    Ok(serde_json::from_str::<Metadata>(&json)?.target_directory)
}

/// Cargo, in the workspace's folder, with these space-separated arguments.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root()).args(arguments.split(' '));
    // `cargo run` describes xtask in these. Build scripts that watch them would run again each
    // time one switched between a chore and plain cargo.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Runs a command on this terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let line = describe(command);
    eprintln!("$ {line}");
    let status = command
        .status()
        .with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Runs a command quietly and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let line = describe(command);
    let output = command
        .output()
        .with_context(|| format!("cannot run `{line}`"))?;
    printed(&line, output)
}

/// Like [`output`], for a command that prints little and may hang.
pub fn output_within(limit: Duration, command: &mut Command) -> Result<String> {
    let line = describe(command);
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = child.with_context(|| format!("cannot run `{line}`"))?;
    if child.wait_timeout(limit)?.is_none() {
        child.kill()?;
        child.wait()?;
        bail!("`{line}` gave no result in {limit:?}");
    }
    printed(&line, child.wait_with_output()?)
}

fn printed(line: &str, output: Output) -> Result<String> {
    ensure!(
        output.status.success(),
        "`{line}` failed ({})\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let words = program.into_iter().chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}
