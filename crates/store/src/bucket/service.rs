//! Requests to the S3 service: trying again, and saying what went wrong. An address that is signed is a secret, and
//! is never part of a message.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::{Agent, Body, Proxy};

const PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_millis(1000)];
const CONNECT: Duration = Duration::from_secs(5);
/// With nothing sent or received.
const SILENCE: Duration = Duration::from_secs(20);
/// While the service is away, this many requests wait for it. The rest fail at once, and so tie up no threads.
const SCOUTS: usize = 4;
/// Of a page of a listing, or any other answer that is not an object.
const ANSWER_BYTES: u64 = 8 << 20;

pub enum Fault {
    /// The same request may succeed in a moment.
    Passing(String),
    /// It was waited for long enough.
    Silent(String),
    Lasting(String),
    NoSuchKey,
    PastTheEnd,
}

impl Fault {
    pub fn into_words(self) -> String {
        match self {
            Self::Passing(words) | Self::Silent(words) | Self::Lasting(words) => words,
            Self::NoSuchKey => "it answers 404; check `endpoint` and `bucket` under [s3]".into(),
            Self::PastTheEnd => "an object is shorter than it was".into(),
        }
    }
}

impl From<ureq::Error> for Fault {
    fn from(error: ureq::Error) -> Self {
        let distrust = |error: &rustls::Error| {
            Self::Lasting(format!(
                "TLS failed ({error}); check `endpoint` under [s3], or set SSL_CERT_FILE to your site's authority"
            ))
        };
        let away = |cause: &dyn std::fmt::Display| {
            format!("it cannot be reached ({cause}); check the S3 service and `endpoint` under [s3]")
        };
        match error {
            ureq::Error::Rustls(error) => distrust(&error),
            ureq::Error::Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(error) => distrust(error),
                None => Self::Passing(away(&error)),
            },
            ureq::Error::Timeout(_) => Self::Silent(away(&"no answer in time")),
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => Self::Lasting("its address is not valid".into()),
            other => Self::Passing(away(&other)),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        ureq::Error::from(error).into()
    }
}

pub struct Service {
    http: Agent,
    /// Why it is taken to be away.
    trouble: Mutex<Option<String>>,
    scouts: AtomicUsize,
}

impl Service {
    pub fn new(address: &str) -> Self {
        let uri = address.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("https"));
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            // Only where TLS hides the signatures from it.
            .proxy(uri.as_ref().and_then(|uri| Proxy::try_from_env().filter(|proxy| !proxy.is_no_proxy(uri))))
            .max_idle_connections(16)
            .max_idle_connections_per_host(16)
            .timeout_resolve(Some(CONNECT))
            .timeout_connect(Some(CONNECT))
            .timeout_per_read(Some(SILENCE))
            .timeout_per_write(Some(SILENCE))
            .user_agent(format!("dandori/{}", dandori_model::VERSION));
        if uri.is_some() {
            config = config.tls_config(dandori_trust::by_authorities());
        }
        Self { http: config.build().into(), trouble: Mutex::default(), scouts: AtomicUsize::new(0) }
    }

    /// Makes a request that is harmless to repeat.
    pub fn persist<T>(&self, mut request: impl FnMut(&Agent) -> Result<T, Fault>) -> Result<T, Fault> {
        let trouble = self.trouble().clone();
        let outcome = match trouble {
            Some(words) => {
                let may_go = self.scouts.fetch_add(1, Ordering::Relaxed) < SCOUTS;
                let outcome = may_go.then(|| request(&self.http));
                self.scouts.fetch_sub(1, Ordering::Relaxed);
                outcome.ok_or(Fault::Silent(words))?
            }
            None => {
                let mut pauses = PAUSES.into_iter();
                loop {
                    match (request(&self.http), pauses.next()) {
                        (Err(Fault::Passing(_)), Some(pause)) => std::thread::sleep(pause),
                        (outcome, _) => break outcome,
                    }
                }
            }
        };
        let now = match &outcome {
            Err(Fault::Passing(words) | Fault::Silent(words)) => Some(words.clone()),
            _ => None,
        };
        match (std::mem::replace(&mut *self.trouble(), now.clone()), now) {
            (None, Some(words)) => log::warn!("the bucket is away: {words}"),
            (Some(_), None) => log::info!("the bucket answers again"),
            _ => {}
        }
        outcome
    }

    fn trouble(&self) -> MutexGuard<'_, Option<String>> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn accept(outcome: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>, Fault> {
    let response = outcome?;
    let status = response.status().as_u16();
    if response.status().is_success() {
        return Ok(response);
    }
    Err(refusal(status, &text(response).unwrap_or_default()))
}

pub fn text(response: Response<Body>) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    response.into_body().into_reader().take(ANSWER_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Result<&'a str, Fault> {
    response.headers().get(name).and_then(|value| value.to_str().ok()).ok_or_else(garbled)
}

pub fn garbled() -> Fault {
    Fault::Lasting("it does not answer as S3 does; check `endpoint` under [s3]".into())
}

/// Only the code of a refusal is shown. The rest may quote the request.
pub fn refusal(status: u16, body: &str) -> Fault {
    let code = body.split_once("<Code>").map_or("", |(_, rest)| rest);
    let code: String = code.chars().take_while(char::is_ascii_alphanumeric).take(64).collect();
    let answer = format!("it answers {status} {code}").trim_end().to_owned();
    let advice = match (status, code.as_str()) {
        (404, "NoSuchKey" | "") => return Fault::NoSuchKey,
        (416, _) => return Fault::PastTheEnd,
        (408 | 429 | 500.., _) | (_, "RequestTimeout" | "InternalError" | "SlowDown") => {
            return Fault::Passing(format!("{answer}; the S3 service may be busy, full or failing"));
        }
        (_, "NoSuchBucket") => "create the bucket, or correct `bucket` under [s3]",
        (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken") => {
            "check the keys and `region` under [s3]"
        }
        (_, "RequestTimeTooSkewed") => "set this machine's clock",
        (401 | 403, _) => {
            "check the keys under [s3], that they may read, write, list and delete there, and this machine's clock"
        }
        _ => "check `endpoint`, `region` and `path_style` under [s3]",
    };
    Fault::Lasting(format!("{answer}; {advice}"))
}
