//! Requests and their failures.

mod servers;
mod tcp;

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;
use std::time::Duration;

use dandori_model::{Pin, limits};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use servers::{Server, Servers};
use ureq::http::Response;
use ureq::{Body, RequestBuilder};

const JSON: &str = "application/json";
const BYTES: &str = "application/octet-stream";
/// A larger file is not sent before the server has had its chance to refuse it.
const ASKS_FIRST: u64 = 1 << 20;
const STORING: Duration = Duration::from_secs(3600);

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// If the request was `sent`, it may or may not have been carried out.
    #[error("cannot reach the server at {url}: {cause}")]
    Unreachable { url: String, cause: String, sent: bool },
    #[error("the server at {url} cannot be trusted: {cause}")]
    Untrusted { url: String, cause: String },
    /// The server answered, and did not do it.
    #[error("{message}")]
    Refused { status: u16, message: String },
    #[error("{url} does not answer as a dandori server of this version does: {cause}")]
    Garbled { url: String, cause: String },
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    /// Whether the same request may succeed later, when the server is back or has room on its disk.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { status: 502..=504 | 507, .. })
    }

    pub fn is_bad_token(&self) -> bool {
        matches!(self, Self::Refused { status: 401, .. })
    }
}

type Outcome = std::result::Result<Response<Body>, ureq::Error>;

/// Clones share their connections, and know together which server is serving.
#[derive(Clone)]
pub struct Client {
    servers: Arc<Servers>,
    pin: Option<Pin>,
    authorization: String,
    patience: Option<Duration>,
}

impl Client {
    /// `url` may hold, with commas between them, the addresses of a server and its standbys.
    pub fn new(url: &str, pin: Option<Pin>, token: &str) -> Result<Self> {
        let servers = Servers::new(url, pin)?;
        let token = token.trim();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Unusable(
                "the token holds characters that no token does; copy it again".into(),
            ));
        }
        Ok(Self { servers, pin, authorization: format!("Bearer {token}"), patience: None })
    }

    /// A clone that gives up on a server that is silent for this long.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self.clone() }
    }

    /// A clone that shows another token, which a server has made.
    pub fn with_token(&self, token: &str) -> Self {
        Self { authorization: format!("Bearer {token}"), ..self.clone() }
    }

    /// All its addresses, as [`Self::new`] takes them.
    pub fn url(&self) -> &str {
        &self.servers.list
    }

    /// The one address that it last found serving.
    pub fn current_url(&self) -> &str {
        &self.servers.current().url
    }

    pub fn pin(&self) -> Option<Pin> {
        self.pin
    }

    /// The proxy through which it reaches a server, as `DANDORI_PROXY` takes it.
    pub fn proxy(&self) -> Option<String> {
        self.servers.proxy().map(|proxy| proxy.uri().to_string())
    }

    pub(crate) fn get(&self, path: &str, query: &impl Serialize) -> Result<Response<Body>> {
        self.request(|server| Ok(self.prepare(server.http.get(server.address(path)), query)?.call()))
    }

    pub(crate) fn get_json<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.json(self.get(path, query)?)
    }

    pub(crate) fn post_json<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).map_err(|error| Error::Unusable(error.to_string()))?;
        self.json(self.request(|server| {
            Ok(self.prepare(server.http.post(server.address(path)), &())?.content_type(JSON).send(&body))
        })?)
    }

    pub(crate) fn put_bytes<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        body: &[u8],
    ) -> Result<T> {
        self.json(self.request(|server| {
            Ok(self.prepare(server.http.put(server.address(path)), query)?.content_type(BYTES).send(body))
        })?)
    }

    /// Streams all of a file, and waits for as long as the server may take to store it.
    pub(crate) fn put_file<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        mut file: &File,
    ) -> Result<T> {
        self.json(self.request(|server| {
            let size = file
                .rewind()
                .and_then(|()| file.metadata())
                .map_err(|error| Error::Unusable(error.to_string()))?
                .len();
            let mut request = self.prepare(server.http.put(server.address(path)), query)?.content_type(BYTES);
            if size > ASKS_FIRST {
                request = request.header("expect", "100-continue");
            }
            Ok(request
                .config()
                .timeout_per_read(Some(STORING))
                .timeout_per_write(Some(STORING))
                .build()
                .send(file))
        })?)
    }

    pub(crate) fn put_json<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).map_err(|error| Error::Unusable(error.to_string()))?;
        self.json(self.request(|server| {
            Ok(self.prepare(server.http.put(server.address(path)), &())?.content_type(JSON).send(&body))
        })?)
    }

    pub(crate) fn delete_json<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.json(
            self.request(|server| Ok(self.prepare(server.http.delete(server.address(path)), query)?.call()))?,
        )
    }

    pub(crate) fn bytes(&self, mut response: Response<Body>) -> Result<Vec<u8>> {
        let body = response.body_mut().with_config().limit(limits::SUBMISSION_BODY.0);
        body.read_to_vec().map_err(|error| self.unreachable(error))
    }

    fn json<T: DeserializeOwned>(&self, response: Response<Body>) -> Result<T> {
        serde_json::from_slice(&self.bytes(response)?).map_err(|error| self.garbled(error))
    }

    fn prepare<B>(&self, request: RequestBuilder<B>, query: &impl Serialize) -> Result<RequestBuilder<B>> {
        let mut request = request.header("authorization", &self.authorization);
        if self.patience.is_some() {
            request = request.config().timeout_per_read(self.patience).build();
        }
        let query = serde_json::to_value(query).map_err(|error| Error::Unusable(error.to_string()))?;
        for (name, value) in query.as_object().into_iter().flatten() {
            request = match value {
                Value::Null | Value::Bool(false) => request,
                Value::String(text) => request.query(name, text),
                other => request.query(name, other.to_string()),
            };
        }
        Ok(request)
    }

    /// Sends a request to the server that is serving. If that certainly did not carry it out, and another is
    /// serving by now, it is sent once more.
    fn request(&self, mut send: impl FnMut(&Server) -> Result<Outcome>) -> Result<Response<Body>> {
        let mut may_repeat = self.servers.are_several();
        loop {
            let server = self.servers.serving()?;
            let outcome = send(server)?;
            let was_turned_away = outcome.as_ref().is_ok_and(servers::is_turned_away);
            let error = match server.answer(outcome) {
                Err(error) if error.is_passing() || matches!(error, Error::Untrusted { .. }) => error,
                outcome => return outcome,
            };
            self.servers.doubt();
            let is_unsent = matches!(error, Error::Unreachable { sent: false, .. } | Error::Untrusted { .. });
            if !(std::mem::take(&mut may_repeat) && (is_unsent || was_turned_away)) {
                return Err(error);
            }
        }
    }

    /// For an answer that broke off.
    pub(crate) fn unreachable(&self, error: ureq::Error) -> Error {
        self.servers.doubt();
        self.servers.current().unreachable(error)
    }

    pub(crate) fn garbled(&self, cause: impl ToString) -> Error {
        self.servers.current().garbled(cause)
    }
}
