use std::fs;
use std::process::Command;

use serde_json::{Value, json};

/// Runs `quillon config COMMAND app.conf`, and gives its exit code, output and errors.
fn config(command: &str, text: &str) -> (Option<i32>, String, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("app.conf"), text).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_quillon"))
        .args(["config", command, "app.conf"])
        .current_dir(&folder)
        .env("SHOP_PORT", "9090")
        .output()
        .unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "it made a file");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code(),
        text(output.stdout),
        text(output.stderr),
    )
}

#[test]
fn check_accepts_the_reference_and_opens_nothing() {
    let reference = Command::new(env!("CARGO_BIN_EXE_quillon"))
        .args(["config", "reference"])
        .output();
    let reference = String::from_utf8(reference.unwrap().stdout).unwrap();
    assert_eq!(reference, quillon::Settings::REFERENCE);
    let text = reference + "quillon.dead-letters.store = persistent\nshop.anything = 1";
    assert_eq!(
        config("check", &text),
        (Some(0), "app.conf: ok\n".into(), String::new())
    );
}

#[test]
fn check_fails_with_the_place_of_the_fault() {
    for (fault, expected) in [
        ("quillon.ask-timout = 1s", "`ask-timeout`"),
        ("quillon.ask-timeout = soon", "a duration"),
        ("quillon.dead-letters.max-entries = 0", "positive"),
        ("quillon.admin.listen = 8558", "a host and a port"),
        ("a = ${NEVER_SET}", "NEVER_SET"),
    ] {
        let (code, output, error) = config("check", &format!("\n{fault}"));
        assert_eq!((code, output.as_str()), (Some(1), ""));
        assert!(
            error.starts_with("error: app.conf:2: ") && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn render_resolves_and_masks_but_does_not_validate() {
    let text = r#"shop { password = hunter2, port = 80, port = ${?SHOP_PORT} }
        quillon { typo = 1, admin.token = hunter2, journal.url = "postgres://me:hunter2@db/shop" }"#;
    let (code, output, _) = config("render", text);
    assert_eq!(code, Some(0));
    assert_eq!(
        serde_json::from_str::<Value>(&output).unwrap(),
        json!({
            "shop": { "password": "***", "port": "9090" },
            "quillon": { "typo": 1, "admin": { "token": "***" }, "journal": { "url": "postgres://me:***@db/shop" } },
        })
    );

    let (code, output, error) = config("render", "a = 1\n}\nb = 2");
    assert_eq!((code, output.as_str()), (Some(1), ""));
    assert!(error.starts_with("error: app.conf:2: "), "{error}");
}

#[test]
fn an_error_that_quotes_the_file_cannot_steer_the_terminal() {
    let (code, _, errors) = config("check", r#"quillon.dead-letters.store = "\u001b[2J""#);
    assert_eq!(code, Some(1));
    assert!(
        errors.contains("[2J") && !errors.contains('\u{1b}'),
        "{errors:?}"
    );
}
