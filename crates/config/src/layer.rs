//! What one evaluated assignment does to the value being built.

use crate::document::{Assignment, Mode};
use crate::error::ConfigError;
use crate::value::{Kind, Value};

pub(crate) struct Layer<'a> {
    /// Relative to the value being built.
    path: &'a [String],
    value: Value,
    source: &'a Assignment,
}

impl<'a> Layer<'a> {
    pub(crate) fn new(path: &'a [String], value: Value, source: &'a Assignment) -> Self {
        Self {
            path,
            value,
            source,
        }
    }

    /// `a.b = ${?UNSET}` sets nothing, but still makes `a` a block.
    pub(crate) fn parent_block(path: &'a [String], source: &'a Assignment) -> Option<Self> {
        let (_, parent) = path.split_last()?;
        Some(Self::new(
            parent,
            Value::empty_block(&source.origin),
            source,
        ))
    }

    pub(crate) fn apply(self, target: &mut Option<Value>) -> Result<(), ConfigError> {
        let Self {
            path,
            value,
            source,
        } = self;
        let slot = Value::entry(
            target,
            path,
            &Value::new(Kind::List(Vec::new()), &value.origin),
        );
        if source.mode == Mode::Append {
            slot.coerce_to_list();
        }
        match (source.mode, &mut slot.kind, value.kind) {
            (Mode::Append, Kind::List(items), Kind::List(more)) => items.extend(more),
            (Mode::Append, ..) => {
                let message = format!("expected a list for `+=` to add to, found {}", slot.noun());
                return Err(source.origin.error(message).with_key(&source.path));
            }
            (.., kind) => slot.merge(Value::new(kind, &value.origin)),
        }
        Ok(())
    }
}
