//! TLS under the HTTP client. A server is known by a pin, or else by the authorities that this machine trusts.

use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock};

use dandori_model::Pin;
use dandori_trust::{NotPinned, authorities, provider, verifier};
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, ClientConnection, OtherError, RootCertStore, StreamOwned};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

/// No connection was made, so no request was sent.
#[derive(Debug, thiserror::Error)]
pub enum Handshake {
    #[error("{0}")]
    Untrusted(String),
    #[error("{0}")]
    Broken(String),
}

impl From<io::Error> for Handshake {
    fn from(error: io::Error) -> Self {
        Self::Untrusted(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::Other(OtherError(cause))) if cause.is::<NotPinned>() => format!(
                "{cause}. Another machine may be answering in its place; if the server has a new certificate, get a \
                 new join token or pin from it"
            ),
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                "no authority that this machine trusts has signed its certificate; set DANDORI_PIN to the pin that \
                 `dandori status` shows on the server, or SSL_CERT_FILE to your site's authority"
                    .into()
            }
            Some(rustls::Error::InvalidCertificate(problem)) => {
                format!("{problem}; check the address, the certificate and this machine's clock")
            }
            Some(rustls::Error::InvalidMessage(_)) => {
                return Self::Broken("it does not speak TLS; for a server with --plain-http, write http://".into());
            }
            _ => return Self::Broken(format!("the TLS handshake broke off: {error}")),
        })
    }
}

#[derive(Debug)]
pub struct Tls {
    pin: Option<Pin>,
    /// Made at first need, since reading the machine's authorities takes a while.
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Tls {
    pub fn new(pin: Option<Pin>) -> Self {
        Self { pin, config: OnceLock::new() }
    }

    fn configure(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let builder = match self.pin {
            Some(pin) => builder.dangerous().with_custom_certificate_verifier(verifier(pin)),
            None => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(authorities());
                builder.with_root_certificates(roots)
            }
        };
        Ok(Arc::new(builder.with_no_client_auth()))
    }

    fn shake_hands(
        &self,
        details: &ConnectionDetails,
        below: Box<dyn Transport>,
    ) -> Result<Encrypted, Handshake> {
        let broken = |error: &dyn std::error::Error| Handshake::Broken(format!("cannot use TLS: {error}"));
        let config = self.config.get_or_init(|| self.configure()).clone().map_err(|error| broken(&error))?;
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|error| broken(&error))?;
        let mut connection = ClientConnection::new(config, name).map_err(|error| broken(&error))?;
        let mut socket = TransportAdapter::new(below, details.current_time.clone());
        socket.set_timeout(details.timeout);
        connection.complete_io(&mut socket)?;
        let buffers =
            LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Encrypted { buffers, stream: StreamOwned::new(connection, socket) })
    }
}

impl<Below: Transport> Connector<Below> for Tls {
    type Out = Either<Below, Encrypted>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        below: Option<Below>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        match below {
            Some(below) if details.needs_tls() => match self.shake_hands(details, below.boxed()) {
                Ok(encrypted) => Ok(Some(Either::B(encrypted))),
                Err(failure) => Err(ureq::Error::Other(Box::new(failure))),
            },
            below => Ok(below.map(Either::A)),
        }
    }
}

pub struct Encrypted {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter>,
}

impl std::fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Encrypted")
    }
}

impl Transport for Encrypted {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount]).and_then(|()| self.stream.flush())?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let length = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(length);
        Ok(length > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
