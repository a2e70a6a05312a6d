//! A short soak, with a new seed each time.

use std::process::Command;

#[test]
fn every_message_is_accounted_for_under_random_faults() {
    let mut soak = Command::new(env!("CARGO_BIN_EXE_quillon-soak"));
    let output = soak.args(["--duration", "15s"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{report}{errors}");
    // The report lists only what happened.
    for count in ["handled", "dead-lettered", "kills", "shutdowns"] {
        assert!(report.contains(&format!(" {count}\n")), "{report}");
    }
}
