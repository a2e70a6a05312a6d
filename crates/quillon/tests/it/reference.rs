//! Holds `reference.conf` to the code.

use std::collections::{BTreeMap, BTreeSet};

use quillon::{ActorSystem, ActorSystemExt, Backoff, Config, ConfigError, Settings};
use serde_json::Value;

fn with_examples() -> String {
    Settings::REFERENCE.replace("#> ", "").replace("#>\n", "\n")
}

fn settings(text: &str) -> Result<Settings, ConfigError> {
    ActorSystem::builder("shop").config_str(text).settings()
}

fn in_force(text: &str) -> Value {
    settings(text).unwrap().to_masked_json("shop")
}

fn written(text: &str) -> Value {
    Config::parse(text).unwrap().to_json()["quillon"].take()
}

/// The path of every block and value, the root included.
fn paths(json: &Value) -> BTreeSet<Vec<String>> {
    let fields = json.as_object().into_iter().flatten();
    let below = fields.flat_map(|(key, value)| {
        paths(value)
            .into_iter()
            .map(move |rest| [vec![key.clone()], rest].concat())
    });
    below.chain([vec![]]).collect()
}

/// The keys that the code takes at `path`, as it lists them when it is given a wrong one.
fn valid_keys(path: &[String]) -> Option<Vec<String>> {
    let path = String::from_iter(path.iter().map(|key| format!(".{key:?}")));
    let error = settings(&format!("quillon{path}.no-such-key = 1"))
        .err()?
        .to_string();
    let keys = error.split_once("(valid here: ")?.1.strip_suffix(')')?;
    Some(keys.split(", ").map(String::from).collect())
}

#[test]
fn the_reference_holds_the_defaults() {
    assert_eq!(in_force(Settings::REFERENCE), in_force(""));
    let (defaults, reference) = (paths(&in_force("")), paths(&written(Settings::REFERENCE)));
    let missing = Vec::from_iter(defaults.difference(&reference));
    assert!(
        missing.is_empty(),
        "add these defaults to reference.conf: {missing:?}"
    );

    // A backoff stands in many places, so the reference can only show its defaults as an example.
    let examples = Config::parse(&with_examples()).unwrap();
    let example: Option<Backoff> = examples.get("quillon.supervision.backoff").unwrap();
    let ends = |backoff: Backoff| [0, 99].map(|earlier| backoff.jitter(0.0).delay(earlier));
    assert_eq!(ends(example.unwrap()), ends(Backoff::default()));
}

#[test]
fn every_key_is_in_the_reference_and_among_the_settings_in_force() {
    let text = with_examples();
    let (reference, shown) = (paths(&written(&text)), paths(&in_force(&text)));

    // A block that can stand in several places, such as `backoff`, need be spelt out only once.
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for path in &reference {
        places
            .entry(valid_keys(path).unwrap_or_default())
            .or_default()
            .push(path);
    }
    assert!(
        places.len() > 10,
        "the wording of an unknown key's error has changed"
    );

    for (keys, places) in &places {
        for key in keys {
            let is_in = |all: &BTreeSet<Vec<String>>| {
                places
                    .iter()
                    .any(|place| all.contains(&[place, std::slice::from_ref(key)].concat()))
            };
            let name = format!("`{key}` of {:?}", places[0]);
            assert!(is_in(&reference), "document {name} in reference.conf");
            let is_built = !places[0].is_empty() || valid_keys(std::slice::from_ref(key)).is_some();
            assert!(
                is_in(&shown) || !is_built,
                "{name} is not among the settings in force"
            );
        }
    }
}

#[test]
fn the_settings_in_force_read_back_as_themselves() {
    let extra =
        r#"quillon { ask-timeout = 1500us, deployment."/user/a".mailbox.capacity = unbounded }"#;
    let settings = in_force(&(with_examples() + extra));
    assert_eq!(settings["ask-timeout"], "1500000ns");
    assert_eq!(in_force(&format!("quillon {settings}")), settings);
}
