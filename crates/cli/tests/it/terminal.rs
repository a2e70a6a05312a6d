//! The command on a real pseudo-terminal.

use std::process::Command;

use quillon::Encoded;
use quillon::dead_letters::{Header, Source};
use rexpect::process::WaitStatus;
use rexpect::session::{PtySession, spawn_command};

use crate::site::*;

pub(crate) fn spawn(command: Command) -> PtySession {
    spawn_command(command, Some(PATIENCE.as_millis() as u64)).unwrap()
}

fn answer(mut terminal: PtySession, answer: &str) -> (bool, String) {
    terminal.send_line(answer).unwrap();
    let output = terminal.exp_eof().unwrap();
    (
        matches!(terminal.process().wait(), Ok(WaitStatus::Exited(_, 0))),
        output,
    )
}

#[test]
fn only_yes_goes_ahead() {
    let site = Site::new();
    site.lose("/user/a", 0..3);
    site.record("a");
    let ask = |arguments, question: &str| {
        let mut terminal = spawn(site.command(arguments));
        terminal.exp_string(&format!("{question} [y/N] ")).unwrap();
        terminal
    };
    for no in ["", "n", "yikes"] {
        assert!(!answer(ask("dlq replay", "Replay 3 letters?"), no).0);
        assert!(!answer(ask("dlq purge", "Purge 3 letters for good?"), no).0);
    }
    assert_eq!(site.waiting(), [0, 1, 2]);
    assert!(answer(ask("dlq replay --limit 1", "Replay 1 letter?"), "Y").0);
    assert!(
        answer(
            ask("dlq purge --limit 1", "Purge 1 letter for good?"),
            "yes"
        )
        .0
    );
    assert_eq!((site.waiting(), site.handled_ids()), (vec![2], vec![0]));
}

#[test]
fn letters_that_arrive_during_the_question_are_left_alone() {
    for arguments in [
        "dlq purge --all",
        "dlq purge --all --store sqlite:test.db",
        "dlq replay --all --to /user/b",
    ] {
        let site = Site::new();
        site.record("b");
        site.lose("/user/a", 0..12);
        let mut terminal = spawn(site.command(arguments));
        terminal.exp_regex(r"12 letters.*\[y/N\]").unwrap();
        site.lose("/user/a", 12..1_012);
        let (succeeded, output) = answer(terminal, "y");
        assert!(succeeded && output.contains("12 letters."), "{output}");
        assert_eq!(site.waiting(), Vec::from_iter(12..1_012));
    }
}

#[test]
fn stored_text_sends_no_codes_to_the_terminal() {
    let site = Site::new();
    let failed = site.fail_hostile();
    let headers = vec![Header {
        name: HOSTILE.into(),
        value: Some(HOSTILE.into()),
    }];
    let source = Source {
        position: HOSTILE.into(),
        handler: Some(HOSTILE.into()),
        headers,
        ..Source::default()
    };
    let parked = site.park(Encoded::raw(HOSTILE, HOSTILE), source, |it| {
        it.error(HOSTILE, HOSTILE)
    });
    site.lose(&format!("/user/{HOSTILE}"), 0..1);

    let (failed, parked) = (format!("show {failed}"), format!("show {parked}"));
    for arguments in [
        "list",
        "stats",
        "export",
        "replay --dry-run",
        &failed,
        &parked,
    ] {
        for json in ["", " --json"] {
            // On a dumb terminal the progress bar sends no codes of its own.
            let mut command = site.command(&format!("dlq {arguments}{json}"));
            command.env("TERM", "dumb");
            // rexpect gives each byte as a character.
            let bytes = spawn(command)
                .exp_eof()
                .unwrap()
                .chars()
                .map(|c| c as u8)
                .collect();
            let output = String::from_utf8(bytes).unwrap().replace("\r\n", "\n");
            assert!(
                output.contains("<img src=x") && output.contains(r"\u202e"),
                "{arguments}{json}: {output:?}"
            );
            assert!(
                !output.contains(|c: char| c != '\n' && (c.is_control() || c == '\u{202e}')),
                "{arguments}{json}: {output:?}"
            );
        }
    }
}
