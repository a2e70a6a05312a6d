//! Reads resolved values into serde types, converting text to whatever the type asks for.

use std::collections::btree_map;
use std::{iter, slice};

use serde::de::value::{MapAccessDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, Visitor};

use crate::error::ConfigError;
use crate::mismatch::Mismatch;
use crate::units;
use crate::value::{Kind, Value, number};

/// Reads `value`, which stands at `path`.
pub(crate) fn read<T: DeserializeOwned>(value: &Value, path: &[String]) -> Result<T, ConfigError> {
    T::deserialize(Reader { value, path }).map_err(|error| error.place(value, path))
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    value: &'a Value,
    path: &'a [String],
}

impl Reader<'_> {
    /// Reads the `value` found under `key`, and gives any error that place.
    fn child<'de, S: DeserializeSeed<'de>>(
        self,
        key: &str,
        value: &Value,
        seed: S,
    ) -> Result<S::Value, Mismatch> {
        let path = &[self.path, &[key.into()]].concat();
        let read = seed.deserialize(Reader { value, path });
        read.map_err(|mismatch| Mismatch::Placed(mismatch.place(value, path)))
    }

    fn convert<T>(self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        parse(self.value.as_text()?.trim())
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            let parse = |text: &str| {
                text.parse().ok().or_else(|| <$type>::try_from(number(text)?.as_i128()?).ok())
            };
            let (min, max) = (<$type>::MIN, <$type>::MAX);
            let expected = || Mismatch::expected(format_args!("a whole number from {min} to {max}"));
            visitor.$visit(self.convert(parse).ok_or_else(expected)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        use serde_json::Value as Json;
        match &self.value.kind {
            Kind::Block(_) => self.deserialize_map(visitor),
            Kind::List(_) => self.deserialize_seq(visitor),
            Kind::Scalar(scalar) => match self.value.to_json() {
                Json::Null => visitor.visit_unit(),
                Json::Bool(flag) => visitor.visit_bool(flag),
                Json::Number(n) if let Some(n) = n.as_u64() => visitor.visit_u64(n),
                Json::Number(n) if let Some(n) = n.as_i64() => visitor.visit_i64(n),
                Json::Number(_) => self.deserialize_f64(visitor),
                _ => visitor.visit_str(&scalar.raw),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self
            .convert(|text| Some(text.to_ascii_lowercase()))
            .as_deref()
        {
            Some("true" | "on" | "yes") => visitor.visit_bool(true),
            Some("false" | "off" | "no") => visitor.visit_bool(false),
            _ => Err(Mismatch::expected("true or false (or on, off, yes, no)")),
        }
    }

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128,
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let float = self.convert(|text| text.parse().ok().filter(|n: &f32| n.is_finite()));
        visitor.visit_f32(float.ok_or_else(|| Mismatch::expected("a number"))?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let float = self.convert(|text| text.parse().ok().filter(|n: &f64| n.is_finite()));
        visitor.visit_f64(float.ok_or_else(|| Mismatch::expected("a number"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.value.as_text() {
            Some(text) => visitor.visit_str(text),
            None => Err(Mismatch::expected(&visitor as &dyn de::Expected)),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.value.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let Some(all) = self.value.items() else {
            return Err(Mismatch::expected("a list in [ ]"));
        };
        let mut items = Items {
            list: self,
            rest: all.iter(),
        };
        let read = visitor.visit_seq(&mut items)?;
        match items.rest.len() {
            0 => Ok(read),
            left => Err(Mismatch::custom(format_args!(
                "expected a list of {}, found one of {}",
                all.len() - left,
                all.len()
            ))),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match &self.value.kind {
            Kind::Block(fields) => visitor.visit_map(Fields::new(self, fields.iter())),
            _ => Err(Mismatch::not_a_block()),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        // This is how `std::time::Duration` introduces itself.
        if name != "Duration" || fields != ["secs", "nanos"] {
            return self.deserialize_map(visitor);
        }
        let expected = || Mismatch::expected("a duration such as 500ms, 10s, 5m, 1h or 7d");
        let duration = self.convert(units::duration).ok_or_else(expected)?;
        let parts = [duration.as_secs(), duration.subsec_nanos().into()];
        visitor.visit_seq(SeqDeserializer::new(parts.into_iter()))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match (&self.value.kind, self.value.as_text()) {
            (_, Some(name)) => visitor.visit_enum(StrDeserializer::new(name.trim())),
            (Kind::Block(fields), _) if fields.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Fields::new(self, fields.iter())))
            }
            _ => Err(Mismatch::unknown_variant("", variants)),
        }
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct identifier ignored_any
    }
}

struct Items<'a> {
    list: Reader<'a>,
    rest: slice::Iter<'a, (usize, &'a Value)>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let next = self.rest.next();
        next.map(|(index, item)| self.list.child(&index.to_string(), item, seed))
            .transpose()
    }
}

struct Fields<'a> {
    block: Reader<'a>,
    rest: iter::Peekable<btree_map::Iter<'a, String, Value>>,
}

impl<'a> Fields<'a> {
    fn new(block: Reader<'a>, fields: btree_map::Iter<'a, String, Value>) -> Self {
        Self {
            block,
            rest: fields.peekable(),
        }
    }
}

impl<'de> de::MapAccess<'de> for Fields<'_> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let Some(&(key, value)) = self.rest.peek() else {
            return Ok(None);
        };
        self.block
            .child(key, &Value::text(key.clone(), &value.origin), seed)
            .map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let (key, value) = self
            .rest
            .next()
            .ok_or_else(|| Mismatch::expected("another key"))?;
        self.block.child(key, value, seed)
    }
}
