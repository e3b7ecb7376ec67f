//! Ranges of one version of an object in S3. A presigned URL is a secret, and is never part of a message.

use std::io::Read;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use dandori_model::Size;
use dandori_model::swarm::Object;
use ureq::http::{Response, Uri};
use ureq::{Agent, Body, Proxy};

use crate::{LANES, Part, Source};

const CONNECT: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(20);
/// Before each try at one range.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(50), Duration::from_millis(500)];
/// How long ranges go through the server before the store is tried again.
const DETOUR: Duration = Duration::from_secs(300);

/// The object is no longer the one with this size and ETag.
#[derive(Debug, thiserror::Error)]
#[error("{address} changed while it was being fetched; submit again once nothing writes to it")]
pub struct Changed {
    pub address: String,
}

pub struct ObjectSource<'a> {
    object: &'a Object,
    renew: &'a (dyn Fn() -> Result<String> + Sync),
    relay: &'a dyn Source,
    url: Mutex<String>,
    /// Made at first need, since reading the machine's authorities takes a while.
    http: OnceLock<Agent>,
    /// When the store last failed, and how.
    detour: Mutex<Option<(Instant, String)>>,
}

enum Setback {
    Changed,
    /// Its signature may have expired.
    Denied,
    Passing(String),
    Lasting(String),
}

impl<'a> ObjectSource<'a> {
    /// `relay` fetches through the server, and must fail if the object there is not this version.
    pub fn new(
        object: &'a Object,
        url: String,
        renew: &'a (dyn Fn() -> Result<String> + Sync),
        relay: &'a dyn Source,
    ) -> Self {
        Self { object, renew, relay, url: url.into(), http: OnceLock::new(), detour: Mutex::default() }
    }

    /// The inner error says why the store is of no use.
    fn straight(&self, offset: u64, into: &mut [u8]) -> Result<Result<(), String>, Changed> {
        let mut why = String::new();
        for pause in PAUSES {
            std::thread::sleep(pause);
            let url = locked(&self.url).clone();
            why = match self.get(&url, offset, into) {
                Ok(()) => return Ok(Ok(())),
                Err(Setback::Changed) => return Err(Changed { address: self.object.address.clone() }),
                Err(Setback::Lasting(why)) => return Ok(Err(why)),
                Err(Setback::Passing(why)) => why,
                Err(Setback::Denied) => {
                    let mut current = locked(&self.url);
                    // Another lane may have renewed it meanwhile.
                    if *current == url {
                        *current = (self.renew)().unwrap_or(url);
                    }
                    "it refused the signed address".into()
                }
            };
        }
        Ok(Err(why))
    }

    fn get(&self, url: &str, offset: u64, into: &mut [u8]) -> Result<(), Setback> {
        let uri: Uri = url.parse().map_err(|_| Setback::Lasting("its address cannot be read".into()))?;
        let range = format!("{offset}-{}", (offset + into.len() as u64).saturating_sub(1));
        let request = self.http.get_or_init(|| agent(&uri)).get(&uri);
        let request = request.header("Range", format!("bytes={range}")).header("If-Match", &self.object.etag);
        let mut response = request.call().map_err(|error| match error {
            ureq::Error::Timeout(_) => Setback::Lasting("it did not answer".into()),
            ureq::Error::Io(error) => Setback::Passing(error.to_string()),
            _ => Setback::Passing("no connection could be made".into()),
        })?;
        self.check(&response, &range, into.len() as u64)?;
        let mut body = response.body_mut().as_reader();
        // Only a body that has been read to its end leaves its connection fit for another request.
        let read = body.read_exact(into).and_then(|()| body.read(&mut [0]));
        read.map(drop).map_err(|error| Setback::Passing(error.to_string()))
    }

    /// Some stores ignore `If-Match`, so the answer's own ETag and size are looked at too.
    fn check(&self, response: &Response<Body>, range: &str, length: u64) -> Result<(), Setback> {
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let (sent, size) = match response.status().as_u16() {
            206 => {
                let stated =
                    header("content-range").and_then(|it| it.strip_prefix("bytes ")?.split_once('/'));
                (
                    stated.is_some_and(|(sent, _)| sent == range),
                    stated.and_then(|(_, size)| size.parse().ok()),
                )
            }
            200 => (length == self.object.size.0, response.body().content_length()),
            404 | 412 | 416 => return Err(Setback::Changed),
            400 | 401 | 403 => return Err(Setback::Denied),
            status @ (408 | 429 | 500..) => return Err(Setback::Passing(format!("it answered {status}"))),
            status => return Err(Setback::Lasting(format!("it answered {status}"))),
        };
        match header("etag").zip(size) {
            Some((etag, size))
                if etag.trim_matches('"') != self.object.etag.trim_matches('"')
                    || size != self.object.size.0 =>
            {
                Err(Setback::Changed)
            }
            Some(_) if sent => Ok(()),
            _ => Err(Setback::Lasting("it does not answer with the range, its ETag and the size".into())),
        }
    }
}

impl Source for ObjectSource<'_> {
    fn fetch(&self, part: Part, into: &mut [u8]) -> Result<()> {
        if locked(&self.detour).as_ref().is_none_or(|(since, _)| since.elapsed() > DETOUR) {
            match self.straight(part.offset, into)? {
                Ok(()) => return Ok(()),
                Err(why) => *locked(&self.detour) = Some((Instant::now(), why)),
            }
        }
        self.relay.fetch(part, into)
    }

    fn notes(&self) -> Vec<String> {
        let note = |(_, why): &(_, String)| {
            format!("The store could not be used ({why}), so ranges came through the server.")
        };
        locked(&self.detour).iter().map(note).collect()
    }

    fn progress(&self, done: Size, total: Size) {
        self.relay.progress(done, total);
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn agent(uri: &Uri) -> Agent {
    let is_encrypted = uri.scheme_str() == Some("https");
    let mut config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        // Only where TLS hides the signature from it.
        .proxy(Proxy::try_from_env().filter(|proxy| is_encrypted && !proxy.is_no_proxy(uri)))
        .max_idle_connections_per_host(LANES)
        .timeout_resolve(Some(CONNECT))
        .timeout_connect(Some(CONNECT))
        .timeout_per_read(Some(SILENCE))
        .timeout_per_write(Some(SILENCE))
        .user_agent(format!("dandori/{}", dandori_model::VERSION));
    if is_encrypted {
        config = config.tls_config(dandori_trust::by_authorities());
    }
    config.build().into()
}
