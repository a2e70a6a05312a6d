//! An entry's payload, and the serde forms that keep bytes exact.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use quillon_core::{Codec, Encoded, Registry, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::value::RawValue;

/// The message of an [`Entry`](crate::Entry).
///
/// In JSON it is an object with `codec`, `name`, `version` and one of `json` (the payload itself,
/// when it is JSON on one line), `text` or `base64`; or with `degraded` and `name`; or with
/// `in_memory` and `name`, for an unregistered value in the memory store.
#[derive(Clone, Debug)]
pub enum EntryPayload {
    /// The message is there.
    Captured(Captured),
    /// The message is not there, so the letter cannot be replayed.
    Degraded {
        /// The message's type.
        type_name: String,
        /// Why it is missing, and how to keep the next one.
        reason: String,
    },
}

/// A kept message: its bytes, its value, or both.
#[derive(Clone, Debug)]
pub struct Captured {
    pub(crate) encoded: Option<Encoded>,
    pub(crate) value: Option<Value>,
    pub(crate) live_type: Cow<'static, str>,
}

impl Captured {
    /// The stored bytes. An unregistered value in the memory store has none.
    pub fn encoded(&self) -> Option<&Encoded> {
        self.encoded.as_ref()
    }

    /// Looks at the message, if it is an `M` and the system that listed it can decode it.
    pub fn with<M: 'static, R>(&self, look: impl FnOnce(&M) -> R) -> Option<R> {
        self.value
            .as_ref()?
            .with_any(|any| any.downcast_ref().map(look))?
    }
}

impl From<Encoded> for EntryPayload {
    fn from(encoded: Encoded) -> Self {
        Self::Captured(Captured {
            encoded: Some(encoded),
            value: None,
            live_type: "".into(),
        })
    }
}

impl EntryPayload {
    /// A missing payload.
    pub fn degraded(type_name: &str, reason: impl Into<String>) -> Self {
        Self::Degraded {
            type_name: type_name.into(),
            reason: reason.into(),
        }
    }

    /// The stored bytes with their codec, name and version.
    pub fn encoded(&self) -> Option<&Encoded> {
        match self {
            Self::Captured(captured) => captured.encoded(),
            Self::Degraded { .. } => None,
        }
    }

    /// The stored bytes; empty if there are none.
    pub fn bytes(&self) -> &[u8] {
        self.encoded().map_or(&[], |encoded| &encoded.bytes)
    }

    /// A copy of the message, if it is an `M`. See [`Captured::with`] for types that are not `Clone`.
    pub fn cloned<M: Clone + 'static>(&self) -> Option<M> {
        match self {
            Self::Captured(captured) => captured.with(M::clone),
            Self::Degraded { .. } => None,
        }
    }

    pub(crate) fn live(value: Value, type_name: &'static str) -> Self {
        Self::Captured(Captured {
            encoded: None,
            value: Some(value),
            live_type: type_name.into(),
        })
    }

    /// The value itself, when it is the only form of the message.
    pub(crate) fn live_value(&self) -> Option<&Value> {
        match self {
            Self::Captured(Captured {
                encoded: None,
                value,
                ..
            }) => value.as_ref(),
            _ => None,
        }
    }

    /// Adds the typed value, if the bytes decode.
    pub(crate) fn decode(&mut self, registry: &Registry) {
        if let Self::Captured(Captured {
            encoded: Some(encoded),
            value,
            ..
        }) = self
        {
            *value = registry.decode(encoded).ok().map(Value::from_box);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Form<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    codec: Option<Codec>,
    name: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "even_null"
    )]
    json: Option<Cow<'a, RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    degraded: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_memory: bool,
}

fn even_null<'de, 'a, D: Deserializer<'de>>(d: D) -> Result<Option<Cow<'a, RawValue>>, D::Error> {
    Box::<RawValue>::deserialize(d).map(|raw| Some(Cow::Owned(raw)))
}

/// `text` as JSON, if it can stand inside a line of JSON and come back the same.
fn embeddable(text: &str) -> Option<&RawValue> {
    let raw: &RawValue = serde_json::from_str(text).ok()?;
    (raw.get().len() == text.len() && !text.contains(['\n', '\r'])).then_some(raw)
}

impl Serialize for EntryPayload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut form = Form::default();
        match self {
            Self::Degraded { type_name, reason } => {
                (form.name, form.degraded) = (type_name.into(), Some(reason.into()));
            }
            Self::Captured(Captured {
                encoded: None,
                live_type,
                ..
            }) => {
                (form.name, form.in_memory) = (Cow::Borrowed(&**live_type), true);
            }
            Self::Captured(Captured {
                encoded: Some(encoded),
                ..
            }) => {
                form.name = Cow::Borrowed(&encoded.name);
                (form.codec, form.version) = (Some(encoded.codec), Some(encoded.version));
                let text = str::from_utf8(&encoded.bytes).ok();
                match text
                    .filter(|_| encoded.codec != Codec::Bincode)
                    .map(|t| (t, embeddable(t)))
                {
                    Some((_, Some(json))) => form.json = Some(Cow::Borrowed(json)),
                    Some((text, None)) => form.text = Some(text.into()),
                    None => form.base64 = Some(BASE64_STANDARD.encode(&encoded.bytes)),
                }
            }
        }
        form.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for EntryPayload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let form = Form::deserialize(deserializer)?;
        if let Some(reason) = form.degraded {
            return Ok(Self::degraded(&form.name, reason));
        }
        let name = Cow::Owned(form.name.into_owned());
        if form.in_memory {
            return Ok(Self::Captured(Captured {
                encoded: None,
                value: None,
                live_type: name,
            }));
        }
        let bytes = match (form.json, form.text, form.base64) {
            (Some(json), ..) => json.get().into(),
            (_, Some(text), _) => text.into_owned().into(),
            (.., Some(base64)) => BASE64_STANDARD.decode(base64).map_err(D::Error::custom)?,
            _ => {
                return Err(D::Error::custom(
                    "a payload needs `json`, `text` or `base64`",
                ));
            }
        };
        let codec = form.codec.ok_or(D::Error::missing_field("codec"))?;
        let version = form.version.ok_or(D::Error::missing_field("version"))?;
        Ok(Encoded {
            codec,
            name,
            version,
            bytes,
        }
        .into())
    }
}

/// Bytes as a string when they are UTF-8, and as `{"base64": ..}` when not.
pub(crate) mod optional_bytes {
    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Bytes<'a> {
        Text(Cow<'a, str>),
        Binary { base64: String },
    }

    pub(crate) fn serialize<S: Serializer>(v: &Option<Vec<u8>>, s: S) -> Result<S::Ok, S::Error> {
        let form = v.as_ref().map(|bytes| match str::from_utf8(bytes) {
            Ok(text) => Bytes::Text(text.into()),
            Err(_) => Bytes::Binary {
                base64: BASE64_STANDARD.encode(bytes),
            },
        });
        form.serialize(s)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        d: D,
    ) -> Result<Option<Vec<u8>>, D::Error> {
        let bytes = Option::<Bytes>::deserialize(d)?.map(|form| match form {
            Bytes::Text(text) => Ok(text.into_owned().into()),
            Bytes::Binary { base64 } => BASE64_STANDARD.decode(base64).map_err(D::Error::custom),
        });
        bytes.transpose()
    }
}
