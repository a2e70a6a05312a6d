//! Rust values as PostgreSQL's, where the two differ.

use std::borrow::Cow;

use tokio_postgres::Row;

const ESCAPE: char = '\u{1}';

/// `text` cannot hold NUL, so that is stored as U+0001 and `0`, and U+0001 as U+0001 and `1`.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte > 1) {
        return text.into();
    }
    text.replace(ESCAPE, "\u{1}1")
        .replace('\0', "\u{1}0")
        .into()
}

pub(crate) fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains(ESCAPE) {
        return text.into();
    }
    text.replace("\u{1}0", "\0")
        .replace("\u{1}1", "\u{1}")
        .into()
}

/// A column that was written through [`escape`].
pub(crate) fn text(row: &Row, column: usize) -> Result<Option<String>, tokio_postgres::Error> {
    Ok(row
        .try_get::<_, Option<&str>>(column)?
        .map(|text| unescape(text).into_owned()))
}

pub(crate) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
