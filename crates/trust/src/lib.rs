//! Whom TLS connections trust: a pinned key, the machine's authorities, or a judge of the caller's own.

mod judge;
mod pin;

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub use judge::{Judge, Shown, verifier};
pub use pin::{NotPinned, pin_of};

#[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The machine's, or those in `SSL_CERT_FILE`. Reading them takes a while.
pub fn authorities() -> Vec<CertificateDer<'static>> {
    rustls_native_certs::load_native_certs().certs
}

/// For HTTPS to a service that one of the [`authorities`] vouches for. They are read once.
pub fn by_authorities() -> TlsConfig {
    static CONFIG: LazyLock<TlsConfig> = LazyLock::new(|| {
        let roots = Vec::from_iter(authorities().iter().map(|der| Certificate::from_der(der).to_owned()));
        let config = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots));
        config.unversioned_rustls_crypto_provider(provider()).build()
    });
    CONFIG.clone()
}

/// For HTTPS that accepts any certificate.
pub fn blindly() -> TlsConfig {
    TlsConfig::builder().unversioned_rustls_crypto_provider(provider()).disable_verification(true).build()
}
