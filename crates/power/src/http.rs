//! One request and its answer. No redirect is followed, since it would carry credentials elsewhere.

use std::time::Duration;

use dandori_model::VERSION;
use ureq::http::{Request, StatusCode};
use ureq::{Agent, Error, Proxy, Timeout};

const ANSWER_BYTES: u64 = 32 << 20;
const TO_CONNECT: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// It is reached through the environment's proxy, if it has TLS.
    Cloud,
    Controller {
        is_verified: bool,
    },
}

pub struct NoAnswer {
    /// It goes on from the peer's name.
    pub words: String,
    pub may_have_arrived: bool,
}

pub fn send(
    peer: Peer,
    request: ureq::http::Result<Request<String>>,
) -> Result<(StatusCode, String), NoAnswer> {
    let request =
        request.map_err(|_| NoAnswer { words: "has no valid address".into(), may_have_arrived: false })?;
    let mut config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .timeout_connect(Some(TO_CONNECT))
        .timeout_global(Some(PATIENCE))
        .user_agent(format!("dandori/{VERSION}"));
    if request.uri().scheme_str() == Some("https") {
        let is_blind = peer == Peer::Controller { is_verified: false };
        config = config.tls_config(if is_blind {
            dandori_trust::blindly()
        } else {
            dandori_trust::by_authorities()
        });
        config = config
            .proxy(Proxy::try_from_env().filter(|it| peer == Peer::Cloud && !it.is_no_proxy(request.uri())));
    }
    let agent = config.build().new_agent();
    let answer = if request.body().is_empty() { agent.run(request.map(drop)) } else { agent.run(request) };
    let read = answer
        .and_then(|mut it| Ok((it.status(), it.body_mut().with_config().limit(ANSWER_BYTES).read_to_vec()?)));
    read.map(|(status, body)| (status, String::from_utf8_lossy(&body).into_owned())).map_err(|error| {
        let is_unsent =
            matches!(&error, Error::Timeout(Timeout::Resolve | Timeout::Connect) | Error::HostNotFound)
                || matches!(&error, Error::Io(it) if it.kind() == std::io::ErrorKind::ConnectionRefused);
        let words = match error {
            Error::Timeout(_) => "does not answer".into(),
            error => format!("cannot be reached ({})", crate::quote(&error.to_string())),
        };
        NoAnswer { words, may_have_arrived: !is_unsent }
    })
}
