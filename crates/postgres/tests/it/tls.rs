//! TLS, against servers that this test starts, since it must choose their certificates and logins.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use quillon_postgres::Database;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, SerialNumber,
};
use tempfile::TempDir;

/// The user `plain` may connect only without TLS, `secure` only with it, and `holder` only with a
/// certificate. So a login proves which was used.
const LOGINS: &str = "hostnossl all plain 127.0.0.1/32 scram-sha-256
hostssl all secure 127.0.0.1/32 scram-sha-256
hostssl all holder 127.0.0.1/32 cert
";

struct Server {
    folder: TempDir,
    password: String,
    port: u16,
}

fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

fn as_root() -> bool {
    run(Command::new("id").arg("-u")) == "0"
}

fn write_certificates(folder: &Path) {
    let named = |name: &str| {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params
    };
    let [authority, _] = ["authority", "stranger"].map(|name| {
        let mut params = named(name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        fs::write(folder.join(format!("{name}.crt")), issuer.pem()).unwrap();
        issuer
    });
    for name in ["db.test", "holder"] {
        let (key, key_file) = (
            // Under TLS 1.2 the server takes no other curve by default.
            KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
            folder.join(format!("{name}.key")),
        );
        let (mut params, serial) = (named(name), SerialNumber::from(name.len() as u64));
        params.serial_number = Some(serial.clone());
        let certificate = params.signed_by(&key, &authority).unwrap();
        fs::write(folder.join(format!("{name}.crt")), certificate.pem()).unwrap();
        let revocation = CertificateRevocationListParams {
            this_update: params.not_before,
            next_update: params.not_after,
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![RevokedCertParams {
                serial_number: serial,
                revocation_time: params.not_before,
                reason_code: None,
                invalidity_date: None,
            }],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        let list = revocation.signed_by(&authority).unwrap().pem().unwrap();
        fs::write(folder.join(format!("{name}.crl")), list).unwrap();
        fs::write(&key_file, key.serialize_pem()).unwrap();
        fs::set_permissions(key_file, fs::Permissions::from_mode(0o600)).unwrap();
    }
}

impl Server {
    fn new() -> Self {
        let (folder, password) = (
            tempfile::tempdir().unwrap(),
            uuid::Uuid::new_v4().to_string(),
        );
        write_certificates(folder.path());
        fs::write(folder.path().join("logins"), LOGINS).unwrap();
        let roles = format!(
            "CREATE USER plain PASSWORD '{password}'; CREATE USER secure PASSWORD '{password}'; CREATE USER holder\n"
        );
        fs::write(folder.path().join("roles"), roles).unwrap();
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let server = Self {
            folder,
            password,
            port,
        };
        if as_root() {
            run(Command::new("chown")
                .args(["-R", "postgres:"])
                .arg(server.folder.path()));
        }
        run(server.program("initdb").args([
            "-D",
            "data",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]));
        let roles = fs::File::open(server.folder.path().join("roles")).unwrap();
        run(server
            .program("postgres")
            .args(["--single", "-F", "-D", "data", "postgres"])
            .stdin(roles));
        server
    }

    /// PostgreSQL refuses to run as root.
    fn program(&self, name: &str) -> Command {
        let program = Path::new(&run(Command::new("pg_config").arg("--bindir"))).join(name);
        let mut command = Command::new(if as_root() { "setpriv" } else { "env" });
        if as_root() {
            command.args(["--reuid=postgres", "--regid=postgres", "--init-groups"]);
        }
        command.arg(program).current_dir(&self.folder);
        command
    }

    fn restart(&self, ssl: &str) {
        let options = format!(
            "-h 127.0.0.1 -p {} -k '' -F --hba_file={}/logins --ssl={ssl} --ssl_max_protocol_version=TLSv1.2 \
             --ssl_cert_file=../db.test.crt --ssl_key_file=../db.test.key --ssl_ca_file=../authority.crt",
            self.port,
            self.folder.path().display(),
        );
        run(self
            .program("pg_ctl")
            .args(["restart", "-D", "data", "-l", "log", "-o", &options]));
    }

    /// `host` is only the name that the certificate is checked for: the address is always 127.0.0.1.
    async fn check(&self, user: &str, host: &str, parameters: &str, refusal: Option<&str>) {
        let parameters = parameters.replace("=./", &format!("={}/", self.folder.path().display()));
        let url = format!(
            "postgres://{user}:{}@{host}:{}/postgres?hostaddr=127.0.0.1&{parameters}",
            self.password, self.port
        );
        match (Database::connect(&url, 1).await, refusal) {
            (Ok(_), None) => {}
            (Err(error), Some(cause)) if error.to_string().contains(cause) => {
                assert!(!error.to_string().contains(&self.password))
            }
            (outcome, _) => {
                let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
                panic!("{user} at {host} with {parameters}: {outcome:?}\n{log}")
            }
        }
    }

    /// What another process prints when it connects with these variables and a password file.
    fn connect_by_variables(&self, variables: &str) -> String {
        let passfile = self.folder.path().join(".pgpass");
        fs::write(&passfile, format!("db.test:*:*:secure:{}", self.password)).unwrap();
        fs::set_permissions(passfile, fs::Permissions::from_mode(0o600)).unwrap();
        run(Command::new(std::env::current_exe().unwrap())
            .args([
                "--exact",
                "tls::connect_to_an_empty_url",
                "--ignored",
                "--nocapture",
            ])
            .current_dir(&self.folder)
            .envs(variables.split(' ').filter_map(|it| it.split_once('=')))
            .env("HOME", self.folder.path())
            .env("PGPORT", self.port.to_string())
            .env("QUILLON_TEST_CHILD", "1"))
    }
}

#[tokio::test]
#[ignore = "run by the next test, in a process with variables of its own"]
async fn connect_to_an_empty_url() {
    if std::env::var_os("QUILLON_TEST_CHILD").is_some() {
        match Database::connect("postgres://", 1).await {
            Ok(_) => println!("connected"),
            Err(error) => println!("{error}"),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self
            .program("pg_ctl")
            .args(["stop", "-D", "data", "-m", "immediate"])
            .output();
    }
}

#[tokio::test]
async fn each_sslmode_checks_what_it_promises() {
    if crate::server().is_none() {
        return;
    }
    let server = Server::new();
    server.restart("on");
    let (login, issuer) = (Some("pg_hba.conf"), Some("UnknownIssuer"));
    for (user, host, parameters, refusal) in [
        ("plain", "db.test", "sslmode=disable", None),
        ("secure", "db.test", "sslmode=disable", login),
        ("secure", "other.test", "", None),
        ("plain", "db.test", "sslmode=prefer", None),
        (
            "plain",
            "db.test",
            "sslmode=prefer&sslrootcert=./stranger.crt",
            issuer,
        ),
        ("plain", "db.test", "sslmode=allow", None),
        ("secure", "db.test", "sslmode=allow", None),
        (
            "secure",
            "db.test",
            "sslmode=allow&sslrootcert=./stranger.crt",
            issuer,
        ),
        (
            "secure",
            "db.test",
            "ssl=true&sslsni=0&ssl_max_protocol_version=TLSv1.2",
            None,
        ),
        (
            "secure",
            "db.test",
            "ssl=true&ssl_min_protocol_version=TLSv1.3",
            Some("handshake"),
        ),
        (
            "secure",
            "db.test",
            "ssl=true&sslrootcert=./authority.crt&sslcrl=./holder.crl",
            None,
        ),
        (
            "secure",
            "other.test",
            "ssl=true&sslrootcert=./authority.crt&sslcrl=./db.test.crl",
            Some("Revoked"),
        ),
        ("secure", "other.test", "sslmode=prefer", None),
        (
            "secure",
            "other.test",
            "sslmode=require&channel_binding=require",
            None,
        ),
        ("plain", "db.test", "sslmode=require", login),
        (
            "secure",
            "db.test",
            "sslmode=require&sslrootcert=./stranger.crt",
            issuer,
        ),
        (
            "secure",
            "other.test",
            "sslmode=verify-ca&sslrootcert=./authority.crt",
            None,
        ),
        (
            "secure",
            "db.test",
            "sslmode=verify-ca&sslrootcert=./stranger.crt",
            issuer,
        ),
        (
            "secure",
            "db.test",
            "sslmode=verify-full&sslrootcert=./authority.crt",
            None,
        ),
        (
            "secure",
            "other.test",
            "sslmode=verify-full&sslrootcert=./authority.crt",
            Some("not valid for name"),
        ),
        (
            "secure",
            "db.test",
            "sslmode=verify-full&sslrootcert=./stranger.crt",
            issuer,
        ),
        (
            "secure",
            "db.test",
            "sslmode=verify-full",
            Some("certificate"),
        ),
        (
            "secure",
            "db.test",
            "sslmode=verify-full&sslrootcert=./absent.crt",
            Some("cannot read"),
        ),
        (
            "holder",
            "db.test",
            "sslmode=require",
            Some("client certificate"),
        ),
        (
            "holder",
            "db.test",
            "sslmode=require&sslcert=./holder.crt&sslkey=./holder.key",
            None,
        ),
    ] {
        server.check(user, host, parameters, refusal).await;
    }

    let variables = "PGHOST=db.test PGHOSTADDR=127.0.0.1 PGUSER=secure PGDATABASE=postgres PGSSLMODE=verify-full";
    assert!(
        server
            .connect_by_variables(variables)
            .contains("certificate")
    );
    let variables = format!("{variables} PGSSLROOTCERT=authority.crt");
    assert!(
        server
            .connect_by_variables(&variables)
            .contains("connected")
    );

    server.restart("off");
    server
        .check("plain", "db.test", "sslmode=prefer", None)
        .await;
    for mode in [
        "require",
        "verify-ca&sslrootcert=./authority.crt",
        "verify-full&sslrootcert=./authority.crt",
    ] {
        server
            .check(
                "plain",
                "db.test",
                &format!("sslmode={mode}"),
                Some("does not support TLS"),
            )
            .await;
    }
}
