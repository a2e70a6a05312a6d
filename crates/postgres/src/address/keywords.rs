//! libpq's connection keywords. The URL beats the service file, which beats the `PG*` variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Each keyword, with its environment variable if it has one.
const KEYWORDS: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

/// These change nothing here: text always travels as UTF-8, TLS is never compressed, and a login
/// that needs Kerberos or an encrypted key fails with an error of its own.
const WITHOUT_EFFECT: &[&str] = &[
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "sslcompression",
    "sslpassword",
];

/// Looks up an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub(super) struct Keywords(BTreeMap<&'static str, Value>);

struct Value {
    text: String,
    /// The variable that it came from.
    variable: Option<&'static str>,
}

impl Keywords {
    pub(super) fn set(&mut self, keyword: &str, value: &str) -> Result<(), String> {
        let (keyword, value) = match (keyword, value) {
            ("ssl", "true") => ("sslmode", "require"),
            ("requiressl", _) if value.starts_with('1') => ("sslmode", "require"),
            ("requiressl", _) => ("sslmode", "prefer"),
            _ if WITHOUT_EFFECT.contains(&keyword) => return Ok(()),
            other => other,
        };
        let known = KEYWORDS.iter().find(|(known, _)| *known == keyword);
        let (keyword, _) = known.ok_or_else(|| format!("`{keyword}` is not a parameter"))?;
        let (text, variable) = (value.into(), None);
        self.0.insert(keyword, Value { text, variable });
        Ok(())
    }

    /// Fills in what the URL left out.
    pub(super) fn complete(&mut self, environment: Environment) -> Result<(), String> {
        let service = self.text("service").map(String::from);
        if let Some(name) = service.or_else(|| environment("PGSERVICE"))
            && !name.is_empty()
        {
            for (keyword, value) in find_service(&name, environment)?.0 {
                self.0.entry(keyword).or_insert(value);
            }
        }
        for &(keyword, variable) in KEYWORDS.iter().filter(|it| !it.1.is_empty()) {
            if let Some(text) = environment(variable) {
                let variable = Some(variable);
                self.0.entry(keyword).or_insert(Value { text, variable });
            }
        }
        if !self.0.contains_key("sslmode")
            && let Some(value) = environment("PGREQUIRESSL").filter(|it| it.starts_with('1'))
        {
            self.set("requiressl", &value)?;
        }
        Ok(())
    }

    /// An empty value asks for the default.
    pub(super) fn text(&self, keyword: &str) -> Option<&str> {
        Some(&*self.0.get(keyword)?.text).filter(|text| !text.is_empty())
    }

    /// The items of a list that has one for each host.
    pub(super) fn list(&self, keyword: &str) -> Vec<&str> {
        Vec::from_iter(self.text(keyword).into_iter().flat_map(|it| it.split(',')))
    }

    /// Zero or less asks for the default.
    pub(super) fn positive(&self, keyword: &str) -> Result<Option<u32>, String> {
        let number = self.text(keyword).map(|text| text.trim().parse::<i32>());
        match number.transpose() {
            Ok(number) => Ok(number.filter(|&it| it > 0).map(i32::unsigned_abs)),
            Err(_) => Err(format!("{} must be a whole number", self.name(keyword))),
        }
    }

    /// An empty value is an error here, so that a variable that failed to expand weakens nothing.
    pub(super) fn choice<T: Copy>(
        &self,
        keyword: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(Value { text, .. }) = self.0.get(keyword) else {
            return Ok(None);
        };
        match choices.iter().find(|it| it.0.eq_ignore_ascii_case(text)) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => Err(format!(
                "{} is {text:?}; use one of: {}",
                self.name(keyword),
                Vec::from_iter(choices.iter().map(|it| it.0)).join(", ")
            )),
        }
    }

    /// Names a keyword in an error, so that the reader knows where to correct it.
    pub(super) fn name(&self, keyword: &str) -> String {
        match self.0.get(keyword).and_then(|value| value.variable) {
            Some(variable) => format!("`{keyword}` (from `{variable}`)"),
            None => format!("`{keyword}`"),
        }
    }
}

/// One of the user's own files, by its path below the home folder and its name on Windows.
pub(super) fn users_file(environment: Environment, path: &str, windows: &str) -> Option<PathBuf> {
    if cfg!(windows) {
        return Some(
            Path::new(&environment("APPDATA")?)
                .join("postgresql")
                .join(windows),
        );
    }
    let home = environment("HOME").filter(|home| !home.is_empty());
    Some(
        home.map(PathBuf::from)
            .or_else(std::env::home_dir)?
            .join(path),
    )
}

fn find_service(name: &str, environment: Environment) -> Result<Keywords, String> {
    let own = environment("PGSERVICEFILE").map(PathBuf::from);
    let own = own.or_else(|| users_file(environment, ".pg_service.conf", ".pg_service.conf"));
    // libpq's default is chosen when it is built. This one is Debian's.
    let shared = environment("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into());
    let files = Vec::from_iter(
        own.into_iter()
            .chain([Path::new(&shared).join("pg_service.conf")]),
    );
    for path in &files {
        let found = match fs::read_to_string(path) {
            Ok(text) => read_service(name, &text),
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => Err(error.to_string()),
        };
        if let Some(service) = found.map_err(|cause| format!("{}: {cause}", path.display()))? {
            return Ok(service);
        }
    }
    Err(format!("the service `{name}` is in none of {files:?}"))
}

fn read_service(name: &str, file: &str) -> Result<Option<Keywords>, String> {
    let (mut lines, heading) = (file.lines().map(str::trim).zip(1..), format!("[{name}]"));
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let mut service = Keywords::default();
    for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        // The line is not quoted, since it may hold a password.
        let problem = || format!("line {number} must be a parameter, like `host=db.internal`");
        let (keyword, value) = line.split_once('=').ok_or_else(problem)?;
        // As in libpq, the first line for a keyword counts.
        if !service.0.contains_key(keyword) {
            service.set(keyword, value).map_err(|_| problem())?;
        }
    }
    Ok(Some(service))
}
