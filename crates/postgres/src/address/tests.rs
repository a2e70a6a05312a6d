//! What a URL and an environment come to. Nothing here connects.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::*;
use crate::tls::Check;

struct Home(TempDir);

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(".postgresql")).unwrap();
        for (name, text) in files {
            fs::write(home.path().join(name), text).unwrap();
            fs::set_permissions(home.path().join(name), fs::Permissions::from_mode(0o600)).unwrap();
        }
        Self(home)
    }

    /// `variables` is like `A=1 B=2`, and `~` stands for this folder.
    fn parse(&self, url: &str, variables: &str) -> Result<Address, String> {
        let expand = |text: &str| text.replace('~', self.0.path().to_str().unwrap());
        let variables = expand(&format!("{variables} HOME=~ PGSYSCONFDIR=~ PGUSER=me"));
        let variable = |name: &str| {
            let mut all = variables.split(' ');
            all.find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        Address::parse_in(&expand(url), &variable)
    }

    /// As `user:password at host:port/database`, with the password for the last host.
    fn login(&self, url: &str, variables: &str) -> String {
        let address = self.parse(url, variables).expect(url);
        let config = address.config(address.hosts.last().unwrap());
        let password = String::from_utf8_lossy(config.get_password().unwrap_or_default());
        format!(
            "{}:{password} {}",
            config.get_user().unwrap(),
            address.place()
        )
    }
}

#[test]
fn urls_mean_what_they_mean_to_psql() {
    let home = Home::with(&[]);
    for (url, login) in [
        ("postgresql://", "me: at SOCKET:5432/me"),
        ("postgres://you@:7/", "you: at SOCKET:7/you"),
        ("postgres://one,[::1]:7/x", "me: at one:5432,::1:7/x"),
        ("postgres:///x?host=a,b&port=7,8", "me: at a:7,b:8/x"),
        ("postgres:///x?host=a,&port=7", "me: at a:7,SOCKET:7/x"),
        (
            "postgres://one:7/x?host=two&host=three&dbname=y",
            "me: at three:7/y",
        ),
        ("postgres://%2Frun%2Fdb/x", "me: at /run/db:5432/x"),
        ("postgres:///x?host=/run/db", "me: at /run/db:5432/x"),
        (
            "postgres:///x?hostaddr=127.0.0.1",
            "me: at 127.0.0.1:5432/x",
        ),
        (
            "postgres://db:7/x?user=a@b&password=c@d/e",
            "a@b:c@d/e at db:7/x",
        ),
        ("postgres://[::1]/x?user=a@b", "a@b: at ::1:5432/x"),
        ("postgres://a:7,b/x?user=a@b", "a@b: at a:7,b:5432/x"),
        (
            "postgres://a%40b:c?d:e+f@db/x%20y",
            "a@b:c?d:e+f at db:5432/x y",
        ),
        (
            "postgres://db/x?gssencmode=disable&client_encoding=UTF8&sslcompression=0",
            "me: at db:5432/x",
        ),
        // In these two, psql would take `you` for the host.
        ("postgres://you:a/b@db/x", "you:a/b at db:5432/x"),
        ("postgres://you:12/b@db/x", "you:12/b at db:5432/x"),
    ] {
        assert_eq!(home.login(url, ""), login.replace("SOCKET", default_host()));
    }
}

#[test]
fn the_url_beats_the_service_which_beats_the_variables() {
    let home = Home::with(&[
        (
            ".pg_service.conf",
            "[a]\nhost=no\n\n[shop]\n# A comment\n host=s\nport=2\n[b]\nuser=no",
        ),
        (
            "pg_service.conf",
            "[shop]\nhost=no\n[shared]\nhost=t\n[bad]\npassword hunter2",
        ),
    ]);
    let variables = "PGHOST=v PGPORT=1 PGUSER=you PGPASSWORD=p PGDATABASE=d";
    for (url, login) in [
        ("postgres://", "you:p at v:1/d"),
        ("postgres://u", "you:p at u:1/d"),
        ("postgres://u,w", "you:p at u:5432,w:5432/d"),
        ("postgres://a:b@u:3/x", "a:b at u:3/x"),
        ("postgres://?service=shop", "you:p at s:2/d"),
        ("postgres://:3?service=shop", "you:p at s:3/d"),
        ("postgres://?service=shared", "you:p at t:1/d"),
    ] {
        assert_eq!(home.login(url, variables), login);
    }
    assert_eq!(home.login("postgres://", "PGSERVICE=shop"), "me: at s:2/me");
    let refusal = |variables| home.parse("postgres://", variables).err().unwrap();
    assert!(refusal("PGSERVICE=absent").contains("`absent` is in none of"));
    assert!(
        refusal("PGSERVICE=bad").ends_with("line 6 must be a parameter, like `host=db.internal`")
    );
}

#[test]
fn the_password_file_gives_each_host_its_first_match() {
    let lines = "#db:*:*:*:no\ndb:7:*:*:a\\:b\\\\\ndb:*:x:me:c\nlocalhost:*:*:*:d\n*:*:*:*:e";
    let home = Home::with(&[(".pgpass", lines), ("other", "*:*:*:*:f")]);
    for (url, variables, password) in [
        ("postgres://one,db:7/x", "", "me:a:b\\ "),
        ("postgres://db/x", "", "me:c "),
        ("postgres:///x", "", "me:d "),
        ("postgres://db/y", "", "me:e "),
        ("postgres://db/x?passfile=~/other", "", "me:f "),
        ("postgres://db/x", "PGPASSFILE=~/other", "me:f "),
        ("postgres://db/x", "PGPASSWORD=g", "me:g "),
        ("postgres://db/x?passfile=~/absent", "", "me: "),
    ] {
        assert!(
            home.login(url, variables).starts_with(password),
            "{url} {variables}"
        );
    }
    fs::set_permissions(
        home.0.path().join(".pgpass"),
        fs::Permissions::from_mode(0o644),
    )
    .unwrap();
    assert_eq!(home.login("postgres://db/x", ""), "me: at db:5432/x");
}

#[test]
fn tls_is_as_strict_as_the_variables_and_the_usual_files_ask() {
    let (bare, rooted) = (Home::with(&[]), Home::with(&[(".postgresql/root.crt", "")]));
    for (home, query, variables, mode, check) in [
        (&bare, "", "", Mode::Prefer, Check::Nothing),
        (
            &bare,
            "",
            "PGSSLMODE=verify-full",
            Mode::Require,
            Check::ChainAndName,
        ),
        (
            &bare,
            "sslmode=allow",
            "PGSSLMODE=require",
            Mode::Allow,
            Check::Nothing,
        ),
        (&bare, "", "PGREQUIRESSL=1", Mode::Require, Check::Nothing),
        (
            &bare,
            "ssl=true",
            "PGSSLROOTCERT=ca.pem",
            Mode::Require,
            Check::Chain,
        ),
        (
            &bare,
            "",
            "PGSSLROOTCERT=system",
            Mode::Require,
            Check::ChainAndName,
        ),
        (&rooted, "sslmode=require", "", Mode::Require, Check::Chain),
        (
            &rooted,
            "",
            "PGSSLMODE=verify-ca",
            Mode::Require,
            Check::Chain,
        ),
    ] {
        let tls = home
            .parse(&format!("postgres://db?{query}"), variables)
            .unwrap()
            .tls;
        assert_eq!((tls.mode, tls.check), (mode, check), "{query} {variables}");
    }
}

#[test]
fn a_protection_that_cannot_be_given_is_refused_by_the_name_of_its_variable() {
    let home = Home::with(&[]);
    for variable in [
        "PGSSLMODE=",
        "PGSSLMODE=verify",
        "PGSSLMODE=verify-ca",
        "PGGSSENCMODE=require",
        "PGREQUIREPEER=postgres",
        "PGREQUIREAUTH=scram-sha-256",
        "PGSSLCERTMODE=require",
        "PGSSLMINPROTOCOLVERSION=TLSv2",
    ] {
        let error = home.parse("postgres://", variable).err().expect(variable);
        assert!(
            error.contains(variable.split('=').next().unwrap()),
            "{error}"
        );
    }
}

#[test]
fn options_are_split_as_the_server_splits_them() {
    let settings = options::settings(r"-c a=1  -cB=x\ y -e --lock-timeout=2s endpoint=e");
    let settings = Vec::from_iter(
        settings
            .iter()
            .map(|(name, value)| format!("{name}:{value}")),
    );
    assert_eq!(settings, ["a:1", "b:x y", "lock_timeout:2s"]);
}

#[test]
fn a_silent_network_is_noticed_in_half_a_minute_unless_the_url_says_otherwise() {
    let seconds = |url| {
        let config = Home::with(&[]).parse(url, "").unwrap().shared;
        let limit = config.get_tcp_user_timeout().unwrap();
        (config.get_keepalives_idle().as_secs(), limit.as_secs())
    };
    assert_eq!(seconds("postgres://db/x"), (15, 30));
    assert_eq!(
        seconds("postgres://db/x?keepalives_idle=60&tcp_user_timeout=90000"),
        (60, 90)
    );
}
