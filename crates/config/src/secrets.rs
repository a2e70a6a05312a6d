//! Decides what is secret, for rendering and for errors alike.

use serde_json::Value as Json;

pub(crate) const MASK: &str = "***";

const SECRET_WORDS: [&str; 6] = [
    "token",
    "passw",
    "passphrase",
    "secret",
    "credential",
    "authoriz",
];
const SECRET_ENDINGS: [&str; 10] = [
    "auth",
    "cookie",
    "pepper",
    "key",
    "keys",
    "pass",
    "pwd",
    "key.pem",
    "jaas.config",
    "oauthbearer.config",
];

/// Whether everything under this key is secret. An actor's path is no setting's name.
pub(crate) fn is_secret_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    !key.starts_with('/')
        && (SECRET_WORDS.iter().any(|word| key.contains(word))
            || SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending)))
}

/// Blocks under `quillon` whose keys are names that the user chose, such as `api-keys` for a transport.
const NAMED_ENTRIES: [&str; 2] = ["transports", "phases"];

/// Masks the credentials in URLs, in a `name=value` connection string, or in `name: value` text.
pub(crate) fn mask_text(text: &str) -> String {
    let is_url = |part: &str| {
        let scheme = part.trim_start().split_once("://");
        scheme.is_some_and(|(scheme, _)| scheme.chars().all(char::is_alphanumeric))
    };
    if secret_value(text).is_none() && text.split(',').all(is_url) {
        return Vec::from_iter(text.split(',').map(mask_one)).join(",");
    }
    mask_one(text)
}

/// Where the value of the first secret name in `text` begins.
fn secret_value(text: &str) -> Option<usize> {
    let mut offset = 0;
    text.split_inclusive(['=', ':']).find_map(|part| {
        offset += part.len();
        // A host and its port, or a scheme.
        let is_address = part.ends_with(':')
            && text[offset..].starts_with(|c: char| c.is_ascii_digit() || c == '/');
        let before = part.strip_suffix(['=', ':'])?.trim_end();
        let name = before
            .trim_end_matches(['"', '\'', '\\'])
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
            .next()?;
        (is_secret_key(name) && !(is_address && before.ends_with(name))).then_some(offset)
    })
}

/// Passwords often hold an unescaped `@`, `/` or space, so this errs on the side of masking too much.
fn mask_one(text: &str) -> String {
    let parameter = secret_value(text);
    let user_info = text.find("://").map(|scheme| scheme + 3).and_then(|start| {
        let end = start + text[start..].rfind('@')?;
        // With no colon, the user's name is itself a token.
        let user = text[start..end].split('@').next()?.find(':');
        Some(user.map_or(start, |colon| start + colon + 1)..end)
    });
    match (user_info, parameter) {
        (None, None) => text.into(),
        (None, Some(value)) => format!("{}{MASK}", &text[..value]),
        (Some(info), None) => format!("{}{MASK}{}", &text[..info.start], &text[info.end..]),
        (Some(info), Some(value)) if value <= info.end => {
            format!("{}{MASK}", &text[..info.start.min(value)])
        }
        (Some(info), Some(value)) => {
            format!(
                "{}{MASK}{}{MASK}",
                &text[..info.start],
                &text[info.end..value]
            )
        }
    }
}

/// Puts `***` for each secret in `settings`, as [`Config::to_masked_json`](crate::Config::to_masked_json) does.
pub fn mask_secrets(settings: &mut Json) {
    mask(settings, false, &mut |_, _| {});
}

fn is_secret_name(json: &Json) -> bool {
    json.as_str().is_some_and(is_secret_key)
}

/// Masks the secrets in `json`, and tells `on_masked` each text with what replaced it.
pub(crate) fn mask(json: &mut Json, is_secret: bool, on_masked: &mut impl FnMut(&str, &str)) {
    let text = match json {
        Json::Null => return,
        Json::Array(items) => {
            // A pair, such as `[authorization, x]`.
            let is_pair = items.len() == 2 && is_secret_name(&items[0]);
            for (index, item) in items.iter_mut().enumerate() {
                mask(item, is_secret || is_pair && index == 1, on_masked);
            }
            return;
        }
        Json::Object(fields) => {
            // A pair, such as `{ name = DB_PASSWORD, value = x }`.
            let is_pair = ["name", "key"]
                .iter()
                .any(|it| fields.get(*it).is_some_and(is_secret_name));
            for (key, value) in fields {
                let is_secret = is_secret || is_secret_key(key) || is_pair && key == "value";
                match value {
                    Json::Object(entries) if NAMED_ENTRIES.contains(&key.as_str()) => {
                        for (name, entry) in entries {
                            let is_secret = is_secret || !entry.is_object() && is_secret_key(name);
                            mask(entry, is_secret, on_masked);
                        }
                    }
                    _ => mask(value, is_secret, on_masked),
                }
            }
            return;
        }
        Json::String(text) => text.clone(),
        _ => json.to_string(),
    };
    let masked = if is_secret && !text.is_empty() {
        MASK.into()
    } else {
        mask_text(&text)
    };
    if masked != text {
        on_masked(&text, &masked);
        *json = masked.into();
    }
}
