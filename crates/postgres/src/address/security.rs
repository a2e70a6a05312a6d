//! The keywords that protect a connection. One that cannot be honoured is refused, never ignored.

use std::path::PathBuf;

use super::keywords::{Environment, Keywords, users_file};
use crate::tls::{Check, Mode, Tls};

pub(super) fn read(keywords: &Keywords, environment: Environment) -> Result<Tls, String> {
    keywords
        .choice("gssencmode", &[("disable", ()), ("prefer", ())])
        .map_err(|cause| format!("{cause}. Quillon encrypts with TLS only, as `sslmode` says"))?;
    if keywords.text("require_auth").is_some() {
        return Err(format!(
            "{} is not supported; `channel_binding=require` insists on SCRAM",
            keywords.name("require_auth")
        ));
    }
    let named = |keyword| keywords.text(keyword).map(PathBuf::from);
    let usual = |name| users_file(environment, &format!(".postgresql/{name}"), name);
    let existing = |name| usual(name).filter(|path| path.exists());

    let has_system_roots = keywords.text("sslrootcert") == Some("system");
    let roots = named("sslrootcert").or_else(|| existing("root.crt"));
    let roots = roots.filter(|_| !has_system_roots);
    let (mode, check) = mode_and_check(keywords, roots.is_some(), has_system_roots)?;

    let mut revoked = Vec::from_iter(["sslcrl", "sslcrldir"].into_iter().filter_map(named));
    if revoked.is_empty() {
        revoked.extend(existing("root.crl"));
    } else if check == Check::Nothing && mode != Mode::Disable {
        return Err("`sslcrl` and `sslcrldir` need `sslrootcert=FILE`".into());
    }

    let sends = keywords.choice("sslcertmode", &[("disable", false), ("allow", true)])?;
    let certificate = named("sslcert").or_else(|| existing("postgresql.crt"));
    let key = named("sslkey").or_else(|| usual("postgresql.key"));
    Ok(Tls {
        mode,
        check,
        roots,
        revoked,
        identity: certificate.filter(|_| sends != Some(false)).zip(key),
        versions: versions(keywords)?,
        sends_name: keywords.text("sslsni").is_none_or(|it| it.starts_with('1')),
    })
}

fn mode_and_check(
    keywords: &Keywords,
    has_roots: bool,
    has_system_roots: bool,
) -> Result<(Mode, Check), String> {
    let implied = if has_roots {
        Check::Chain
    } else {
        Check::Nothing
    };
    let (prefer, full) = (
        (Mode::Prefer, implied),
        (Mode::Require, Check::ChainAndName),
    );
    let choices = [
        ("disable", (Mode::Disable, Check::Nothing)),
        ("allow", (Mode::Allow, implied)),
        ("prefer", prefer),
        ("require", (Mode::Require, implied)),
        ("verify-ca", (Mode::Require, Check::Chain)),
        ("verify-full", full),
    ];
    let default = if has_system_roots { full } else { prefer };
    match keywords.choice("sslmode", &choices)?.unwrap_or(default) {
        weaker if has_system_roots && weaker != full => {
            Err("`sslrootcert=system` needs `sslmode=verify-full`".into())
        }
        (_, Check::Chain) if !has_roots => Err(format!(
            "{} is verify-ca, which needs `sslrootcert=FILE`",
            keywords.name("sslmode")
        )),
        chosen => Ok(chosen),
    }
}

fn versions(keywords: &Keywords) -> Result<Vec<&'static rustls::SupportedProtocolVersion>, String> {
    let minor = |keyword| match keywords.text(keyword) {
        Some(_) => keywords.choice(
            keyword,
            &[("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)],
        ),
        None => Ok(None),
    };
    let allowed = minor("ssl_min_protocol_version")?.unwrap_or(2)
        ..=minor("ssl_max_protocol_version")?.unwrap_or(3);
    let known = [(3, &rustls::version::TLS13), (2, &rustls::version::TLS12)].into_iter();
    let versions = Vec::from_iter(known.filter(|it| allowed.contains(&it.0)).map(|it| it.1));
    match versions.is_empty() {
        true => Err("`ssl_min_protocol_version` and `ssl_max_protocol_version` allow neither TLSv1.2 nor TLSv1.3".into()),
        false => Ok(versions),
    }
}
