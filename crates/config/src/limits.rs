//! The limits that the crate's docs state.

use crate::error::{ConfigError, Origin};

pub(crate) const MAX_TEXT: usize = 1 << 20;
pub(crate) const MAX_INCLUDE_DEPTH: usize = 16;
pub(crate) const MAX_SUBSTITUTION_DEPTH: usize = 128;
const MAX_NESTING: usize = 64;
const MAX_EXPANDED: usize = 64 << 20;

/// What a key or a value counts for, on top of its text.
pub(crate) const ITEM_BYTES: usize = 32;

pub(crate) fn check_nesting(depth: usize, origin: &Origin) -> Result<(), ConfigError> {
    if depth > MAX_NESTING {
        return Err(origin.error(format!(
            "nesting is deeper than the limit of {MAX_NESTING} levels"
        )));
    }
    Ok(())
}

/// Counts copies, because a few lines that each repeat the one before can ask for terabytes.
#[derive(Default)]
pub(crate) struct Budget {
    spent: usize,
}

impl Budget {
    pub(crate) fn spend(&mut self, bytes: usize, origin: &Origin) -> Result<(), ConfigError> {
        self.spent += bytes;
        if self.spent > MAX_EXPANDED {
            let limit = MAX_EXPANDED >> 20;
            return Err(origin.error(format!(
                "keys and values expand past the limit of {limit} MiB"
            )));
        }
        Ok(())
    }
}
