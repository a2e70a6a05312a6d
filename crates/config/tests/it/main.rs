//! Tests of the public API.

mod cases;
mod files;
mod limits;
mod secrets;
mod syntax;
mod values;

use std::process::Command;

use quillon_config::Config;

fn json(text: &str) -> serde_json::Value {
    Config::parse(text).unwrap().to_json()
}

fn refusal(text: &str) -> String {
    Config::parse(text).unwrap_err().to_string()
}

/// Runs the calling test again in a child process that `prepare` sets up, because a test cannot
/// safely change its own environment. Returns true in the child, which then does the checking.
fn in_child(prepare: impl FnOnce(&mut Command)) -> bool {
    const MARKER: &str = "QUILLON_CONFIG_TEST_CHILD";
    if std::env::var_os(MARKER).is_some() {
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    prepare(command.env(MARKER, "1").env_remove("QUILLON_CONFIG"));
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && printed.contains("1 passed"),
        "{printed}"
    );
    false
}
