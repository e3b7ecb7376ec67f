//! TLS to the database, with the meanings that `sslmode` has in `psql`.

use std::path::{Path, PathBuf};

use dandori_trust::{Judge, Shown, authorities, provider, verifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    #[default]
    Nothing,
    Authority,
    AuthorityAndName,
}

#[derive(Default, PartialEq)]
pub struct Tls {
    pub check: Check,
    /// Without it, or if it is `system`, this machine's authorities are trusted.
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Tls {
    /// Reads the files each time, so that renewed ones are taken up.
    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let file = self.authority.as_deref().filter(|&path| path != "system");
        let check = self.check.max(match (&self.authority, file) {
            (None, _) => Check::Nothing,
            (Some(_), Some(_)) => Check::Authority,
            (Some(_), None) => Check::AuthorityAndName,
        });
        let trusted = match file {
            Some(file) => certificates(file)?,
            None if check == Check::Nothing => Vec::new(),
            None => authorities(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?;
        let builder =
            builder.dangerous().with_custom_certificate_verifier(verifier(Mode { check, roots, trusted }));
        let Some((certificate, key)) = self.certificate.as_deref().zip(self.key.as_deref()) else {
            return Ok(MakeRustlsConnect::new(builder.with_no_client_auth()));
        };
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(|error| format!("cannot read a key in PEM form from {}: {error}", key.display()))?;
        let config = builder.with_client_auth_cert(certificates(certificate)?, secret);
        config.map(MakeRustlsConnect::new).map_err(|error| format!("cannot use sslcert and sslkey: {error}"))
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{} holds no certificate in PEM form", path.display())),
        found => found.map_err(|error| format!("cannot read {}: {error}", path.display())),
    }
}

#[derive(Debug)]
struct Mode {
    check: Check,
    roots: RootCertStore,
    /// A database's self-signed certificate is often its own authority, which no chain allows.
    trusted: Vec<CertificateDer<'static>>,
}

impl Judge for Mode {
    fn judge(&self, &Shown { certificate, chain, name, now }: &Shown<'_>) -> Result<(), rustls::Error> {
        let parsed = || ParsedCertificate::try_from(certificate);
        if self.check >= Check::Authority && !self.trusted.contains(certificate) {
            let algorithms = provider().signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed()?, &self.roots, chain, now, algorithms)?;
        }
        if self.check == Check::AuthorityAndName {
            verify_server_name(&parsed()?, name)?;
        }
        Ok(())
    }
}
