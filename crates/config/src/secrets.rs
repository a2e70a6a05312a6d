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
const SECRET_ENDINGS: [&str; 7] = [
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

/// Masks the credentials in a URL or a `name=value` connection string. Passwords often hold an
/// unescaped `@`, `/` or space, so this errs on the side of masking too much.
pub(crate) fn mask_text(text: &str) -> String {
    let mut offset = 0;
    let parameter = text.split_inclusive('=').find_map(|part| {
        offset += part.len();
        let before = part.strip_suffix('=')?.trim_end();
        let name = before
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
            .next()?;
        is_secret_key(name).then_some(offset)
    });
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

/// Masks the secrets in `json`, and tells `on_masked` each text with what replaced it.
pub(crate) fn mask(json: &mut Json, is_secret: bool, on_masked: &mut impl FnMut(&str, &str)) {
    let text = match json {
        Json::Null => return,
        Json::Array(items) => {
            return items
                .iter_mut()
                .for_each(|item| mask(item, is_secret, on_masked));
        }
        Json::Object(fields) => {
            return fields.iter_mut().for_each(|(key, value)| {
                mask(value, is_secret || is_secret_key(key), on_masked);
            });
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
