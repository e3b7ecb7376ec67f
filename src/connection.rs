//! Finds the server, and keeps hold of it across restarts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use dandori_client::{Client, Error};
use dandori_model::Pin;
use dandori_model::access::{Address, LoginToken};

use crate::host::detach::{self, Outcome};
use crate::host::{Home, Login, Mark, Origin, UpFlags, allegiance};
use crate::output::{note, words};

/// An outage shorter than this is not worth a line.
const QUIET_OUTAGE: Duration = Duration::from_secs(2);

pub struct Connection {
    server: Server,
    /// So that several threads tell of one outage once.
    outage_told: AtomicBool,
}

enum Server {
    /// By `DANDORI_URL`, by a token, or by `dandori login`.
    Named(Client),
    /// The one that runs in this home, on whatever port it last took, or else its standbys.
    Own { home: Home, token: Option<String>, latest: Box<Mutex<Latest>> },
}

struct Latest {
    login: Login,
    client: Client,
    /// Is made when the server is first found not to listen.
    to_standbys: Option<Client>,
}

impl Latest {
    fn new(login: Login, token: Option<&str>) -> Result<Self, Error> {
        let client = Client::new(&login.url, login.pin, token.unwrap_or(&login.token))?;
        Ok(Self { login, client, to_standbys: None })
    }

    fn standbys(&mut self, token: Option<&str>) -> Result<Option<Client>, Error> {
        if self.to_standbys.is_none()
            && let Some(urls) = self.login.standbys()
        {
            self.to_standbys = Some(Client::new(&urls, self.login.pin, token.unwrap_or(&self.login.token))?);
        }
        Ok(self.to_standbys.clone())
    }
}

/// How long a call is repeated while the server is away.
#[derive(Clone, Copy)]
pub enum Patience {
    For(Duration),
    Endless,
}

impl Patience {
    /// Enough for a restart, and little enough for a server that is gone for good.
    pub const BRIEF: Self = Self::For(Duration::from_secs(10));
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}

impl Connection {
    /// Sends nothing yet.
    pub fn open() -> Result<Self> {
        let named = |client| Ok(Self::to(Server::Named(client)));
        match (variable("DANDORI_URL"), variable("DANDORI_TOKEN")) {
            (Some(url), Some(token)) => {
                let pin = match variable("DANDORI_PIN") {
                    Some(pin) => Some(pin.parse().context("cannot read DANDORI_PIN")?),
                    None => saved_pin(&url).or_else(|| address_in(&token)?.pin),
                };
                named(Client::new(&url, pin, &token)?)
            }
            // A saved token goes to no other address than its own.
            (Some(url), None) => {
                let home = Home::find()?;
                if let Some(chosen) = Login::chosen(&home)?.filter(|chosen| is_among(&url, &chosen.url)) {
                    return named(chosen.client(None)?);
                }
                if Login::load(&home)?.is_none_or(|login| !is_among(&url, &login.url)) {
                    bail!("DANDORI_URL is set and DANDORI_TOKEN is not; set both, or neither");
                }
                Self::to_own(home, None)
            }
            (None, Some(token)) if let Some(Address { url, pin }) = address_in(&token) => {
                named(Client::new(&url, pin, &token)?)
            }
            (None, token) => {
                let home = Home::find()?;
                match Login::chosen(&home)? {
                    Some(chosen) => named(chosen.client(token.as_deref())?),
                    None => refuse_on_node(&home).and_then(|()| Self::to_own(home, token)),
                }
            }
        }
    }

    /// Like [`open`](Self::open), after starting this host's own `up` if that is the server meant.
    pub fn open_or_start() -> Result<Self> {
        if variable("DANDORI_URL").is_none()
            && variable("DANDORI_TOKEN").is_none_or(|it| address_in(&it).is_none())
        {
            let home = Home::find()?;
            if Login::chosen(&home)?.is_none() && Mark::Ready.holder(&home)?.is_none() {
                start_if_ours(&home)?;
            }
        }
        Self::open()
    }

    /// To the server of this home, whatever the variables say.
    pub fn to_own(home: Home, token: Option<String>) -> Result<Self> {
        let Some(login) = Login::load(&home)? else {
            bail!(
                "no server has run in {} yet; start one with `dandori up --detach`, or use another with \
                 `dandori login`, or with DANDORI_URL and DANDORI_TOKEN",
                home.folder().display()
            );
        };
        let latest = Box::new(Mutex::new(Latest::new(login, token.as_deref())?));
        Ok(Self::to(Server::Own { home, token, latest }))
    }

    fn to(server: Server) -> Self {
        Self { server, outage_told: AtomicBool::new(false) }
    }

    /// For one request. Ask again for the next, since the server may have moved or stopped.
    pub fn client(&self) -> Result<Client, Error> {
        let (home, token, latest) = match &self.server {
            Server::Named(client) => return Ok(client.clone()),
            Server::Own { home, token, latest } => (home, token, latest),
        };
        let unusable = |error: anyhow::Error| Error::Unusable(format!("{error:#}"));
        let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
        // Another program may have the port by now, and must not be handed the token.
        if Mark::Listening.holder(home).map_err(unusable)?.is_none() {
            if let Some(client) = latest.standbys(token.as_deref())? {
                return Ok(client);
            }
            let cause = match Mark::Server.holder(home).map_err(unusable)? {
                Some(holder) => format!("it is starting or stopping ({holder}); try again in a moment"),
                None => format!("it is not running; start it with `{}`", latest.login.origin.start_command()),
            };
            return Err(Error::Unreachable { url: latest.login.url.clone(), cause, sent: false });
        }
        if let Some(login) = Login::load(home).map_err(unusable)?.filter(|login| *login != latest.login) {
            *latest = Latest::new(login, token.as_deref())?;
        }
        Ok(latest.client.clone())
    }

    /// Makes a request that is safe to repeat, until the server answers it.
    pub fn persist<T>(
        &self,
        patience: Patience,
        mut request: impl FnMut(&Client) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut away_since = None;
        loop {
            let error = match self.client().and_then(|client| request(&client)) {
                Err(error) if error.is_passing() => error,
                outcome => {
                    if away_since.is_some() && self.outage_told.swap(false, Ordering::Relaxed) {
                        note!("The server is back.");
                    }
                    return outcome;
                }
            };
            let away = away_since.get_or_insert_with(Instant::now).elapsed();
            if matches!(patience, Patience::For(limit) if away >= limit) {
                return Err(error);
            }
            if away > QUIET_OUTAGE && !self.outage_told.swap(true, Ordering::Relaxed) {
                note!("Still trying: {error}");
            }
            std::thread::sleep((away / 4).clamp(Duration::from_millis(20), Duration::from_secs(2)));
        }
    }
}

fn address_in(token: &str) -> Option<Address> {
    token.parse::<LoginToken>().ok()?.server
}

/// Either may be a list of a server and its standbys.
fn is_among(urls: &str, saved: &str) -> bool {
    urls.split(',').all(|url| saved.split(',').any(|saved| saved.trim() == url.trim().trim_end_matches('/')))
}

fn saved_pin(url: &str) -> Option<Pin> {
    let home = Home::find().ok()?;
    let chosen = Login::chosen(&home).ok().flatten().map(|login| (login.url, login.pin));
    let own = Login::load(&home).ok().flatten().map(|login| (login.url, login.pin));
    chosen.into_iter().chain(own).find(|(saved, _)| is_among(url, saved))?.1
}

fn refuse_on_node(home: &Home) -> Result<()> {
    match allegiance::other_server(home)? {
        Some(url) if Mark::Server.holder(home)?.is_none() => bail!(
            "this machine is a node of another server, at {}; use that one with `dandori login`, or with DANDORI_URL \
             and DANDORI_TOKEN",
            words::safe(&url)
        ),
        _ => Ok(()),
    }
}

fn start_if_ours(home: &Home) -> Result<()> {
    // A second queue on a machine that works for another server would take the same cores twice.
    refuse_on_node(home)?;
    let flags = match Login::load(home)?.map(|login| login.origin) {
        Some(Origin::Up(flags)) => flags,
        Some(Origin::Server) => return Ok(()),
        None => UpFlags::default(),
    };
    if let Outcome::Started = detach::ensure_up(home, &flags)? {
        note!("Started dandori on this machine, in the background; `dandori down` stops it.");
    }
    Ok(())
}
