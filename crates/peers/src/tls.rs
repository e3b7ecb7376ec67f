//! A listener makes a key of its own, and peers know it by the pin that the tracker passes on.

use std::sync::Arc;

use anyhow::{Context, Result};
use dandori_model::Pin;
use dandori_trust::{pin_of, provider, verifier};
use rustls::client::Resumption;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::version::TLS13;
use rustls::{ClientConfig, Error, ServerConfig};

pub(crate) fn serving() -> Result<(Arc<ServerConfig>, Pin)> {
    let made = rcgen::generate_simple_self_signed(["dandori".into()]).context("cannot make a certificate")?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into())?;
    config.send_tls13_tickets = 0;
    Ok((config.into(), pin_of(made.cert.der())?))
}

pub(crate) fn asking(pin: Pin) -> Result<Arc<ClientConfig>, Error> {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(verifier(pin))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    Ok(config.into())
}
