//! Decides whether a workstation is lent just now.

use std::time::{Duration, Instant};

use dandori_model::Span;
use dandori_model::wire::{Meanwhile, Withheld};
use jiff::ZonedDateTime;

use super::Hours;
use super::command::SiteCommand;
use super::presence::{Inputs, Load, Terminals};

const PAUSE: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const COMMAND_TIMEOUT: Span = Span::seconds(10);

/// The machine is lent while all that is set here holds.
#[derive(Debug, Clone)]
pub struct Lending {
    pub hours: Option<Hours>,
    /// For how long there must have been no sign of its owner.
    pub idle_for: Option<Span>,
    /// The cores of outside load that are such a sign.
    pub idle_load: f32,
    /// It fails while the owner is there.
    pub idle_command: Option<String>,
    pub meanwhile: Meanwhile,
}

impl Default for Lending {
    fn default() -> Self {
        Self {
            hours: None,
            idle_for: None,
            idle_load: 0.5,
            idle_command: None,
            meanwhile: Meanwhile::Suspend,
        }
    }
}

pub struct Lender {
    terms: Lending,
    senses: Option<(Terminals, Inputs, Load)>,
    command: Option<SiteCommand>,
    started: Instant,
    /// When there was last a sign of the owner, and what it was.
    sign: Option<(Instant, String)>,
}

impl Lender {
    /// `None` for a machine that is always lent.
    pub fn new(terms: Lending) -> Option<Self> {
        let senses = terms.idle_for.map(|span| (Terminals::new(), Inputs::new(), Load::new(span.into())));
        let command = terms.idle_command.clone().map(|text| SiteCommand::new(text, COMMAND_TIMEOUT));
        let is_needed = terms.hours.is_some() || senses.is_some() || command.is_some();
        is_needed.then(|| Self { terms, senses, command, started: Instant::now(), sign: None })
    }

    pub fn pause(&self) -> Duration {
        self.terms.idle_for.map_or(PAUSE, |span| (Duration::from(span) / 4).clamp(SHORTEST_PAUSE, PAUSE))
    }

    pub fn look(&mut self) -> Option<Withheld> {
        let now = Instant::now();
        self.look_for_owner(now);
        let running = self.terms.meanwhile;
        let hours = self.terms.hours.as_ref();
        if let Some(next) = hours.and_then(|hours| hours.closed_until(ZonedDateTime::now().datetime())) {
            return Some(Withheld { reason: format!("Its owner lends it again on {next}."), running });
        }
        let span = self.terms.idle_for.unwrap_or_default();
        let is_recent = |at: Instant| now.saturating_duration_since(at) <= Duration::from(span);
        if let Some((_, sign)) = self.sign.as_ref().filter(|(at, _)| is_recent(*at)) {
            let rule =
                if span > Span::ZERO { format!(" It is lent after {span} idle.") } else { String::new() };
            return Some(Withheld { reason: format!("Its owner is using it: {sign}.{rule}"), running });
        }
        // Nothing is known of the time before the agent started, and that is no cause to throw work away.
        (span > Span::ZERO && is_recent(self.started)).then(|| Withheld {
            reason: format!("It is lent after {span} idle, and its agent has not watched it for that long."),
            running: if running == Meanwhile::Requeue { Meanwhile::Finish } else { running },
        })
    }

    fn look_for_owner(&mut self, now: Instant) {
        let mut signs = Vec::new();
        if let Some((terminals, inputs, load)) = &mut self.senses {
            // One wording for both, or the server would hear of every move from the keys to the mouse.
            let touched = if inputs.were_used() { Some(Duration::ZERO) } else { terminals.idle_for() };
            signs.extend(
                touched.and_then(|ago| now.checked_sub(ago)).map(|at| (at, "someone is at it".into())),
            );
            let is_busy = load.cores(now).is_some_and(|cores| cores > self.terms.idle_load);
            signs.extend(is_busy.then(|| (now, "other programs are busy".into())));
        }
        let failure = self.command.as_mut().and_then(|command| command.run().err());
        signs.extend(failure.map(|failure| (now, format!("its idle command {failure}"))));
        self.sign = self.sign.take().into_iter().chain(signs).max_by_key(|(at, _)| *at);
    }
}
