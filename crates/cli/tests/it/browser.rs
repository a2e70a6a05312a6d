//! Headless Chromium, through the few WebDriver calls that the tests need.

use serde_json::{Value, json};

use crate::site::{agent, eventually, send};

pub(crate) const ENTER: &str = "\u{e007}";
pub(crate) const ESCAPE: &str = "\u{e00c}";
pub(crate) const TAB: &str = "\u{e004}";
pub(crate) const DOWN: &str = "\u{e015}";

pub(crate) struct Browser {
    session: String,
}

impl Browser {
    /// `None` if there is no browser to test with; `cargo xtask test` provides one.
    pub(crate) fn open(url: &str) -> Option<Self> {
        let driver = std::env::var("QUILLON_TEST_WEBDRIVER_URL").ok()?;
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
            "--no-proxy-server",
            "--disable-background-networking",
            "--disable-component-update",
            "--window-size=1400,900",
        ];
        // Chromium's sandbox refuses root.
        if std::process::Command::new("id")
            .arg("-u")
            .output()
            .unwrap()
            .stdout
            == b"0\n"
        {
            flags.push("--no-sandbox");
        }
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let driver = Self::call_at(
            &format!("{driver}/session"),
            json!({ "capabilities": { "alwaysMatch": wanted } }),
        )["sessionId"]
            .as_str()
            .map(|id| format!("{driver}/session/{id}"));
        let browser = Self {
            session: driver.unwrap(),
        };
        browser.go(url);
        Some(browser)
    }

    #[track_caller]
    fn call_at(url: &str, body: Value) -> Value {
        let answer = send(url, Some(&body), &[]);
        assert_eq!(answer.status, 200, "{body}: {}", answer.text);
        answer.json()["value"].take()
    }

    #[track_caller]
    pub(crate) fn call(&self, path: &str, body: Value) -> Value {
        Self::call_at(&format!("{}/{path}", self.session), body)
    }

    pub(crate) fn go(&self, url: &str) {
        self.call("url", json!({ "url": url }));
    }

    #[track_caller]
    pub(crate) fn eval(&self, expression: &str) -> Value {
        self.call(
            "execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    #[track_caller]
    pub(crate) fn until(&self, expression: &str) {
        eventually(expression, || self.eval(expression) == true);
    }

    /// Waits until the element is on show with this in its text.
    #[track_caller]
    pub(crate) fn sees(&self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.until(&format!("[...document.querySelectorAll({selector})].some(it => it.checkVisibility() && it.innerText.includes({text}))"));
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        self.sees(selector, "");
        let found = self.call(
            "element",
            json!({ "using": "css selector", "value": selector }),
        );
        format!(
            "element/{}",
            found
                .as_object()
                .unwrap()
                .values()
                .next()
                .unwrap()
                .as_str()
                .unwrap()
        )
    }

    /// Tries again while the page is replacing the element.
    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        eventually(selector, || {
            let click = format!("{}/{}/click", self.session, self.element(selector));
            send(&click, Some(&json!({})), &[]).status == 200
        });
    }

    #[track_caller]
    pub(crate) fn fill(&self, selector: &str, text: &str) {
        let element = self.element(selector);
        self.call(&format!("{element}/clear"), json!({}));
        self.call(&format!("{element}/value"), json!({ "text": text }));
    }

    /// Picks an option of a `<select>` by typing it.
    #[track_caller]
    pub(crate) fn choose(&self, selector: &str, option: &str) {
        self.call(
            &format!("{}/value", self.element(selector)),
            json!({ "text": option }),
        );
    }

    /// Presses keys, wherever the focus is.
    pub(crate) fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| {
            ["keyDown", "keyUp"].map(|stroke| json!({ "type": stroke, "value": key }))
        });
        self.call("actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": Vec::from_iter(strokes) }] }));
    }

    #[track_caller]
    pub(crate) fn tab_to(&self, selector: &str) {
        let arrived = (0..40).any(|_| {
            self.press(TAB);
            self.eval(&format!(
                "document.activeElement.matches({})",
                json!(selector)
            )) == true
        });
        assert!(arrived, "Tab does not reach {selector}");
    }

    /// No script failed, no request did, and nothing broke the content security policy.
    #[track_caller]
    pub(crate) fn assert_no_errors(&self) {
        assert_eq!(self.call("se/log", json!({ "type": "browser" })), json!([]));
        assert_eq!(
            self.eval("document.querySelector('#problem').textContent"),
            ""
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = agent().delete(&self.session).call();
    }
}
