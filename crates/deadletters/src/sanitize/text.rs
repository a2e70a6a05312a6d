//! Masks the values that free text quotes: error messages, query strings, headers, XML.

use std::ops::Range;

use super::MASK;
use super::names::Names;

/// A known value this long is masked wherever it stands; a shorter one only as a whole word.
const DISTINCTIVE: usize = 4;

/// Where `text` has the value of a masked field: after its name, or because it is among `known`.
pub(super) fn find(names: &Names, text: &str, known: &[String]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for value in known.iter().filter(|value| !value.is_empty()) {
        let places = text
            .match_indices(value)
            .map(|(at, _)| at..at + value.len());
        found.extend(places.filter(|at| value.len() >= DISTINCTIVE || is_word(text, at)));
    }
    for name in names.find(text.as_bytes()) {
        let Some(value) = value_after(text, name, known) else {
            continue;
        };
        let is_last = value.end == text.len();
        found.extend(Some(value).filter(|value| !value.is_empty()));
        if is_last {
            break;
        }
    }
    found.sort_by_key(|place| place.start);
    found.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    found
}

/// `text` with `***` at each of the `places` that [`find`] gave.
pub(super) fn replace(text: &str, places: &[Range<usize>]) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for place in places {
        masked.extend([&text[copied..place.start], MASK]);
        copied = place.end;
    }
    masked + &text[copied..]
}

fn is_word(text: &str, place: &Range<usize>) -> bool {
    !text[..place.start].ends_with(char::is_alphanumeric)
        && !text[place.end..].starts_with(char::is_alphanumeric)
}

/// The value that follows the `name`, as in `card=1`, `"card": "1"`, `("card", "1")` or
/// `<card>1</card>`. Where nothing says that it ends sooner, it runs to the end of the text.
fn value_after(text: &str, name: Range<usize>, known: &[String]) -> Option<Range<usize>> {
    let (before, after) = (text.get(..name.start)?, text.get(name.end..)?);
    // `\n` is how an escaped text, such as a `Debug` string, begins a line.
    if before.ends_with(char::is_alphanumeric) && !before.ends_with("\\n") {
        return None;
    }
    let place = |value: &str, length: Option<usize>| {
        let start = text.len() - value.len();
        Some(start..start + length.unwrap_or(value.len()))
    };
    if before.ends_with(['<', ':']) && after.starts_with(['>', ' ']) {
        let closing = format!("</{}>", &text[name]);
        if before.ends_with('<') || after.starts_with('>') {
            return place(&after[1..], after[1..].find(&closing));
        }
    }
    let rest = after.trim_start_matches(['"', '\'', '`', '\\', ']']);
    let is_pair = after[..after.len() - rest.len()].contains(['"', '\'']);
    let rest = rest.trim_start();
    let value = match rest.strip_prefix([':', '=']) {
        Some(_) if rest.starts_with("::") => return None,
        Some(value) => value,
        None => rest.strip_prefix(',').filter(|_| is_pair)?,
    }
    .trim_start();

    let escapes = value.len() - value.trim_start_matches('\\').len();
    if let Some(&quote @ (b'"' | b'\'')) = value.as_bytes().get(escapes) {
        let inside = &value[escapes + 1..];
        return place(inside, closing_quote(inside, quote, escapes));
    }
    if let Some(length) = longest_known(value, known) {
        return place(value, Some(length));
    }
    let in_query = before.ends_with(['?', '&']) || before.is_empty() && rest.starts_with('=');
    place(value, value.find('&').filter(|_| in_query))
}

/// Where the string ends whose opening `quote` had this many backslashes before it.
fn closing_quote(inside: &str, quote: u8, escapes: usize) -> Option<usize> {
    inside.match_indices(char::from(quote)).find_map(|(at, _)| {
        let backslashes = at - inside[..at].trim_end_matches('\\').len();
        // Each level of escaping doubles the value's own backslashes.
        let closes = backslashes % (2 * escapes + 2) == escapes;
        let goes_on = inside[at + 1..].starts_with(char::is_alphanumeric);
        (closes && !goes_on).then(|| at - escapes)
    })
}

/// The length of the known value that `text` begins with, if the end or a delimiter follows it.
fn longest_known(text: &str, known: &[String]) -> Option<usize> {
    let ends = |rest: &str| rest.is_empty() || rest.starts_with([',', ';', '&', ')', '\n']);
    let fits = |value: &&String| text.strip_prefix(value.as_str()).is_some_and(ends);
    known.iter().filter(fits).map(String::len).max()
}
