//! Masks JSON in place, so that every byte which is no secret stays as it was.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::names::Names;
use super::{MASK, text};

/// Counts the levels of JSON within strings too.
const MAX_DEPTH: usize = 128;

/// In `{"name": "card", "value": ..}`, the keys that give a field's name, and those that give its value.
const NAME_KEYS: [&str; 5] = ["name", "key", "field", "header", "k"];
const VALUE_KEYS: [&str; 4] = ["value", "values", "val", "v"];

/// The text is not JSON, or is nested too deeply.
pub(super) struct Unreadable;

impl From<serde_json::Error> for Unreadable {
    fn from(_: serde_json::Error) -> Self {
        Self
    }
}

/// Masks the parts of one letter, and remembers the values that it took out.
pub(super) struct Masker<'a> {
    pub(super) names: &'a Names,
    pub(super) secrets: Vec<String>,
}

impl Masker<'_> {
    /// `json` with its secrets masked.
    pub(super) fn json(&mut self, json: &str, depth: usize) -> Result<String, Unreadable> {
        let root: &RawValue = serde_json::from_str(json.trim_start_matches('\u{feff}'))?;
        let (mut masked, mut copied) = (String::with_capacity(json.len()), 0);
        let mut pending = vec![(root.get(), false, depth)];
        while let Some((value, is_secret, depth)) = pending.pop() {
            let replacement = match value.as_bytes()[0] {
                _ if depth > MAX_DEPTH => return Err(Unreadable),
                b'[' if let Ok(bytes) = serde_json::from_str::<Vec<u8>>(value) => {
                    self.bytes(&bytes, is_secret, depth)
                }
                b'{' | b'[' => {
                    let members = self.members(value)?.into_iter().rev();
                    pending.extend(members.map(|(it, named)| (it, is_secret || named, depth + 1)));
                    None
                }
                _ if is_secret => self.scalar(value),
                b'"' => {
                    let inner: String = serde_json::from_str(value)?;
                    let masked = self.text(&inner, depth + 1);
                    (masked != inner).then(|| serde_json::Value::from(masked).to_string())
                }
                _ => None,
            };
            if let Some(replacement) = replacement {
                let start = value.as_ptr().addr() - json.as_ptr().addr();
                masked.extend([&json[copied..start], &replacement]);
                copied = start + value.len();
            }
        }
        Ok(masked + &json[copied..])
    }

    /// A string's content, which may be JSON again, a query string, or any other text.
    pub(super) fn text(&mut self, content: &str, depth: usize) -> String {
        if content.trim_start().starts_with(['{', '[', '"'])
            && let Ok(masked) = self.json(content, depth)
        {
            return masked;
        }
        let places = text::find(self.names, content, &[]);
        let values = places.iter().map(|place| content[place.clone()].into());
        self.secrets.extend(values);
        text::replace(content, &places)
    }

    /// A list of small numbers, which is how serde writes a `Vec<u8>`.
    fn bytes(&mut self, bytes: &[u8], is_secret: bool, depth: usize) -> Option<String> {
        let content = String::from_utf8_lossy(bytes);
        let masked = if is_secret {
            let listed = format!("{bytes:?}");
            let learnt = [listed, content.into()].into_iter();
            self.secrets.extend(learnt.filter(|_| !bytes.is_empty()));
            vec![0; bytes.len()]
        } else {
            Some(self.text(&content, depth + 1))
                .filter(|it| *it != content)?
                .into()
        };
        (masked != bytes).then(|| serde_json::Value::from(masked).to_string())
    }

    fn scalar(&mut self, value: &str) -> Option<String> {
        let masked = match value.as_bytes()[0] {
            b'n' => return None,
            b't' | b'f' => return Some("false".into()),
            b'"' => format!("\"{MASK}\""),
            _ => "0".into(),
        };
        // An error may quote a string as it is, or escaped.
        self.secrets.extend(serde_json::from_str::<String>(value));
        self.secrets.push(value.trim_matches('"').into());
        Some(masked)
    }

    /// The members of an object or array, each with whether it is the value of a masked name.
    fn members<'a>(&self, json: &'a str) -> Result<Vec<(&'a str, bool)>, Unreadable> {
        let members = serde_json::Deserializer::from_str(json).deserialize_any(Members)?;
        let is_name = |value: &RawValue| {
            value.get().starts_with('"')
                && serde_json::from_str::<String>(value.get())
                    .is_ok_and(|it| self.names.covers(&it))
        };
        let among = |keys: &[&str], key: &Option<String>| {
            let key = key.as_deref().unwrap_or_default();
            keys.iter().any(|it| it.eq_ignore_ascii_case(key))
        };
        let is_pair = members
            .iter()
            .any(|(key, value)| among(&NAME_KEYS, key) && is_name(value));
        let is_value = |at: usize| match &members[at].0 {
            Some(key) if self.names.covers(key) => true,
            key @ Some(_) => is_pair && among(&VALUE_KEYS, key),
            None => at > 0 && is_name(members[at - 1].1),
        };
        Ok((0..members.len())
            .map(|at| (members[at].1.get(), is_value(at)))
            .collect())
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
