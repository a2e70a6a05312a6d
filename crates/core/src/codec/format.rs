//! The byte formats.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fmt, io, str::FromStr};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::DurableError;
use super::finite::Finite;

/// Damaged bincode can claim any length, so the decoder allocates no more than this.
const BINCODE_LIMIT: usize = 64 << 20;
const NO_BINCODE: &str = "bincode is not built in; enable Quillon's `bincode` feature";
const RAW: &str = "raw bytes have no Rust type; use `Codec::Json` or `Codec::Bincode`";

/// The format of an [`Encoded`](super::Encoded) value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Codec {
    /// JSON, the default. Floats come back exactly; NaN and the infinities are refused.
    Json,
    /// Compact, but positional: it decodes only the type's current version, up to 64 MiB.
    /// Needs the `bincode` feature.
    Bincode,
    /// Bytes from another system, kept as they came.
    Raw,
}

impl Codec {
    /// The name that is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Bincode => "bincode",
            Self::Raw => "raw",
        }
    }

    /// Why this build cannot write typed values in this format, if it cannot.
    pub(crate) fn unusable(self) -> Option<&'static str> {
        match self {
            Self::Bincode if !cfg!(feature = "bincode") => Some(NO_BINCODE),
            Self::Raw => Some(RAW),
            _ => None,
        }
    }

    /// Writes over `bytes`, whose memory is reused.
    pub(crate) fn write<T: Serialize>(
        self,
        name: &'static str,
        value: &T,
        limit: usize,
        mut bytes: Vec<u8>,
    ) -> Result<Vec<u8>, DurableError> {
        let limit = if self == Self::Bincode {
            limit.min(BINCODE_LIMIT)
        } else {
            limit
        };
        bytes.clear();
        bytes.reserve(256);
        let mut out = Limited {
            bytes,
            limit,
            exceeded: false,
        };
        let written = catch_unwind(AssertUnwindSafe(|| match self {
            Self::Json => {
                serde_json::to_writer(&mut out, &Finite(value)).map_err(|e| e.to_string())
            }
            #[cfg(feature = "bincode")]
            Self::Bincode => {
                bincode::serde::encode_into_std_write(value, &mut out, bincode_config())
                    .map(drop)
                    .map_err(|e| e.to_string())
            }
            #[cfg(not(feature = "bincode"))]
            Self::Bincode => Err(NO_BINCODE.into()),
            Self::Raw => Err(RAW.into()),
        }));
        match written.unwrap_or_else(|_| Err("its `Serialize` panicked".into())) {
            _ if out.exceeded => Err(DurableError::TooLarge { name, limit }),
            Ok(()) => Ok(out.bytes),
            Err(cause) => Err(DurableError::Encode { name, cause }),
        }
    }

    pub(crate) fn read<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<T, String> {
        match self {
            Self::Json => serde_json::from_slice(bytes).map_err(|e| e.to_string()),
            #[cfg(feature = "bincode")]
            Self::Bincode => match bincode::serde::decode_from_slice(bytes, bincode_config()) {
                Ok((value, used)) if used == bytes.len() => Ok(value),
                Ok((_, used)) => Err(format!("{} bytes are left over", bytes.len() - used)),
                Err(error) => Err(error.to_string()),
            },
            #[cfg(not(feature = "bincode"))]
            Self::Bincode => Err(NO_BINCODE.into()),
            Self::Raw => Err("it is raw bytes from another system".into()),
        }
    }
}

#[cfg(feature = "bincode")]
fn bincode_config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<BINCODE_LIMIT>()
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Codec {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

/// Stops an encoder at the limit, so that a huge value is refused without being copied.
struct Limited {
    bytes: Vec<u8>,
    limit: usize,
    exceeded: bool,
}

impl io::Write for Limited {
    #[inline]
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.write_all(chunk).map(|()| chunk.len())
    }

    #[inline]
    fn write_all(&mut self, chunk: &[u8]) -> io::Result<()> {
        if chunk.len() > self.limit - self.bytes.len() {
            self.exceeded = true;
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
