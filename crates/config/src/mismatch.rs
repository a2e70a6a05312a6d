//! The error of a value that does not fit its type, on its way up to a [`ConfigError`].

use std::fmt;

use serde::de::{self, Expected, Unexpected};

use crate::error::ConfigError;
use crate::secrets;
use crate::value::Value;

/// Longer values are cut short in an error.
const MAX_SHOWN_CHARS: usize = 80;

#[derive(Debug)]
pub(crate) enum Mismatch {
    Expected(String),
    UnknownKey {
        key: String,
        valid: Vec<String>,
    },
    Other(String),
    /// Given its place by the innermost value that saw it.
    Placed(ConfigError),
}

impl Mismatch {
    pub(crate) fn expected(what: impl fmt::Display) -> Self {
        Self::Expected(what.to_string())
    }

    pub(crate) fn not_a_block() -> Self {
        Self::expected("a block in { }")
    }

    pub(crate) fn unknown_key(key: &str, valid: &[&str]) -> Self {
        Self::UnknownKey {
            key: key.into(),
            valid: valid.iter().map(|&key| key.into()).collect(),
        }
    }

    pub(crate) fn place(self, value: &Value, path: &[String]) -> ConfigError {
        let is_secret = path.iter().any(|key| secrets::is_secret_key(key));
        let message = match self {
            Self::Placed(error) => return error,
            Self::Expected(what) => format!("expected {what}, found {}", show(value, is_secret)),
            Self::UnknownKey { key, valid } => unknown_key(&key, &valid),
            // A type's own message may quote the value, as it is or escaped.
            Self::Other(mut message) => {
                secrets::mask(&mut value.to_json(), is_secret, &mut |secret, masked| {
                    let escaped = format!("{secret:?}");
                    message = message.replace(&escaped, masked).replace(secret, masked);
                });
                message
            }
        };
        value.origin.error(message).with_key(path)
    }
}

fn show(value: &Value, is_secret: bool) -> String {
    let text = match value.as_text() {
        None => return value.noun().into(),
        Some(_) if is_secret => return secrets::MASK.into(),
        Some(text) => secrets::mask_text(text),
    };
    match text.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

fn unknown_key(key: &str, valid: &[String]) -> String {
    let key = key.to_lowercase();
    let likeness = |other: &String| strsim::normalized_damerau_levenshtein(&key, other);
    match valid
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        Some(nearest) => {
            let all = valid.join(", ");
            format!("unknown key; the nearest valid one is `{nearest}` (valid here: {all})")
        }
        None => "unknown key; this block takes none".into(),
    }
}

/// These leave out the value that serde offers: `place` shows it, if it is no secret.
impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::expected(expected)
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::expected(expected)
    }

    fn unknown_variant(_: &str, valid: &'static [&'static str]) -> Self {
        Self::expected(format_args!("one of {}", valid.join(", ")))
    }

    fn unknown_field(key: &str, valid: &'static [&'static str]) -> Self {
        Self::unknown_key(key, valid)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Other(format!("the key `{key}` is missing"))
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expected(what) => write!(f, "expected {what}"),
            Self::UnknownKey { key, valid } => write!(f, "{key:?}: {}", unknown_key(key, valid)),
            Self::Other(message) => f.write_str(message),
            Self::Placed(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Mismatch {}
