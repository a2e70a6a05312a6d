//! Recognises the names of masked fields, however they are spelt.

use std::ops::Range;

/// Names in lower case and without `_` and `-`, so that `cardNumber` also covers `card_number`.
#[derive(Clone, Debug)]
pub(super) struct Names(Vec<Vec<u8>>);

/// NUL is skipped too, which finds a name in UTF-16 text.
fn is_skipped(byte: u8) -> bool {
    matches!(byte, b'_' | b'-' | 0)
}

fn letters(text: &[u8]) -> impl Iterator<Item = u8> {
    let kept = text.iter().filter(|&&byte| !is_skipped(byte));
    kept.map(u8::to_ascii_lowercase)
}

impl Names {
    pub(super) fn new(names: impl Iterator<Item = String>) -> Self {
        let names = names.map(|name| Vec::from_iter(letters(name.as_bytes())));
        Self(names.filter(|name| !name.is_empty()).collect())
    }

    pub(super) fn covers(&self, name: &str) -> bool {
        let is = |known: &Vec<u8>| letters(name.as_bytes()).eq(known.iter().copied());
        self.0.iter().any(is)
    }

    /// Each place where `text` spells a name, also within a longer word, by where it starts.
    pub(super) fn find(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..text.len()).filter(|&at| !is_skipped(text[at]));
        starts.flat_map(move |start| {
            self.0.iter().filter_map(move |name| {
                let mut rest = (start..text.len()).filter(|&at| !is_skipped(text[at]));
                let end = name.iter().try_fold(start, |_, &wanted| {
                    let at = rest.next()?;
                    (text[at].to_ascii_lowercase() == wanted).then_some(at + 1)
                })?;
                Some(start..end)
            })
        })
    }
}
