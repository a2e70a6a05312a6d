//! Gives a file and a line to the errors of checks that are made after parsing.
//!
//! Such a check runs on the merged settings, which no longer know where they came from. It names
//! its key by beginning its message with it: `quillon.block.key: what is wrong`.

use quillon_config::Config;
use quillon_core::{ShutdownError, SystemError};
use serde_json::Value;

use crate::{Settings, StartError};

/// `error` as it is, unless the value at fault is one that `config` gave and code left alone.
pub(crate) fn locate(
    error: StartError,
    config: &Config,
    written: &Settings,
    merged: &Settings,
) -> StartError {
    let (file, written, merged) = (config.to_json(), written.to_json(""), merged.to_json(""));
    let mut problem = error.to_string();
    let suspects = match &error {
        StartError::System(SystemError::Shutdown(error)) => shutdown_keys(error, &merged),
        _ => Vec::from_iter(take_key(&mut problem)),
    };
    let from_file = |key: &&Vec<String>| {
        !at(&file["quillon"], key).is_null() && at(&written, key) == at(&merged, key)
    };
    let Some(key) = suspects.iter().find(from_file) else {
        return error;
    };
    let quoted = Vec::from_iter(
        key.iter()
            .map(|name| Value::from(name.as_str()).to_string()),
    );
    config
        .error_at(&format!("quillon.{}", quoted.join(".")), problem)
        .into()
}

fn at<'a>(json: &'a Value, key: &[String]) -> &'a Value {
    key.iter().fold(json, |block, name| &block[name])
}

fn take_key(message: &mut String) -> Option<Vec<String>> {
    let (key, problem) = message.strip_prefix("quillon.")?.split_once(": ")?;
    let key = key.split('.').map(String::from).collect();
    *message = problem.into();
    Some(key)
}

/// The keys that have a part in `error`.
fn shutdown_keys(error: &ShutdownError, settings: &Value) -> Vec<Vec<String>> {
    const BLOCK: &str = "coordinated-shutdown";
    let key = |rest: &[&str]| Vec::from_iter([BLOCK].iter().chain(rest).map(|&it| it.to_owned()));
    let phases = settings[BLOCK]["phases"].as_object().into_iter().flatten();
    let links = phases.flat_map(|(name, phase)| {
        ["after", "before"].into_iter().flat_map(move |side| {
            let others = phase[side].as_array().into_iter().flatten();
            others.filter_map(move |other| Some((name, side, other.as_str()?.to_owned())))
        })
    });
    let links_where = |is_part: &dyn Fn(&String, &String) -> bool| {
        let links = links.filter(|(name, _, other)| is_part(name, other));
        links
            .map(|(name, side, _)| key(&["phases", name, side]))
            .collect()
    };
    match error {
        ShutdownError::UnknownPhase { name, .. } => links_where(&|_, other| other == name),
        ShutdownError::Cycle(cycle) => {
            links_where(&|name, other| cycle.contains(name) && cycle.contains(other))
        }
        ShutdownError::Unplaced(name) => vec![key(&["phases", name])],
        ShutdownError::ZeroTimeout(setting) => {
            let phase = setting
                .strip_prefix("phases.")
                .and_then(|it| it.strip_suffix(".timeout"));
            vec![phase.map_or_else(
                || key(&["timeout"]),
                |name| key(&["phases", name, "timeout"]),
            )]
        }
        _ => Vec::new(),
    }
}
