use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::time::Duration;

use quillon_config::{ByteSize, Config};
use serde::Deserialize;
use serde::de::DeserializeOwned;

fn read<T: DeserializeOwned>(value: &str) -> T {
    Config::parse(&format!("v = {value}"))
        .unwrap()
        .get("v")
        .unwrap()
        .unwrap()
}

fn misread<T: DeserializeOwned + Debug>(value: &str) -> String {
    Config::parse(&format!("v = {value}"))
        .unwrap()
        .get::<T>("v")
        .unwrap_err()
        .to_string()
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Store {
    Off,
    Ring { size: u8 },
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Letters {
    store: Option<Store>,
    max_entries: Option<u32>,
    retention: Option<Duration>,
}

#[test]
fn durations_and_sizes_have_units() {
    for (text, millis) in [
        ("10s", 10_000),
        ("1h", 3_600_000),
        ("500 ms", 500),
        ("250", 250),
    ] {
        assert_eq!(read::<Duration>(text), Duration::from_millis(millis));
    }
    assert_eq!(
        read::<Duration>("1.5 seconds"),
        Duration::from_millis(1_500)
    );
    for (text, bytes) in [
        ("1MiB", 1 << 20),
        ("512k", 512 << 10),
        ("2 kB", 2_000),
        ("7", 7),
    ] {
        assert_eq!(read::<ByteSize>(text), ByteSize(bytes));
    }
    for text in ["-1s", "10 parsecs", "1e40d", "[1]", "\"\""] {
        assert!(
            misread::<Duration>(text).contains("expected a duration such as"),
            "{text}"
        );
        assert!(
            misread::<ByteSize>(text).contains("expected a size such as"),
            "{text}"
        );
    }
}

#[test]
fn text_converts_to_the_type_that_is_asked_for() {
    assert_eq!(read::<u16>("\" 9090 \""), 9090);
    assert_eq!(read::<u64>("18446744073709551615"), u64::MAX);
    assert_eq!(read::<u32>("1e3"), 1_000);
    assert_eq!(read::<f64>("\"0.25\""), 0.25);
    assert_eq!(
        read::<Vec<bool>>("[on, off, yes, no, \"TRUE\"]"),
        [true, false, true, false, true]
    );
    assert_eq!(
        read::<Vec<String>>("[007, 1.10, true]"),
        ["007", "1.10", "true"]
    );
    assert_eq!(read::<Store>("off"), Store::Off);
    assert_eq!(read::<Store>("{ ring.size = 3 }"), Store::Ring { size: 3 });
    assert_eq!(read::<BTreeMap<u8, char>>("{ 1 = a }"), [(1, 'a')].into());
    assert_eq!(read::<SocketAddr>("\"127.0.0.1:1\"").port(), 1);
}

#[test]
fn a_bad_value_names_its_line_its_key_and_what_was_expected() {
    assert_eq!(
        misread::<Letters>("{\n max-entries = -1 }"),
        "line 2: v.max-entries: expected a whole number from 0 to 4294967295, found \"-1\""
    );
    assert_eq!(
        misread::<Letters>("{ store = disk }"),
        "line 1: v.store: expected one of off, ring, found \"disk\""
    );
    assert!(misread::<Vec<u8>>("[1\n1.5]").starts_with("line 2: v.1: expected a whole number"));
    assert!(misread::<(u8, u8)>("[1, 2, 3]").ends_with("expected a list of 2, found one of 3"));
    assert!(misread::<Letters>("off").ends_with("expected a block in { }, found \"off\""));
    assert!(misread::<Store>("{ ring {} }").ends_with("v.ring: the key `size` is missing"));
}

#[test]
fn an_unknown_key_gets_the_nearest_valid_one() {
    assert_eq!(
        misread::<BTreeMap<String, Letters>>("{ \"/user/a\".maxEntries = 1 }"),
        "line 1: v.\"/user/a\".maxEntries: unknown key; the nearest valid one is `max-entries` \
         (valid here: store, max-entries, retention)"
    );
    let config = Config::parse("app = 1\nquillon.jurnal.url = x").unwrap();
    let error = config
        .check_keys("quillon", &["admin", "journal"])
        .unwrap_err();
    assert_eq!(
        (error.key(), error.line()),
        (Some("quillon.jurnal"), Some(2))
    );
    assert!(error.to_string().contains("`journal`"));
    config.check_keys("quillon", &["jurnal"]).unwrap();
    config.check_keys("absent", &[]).unwrap();
    config.check_keys("app", &[]).unwrap_err();
}

#[test]
fn paths_reach_quoted_keys_and_tell_absent_from_wrong() {
    let config = Config::parse("a { \"b.c/*\" = 1, n = null }\ns = 5").unwrap();
    assert_eq!(config.get("a.\"b.c/*\"").unwrap(), Some(1));
    for absent in ["z", "a.z.y", "a.n", "a.n.y"] {
        assert_eq!(config.get::<u8>(absent).unwrap(), None);
    }
    assert_eq!(config.get::<u8>("s.x").unwrap_err().key(), Some("s"));
    assert_eq!(config.get("").unwrap(), Some(config.to_json()));
    assert_eq!(
        config.error_at("s", "too low").to_string(),
        "line 2: s: too low"
    );
    assert_eq!(Config::default().get::<u8>("a").unwrap(), None);
}
