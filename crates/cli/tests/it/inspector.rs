//! The inspector, in a real browser.

use quillon::admin::axum;
use quillon::prelude::*;
use serde_json::json;

use crate::browser::*;
use crate::site::*;

fn open(site: &Site) -> Option<Browser> {
    Browser::open(&site.system.inspector_url().unwrap())
}

#[test]
fn the_largest_number_is_shown_and_delivered_exactly_through_an_edit() {
    let site = Site::new();
    site.lose_orders("/user/a", [order(u64::MAX, "old, {\"x\": [ ]}")]);
    site.record("b");
    let Some(page) = open(&site) else { return };
    page.sees("#letters", "18446744073709551615");
    page.click("#letters button");
    page.sees("#detail", "\"id\": 18446744073709551615,");
    page.click("#edit-one");
    page.fill("[name=to]", "/user/b");
    let text = page.eval("document.querySelector('#payload').value");

    page.fill("#payload", "{}");
    page.click("#action-confirm");
    page.sees("#action-refusals", "missing field");
    page.sees("#action-status", "Finished. Replayed 0 of 1.");
    page.fill("#payload", &text.as_str().unwrap().replace("old", "new"));
    page.click("#action-confirm");
    page.sees("#action-status", "Finished. Replayed 1 of 1.");
    assert_eq!(site.handled(), [order(u64::MAX, "new, {\"x\": [ ]}")]);

    page.click("#action-close");
    page.sees("#letters", "No letters match");
    page.choose("[name=status]", "replayed");
    page.sees("#letters", "replayed");
    page.click("#letters button");
    page.sees("#detail", "Original payload");
    page.sees("#detail", "replayed via inspector: /user/b");
    page.assert_no_errors();
}

#[test]
fn markup_and_codes_stay_text_in_every_view() {
    let site = Site::new();
    site.fail_hostile();
    let Some(page) = open(&site) else { return };
    let name = HOSTILE_NAME.replace('\u{202e}', r"\u202e");
    page.sees("#letters", &name);
    page.sees("#groups", &name);
    page.click("#groups button");
    page.sees("#matches", "1 matching letter");
    page.click("#purge-all");
    page.sees("#action-scope", &name);
    page.press(ESCAPE);
    page.click("#letters button");
    page.sees(
        "#detail pre.bad",
        "<img src=x onerror=\"document.title='hit'\">",
    );
    page.sees("#detail", r"\u001b]0;hit\u0007\u009b31m\u202e");
    page.press(ESCAPE);
    page.click("#actors-tab");
    page.sees("#actors", &name);
    assert_eq!(
        page.eval("[document.images.length, document.title]"),
        json!([1, "test · Quillon"])
    );
    page.assert_no_errors();
}

#[test]
fn the_keyboard_alone_filters_pages_and_purges_only_what_was_previewed() {
    let site = Site::new();
    site.lose("/user/a", 0..12);
    site.lose("/user/b", 100..160);
    let Some(page) = open(&site) else { return };
    page.sees("#matches", "72 matching letters");
    page.sees("#letters", "159");
    page.tab_to("#older");
    page.press(ENTER);
    page.sees("#page", "Page 2");
    page.press(&format!("{DOWN}{ENTER}"));
    page.sees("#detail", "\"id\": 108");
    page.press(&format!("{ESCAPE}//user/a{ENTER}"));
    page.sees("#matches", "12 matching letters");

    page.tab_to("#purge-all");
    page.press(ENTER);
    page.sees("#action-title", "Purge 12 letters for good?");
    assert_eq!(page.eval("document.activeElement.textContent"), "Cancel");
    site.lose("/user/a", 1_000..2_000);
    page.press(&format!("{TAB}{ENTER}"));
    page.sees("#action-status", "Finished. Purged 12 of 12.");
    page.press(ENTER);
    page.sees("#matches", "1,000 matching letters");
    assert_eq!(
        site.waiting(),
        Vec::from_iter((100..160).chain(1_000..2_000))
    );
    page.assert_no_errors();
}

#[test]
fn a_bulk_replay_is_tried_stopped_and_finished() {
    let site = Site::new();
    site.lose("/user/a", 0..1_000);
    site.record("a");
    let Some(page) = open(&site) else { return };
    page.sees("#letters", "/user/a");
    page.click("#replay-all");
    page.click("#action-dry-run");
    page.sees("#action-status", "Finished. Would replay 1,000 of 1,000.");
    assert!(site.handled().is_empty());

    page.fill("[name=rate]", "5");
    page.click("#action-confirm");
    page.until("document.querySelector('#action-progress').value > 0");
    page.click("#action-close");
    page.sees("#action-status", "Stopped.");
    assert!(!site.waiting().is_empty());

    page.fill("[name=rate]", "");
    page.click("#action-confirm");
    page.sees("#action-status", "Finished.");
    assert_eq!(site.handled_ids(), Vec::from_iter(0..1_000));
}

#[test]
fn the_actor_tree_opens_pages_and_stays_live() {
    let site = Site::new();
    let carts = site.system.entities("carts", |_| Failing).unwrap();
    for id in 0..70 {
        carts.tell(format!("cart-{id}"), order(id, ""));
    }
    let Some(page) = open(&site) else { return };
    page.click("#actors-tab");
    page.click("#actors [aria-expanded=false]");
    page.sees("#actors", "1–50 of 70");
    page.click("#actors .pager button");
    page.sees("#actors", "cart-69");
    carts.tell("cart-69", order(1, "no"));
    page.sees("#actors td.bad", "1");
    page.click("#config-tab");
    page.sees("#config", "\"token\": \"***\"");
    page.assert_no_errors();
}

#[test]
fn mounted_under_a_prefix_it_asks_for_the_token_and_obeys_read_only_and_the_theme() {
    let site = Site::with("admin.read-only = true");
    site.lose("/user/a", 0..1);
    let listener = site
        .runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!("http://{}/ops", listener.local_addr().unwrap());
    let app = axum::Router::new().nest("/ops", site.system.admin_router());
    site.runtime.spawn(axum::serve(listener, app).into_future());
    site.run(&format!("dlq list --url {url}/"))
        .ok()
        .prints("/user/a");

    let Some(page) = Browser::open(&format!("{url}/inspector")) else {
        return;
    };
    page.fill("#token", &format!("wrong{ENTER}"));
    page.sees("#problem", "refused");
    page.fill("#token", &format!("{TOKEN}{ENTER}"));
    page.sees("#letters", "/user/a");
    page.sees("#read-only", "read-only");
    assert_eq!(
        page.eval("[...document.querySelectorAll('.changes')].some(it => it.checkVisibility())"),
        false
    );

    let background = || page.eval("getComputedStyle(document.body).backgroundColor");
    let light = background();
    let dark = json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] });
    page.call(
        "goog/cdp/execute",
        json!({ "cmd": "Emulation.setEmulatedMedia", "params": dark }),
    );
    assert_ne!(background(), light);
    page.choose("#theme", "Light");
    assert_eq!(background(), light);

    page.go(&site.system.inspector_url().unwrap());
    page.sees("#letters", "/user/a");
    assert_eq!(
        page.eval("[location.href, document.cookie]"),
        json!([format!("{}/inspector", site.url), ""])
    );
}

#[test]
fn a_bar_of_the_chart_filters_and_the_export_follows_the_filter() {
    let site = Site::new();
    site.lose("/user/a", 0..2);
    let first = site.letters(Filter::new())[1].failed_at.as_second();
    eventually("the next second", || {
        jiff::Timestamp::now().as_second() > first
    });
    site.lose_orders("/user/a", [order(u64::MAX, "")]);
    let Some(page) = open(&site) else { return };
    page.call("goog/cdp/execute", json!({ "cmd": "Emulation.setTimezoneOverride", "params": { "timezoneId": "Asia/Kolkata" } }));
    page.sees("#matches", "3 matching letters");
    page.click("#chart button:last-child");
    page.sees("#matches", "1 matching letter");

    // A headless browser has no file dialog, so the page is given a file of its own storage.
    page.eval("void (showSaveFilePicker = async () => window.file = await (await navigator.storage.getDirectory()).getFileHandle('export', { create: true }))");
    page.click("#export");
    let expected = site.run("dlq export --latest --limit 1").ok().out;
    page.until(&format!(
        "window.file?.getFile().then(it => it.text()).then(it => it == {}, () => false)",
        json!(expected)
    ));
    page.assert_no_errors();
}

#[test]
fn another_site_in_the_same_tab_can_neither_read_nor_replay() {
    let (site, other) = (Site::new(), Site::new());
    site.lose("/user/a", 0..1);
    site.record("a");
    let Some(page) = open(&site) else { return };
    page.sees("#letters", "/user/a");

    page.go(&format!("{}/health", other.url));
    let (letters, id) = (
        format!("{}/api/dead-letters", site.url),
        site.letters(Filter::new())[0].id,
    );
    let attempts = page.eval(&format!(
        "Promise.allSettled([
           fetch('{letters}', {{ credentials: 'include' }}),
           fetch('{letters}', {{ headers: {{ authorization: 'Bearer {TOKEN}' }} }}),
           fetch('{letters}/{id}/replay', {{ method: 'POST', mode: 'no-cors', credentials: 'include', body: '{{}}' }}),
         ]).then(all => [sessionStorage.length, ...all.map(it => it.value?.ok ?? false)])"
    ));
    assert_eq!(attempts, json!([0, false, false, false]));
    assert_eq!((site.waiting(), site.handled_ids()), (vec![0], vec![]));
}
