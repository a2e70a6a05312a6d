use std::fmt;
use std::time::Duration;

use hocon::{HoconValue, ScalarType, ScalarValue};
use serde::de::{self, Deserialize, Deserializer, Unexpected, Visitor};

/// A number of bytes, written as `4096`, `512k`, `1MiB` or `2 MB`.
///
/// `k`, `M`, `G` and `KiB`, `MiB`, `GiB` are powers of 1,024; `kB`, `MB`, `GB` are powers of 1,000.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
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

const SECOND: u128 = 1_000_000_000;

/// The units that durations are written in, largest first, each with its nanoseconds.
const TIME_UNITS: [(&str, u128); 6] = [
    ("d", 86_400 * SECOND),
    ("h", 3_600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("ns", 1),
];

pub(crate) fn duration(text: &str) -> Option<Duration> {
    // The parser's range is smaller than `Duration`'s, and all that code sets must read back.
    let exact = TIME_UNITS.iter().find_map(|(unit, size)| {
        let count: u128 = text.strip_suffix(unit)?.parse().ok()?;
        let nanos = count.checked_mul(*size)?;
        (nanos <= Duration::MAX.as_nanos()).then(|| Duration::from_nanos_u128(nanos))
    });
    exact.or_else(|| holding(text).get_duration(KEY).ok())
}

/// In the largest unit that loses nothing.
pub(crate) fn write_duration(duration: Duration) -> String {
    let nanos = duration.as_nanos();
    let fits = |size| nanos >= size && nanos.is_multiple_of(size);
    match TIME_UNITS.iter().find(|(_, size)| fits(*size)) {
        Some((unit, size)) => format!("{}{unit}", nanos / size),
        None => "0s".into(),
    }
}

const KEY: &str = "value";

/// The parser reads units only out of a configuration of its own.
fn holding(text: &str) -> hocon::Config {
    let value = HoconValue::Scalar(ScalarValue::new(text.into(), ScalarType::String));
    hocon::Config::new([(KEY.into(), value)].into())
}
