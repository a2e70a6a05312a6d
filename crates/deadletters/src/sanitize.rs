//! Keeps secrets out of the store.

use std::error::Error;
use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::Header;

const MASK: &str = "***";

/// The parts of a letter that a [`Sanitizer`] may change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Draft {
    /// The letter's type. Changing it has no effect.
    pub message_type: String,
    /// The payload: JSON for a registered type, whatever its codec, and the bytes as received for
    /// a parked letter. Empty if the letter has no stored bytes.
    pub payload: Vec<u8>,
    /// The record key of a parked letter.
    pub key: Option<Vec<u8>>,
    /// The headers of a parked letter.
    pub headers: Vec<Header>,
    /// The error text, whole: it is cleaned and cut afterwards.
    pub error: Option<String>,
}

/// Sees every letter before it is stored. A letter that it changes is marked `redacted`. If it
/// fails or panics, the letter is stored without its payload, headers and error text.
///
/// ```
/// use quillon_deadletters::{DeadLetterOptions, Draft};
///
/// let options = DeadLetterOptions::new().sanitizer(|draft: &mut Draft| {
///     draft.headers.retain(|header| header.name != "cookie");
///     Ok(())
/// });
/// ```
pub trait Sanitizer: Send + Sync + 'static {
    /// Removes what must not be stored. It runs on the writer's task, so it must not block.
    fn sanitize(&self, draft: &mut Draft) -> Result<(), Box<dyn Error + Send + Sync>>;
}

impl<F> Sanitizer for F
where
    F: Fn(&mut Draft) -> Result<(), Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
{
    fn sanitize(&self, draft: &mut Draft) -> Result<(), Box<dyn Error + Send + Sync>> {
        self(draft)
    }
}

/// Masks JSON fields, at any depth, and headers by name, ignoring ASCII case.
///
/// Strings become `"***"`, numbers `0` and booleans `false`, so that most types still decode; every
/// other byte stays. Masked values of four or more characters are also taken out of the error text.
/// If the letter has no payload to learn them from, that text ends where it quotes one of the fields.
/// A parked letter's key is masked in the same way, and whole if it quotes such a value.
/// It fails on a payload that is not JSON but contains one of the names.
#[derive(Clone, Debug)]
pub struct MaskFields(Vec<String>);

impl MaskFields {
    /// Masks the fields and headers with these names.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(
            names
                .into_iter()
                .map(|name| name.into().to_ascii_lowercase())
                .collect(),
        )
    }

    fn covers(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|masked| masked.eq_ignore_ascii_case(name))
    }

    /// Where `text` first starts to quote a masked field's value, as in `card: ` or `"card":`.
    fn first_quote(&self, text: &str) -> Option<usize> {
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let text = text.to_ascii_lowercase();
        let value_after = |(at, name): (usize, &str)| {
            let rest = text[at + name.len()..].trim_start_matches(['"', '\'', '\\', ' ']);
            let value = rest.strip_prefix([':', '='])?;
            (!text[..at].ends_with(is_name)).then_some(text.len() - value.len())
        };
        self.0
            .iter()
            .filter_map(|name| text.match_indices(name).find_map(value_after))
            .min()
    }

    /// The scalars to mask, as slices of `json`, in order.
    fn find<'a>(&self, json: &'a [u8]) -> Result<Vec<&'a str>, Box<dyn Error + Send + Sync>> {
        let mut found = Vec::new();
        let mut pending = vec![(serde_json::from_slice::<&RawValue>(json)?.get(), false, 0)];
        while let Some((text, masked, depth)) = pending.pop() {
            if depth > 128 {
                return Err("the payload is nested too deeply".into());
            } else if text.starts_with(['{', '[']) {
                let members = serde_json::Deserializer::from_str(text).deserialize_any(Members)?;
                pending.extend(members.into_iter().rev().map(|(name, value)| {
                    (
                        value.get(),
                        masked || name.is_some_and(|name| self.covers(&name)),
                        depth + 1,
                    )
                }));
            } else if masked && text != "null" {
                found.push(text);
            }
        }
        Ok(found)
    }
}

impl MaskFields {
    /// Masks `json` in place, and adds what it took out to `secrets`.
    fn mask(
        &self,
        json: &mut Vec<u8>,
        secrets: &mut Vec<String>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let scalars = match self.find(json) {
            Ok(scalars) => scalars,
            Err(error) => {
                let text = String::from_utf8_lossy(json).to_ascii_lowercase();
                let suspect = self.0.iter().any(|name| text.contains(name));
                return if suspect { Err(error) } else { Ok(()) };
            }
        };
        let (mut masked, mut copied) = (Vec::with_capacity(json.len()), 0);
        for scalar in scalars {
            let start = scalar.as_ptr().addr() - json.as_ptr().addr();
            masked.extend_from_slice(&json[copied..start]);
            masked.extend_from_slice(match scalar.as_bytes()[0] {
                b'"' => b"\"***\"",
                b't' | b'f' => b"false",
                _ => b"0",
            });
            copied = start + scalar.len();
            // An error may quote a string as it is, or escaped.
            secrets.extend(serde_json::from_str::<String>(scalar));
            secrets.push(scalar.trim_matches('"').to_owned());
        }
        masked.extend_from_slice(&json[copied..]);
        *json = masked;
        Ok(())
    }
}

impl Sanitizer for MaskFields {
    fn sanitize(&self, draft: &mut Draft) -> Result<(), Box<dyn Error + Send + Sync>> {
        let mut secrets = Vec::new();
        self.mask(&mut draft.payload, &mut secrets)?;
        for header in draft
            .headers
            .iter_mut()
            .filter(|header| self.covers(&header.name))
        {
            if let Some(value) = &mut header.value {
                secrets.extend(String::from_utf8(std::mem::replace(value, MASK.into())));
            }
        }
        if let Some(key) = &mut draft.key {
            let failed = self.mask(key, &mut secrets).is_err();
            let text = String::from_utf8_lossy(key);
            if failed || secrets.iter().any(|it| it.len() >= 4 && text.contains(it)) {
                *key = MASK.into();
            }
        }
        if let Some(error) = &mut draft.error {
            // With no payload to learn the values from, nothing says where a quoted one ends.
            if draft.payload.is_empty()
                && let Some(start) = self.first_quote(error)
            {
                error.replace_range(start.., &format!(" {MASK}"));
            }
            // Longest first, so that a secret inside another does not leave the rest behind.
            secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
            for secret in secrets.iter().filter(|secret| secret.len() >= 4) {
                *error = error.replace(secret, MASK);
            }
        }
        Ok(())
    }
}

/// Lists the members of an object or array without parsing them, repeated keys included.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(Option<String>, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose())
            .map(|member| member.map(|(name, value)| (Some(name), value)))
            .collect()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose())
            .map(|element| element.map(|value| (None, value)))
            .collect()
    }
}
