//! Measures this node's speed and outside load, and forecasts the load.
//!
//! The `meter` takes a look every few seconds, with the `census` of processes to tell whose work it saw. The
//! `watch` makes samples and forecasts of the looks, and the `timetable` says when the next is due.

mod census;
mod files;
pub(crate) mod look;
pub(crate) mod meter;
mod speed;
mod timetable;
mod watch;

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

pub use dandori_forecast::Sample;
use dandori_model::Span;
use dandori_model::learn::{Speed, Survey};

use self::files::HistoryFile;
use self::meter::Meter;
use self::timetable::Timetable;
use self::watch::Watch;
use crate::inbox::detach;
use crate::wall_clock;

pub const DEFAULT_STEP: Span = Span::seconds(300);
/// The kernel counts CPU time in hundredths of a second, so a shorter step would hold mostly rounding.
pub const SHORTEST_STEP: Span = Span::millis(200);

pub struct Config {
    /// The agent's own folder, which must exist. Keepers whose spool is beneath it are not outside load.
    pub folder: PathBuf,
    /// The time between stored samples.
    pub step: Span,
    /// Samples in cores at any regular spacing, for the time before the stored history.
    pub seed: Vec<Sample>,
}

/// Stops, and saves the history, when it is dropped.
pub struct Surveyor {
    requests: Sender<Request>,
    thread: Option<JoinHandle<()>>,
}

enum Request {
    Refresh,
    Measured(Speed),
    Stop,
}

impl Surveyor {
    /// `tell` gets the whole survey soon after the start, at each step, and whenever there is news in between.
    pub fn start(config: Config, tell: impl Fn(Survey) + Send + 'static) -> io::Result<Self> {
        let (requests, inbox) = mpsc::channel();
        let config = Config { folder: std::path::absolute(config.folder)?, ..config };
        let post = requests.clone();
        let thread =
            thread::Builder::new().name("survey".into()).spawn(move || run(config, &inbox, &post, tell))?;
        Ok(Self { requests, thread: Some(thread) })
    }

    /// Asks for a fresh sample, and a forecast from it, in about half a second.
    pub fn refresh(&self) {
        self.requests.send(Request::Refresh).ok();
    }
}

impl Drop for Surveyor {
    fn drop(&mut self) {
        self.requests.send(Request::Stop).ok();
        self.thread.take().map(JoinHandle::join);
    }
}

fn run(config: Config, inbox: &Receiver<Request>, post: &Sender<Request>, tell: impl Fn(Survey)) {
    let Config { folder, step, mut seed } = config;
    let step = step.max(SHORTEST_STEP);
    let mut speed = speed::Record::read(&folder);
    let mut survey = Survey { speed: speed.speed(), ..Survey::default() };
    let mut file = HistoryFile::new(&folder, step);
    let started = wall_clock();
    seed.retain(|sample| sample.time <= started + step);
    let mut watch = Watch::new(&file.read().preceded_by(seed));
    let mut meter = Meter::new(folder.clone(), step.into());
    let mut timetable = Timetable::new(Instant::now(), step.into());
    loop {
        if speed.claim_renewal(wall_clock()) {
            // On a thread of its own, since a sync can take as long as the disk likes.
            let (folder, post) = (folder.clone(), post.clone());
            detach("speed", move || _ = speed::measure(&folder).map(|it| post.send(Request::Measured(it))))
                .ok();
        }
        match inbox.recv_timeout(timetable.next_look().saturating_duration_since(Instant::now())) {
            Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => return file.save(watch.history()),
            Ok(Request::Refresh) => timetable.refresh(Instant::now()),
            Ok(Request::Measured(measured)) => {
                speed.renew(measured, &folder);
                survey.speed = speed.speed();
                if survey.forecast.is_some() {
                    tell(survey.clone());
                }
            }
            Err(RecvTimeoutError::Timeout) => {
                let (due, now) = (timetable.take(Instant::now()), wall_clock());
                let Some(look) = meter.look() else { continue };
                watch.add(&look);
                if let Some(late) = due.step_ended {
                    watch.end_step(now - Span::from(late));
                    file.note_sample(watch.history());
                }
                let forecast = watch.forecast(&look, now);
                if watch.is_news(&look, &forecast, due.must_tell) {
                    (survey.forecast, survey.busy) = (Some(forecast), watch.busy());
                    tell(survey.clone());
                }
            }
        }
    }
}
