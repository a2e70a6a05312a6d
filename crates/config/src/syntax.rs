//! Runs `hocon-parser`, after a check for the mistakes that it would silently read as something else,
//! and helps it with valid text that it would refuse.

use hocon::parser::{AstField, AstNode};
use hocon::{ParseError, Token, TokenKind};

use crate::error::{ConfigError, Origin};
use crate::limits::check_nesting;
use crate::surrogates::join_surrogates;

pub(crate) fn parse(text: &str, file: &Origin) -> Result<Vec<AstField>, ConfigError> {
    check_characters(text, file)?;
    let text = join_surrogates(text);
    let mut tokens = hocon::tokenize(&text).map_err(|error| reword(&error, file))?;
    for index in check_tokens(&tokens, file)? {
        // The parser joins the pieces of a key, as in `foo"10.0"`, only across a space: give it an empty one.
        let piece = &mut tokens[index];
        piece.preceding_space |=
            piece.kind == TokenKind::QuotedString || !piece.value.starts_with('.');
    }
    match hocon::parser::parse_tokens(&tokens).map_err(|error| reword(&error, file))? {
        AstNode::Object { fields, .. } => Ok(fields),
        _ => Err(file
            .at(1)
            .error("expected `key = value` settings, found a list")),
    }
}

fn check_characters(text: &str, file: &Origin) -> Result<(), ConfigError> {
    for (line, number) in text.lines().zip(1..) {
        if line.contains('\0') {
            return Err(file
                .at(number)
                .error("found a NUL character; save the file as UTF-8"));
        }
        // HOCON does not end a line there, so one comment could swallow the whole file.
        if line.trim_end().contains('\r') {
            return Err(file
                .at(number)
                .error("a line ends in a bare CR; save it with LF or CRLF"));
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Place {
    /// Where a key, or an item of a list, may begin.
    Start,
    Include,
    /// Inside the key that began on this line.
    Key(usize),
    /// Just past the separator on this line.
    BeforeValue(usize),
    /// Inside the value whose separator is on this line.
    Value(usize),
}

/// Gives the index of each token that goes on with a key.
fn check_tokens(tokens: &[Token], file: &Origin) -> Result<Vec<usize>, ConfigError> {
    use TokenKind::*;

    let braced_root = tokens
        .iter()
        .find(|t| t.kind != Newline)
        .is_some_and(|t| t.kind == LBrace);
    let mut root_closed = false;
    let mut open: Vec<&Token> = Vec::new();
    let mut place = Place::Start;
    let mut key_pieces = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let refuse = |line, message: String| Err(file.at(line).error(message));
        let (line, text) = (token.line, &token.value);
        if root_closed && !matches!(token.kind, Newline | Eof) {
            return refuse(
                line,
                "expected nothing after the `}` that closes the file".into(),
            );
        }
        let in_list = open.last().is_some_and(|opener| opener.kind == LBracket);
        place = match (&token.kind, place) {
            (Eof, _) if let Some(opener) = open.last() => {
                return refuse(
                    opener.line,
                    format!("this `{}` is never closed", opener.value),
                );
            }
            (Eof | Comma | RBrace | RBracket, Place::BeforeValue(line)) => {
                return refuse(line, NO_VALUE.into());
            }
            (LBrace | LBracket, _) => {
                open.push(token);
                check_nesting(open.len(), &file.at(line))?;
                Place::Start
            }
            (RBrace | RBracket, _) => {
                if open.pop().is_none() || in_list != (token.kind == RBracket) {
                    return refuse(line, format!("this `{text}` closes nothing that is open"));
                }
                root_closed = braced_root && open.is_empty();
                Place::Value(line)
            }
            (Colon | Equals | PlusEquals, Place::Key(_)) => Place::BeforeValue(line),
            (Colon | Equals | PlusEquals, Place::Start) => {
                return refuse(line, format!("expected a key before `{text}`"));
            }
            (Colon | Equals | PlusEquals, _)
                if let Some(list) = open.last().filter(|_| in_list) =>
            {
                let advice = format!("use double quotes, or close the `[` on line {}", list.line);
                return refuse(line, format!("found `{text}` inside a list; {advice}"));
            }
            (Colon | Equals | PlusEquals, Place::Value(began)) if began < line => {
                return refuse(began, NO_VALUE.into());
            }
            (Colon | Equals | PlusEquals, _) => {
                let advice = "put the value in double quotes, or start a new line for a new key";
                return refuse(line, format!("found `{text}` inside a value; {advice}"));
            }
            (Unquoted, Place::Include) if text.contains("url(") || text.contains("classpath(") => {
                return refuse(line, LOCAL_ONLY.into());
            }
            (Newline, Place::Key(_) | Place::BeforeValue(_)) => place,
            (_, Place::Key(began)) if began < line || matches!(token.kind, Comma | Eof) => {
                return refuse(began, "expected `=`, `:` or `{` after this key".into());
            }
            (Newline | Comma, _) => Place::Start,
            (_, Place::BeforeValue(line)) => Place::Value(line),
            (_, Place::Start) if in_list => Place::Value(line),
            (Unquoted, Place::Start) if text == "include" => Place::Include,
            (_, Place::Start) => Place::Key(line),
            (Unquoted | QuotedString, Place::Key(_)) => {
                key_pieces.push(index);
                place
            }
            _ => place,
        };
    }
    Ok(key_pieces)
}

const NO_VALUE: &str = "expected a value for this key; write \"\" for an empty one";
pub(crate) const LOCAL_ONLY: &str =
    "only local files can be included, as in include \"other.conf\"";

/// Adds what to do, and drops the value where the parser quotes one: it may be a password.
fn reword(error: &ParseError, file: &Origin) -> ConfigError {
    let message = error.message.as_str();
    let quoting = [
        "reserved character",
        "unexpected character",
        "invalid float",
    ];
    let message = if quoting.iter().any(|start| message.starts_with(start)) {
        format!(
            "the text at column {} is not allowed bare; put it in double quotes",
            error.col
        )
    } else if message.starts_with("unexpected token after key") {
        "expected `=`, `:` or `{` after the key before this point".into()
    } else if message.starts_with("invalid escape") {
        format!("{message}; write a backslash as \\\\")
    } else {
        message.into()
    };
    file.at(error.line).error(message)
}
