//! What code sets, as a tree.

use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::Invalid;
use crate::units;
use crate::value::{Kind, Value};

/// The values that code has set in one block, as a file would write them.
#[derive(Clone, Default)]
pub struct Overrides {
    pub(super) tree: Value,
    /// A value that no file could hold, such as a path that is not UTF-8.
    pub(super) unwritable: Option<Invalid>,
}

impl Overrides {
    /// Sets `key`, in which dots separate blocks. A struct or map is merged with what is there, and
    /// its `None`s set nothing.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(value) => {
                let mut json = key
                    .rsplit('.')
                    .fold(value, |inner, key| json!({ key: inner }));
                tidy(&mut json);
                self.tree.merge(Value::from_json(json));
            }
            Err(error) => self.unwritable = Some(Invalid::new(key, error)),
        }
        self
    }

    /// Takes each value that `later` sets.
    pub fn merge(&mut self, later: Self) {
        self.tree.merge(later.tree);
        self.unwritable = later.unwritable.or(self.unwritable.take());
    }

    /// A copy of `settings` with these values in it. It is not checked.
    pub fn apply_to<T: Serialize + DeserializeOwned>(self, settings: &T) -> T {
        let mut tree = Value::from_json(to_json(settings));
        tree.merge(self.tree);
        crate::de::read(&tree, &[]).expect("each setter writes a value of its field's type")
    }
}

/// So that one block's overrides can be set within another's.
impl Serialize for Overrides {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.tree.to_json().serialize(to)
    }
}

/// Leaves out the values, which may be secret.
impl fmt::Debug for Overrides {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut keys = f.debug_set();
        if let Kind::Block(fields) = &self.tree.kind {
            keys.entries(fields.keys());
        }
        keys.finish()
    }
}

/// `settings` as a file would write them, secrets included.
pub fn to_json(settings: &impl Serialize) -> Json {
    let mut json = json!(settings);
    tidy(&mut json);
    json
}

/// Writes durations as people do, and leaves out what is not set.
fn tidy(json: &mut Json) {
    let Json::Object(fields) = json else { return };
    if let Ok(duration) = Duration::deserialize(&*fields) {
        *json = units::write_duration(duration).into();
        return;
    }
    fields.retain(|_, value| {
        tidy(value);
        !value.is_null()
    });
}
