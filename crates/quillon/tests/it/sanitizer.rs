use quillon::dead_letters::{DeadLetters, Draft, Entry, Header, Parked};
use quillon::prelude::*;

use crate::common::*;
use crate::parking::parked;

#[tokio::test]
async fn a_masked_letter_replays_only_when_allowed_or_edited() {
    let site = Site::new(Store::Persistent);
    let (system, queue) = site
        .start_with(DeadLetterOptions::new().mask_fields(["note"]))
        .await;
    let picky = spawn_with(
        &system,
        "picky",
        SpawnOptions::new().keep_failed(),
        |order: Order, _| Err(format!("bad card {}", order.note).into()),
    );
    (1..3).for_each(|id| {
        picky.tell(Order {
            id,
            note: "4111-1111".into(),
        })
    });
    until(async || queue.metrics().captured == 2).await;
    let entries = oldest_first(&queue).await;
    assert_eq!(entries[0].payload.bytes(), br#"{"id":1,"note":"***"}"#);
    assert_eq!(
        (entries[0].redacted, entries[0].error.as_deref()),
        (true, Some("bad card ***"))
    );

    let (recorder, to) = (
        Recorder::spawn(&system, "recorder"),
        ReplayOptions::new().to("/user/recorder"),
    );
    assert_eq!(
        queue.replay_with(entries[0].id, to.clone()).await.unwrap(),
        Replay::Redacted
    );
    queue
        .replay_with(entries[0].id, to.clone().allow_redacted(true))
        .await
        .unwrap();
    queue
        .replay_with(entries[1].id, to.payload(r#"{"id":2,"note":"4111-2222"}"#))
        .await
        .unwrap();
    let notes: Vec<_> = recorder
        .received(2)
        .await
        .into_iter()
        .map(|order| order.note)
        .collect();
    assert_eq!(notes, ["***", "4111-2222"]);

    system.terminate().await.unwrap();
    for file in std::fs::read_dir(site.folder.path()).unwrap() {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap())
                .contains("4111-")
        );
    }
}

#[tokio::test]
async fn masking_reaches_every_depth_and_leaves_other_bytes_alone() {
    let site = Site::new(Store::Persistent);
    let (_system, queue) = site
        .start_with(DeadLetterOptions::new().mask_fields(["card"]))
        .await;
    let park = async |offset, payload: &str, headers| {
        let id = queue
            .park(parked(
                offset,
                Reason::Undecodable,
                payload.as_bytes(),
                headers,
            ))
            .await?;
        queue.get(id).await.map(Option::unwrap)
    };
    let header = Header {
        name: "Card".into(),
        value: Some("secret".into()),
    };
    let payload = r#" {"z": 1.50, "c\u0061rd":"a", "l":[{"CARD":{"n":41,"ok":true,"x":null}}], "card":["b"]}"#;
    let entry = park(0, payload, vec![header]).await.unwrap();
    let masked = r#" {"z": 1.50, "c\u0061rd":"***", "l":[{"CARD":{"n":0,"ok":false,"x":null}}], "card":["***"]}"#;
    assert_eq!(entry.payload.bytes(), masked.as_bytes());
    assert_eq!(
        entry.source.unwrap().headers[0].value.as_deref(),
        Some(&b"***"[..])
    );

    assert!(!park(1, "not json", Vec::new()).await.unwrap().redacted);
}

/// Parks a letter, and gives it as it was stored.
async fn stored(queue: &DeadLetters, letter: Parked) -> Entry {
    let id = queue.park(letter).await.unwrap();
    queue.get(id).await.unwrap().unwrap()
}

#[tokio::test]
async fn masking_finds_a_field_in_every_shape() {
    let site = Site::new(Store::Persistent);
    let names = DeadLetterOptions::new().mask_fields(["card", "authToken"]);
    let (_system, queue) = site.start_with(names).await;
    let bytes = |text: &str| serde_json::json!({ "body": text.as_bytes() }).to_string();
    let (secret_bytes, masked_bytes) = (bytes(r#"{"card":"4111"}"#), bytes(r#"{"card":"***"}"#));
    let cases = [
        (
            r#"{"body":"{\"card\":\"4111\"}"}"#,
            r#"{"body":"{\"card\":\"***\"}"}"#,
        ),
        (
            r#"[["accept","a"],["Card","4111"]]"#,
            r#"[["accept","a"],["Card","***"]]"#,
        ),
        (
            r#"[{"value":4111,"name":"card"}]"#,
            r#"[{"value":0,"name":"card"}]"#,
        ),
        (
            r#"{"auth_token":"t","AUTH-TOKEN":[7,8]}"#,
            r#"{"auth_token":"***","AUTH-TOKEN":[0,0]}"#,
        ),
        (
            r#"{"url":"/pay?card=4111&n=2"}"#,
            r#"{"url":"/pay?card=***&n=2"}"#,
        ),
        (
            r#"{"raw":"X-Auth-Token: Bearer t"}"#,
            r#"{"raw":"X-Auth-Token: ***"}"#,
        ),
        (
            r#"{"xml":"<a><card>4111</card></a>"}"#,
            r#"{"xml":"<a><card>***</card></a>"}"#,
        ),
        (&secret_bytes, &masked_bytes),
        ("\u{feff}{\"card\":\"4111\"}", "\u{feff}{\"card\":\"***\"}"),
        // What cannot be parsed is withheld, if it might hold the field.
        (r#"{"card":"4111"#, "***"),
        ("c\0a\0r\0d\0=\x004\x001\0", "***"),
        // Nothing here is that field.
        (
            r#"{"discard":"the card is lost","n":[1, 2]}"#,
            r#"{"discard":"the card is lost","n":[1, 2]}"#,
        ),
    ];
    for (offset, (payload, masked)) in (0..).zip(cases) {
        let entry = stored(
            &queue,
            parked(offset, Reason::Undecodable, payload.as_bytes(), vec![]),
        )
        .await;
        assert_eq!(str::from_utf8(entry.payload.bytes()), Ok(masked));
        assert_eq!(entry.redacted, payload != masked, "{payload}");
    }
}

#[tokio::test]
async fn an_error_loses_its_secrets_and_keeps_the_rest() {
    let site = Site::new(Store::Persistent);
    let (_system, queue) = site
        .start_with(DeadLetterOptions::new().mask_fields(["cvv"]))
        .await;
    let known = r#"{"cvv":"987"}"#;
    let cases = [
        (
            known,
            "declined, cvv=987, try 2",
            "declined, cvv=***, try 2",
        ),
        (
            known,
            "987 is wrong for order 19870",
            "*** is wrong for order 19870",
        ),
        ("{}", "declined, cvv=98 7", "declined, cvv=***"),
        (
            "{}",
            r#"bad ("cvv", "9\"8") in Zürich"#,
            r#"bad ("cvv", "***") in Zürich"#,
        ),
        (
            "{}",
            r#"body "{\"cvv\":\"987\",\"n\":1}""#,
            r#"body "{\"cvv\":\"***\",\"n\":1}""#,
        ),
        ("{}", "cvv: Some(\n987\n)", "cvv: ***"),
        (
            "{}",
            "the cvv is missing: shop::cvv::Error",
            "the cvv is missing: shop::cvv::Error",
        ),
        ("ccvvc987", "cannot read ccvvc987", "cannot read ccvv ***"),
    ];
    for (offset, (payload, error, masked)) in (0..).zip(cases) {
        let letter = parked(offset, Reason::Undecodable, payload.as_bytes(), vec![]);
        let entry = stored(&queue, letter.error("Declined", error)).await;
        assert_eq!(entry.error.as_deref(), Some(masked));
        assert_eq!(entry.redacted, payload != "{}", "only the message counts");
    }
}

#[tokio::test]
async fn a_letter_that_the_sanitizer_fails_on_is_parked_with_nothing_secret() {
    let site = Site::new(Store::Persistent);
    let options = DeadLetterOptions::new().sanitizer(|_: &mut Draft| Err("cannot".into()));
    let (_system, queue) = site.start_with(options).await;
    let header = Header {
        name: "card".into(),
        value: Some("4111".into()),
    };
    let letter = parked(7, Reason::Undecodable, b"4111", vec![header]).error("Bad", "4111");
    let mut entry = stored(&queue, letter).await;
    assert!(degraded(&entry).contains("sanitizer"));
    let source = entry.source.take().unwrap();
    assert_eq!(
        (&*source.position, source.headers, entry.error),
        ("orders/0/7", vec![], None)
    );
}

#[tokio::test]
async fn a_failing_sanitizer_degrades_the_payload() {
    for site in Site::both() {
        let options =
            DeadLetterOptions::new().sanitizer(|draft: &mut Draft| match draft.payload[6] {
                b'0' => Err("cannot".into()),
                b'1' => panic!("will not"),
                _ => Ok(()),
            });
        let (system, queue) = site.start_with(options).await;
        lose(&system, "/user/a", 0..3);
        let entries = oldest_first(&queue).await;
        assert!(
            entries[..2]
                .iter()
                .all(|entry| degraded(entry).contains("sanitizer"))
        );
        assert_eq!(
            (entries[2].payload.cloned(), entries[2].redacted),
            (Some(order(2)), false)
        );
    }
}

/// The stored error of an order with this note, on which a handler failed with `error`.
async fn masked_error(
    options: SpawnOptions<Order>,
    note: &str,
    error: impl Fn(Order) -> String + Send + Sync + 'static,
) -> String {
    let site = Site::new(Store::Memory);
    let (system, queue) = site
        .start_with(DeadLetterOptions::new().mask_fields(["note"]))
        .await;
    let fail = move |order, _: &mut _| Err(error(order).into());
    spawn_with(&system, "picky", options, fail).tell(Order {
        id: 1,
        note: note.into(),
    });
    until(async || queue.metrics().captured == 1).await;
    oldest_first(&queue).await.remove(0).error.unwrap()
}

#[tokio::test]
async fn a_secret_is_masked_before_the_error_text_is_cut_or_cleaned() {
    let kept = || SpawnOptions::new().keep_failed();
    let at_the_cut = |order: Order| "x".repeat(1_990) + &order.note + &"y".repeat(100);
    assert_eq!(
        masked_error(kept(), "4111-1111-1111-1111", at_the_cut).await,
        "x".repeat(1_990) + "***yyyyyyy"
    );
    let quoted = |order: Order| format!("bad key {}\n!", order.note);
    assert_eq!(
        masked_error(kept(), "first\r\nsecond", quoted).await,
        "bad key *** !"
    );
}

#[tokio::test]
async fn an_error_that_quotes_a_masked_field_is_masked_without_the_payload_too() {
    let consumed = async |error: fn(Order) -> String| {
        masked_error(SpawnOptions::new(), "4111-1111", error).await
    };
    assert_eq!(
        consumed(|order| format!("bad {order:?}")).await,
        r#"bad Order { id: 1, note: "***" }"#
    );
    assert_eq!(
        consumed(|order| serde_json::to_string(&order).unwrap()).await,
        r#"{"id":1,"note":"***"}"#
    );
    assert_eq!(
        consumed(|_| "footnote: the note is too long".into()).await,
        "footnote: the note is too long"
    );
}
