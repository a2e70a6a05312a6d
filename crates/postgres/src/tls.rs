//! TLS, with the three levels of checking that `sslmode` can ask for.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName, UnixTime,
};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    SupportedProtocolVersion,
};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Whether to encrypt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Disable,
    /// Only if the server insists.
    Allow,
    /// Unless the server will not.
    Prefer,
    Require,
}

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Check {
    Nothing,
    Chain,
    ChainAndName,
}

/// All paths are of PEM files.
pub(crate) struct Tls {
    pub(crate) mode: Mode,
    pub(crate) check: Check,
    /// With none, the operating system's.
    pub(crate) roots: Option<PathBuf>,
    /// Revocation lists, and folders of them.
    pub(crate) revoked: Vec<PathBuf>,
    /// The client's certificate and key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
    pub(crate) versions: Vec<&'static SupportedProtocolVersion>,
    /// Whether the host's name is sent, as Server Name Indication.
    pub(crate) sends_name: bool,
}

impl Tls {
    /// Reads the files each time, so that a renewed certificate needs no restart.
    pub(crate) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds far faster than aws-lc"
        )]
        let provider = Arc::new(ring::default_provider());
        let verifier = Verifier {
            chain: (self.check != Check::Nothing)
                .then(|| self.chain(&provider))
                .transpose()?,
            checks_name: self.check == Check::ChainAndName,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.versions)
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                // The parser's own error can quote a line of the file.
                let key = PrivateKeyDer::from_pem_file(key).map_err(|_| {
                    format!(
                        "`sslkey`: cannot read an unencrypted PEM key from {}",
                        key.display()
                    )
                })?;
                builder
                    .with_client_auth_cert(read("sslcert", certificate)?, key)
                    .map_err(|error| format!("`sslkey`: {error}"))?
            }
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.enable_sni = self.sends_name;
        Ok(MakeRustlsConnect::new(config))
    }

    fn chain(&self, provider: &Arc<CryptoProvider>) -> Result<Arc<WebPkiServerVerifier>, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.roots {
            Some(path) => read("sslrootcert", path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        if roots.is_empty() {
            return Err(
                "there is no certificate to trust; name a PEM file in `sslrootcert`".into(),
            );
        }
        let lists = self.revoked.iter().map(|path| revocation_lists(path));
        WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .with_crls(lists.collect::<Result<Vec<_>, _>>()?.concat())
            .enforce_revocation_expiration()
            .build()
            .map_err(|error| format!("`sslcrl` must hold version 2 revocation lists: {error}"))
    }
}

fn read<T: PemObject>(parameter: &str, path: &Path) -> Result<Vec<T>, String> {
    T::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("`{parameter}`: cannot read {}: {error}", path.display()))
}

fn revocation_lists(path: &Path) -> Result<Vec<CertificateRevocationListDer<'static>>, String> {
    let lists = match fs::read_dir(path) {
        Ok(entries) => {
            let files = entries
                .flatten()
                .map(|it| it.path())
                .filter(|it| it.is_file());
            let lists = files.map(|file| read("sslcrldir", &file));
            lists.collect::<Result<Vec<_>, _>>()?.concat()
        }
        Err(_) => read("sslcrl", path)?,
    };
    match lists.is_empty() {
        true => Err(format!("{} holds no PEM revocation list", path.display())),
        false => Ok(lists),
    }
}

#[derive(Debug)]
struct Verifier {
    chain: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chain) = &self.chain else {
            return Ok(ServerCertVerified::assertion());
        };
        match chain.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The name is checked last, so the chain is good.
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
