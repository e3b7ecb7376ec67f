//! Empties the outbox. Each tray has at most one message on its way, on a thread of its own, and a notice is removed
//! only when its receiver has taken it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use dandori_model::notices::{Event, Tested};
use dandori_model::{Span, counted};
use dandori_store::notices::Tray;
use futures_util::future::join_all;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::letter::Letter;
use super::outbox::SITE;
use super::pace::{Allowance, Pace, is_webhook};
use super::send::send;
use super::{Receiver, shown};
use crate::api::users::reach;
use crate::driver::now;
use crate::failure::{Failure, Result};
use crate::shared::Shared;

const IN_A_MAIL: u32 = 20_000;
const IN_A_POST: u32 = 250;
/// Messages of one user that are on their way. As many again may be to receivers that have failed.
const AT_ONCE: usize = 10;
/// The pause after a failure, which doubles each time.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(900);
const GIVE_UP_AFTER: Span = Span::seconds(86_400);
/// Between looks at the outbox, so that a busy engine is not asked after every commit.
const REST: Duration = Duration::from_millis(100);

/// What the courier shares with the driver and the API. It is not stored: a new server tries everything at once.
#[derive(Default)]
pub struct Dispatch {
    bell: Notify,
    pub delivered: Counter,
    pub dropped: Counter,
    rounds: Mutex<Rounds>,
}

#[derive(Default)]
struct Rounds {
    underway: HashSet<Tray>,
    setbacks: HashMap<Tray, Setback>,
    pace: Pace,
}

struct Setback {
    trouble: String,
    pause: Duration,
    until: Instant,
}

impl Dispatch {
    /// Takes what the outbox has to say after a commit.
    pub fn hear(&self, (has_news, dropped): (bool, u64)) {
        self.dropped.inc_by(dropped);
        if has_news {
            self.bell.notify_one();
        }
    }

    pub fn trouble(&self, tray: &Tray) -> Option<String> {
        self.rounds().setbacks.get(tray).map(|setback| setback.trouble.clone())
    }

    fn rounds(&self) -> MutexGuard<'_, Rounds> {
        self.rounds.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Rounds {
    /// Sets off those that are due, and says how long it is until the next is.
    fn start(&mut self, trays: &HashSet<Tray>, mut set_off: impl FnMut(Tray)) -> Option<Duration> {
        self.setbacks.retain(|tray, _| trays.contains(tray));
        let (now, mut waits) = (Instant::now(), Vec::new());
        for tray in trays {
            let setback = self.setbacks.get(tray);
            let is_alike =
                |it: &&Tray| it.owner == tray.owner && self.setbacks.contains_key(*it) == setback.is_some();
            if self.underway.contains(tray) || self.underway.iter().filter(is_alike).count() >= AT_ONCE {
                continue;
            }
            // A message that failed has been paid for.
            let allowances = if setback.is_some() { Vec::new() } else { Allowance::of(tray) };
            let wait = setback
                .map_or(self.pace.wait(now, &allowances), |it| it.until.saturating_duration_since(now));
            if wait.is_zero() {
                self.pace.spend(now, allowances);
                self.underway.insert(tray.clone());
                set_off(tray.clone());
            } else {
                waits.push(wait);
            }
        }
        waits.into_iter().min()
    }

    fn finish(&mut self, tray: Tray, outcome: std::result::Result<(), String>) {
        self.underway.remove(&tray);
        let before = self.setbacks.remove(&tray);
        let Err(trouble) = outcome else { return };
        if before.is_none() {
            log::warn!("cannot tell {}, and will try again: {trouble}", shown(&tray.receiver));
        }
        let pause = before.map_or(FIRST_RETRY, |before| LONGEST_RETRY.min(2 * before.pause));
        self.setbacks.insert(tray, Setback { trouble, pause, until: Instant::now() + pause });
    }
}

pub async fn run(shared: &Arc<Shared>) {
    loop {
        let trays = shared.driver.look(|core| core.outbox.trays().map(|(tray, _)| tray).collect()).await;
        let set_off = |tray: Tray| {
            let shared = Arc::clone(shared);
            tokio::spawn(async move {
                let outcome = carry(&shared, &tray).await.map_err(|failure| failure.message);
                shared.dispatch.rounds().finish(tray, outcome);
                shared.dispatch.bell.notify_one();
            });
        };
        let wait = trays.map_or(Some(FIRST_RETRY), |trays| shared.dispatch.rounds().start(&trays, set_off));
        match wait {
            Some(wait) => drop(timeout(wait, shared.dispatch.bell.notified()).await),
            None => shared.dispatch.bell.notified().await,
        }
        sleep(REST).await;
    }
}

/// Sends the oldest notices of a tray. If that fails, those of them that are too old are given up.
async fn carry(shared: &Arc<Shared>, tray: &Tray) -> Result<()> {
    let (most, of) = (if is_webhook(tray) { IN_A_POST } else { IN_A_MAIL }, tray.clone());
    let stored = shared.read(move |reader| Ok(reader.notices_in(&of, most)?)).await?;
    let stale = stored.iter().take_while(|(_, notice)| now() - notice.at > GIVE_UP_AFTER).count();
    let (places, notices): (Vec<_>, Vec<_>) = stored.into_iter().unzip();
    if notices.is_empty() {
        return Ok(());
    }
    let outcome = match receiver_of(shared, tray) {
        Ok(to) => hand_over(shared, to, Letter { notices, site: site(shared) }).await,
        Err(why) => Err(why),
    };
    let (done, counter) = match outcome {
        Ok(()) => (places.len(), &shared.dispatch.delivered),
        Err(_) => (stale, &shared.dispatch.dropped),
    };
    if let Some(&last) = places[..done].last() {
        let of = tray.clone();
        shared.driver.free_room(move |core| core.outbox.remove(&core.store, &of, last)).await?;
        counter.inc_by(done as u64);
        if outcome.is_err() {
            log::warn!("gave up {} for {}", counted(done as u64, "old notice"), shown(&tray.receiver));
        }
    }
    outcome.map_err(|trouble| Failure::new(StatusCode::BAD_GATEWAY, trouble))
}

/// The settings may have changed since the receiver was chosen.
fn receiver_of(shared: &Shared, tray: &Tray) -> std::result::Result<Receiver, String> {
    let allowed = match &*tray.owner {
        SITE => shared.notify.receivers().into_iter().find(|it| it.in_full() == tray.receiver),
        _ => {
            let to = std::slice::from_ref(&tray.receiver);
            shared.notify.admit(shared.mail.as_ref(), to).map_err(|refusal| refusal.0)?.pop()
        }
    };
    allowed.ok_or_else(|| "it is no longer named under [notify]".into())
}

/// Not on the runtime's few blocking threads, which dead receivers would take from the readers of the database.
async fn hand_over(shared: &Shared, to: Receiver, letter: Letter) -> std::result::Result<(), String> {
    let ((sender, outcome), mail) = (oneshot::channel(), shared.mail.clone());
    let thread = std::thread::Builder::new().name("notice".into());
    thread
        .spawn(move || sender.send(send(mail.as_ref(), &to, &letter)))
        .map_err(|error| error.to_string())?;
    outcome.await.map_err(|error| error.to_string())?
}

fn site(shared: &Shared) -> Option<String> {
    let (reach, address) = (reach(shared), shared.address);
    let scheme = if shared.certificate.is_some() { "https" } else { "http" };
    let named = reach.certified_name.map(|name| format!("{scheme}://{name}:{}", address.port()));
    let listening = (!address.ip().is_unspecified()).then(|| format!("{scheme}://{address}"));
    reach.urls.first().map(|url| url.trim_end_matches('/').to_owned()).or(named).or(listening)
}

/// Sends each a message now, past the outbox, and says what came of it.
pub async fn test(shared: &Shared, user: String, to: Vec<Receiver>) -> Result<Vec<Tested>> {
    {
        let (allowances, mut rounds) = (vec![Allowance::Tests(user.clone())], shared.dispatch.rounds());
        if !rounds.pace.wait(Instant::now(), &allowances).is_zero() {
            return Err(Failure::new(
                StatusCode::TOO_MANY_REQUESTS,
                "that is many tests; try again in a minute",
            ));
        }
        rounds.pace.spend(Instant::now(), allowances);
    }
    let notice = shared.driver.look(|core| core.outbox.notice(now(), Event::Test { user })).await?;
    let try_one = |to: Receiver| {
        let letter = Letter { notices: vec![notice.clone()], site: site(shared) };
        async move { Tested { to: to.to_string(), trouble: hand_over(shared, to, letter).await.err() } }
    };
    Ok(join_all(to.into_iter().map(try_one)).await)
}
