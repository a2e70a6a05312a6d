//! HOCON text to typed settings for Quillon.
//!
//! ```
//! use quillon_config::{ByteSize, Config};
//! use std::time::Duration;
//!
//! #[derive(Debug, serde::Deserialize)]
//! #[serde(rename_all = "kebab-case", deny_unknown_fields)]
//! struct Uploads { timeout: Duration, max_size: ByteSize }
//!
//! let config = Config::parse("shop.uploads { timeout = 10s, max-size = 1MiB }")?;
//! let uploads: Uploads = config.get("shop.uploads")?.expect("the block is there");
//! assert_eq!(uploads.timeout, Duration::from_secs(10));
//! assert_eq!(uploads.max_size, ByteSize(1 << 20));
//!
//! let typo = Config::parse("shop.uploads.timout = 10s")?.get::<Uploads>("shop.uploads");
//! assert_eq!(
//!     typo.unwrap_err().to_string(),
//!     "line 1: shop.uploads.timout: unknown key; the nearest valid one is `timeout` \
//!      (valid here: timeout, max-size)",
//! );
//! # Ok::<(), quillon_config::ConfigError>(())
//! ```
//!
//! # Values
//!
//! | Rust type | Written as |
//! |---|---|
//! | [`Duration`](std::time::Duration) | `10s`, `1.5 h`, `500 ms`; a bare number is milliseconds |
//! | [`ByteSize`] | `512k`, `1MiB`, `2 MB`; a bare number is bytes |
//! | `bool` | `true`, `on`, `yes`; `false`, `off`, `no` |
//! | numbers | a number, or text that holds one, as an environment variable does |
//! | enums | the variant's name, or a block whose one key is that name |
//! | lists | `[a, b]`, or a block whose keys are numbers, as `list.0 = a` makes |
//! | maps | a block, read in the order of its sorted keys |
//!
//! Under `#[serde(flatten)]` and in untagged or internally tagged enums, serde does not say which
//! type it wants, so text stays text there: only [`ByteSize`] still converts.
//!
//! `${a.b}` is another key or else an environment variable; `${?NAME}` keeps the earlier value if
//! there is neither. `include "other.conf"` is relative to the including file and may be missing,
//! unless it is `required(..)`. Only local HOCON and JSON files can be included.
//!
//! # Limits
//!
//! | What | At most |
//! |---|---|
//! | text, in UTF-8, with everything it includes | 1 MiB |
//! | nesting of keys, blocks and lists | 64 levels |
//! | includes within includes | 16 levels |
//! | substitutions that wait on one another, with the lists around them | 128 levels |
//! | keys and values once substitutions are copied in | 64 MiB |

mod config;
mod de;
mod document;
mod error;
mod layer;
mod limits;
mod mismatch;
mod resolve;
mod secrets;
mod source;
#[doc(hidden)]
pub mod spi;
mod surrogates;
mod syntax;
mod units;
mod value;

pub use config::Config;
pub use error::ConfigError;
pub use secrets::mask_secrets;
pub use units::ByteSize;
