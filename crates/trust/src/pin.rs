//! A pin trusts one key, under any name and at any date. So neither a new address nor a wrong clock shuts a node out.

use std::sync::Arc;

use dandori_model::Pin;
use rustls::pki_types::CertificateDer;
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, OtherError};

use crate::{Judge, Shown};

/// A handshake fails with this inside [`Error::Other`].
#[derive(Debug, thiserror::Error)]
#[error("its certificate is not the pinned one")]
pub struct NotPinned;

pub fn pin_of(certificate: &CertificateDer<'_>) -> Result<Pin, Error> {
    let key = ParsedCertificate::try_from(certificate)?.subject_public_key_info();
    let digest = ring::digest::digest(&ring::digest::SHA256, &key);
    digest.as_ref().try_into().map(Pin).map_err(|_| CertificateError::BadEncoding.into())
}

impl Judge for Pin {
    fn judge(&self, shown: &Shown<'_>) -> Result<(), Error> {
        match pin_of(shown.certificate)? == *self {
            true => Ok(()),
            false => Err(Error::Other(OtherError(Arc::new(NotPinned)))),
        }
    }
}
