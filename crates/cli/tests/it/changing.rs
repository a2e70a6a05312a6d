//! `replay` and `purge`.

use std::fs;
use std::sync::{Arc, Mutex};

use quillon::Encoded;
use quillon::dead_letters::store::async_trait;
use quillon::dead_letters::{Entry, Outgoing, Source, Transport, TransportError};
use quillon::prelude::*;

use crate::site::*;

#[test]
fn without_a_terminal_or_force_nothing_changes() {
    let site = Site::new();
    site.lose("/user/a", 0..3);
    site.record("a");
    site.run("dlq replay")
        .fails("Replay 3 letters? There is no terminal");
    site.run("dlq purge").fails("--force");
    site.run("dlq replay --dry-run")
        .ok()
        .prints("would be replayed to /user/a")
        .prints("would replay 3 of 3");
    assert_eq!(
        (site.waiting(), site.handled_ids()),
        (vec![0, 1, 2], vec![])
    );
}

#[test]
fn a_replay_reports_each_letter_and_fails_if_any_did() {
    let site = Site::new();
    site.lose("/user/gone", 0..1);
    site.lose("/user/a", 1..60);
    site.record("a");
    let run = site
        .run("dlq replay --force")
        .fails("Only the oldest 50 of 60 letters");
    let run = run
        .prints("no actor at the destination")
        .prints("Replayed 49 of 50 letters; 1 refused.");
    assert_eq!(run.out.lines().count(), 51);

    site.run("dlq replay --force --latest --limit 2").ok();
    let lines = json_lines(
        &site
            .run("dlq replay --force --all --to /user/a --json")
            .ok()
            .out,
    );
    assert_eq!(lines[0]["letter"]["outcome"], "replayed");
    assert_eq!(lines[9]["summary"]["replayed"], 9);
    assert_eq!(
        site.handled_ids(),
        Vec::from_iter((1..50).chain([58, 59, 0]).chain(50..58))
    );
    site.run("dlq replay")
        .ok()
        .prints("Replayed 0 of 0 letters.");
}

#[test]
fn an_edit_from_a_file_keeps_large_numbers_and_the_original() {
    let site = Site::new();
    site.lose_orders("/user/a", [order(u64::MAX, "old")]);
    site.record("a");
    let id = site.letters(Filter::new())[0].id;
    let replay = |text: &str| {
        fs::write(site.folder.path().join("edit.json"), text).unwrap();
        site.run(&format!("dlq replay --force --id {id} --payload edit.json"))
    };
    replay(&"x".repeat(10_000_000)).fails("over the limit of 2162688 bytes");
    replay(&" ".repeat(100_000))
        .fails("not replayed")
        .prints("undecodable");
    replay("{}").fails("not replayed").prints("missing field");
    replay("\u{feff}{\r\n  \"id\": 18446744073709551615,\r\n  \"note\": \"new\"\r\n}\r\n").ok();
    assert_eq!(site.handled(), [order(u64::MAX, "new")]);
    let shown = site
        .run(&format!("dlq show {id}"))
        .ok()
        .prints("replayed via cli");
    shown.prints("Original payload\n  {\"id\":18446744073709551615,\"note\":\"old\"}");
}

#[test]
fn letters_in_doubt_and_redacted_ones_need_their_flags() {
    let site = Site::with("dead-letters.mask-fields = [note]");
    site.park(
        Encoded::json("test.Order", 1, br#"{"id":1,"note":"secret"}"#),
        Source::default(),
        |it| it.in_doubt(true),
    );
    site.record("a");
    assert!(!site.run("dlq export").ok().out.contains("secret"));
    site.run("dlq replay --force")
        .fails("not replayed")
        .prints("--allow-redacted");
    site.run("dlq replay --force --allow-redacted")
        .fails("not replayed")
        .prints("1 skipped as in doubt");
    site.run("dlq replay --force --allow-redacted --include-in-doubt")
        .ok();
    assert_eq!(site.handled_ids(), [1]);
}

#[test]
fn a_transport_gets_the_letters_of_one_handler_and_hears_of_all_handlers() {
    #[derive(Default)]
    struct Broker(Mutex<Vec<(String, bool)>>);

    #[async_trait]
    impl Transport for Broker {
        fn check(&self, _: &Entry, _: &[u8], _: bool) -> Result<(), String> {
            Ok(())
        }

        async fn send(&self, letters: &[Outgoing]) -> Vec<Result<(), TransportError>> {
            let seen = |it: &Outgoing| {
                (
                    it.entry.source.clone().unwrap().handler.unwrap(),
                    it.all_handlers,
                )
            };
            self.0.lock().unwrap().extend(letters.iter().map(seen));
            vec![Ok(()); letters.len()]
        }
    }

    let (site, broker) = (Site::new(), Arc::new(Broker::default()));
    site.queue
        .register_transport("orders", broker.clone())
        .unwrap();
    for handler in ["billing", "shipping"] {
        let source = Source {
            transport: Some("orders".into()),
            handler: Some(handler.into()),
            ..Source::default()
        };
        site.park(Encoded::raw("Placed", b"{}"), source, |it| it);
    }
    site.run("dlq replay --force --transport orders --handler shipping")
        .ok();
    site.run("dlq replay --force --transport orders --all-handlers")
        .ok();
    assert_eq!(
        *broker.0.lock().unwrap(),
        [("shipping".into(), false), ("billing".into(), true)]
    );
}
