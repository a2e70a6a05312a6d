//! JSON writes a character beyond U+FFFF as two `\u` escapes, which the parser takes one by one.

/// Puts the character itself for each such pair within a quoted string.
pub(crate) fn join_surrogates(text: &str) -> String {
    let (mut joined, mut rest) = (String::with_capacity(text.len()), text);
    let mut quoted = false;
    while let Some(first) = rest.chars().next() {
        if quoted && let Some(character) = pair(rest) {
            joined.push(character);
            rest = &rest[12..];
            continue;
        }
        let length = match first {
            '\\' if rest[1..].starts_with(['\\', '"']) => 2,
            // No escapes are read in a multi-line string, and no quotes in a comment.
            '"' if !quoted && let Some(inside) = rest.strip_prefix(TRIPLE) => {
                let after = inside.find(TRIPLE).map_or("", |end| &inside[end..]);
                rest.len() - after.trim_start_matches('"').len()
            }
            '"' => {
                quoted = !quoted;
                1
            }
            _ if !quoted && (first == '#' || rest.starts_with("//")) => {
                rest.find('\n').unwrap_or(rest.len())
            }
            _ => first.len_utf8(),
        };
        joined.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    joined
}

const TRIPLE: &str = "\"\"\"";

/// The character of the two escapes that `text` begins with.
fn pair(text: &str) -> Option<char> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let character = char::decode_utf16([unit(0)?, unit(6)?]).next()?.ok()?;
    (character.len_utf16() == 2).then_some(character)
}
