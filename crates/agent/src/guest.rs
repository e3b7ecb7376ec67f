//! A keeper that runs as another account than its agent. That account may have a hand in all that it says and
//! writes, so it is believed only about its own runs, and only within bounds.

use std::fs;
use std::io::{self, Write};

use dandori_model::wire::{Captured, Ending};
use dandori_model::{Moment, OsText, Size, Span, limits};
use serde::{Deserialize, Serialize};

use crate::account::Account;
use crate::journal::Ledger;
use crate::key::Key;
use crate::protocol::Outcome;
use crate::spool::{KeeperId, Spool, create_private};
use crate::wall_clock;

/// Tells a keeper, or a sweeper, which [`Guest`] to become.
pub const VARIABLE: &str = "DANDORI_GUEST";
const PROBLEM_BYTES: usize = 4 * limits::PATH_BYTES;
/// Of a count of bytes or of microseconds: beyond any run, and far from overflowing a sum.
const LARGEST: i64 = 1 << 56;

/// The agent's own note of such a keeper, out of the account's reach.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    pub account: Account,
    /// It is delegated to the account, and holds the keeper with all that it starts.
    pub cgroup: Option<OsText>,
}

impl Guest {
    pub fn save(&self, spool: &Spool, keeper: KeeperId) -> io::Result<()> {
        create_private(&spool.guest(keeper))?.write_all(self.to_text().as_bytes())
    }

    pub fn load(spool: &Spool, keeper: KeeperId) -> Option<Self> {
        serde_json::from_slice(&fs::read(spool.guest(keeper)).ok()?).ok()
    }

    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn from_environment() -> io::Result<Option<Self>> {
        let text = std::env::var_os(VARIABLE);
        Ok(text.map(|text| serde_json::from_slice(text.as_encoded_bytes())).transpose()?)
    }

    /// Its journal, less the runs that it was never given.
    pub fn ledger(&self, spool: &Spool, keeper: KeeperId, key: &Key) -> Option<Ledger> {
        let spool = spool.of_account(self.account.uid);
        let mut ledger = spool.open(&spool.journal(keeper)).and_then(Ledger::read).ok()?;
        let stated = ledger.runs.len();
        ledger.runs.retain(|&run, entry| entry.seal == Some(key.seal(keeper, run, entry.begun.job)));
        let unfinished = ledger.unfinished().map(|entry| entry.begun.run);
        ledger.runs.retain(|&run, entry| entry.outcome.is_some() || Some(run) == unfinished);
        ledger.damaged |= ledger.runs.len() != stated;
        ledger.runs.values_mut().for_each(|entry| entry.begun.at = plausible(entry.begun.at));
        Some(ledger)
    }
}

/// Brings a result within what the server is sure to take, since one that it refused would hold up all others.
pub fn bound(outcome: &mut Outcome) {
    outcome.sampled.take_if(|sampled| sampled.run != outcome.ended.run);
    let ended = &mut outcome.ended;
    ended.started = plausible(ended.started);
    ended.ended = plausible(ended.ended).max(ended.started);
    let usage = &mut ended.usage;
    usage.seconds = usage.seconds.clamp(Span::ZERO, limits::SPAN);
    usage.cpu_seconds = usage.cpu_seconds.clamp(Span::ZERO, Span::micros(LARGEST));
    usage.peak_memory = usage.peak_memory.min(limits::MEMORY);
    for bytes in [&mut usage.read, &mut usage.written] {
        *bytes = (*bytes).min(Size(LARGEST.unsigned_abs()));
    }
    for stream in [&mut ended.stdout, &mut ended.stderr] {
        match stream {
            Captured::Nothing => {}
            Captured::Small(bytes) => bytes.0.truncate(limits::SMALL_OUTPUT.as_usize()),
            Captured::Uploaded(length) => *length = (*length).min(LARGEST.unsigned_abs()),
        }
    }
    if let Ending::NotStarted { problem, .. }
    | Ending::Lost { problem }
    | Ending::Unfit { problem, .. }
    | Ending::Killed { problem, .. }
    | Ending::NotCollected { problem, .. } = &mut ended.ending
    {
        problem.truncate(problem.floor_char_boundary(PROBLEM_BYTES));
        problem.retain(|character| !character.is_control());
    }
}

fn plausible(moment: Moment) -> Moment {
    let now = wall_clock();
    moment.clamp(now - limits::SPAN, now)
}

#[cfg(test)]
mod tests {
    use dandori_model::wire::Begun;
    use dandori_model::{Blob, JobId, RunId};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

        #[test]
        fn any_result_is_brought_within_what_can_be_sent(
            [at, span] in any::<[i64; 2]>(),
            size in any::<u64>(),
            text in "(?s).{0,20}",
            repeats in 0..5000_usize,
        ) {
            let begun = Begun { run: RunId(1), job: JobId(1), at: Moment::from_micros(at) };
            let mut outcome = Outcome::unstarted(begun, Ending::Lost { problem: text.repeat(repeats) });
            let usage = &mut outcome.ended.usage;
            (usage.seconds, usage.cpu_seconds, usage.read) = (Span::micros(span), Span::micros(span), Size(size));
            outcome.ended.stdout = Captured::Small(Blob(text.repeat(repeats).into()));
            bound(&mut outcome);
            let sent = serde_json::to_vec(&outcome.ended).unwrap();
            prop_assert!(sent.len() < 3 * PROBLEM_BYTES);
            let received: dandori_model::wire::Ended = serde_json::from_slice(&sent).unwrap();
            prop_assert!(received.usage.seconds >= Span::ZERO && received.ended <= wall_clock());
        }
    }
}
