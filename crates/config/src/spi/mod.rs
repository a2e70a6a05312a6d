//! How Quillon's other crates declare and read their settings. It is not for applications.
//!
//! A block has two types. Its *options* are what code sets: a tree of [`Overrides`], with a setter
//! for each key. Its *settings* are a plain struct. [`Options::resolve`] lays the overrides over the
//! file, and that over `reference.conf`, and reads the result into the struct.
//!
//! [`settings!`](crate::settings) declares both, so a new setting is a field there, and its default
//! in `reference.conf`.

mod declare;
mod invalid;
mod layers;
mod overrides;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Config, ConfigError};
pub use invalid::Invalid;
pub use layers::{Layers, REFERENCE, check_root};
pub use overrides::{Overrides, to_json};

/// What code sets in one block under `quillon`.
pub trait Options: Default {
    /// What the block is read into.
    type Settings: Serialize + DeserializeOwned;

    /// The block's key under `quillon`, or `None` for `quillon` itself.
    const KEY: Option<&str>;

    /// The tree that the setters write to.
    fn overrides(&mut self) -> &mut Overrides;

    /// The defaults that depend on other settings. They beat those of `reference.conf`.
    fn derived_defaults(_block: &Layers) -> Result<Overrides, ConfigError> {
        Ok(Overrides::default())
    }

    /// Refuses settings that cannot work, without opening anything.
    fn check(_settings: &Self::Settings) -> Result<(), Invalid> {
        Ok(())
    }

    /// The body of a setter that is written by hand: see [`Overrides::with`].
    #[must_use]
    fn set(mut self, key: &str, value: impl Serialize) -> Self {
        *self.overrides() = std::mem::take(self.overrides()).with(key, value);
        self
    }

    /// Takes each field that `later` sets. Options that hold a function add it to this.
    fn merge(&mut self, mut later: Self) {
        self.overrides().merge(std::mem::take(later.overrides()));
    }

    /// The checked settings: these options, else `file`, else the defaults. Options that hold a
    /// function add it to what [`Overrides::resolve`] gives.
    fn resolve(mut self, file: &Config) -> Result<Self::Settings, ConfigError> {
        self.overrides().resolve::<Self>(file)
    }

    /// The settings when nothing is set.
    fn defaults() -> Self::Settings {
        let settings = Self::default().resolve(&Config::default());
        settings.expect("reference.conf has a valid default for every setting")
    }
}

/// For `#[serde(with)]` on an optional text or path, of which `""` means none.
pub mod unless_empty {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// Reads `""` as `None`.
    pub fn deserialize<'de, D: Deserializer<'de>, T: From<String>>(
        from: D,
    ) -> Result<Option<T>, D::Error> {
        let text = String::deserialize(from)?;
        Ok((!text.is_empty()).then(|| text.into()))
    }

    /// Writes `None` as `""`.
    pub fn serialize<S: Serializer, T: Serialize>(
        value: &Option<T>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        match value {
            Some(value) => value.serialize(to),
            None => to.serialize_str(""),
        }
    }
}
