//! One fetch, as the tracker knows it.

use std::collections::VecDeque;

use dandori_model::swarm::{Outcome, Progress, Transfer};
use dandori_model::{Moment, Span};

use super::Station;

/// Pieces from its site by which a member's usual time is judged.
const SAMPLES: usize = 7;
/// A member that is this late with its call, beyond twice its pause, is not waited for.
const GRACE: Span = Span::seconds(3);

pub struct Member {
    pub station: Station,
    pub transfer: Transfer,
    pub heard: Moment,
    pub pause: Span,
    pub keeps: bool,
    pub has: Places,
    /// As they stood when it was last heard.
    pub pending: Vec<Progress>,
    pub times: Times,
}

/// What pieces have lately taken a member.
#[derive(Default)]
pub struct Times {
    pub source: Option<Span>,
    /// From another site.
    pub far: Option<Span>,
    near: VecDeque<Span>,
}

#[derive(Default, Clone)]
pub struct Places(Vec<u64>);

impl Member {
    pub fn has_ended(&self) -> bool {
        self.transfer.outcome.is_some()
    }

    pub fn is_active(&self, now: Moment) -> bool {
        !self.has_ended() && now <= self.heard + self.pause + self.pause + GRACE
    }

    pub fn given_up(self) -> Transfer {
        let mut transfer = self.transfer;
        transfer
            .tally
            .notes
            .push("The node stopped reporting, so the end of this transfer is not known.".into());
        Transfer { outcome: Some(Outcome::Failed), ..transfer }
    }
}

impl Times {
    pub fn add_near(&mut self, time: Span) {
        self.near.truncate(SAMPLES - 1);
        self.near.push_front(time);
    }

    pub fn near(&self) -> Option<Span> {
        median(self.near.iter().copied().collect())
    }

    /// By the better of its ways to bring a piece to its site.
    pub fn import(&self) -> Option<Span> {
        self.source.into_iter().chain(self.far).min()
    }
}

/// The lower of the middle two, so that of a quick and a slow member the quick one sets the standard.
pub fn median(mut times: Vec<Span>) -> Option<Span> {
    let middle = times.len().checked_sub(1)? / 2;
    Some(*times.select_nth_unstable(middle).1)
}

impl Places {
    pub fn contains(&self, place: u32) -> bool {
        self.0.get(place as usize / 64).is_some_and(|word| word & (1 << (place % 64)) != 0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, place: u32) {
        let index = place as usize / 64;
        self.0.resize(self.0.len().max(index + 1), 0);
        self.0[index] |= 1 << (place % 64);
    }

    pub fn remove(&mut self, place: u32) {
        if let Some(word) = self.0.get_mut(place as usize / 64) {
            *word &= !(1 << (place % 64));
        }
    }
}
