//! Resolved values, each with the place where it was written.

use std::collections::BTreeMap;

use hocon::{ScalarType, ScalarValue};
use serde_json::Value as Json;

use crate::error::Origin;
use crate::limits::ITEM_BYTES;

#[derive(Clone)]
pub(crate) struct Value {
    pub(crate) kind: Kind,
    pub(crate) origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Scalar(ScalarValue),
    List(Vec<Value>),
    Block(BTreeMap<String, Value>),
}

/// An empty block that was written nowhere.
impl Default for Value {
    fn default() -> Self {
        Self::empty_block(&Origin::default())
    }
}

impl Value {
    pub(crate) fn new(kind: Kind, origin: &Origin) -> Self {
        Self {
            kind,
            origin: origin.clone(),
        }
    }

    pub(crate) fn text(text: String, origin: &Origin) -> Self {
        Self::new(
            Kind::Scalar(ScalarValue::new(text, ScalarType::String)),
            origin,
        )
    }

    pub(crate) fn empty_block(origin: &Origin) -> Self {
        Self::new(Kind::Block(BTreeMap::new()), origin)
    }

    pub(crate) fn is_block(&self) -> bool {
        matches!(self.kind, Kind::Block(_))
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar(scalar) if scalar.value_type == ScalarType::Null)
    }

    /// A scalar as it was written, unless it is null.
    pub(crate) fn as_text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(scalar) if !self.is_null() => Some(&scalar.raw),
            _ => None,
        }
    }

    /// The items of a list, or of a block that stands for one: those whose keys are numbers, in
    /// their order. A block with no such key is no list.
    pub(crate) fn items(&self) -> Option<Vec<(usize, &Self)>> {
        match &self.kind {
            Kind::List(items) => Some(items.iter().enumerate().collect()),
            Kind::Block(fields) => {
                let numbered = fields
                    .iter()
                    .filter_map(|(key, it)| Some((key.parse().ok()?, it)));
                let mut items = Vec::from_iter(numbered);
                items.sort_by_key(|(index, _)| *index);
                (!items.is_empty()).then_some(items)
            }
            Kind::Scalar(_) => None,
        }
    }

    /// Makes a list of a block that stands for one, for a place where a list is wanted.
    pub(crate) fn coerce_to_list(&mut self) {
        if self.is_block()
            && let Some(items) = self.items()
        {
            self.kind = Kind::List(items.into_iter().map(|(_, it)| it.clone()).collect());
        }
    }

    /// Follows `path`. `Err` holds the value that is in the way, and how many keys lead to it.
    pub(crate) fn find(&self, path: &[String]) -> Result<Option<&Self>, (&Self, usize)> {
        let mut value = self;
        for (depth, key) in path.iter().enumerate() {
            let Kind::Block(fields) = &value.kind else {
                return Err((value, depth));
            };
            let Some(next) = fields.get(key) else {
                return Ok(None);
            };
            value = next;
        }
        Ok(Some(value))
    }

    /// Applies a later value: blocks merge, and anything else replaces.
    pub(crate) fn merge(&mut self, later: Self) {
        match (&mut self.kind, later.kind) {
            (Kind::Block(fields), Kind::Block(later_fields)) => {
                for (key, value) in later_fields {
                    fields
                        .entry(key)
                        .or_insert_with(|| Self::empty_block(&value.origin))
                        .merge(value);
                }
            }
            (_, kind) => {
                *self = Self {
                    kind,
                    origin: later.origin,
                }
            }
        }
    }

    /// Takes from `weaker` what is missing or null here, in every block.
    pub(crate) fn fall_back(&mut self, weaker: &Self) {
        if self.is_null() {
            self.clone_from(weaker);
        } else if let (Kind::Block(fields), Kind::Block(others)) = (&mut self.kind, &weaker.kind) {
            for (key, other) in others {
                fields
                    .entry(key.clone())
                    .and_modify(|value| value.fall_back(other))
                    .or_insert_with(|| other.clone());
            }
        }
    }

    /// The value at `path`, made from `initial` if there is none. Blocks replace what is in the way.
    pub(crate) fn entry<'a>(
        slot: &'a mut Option<Self>,
        path: &[String],
        initial: &Self,
    ) -> &'a mut Self {
        let mut value = slot.get_or_insert_with(|| initial.clone());
        for key in path {
            value.merge(Self::empty_block(&initial.origin));
            let Kind::Block(fields) = &mut value.kind else {
                unreachable!("just made a block")
            };
            value = fields.entry(key.clone()).or_insert_with(|| initial.clone());
        }
        value
    }

    /// Its size against the budget, and its levels of nesting.
    pub(crate) fn measure(&self) -> (usize, usize) {
        let add = |(bytes, depth): (usize, usize), (key, child): (usize, &Self)| {
            let (child_bytes, child_depth) = child.measure();
            (bytes + key + child_bytes, depth.max(child_depth + 1))
        };
        match &self.kind {
            Kind::Scalar(scalar) => (ITEM_BYTES + scalar.raw.len(), 0),
            Kind::List(items) => items
                .iter()
                .map(|item| (0, item))
                .fold((ITEM_BYTES, 0), add),
            Kind::Block(fields) => {
                let fields = fields
                    .iter()
                    .map(|(key, value)| (ITEM_BYTES + key.len(), value));
                fields.fold((ITEM_BYTES, 0), add)
            }
        }
    }

    /// The result was written nowhere: it has no file or line.
    pub(crate) fn from_json(json: Json) -> Self {
        let scalar = |raw, value_type| Kind::Scalar(ScalarValue::new(raw, value_type));
        let kind = match json {
            Json::Null => scalar(json.to_string(), ScalarType::Null),
            Json::Bool(_) => scalar(json.to_string(), ScalarType::Boolean),
            Json::Number(_) => scalar(json.to_string(), ScalarType::Number),
            Json::String(text) => scalar(text, ScalarType::String),
            Json::Array(items) => Kind::List(items.into_iter().map(Self::from_json).collect()),
            Json::Object(fields) => {
                let fields = fields.into_iter();
                Kind::Block(fields.map(|(k, v)| (k, Self::from_json(v))).collect())
            }
        };
        Self::new(kind, &Origin::default())
    }

    pub(crate) fn to_json(&self) -> Json {
        match &self.kind {
            Kind::Scalar(ScalarValue {
                raw, value_type, ..
            }) => match value_type {
                ScalarType::Null => Json::Null,
                ScalarType::Boolean => Json::Bool(raw == "true"),
                ScalarType::Number => number(raw).map_or_else(|| raw.as_str().into(), Json::Number),
                _ => raw.as_str().into(),
            },
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Block(fields) => fields
                .iter()
                .map(|(k, v)| (k.as_str(), v.to_json()))
                .collect(),
        }
    }

    /// What kind of value this is, for an error that must not show it.
    pub(crate) fn noun(&self) -> &'static str {
        match &self.kind {
            Kind::Scalar(_) if self.is_null() => "null",
            Kind::Scalar(_) => "a single value",
            Kind::List(_) => "a list",
            Kind::Block(_) => "a block",
        }
    }
}

/// `1e3` is a whole number. A run of digits too long for 64 bits is no number, so it keeps them all.
pub(crate) fn number(text: &str) -> Option<serde_json::Number> {
    const EXACT_BELOW: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if !text.contains(['.', 'e', 'E']) {
        return serde_json::Number::from_i128(text.parse().ok()?);
    }
    match text.parse::<f64>().ok()? {
        whole if whole.fract() == 0.0 && whole.abs() < EXACT_BELOW => Some((whole as i64).into()),
        float => serde_json::Number::from_f64(float),
    }
}
