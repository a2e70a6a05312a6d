use std::fmt;
use std::time::Duration;

use hocon::{HoconValue, ScalarType, ScalarValue};
use serde::de::{self, Deserialize, Deserializer, Unexpected, Visitor};

/// A number of bytes, written as `4096`, `512k`, `1MiB` or `2 MB`.
///
/// `k`, `M`, `G` and `KiB`, `MiB`, `GiB` are powers of 1,024; `kB`, `MB`, `GB` are powers of 1,000.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByteSize(pub u64);

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByteSizeVisitor)
    }
}

struct ByteSizeVisitor;

impl Visitor<'_> for ByteSizeVisitor {
    type Value = ByteSize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a size such as 4096, 512k or 1MiB")
    }

    fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<ByteSize, E> {
        Ok(ByteSize(bytes))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<ByteSize, E> {
        let size = bytes(text).map(ByteSize);
        size.ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}

fn bytes(text: &str) -> Option<u64> {
    holding(text).get_bytes(KEY).ok()?.try_into().ok()
}

pub(crate) fn duration(text: &str) -> Option<Duration> {
    holding(text).get_duration(KEY).ok()
}

const KEY: &str = "value";

/// The parser reads units only out of a configuration of its own.
fn holding(text: &str) -> hocon::Config {
    let value = HoconValue::Scalar(ScalarValue::new(text.into(), ScalarType::String));
    hocon::Config::new([(KEY.into(), value)].into())
}
