//! A `postgres://` URL as libpq's keywords and their values.
//!
//! No error quotes a part of the URL that could belong to the password.

use percent_encoding::percent_decode_str;

use super::keywords::Keywords;

pub(super) fn parse(url: &str) -> Result<Keywords, String> {
    let rest = ["postgres://", "postgresql://"]
        .iter()
        .find_map(|scheme| url.strip_prefix(scheme))
        .ok_or("it must look like `postgres://user:password@host:5432/database`")?;
    let (login, rest) = split_login(rest);
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    // The rest of such a password would be taken for the host, which errors do quote.
    if hosts.contains('@')
        || login.contains("password=")
        || (database.contains('@') && !password.is_empty())
    {
        return Err("in a user name, password or database name, write `@` as `%40`".into());
    }
    let hosts = hosts.split(',').map(split_port);
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts.collect::<Result<_, _>>()?;

    let mut keywords = Keywords::default();
    for (keyword, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", database),
    ] {
        if !value.is_empty() {
            keywords.set(keyword, &decode(value)?)?;
        }
    }
    let may_hold_password = query.contains("password=") || query.contains('@');
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let outcome = match parameter.split_once('=') {
            Some((keyword, value)) => keywords.set(&decode(keyword)?, &decode(value)?),
            None => Err(format!("the parameter `{parameter}` has no `=`")),
        };
        outcome.map_err(|cause| match may_hold_password {
            true => "a parameter is not valid; in a password, write `&` as `%26`, `@` as `%40` and `?` as `%3F`".into(),
            false => cause,
        })?;
    }
    Ok(keywords)
}

/// Separates `user:password` from what follows its `@`.
fn split_login(text: &str) -> (&str, &str) {
    let Some((login, rest)) = text.split_once('@') else {
        return ("", text);
    };
    // For libpq a `/` ends the login. One in a password is taken too, where it cannot begin the path.
    let is_login = login.split_once('/').is_none_or(|(before, _)| {
        before.rsplit_once(':').is_some_and(|(_, after)| {
            let is_port = after.parse::<u16>().is_ok() || after.ends_with(']');
            let is_list = before.contains(',') && login.contains('?');
            !(is_port || is_list) || (rest.contains('/') && !login.contains('?'))
        })
    });
    if is_login { (login, rest) } else { ("", text) }
}

fn split_port(place: &str) -> Result<(&str, &str), String> {
    let Some(bracketed) = place.strip_prefix('[') else {
        return Ok(place.split_once(':').unwrap_or((place, "")));
    };
    bracketed
        .split_once("]:")
        .or_else(|| Some((bracketed.strip_suffix(']')?, "")))
        .ok_or_else(|| "write an IPv6 address like `[::1]` or `[::1]:5432`".into())
}

fn decode(text: &str) -> Result<String, String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(text) if !text.contains('\0') => Ok(text.into()),
        _ => Err("it encodes a NUL, or bytes that are not UTF-8; write `%` as `%25`".into()),
    }
}
