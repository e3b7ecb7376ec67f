//! A fetch's dealings with others: with a task on this node that is fetching the same, and with the tracker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dandori_model::swarm::{Answer, Call, Kept, ORDERS, Outcome, PEERS, SOURCE_LANES, WINDOW};
use dandori_peers::Asker;

use super::board::{Board, LONGEST_IDLE, State, Task, Way};
use super::run::Run;
use crate::cache::Room;

/// For another task to bring the next piece. It may have been suspended.
const PATIENCE: Duration = Duration::from_secs(60);
const FOLLOWING: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(200)];
/// Lanes wait this long for the tracker, and then go to the source.
const ANSWER: Duration = Duration::from_secs(2);
/// The pause after a call that failed grows from the one to the other.
const RETRY: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(30)];

impl Run<'_> {
    pub fn liaise(&self) {
        self.follow();
        let count = self.board().slots.len();
        for place in 0..count {
            self.look_in_cache(place);
        }
        if self.board().slots.iter().any(|slot| slot.state == State::Wanted) {
            self.converse();
        }
        self.change(Board::go_alone);
    }

    /// While another task fetches this content into the cache, takes its pieces as they arrive there.
    fn follow(&self) {
        let Some(list) = self.list.as_ref().filter(|_| self.room == Room::All) else { return };
        let (mut next, mut since, count) = (0, Instant::now(), self.board().slots.len());
        while next < count && since.elapsed() < PATIENCE && !list.try_lead() {
            if self.look_in_cache(next) {
                (next, since) = (next + 1, Instant::now());
            } else if !self.rest((since.elapsed() / 8).clamp(FOLLOWING[0], FOLLOWING[1])) {
                return;
            }
        }
    }

    fn look_in_cache(&self, place: usize) -> bool {
        let (Some(cache), Some(list)) = (self.route.cache, &self.list) else { return false };
        let slot = self.board().slots[place];
        let hash = if self.is_object() { list.get(place) } else { slot.hash };
        let is_here = hash.is_some_and(|hash| cache.has(hash, slot.size));
        if is_here {
            self.change(|board| {
                let slot = &mut board.slots[place];
                if slot.state == State::Wanted {
                    (slot.hash, slot.state) = (hash, State::Shelved);
                    board.mark_kept(place);
                }
            });
        }
        is_here
    }

    /// Returns whether the fetch is still going on.
    fn rest(&self, time: Duration) -> bool {
        let (mut board, start) = (self.board(), Instant::now());
        while let Some(left) = time.checked_sub(start.elapsed()).filter(|_| !board.is_closed) {
            board = self.wait(board, left);
        }
        !board.is_closed
    }

    fn converse(&self) -> Option<()> {
        let tracker = self.route.tracker?;
        let (mut retry, mut busy) = (RETRY[0], Instant::now());
        loop {
            let call = self.compose(None)?;
            self.change(|board| board.free_from = board.free_from.min(Instant::now() + ANSWER));
            let answer = tracker(&call);
            let pause = self.change(|board| match answer {
                Ok(answer) => {
                    if !(call.pending.is_empty() && call.done.is_empty() && answer.orders.is_empty()) {
                        busy = Instant::now();
                    }
                    (retry, board.free_from) = (RETRY[0], busy + LONGEST_IDLE);
                    board.obey(&call, answer)
                }
                Err(error) => {
                    if retry == RETRY[0] {
                        let note = "The tracker did not answer, so pieces came from the source meanwhile";
                        board.ledger.note(&format!("{note}: {error:#}."));
                    }
                    board.unannounced.extend(call.kept.iter().map(|kept| kept.place as usize));
                    board.go_alone();
                    retry = RETRY[1].min(retry * 2);
                    retry
                }
            });
            self.rest(pause).then_some(())?;
        }
    }

    /// If this call is lost, the tracker later notes that the node fell silent.
    pub fn take_leave(&self, outcome: Outcome) -> Option<Answer> {
        self.route.tracker?(&self.compose(Some(outcome))?).ok()
    }

    fn compose(&self, outcome: Option<Outcome>) -> Option<Call> {
        let fetch = self.asker.get_or_init(|| Asker::new().ok()).as_ref()?.key();
        let board = &mut *self.board();
        let news = board.unannounced.split_off(board.unannounced.len().saturating_sub(WINDOW));
        let kept = |place: usize| Kept {
            place: place as u32,
            hash: board.slots[place].hash.filter(|_| self.is_object()),
        };
        Some(Call {
            fetch,
            content: self.delivery.content.clone(),
            size: self.delivery.manifest.size(),
            pieces: board.slots.len() as u32,
            keeps: board.keeps,
            kept: news.into_iter().filter(|_| self.list.is_some()).map(kept).collect(),
            wanted: board.wanted().take(WINDOW).map(|place| place as u32).collect(),
            pending: board.tasks.iter().filter_map(Task::progress).take(ORDERS).collect(),
            done: std::mem::take(&mut board.done),
            avoided: board.avoided.iter().copied().take(PEERS).collect(),
            tally: board.ledger.tally(self.route.source),
            outcome,
        })
    }
}

impl Board {
    fn go_alone(&mut self) {
        (self.free_from, self.source_lanes) = (Instant::now(), SOURCE_LANES);
    }

    /// Returns the pause before the next call.
    fn obey(&mut self, call: &Call, answer: Answer) -> Duration {
        if answer.is_new {
            let is_told = |place| call.kept.iter().any(|kept| kept.place as usize == place);
            self.unannounced =
                (0..self.slots.len()).filter(|&it| self.slots[it].is_kept && !is_told(it)).collect();
        }
        let pause = RETRY[1].min(answer.pause.into());
        if answer.is_alone || self.avoided.len() >= PEERS {
            self.go_alone();
            return pause;
        }
        self.source_lanes = (answer.source_lanes as usize).clamp(1, SOURCE_LANES);
        self.withdraw(|task| answer.withdrawn.contains(&(task.place as u32)));
        let suppliers: Vec<_> = answer.suppliers.into_iter().map(Arc::new).collect();
        for order in answer.orders {
            let way = match order.supplier.map(|number| suppliers.get(number as usize)) {
                None => Way::Source,
                Some(Some(it)) if !self.avoided.contains(&it.node) => Way::Peer(it.clone(), order.hash),
                Some(_) => continue,
            };
            let place = order.place as usize;
            let is_wanted = self.slots.get(place).is_some_and(|slot| slot.state == State::Wanted);
            if is_wanted && (self.keeps || self.front().contains(&place)) {
                self.order(place, way);
            }
        }
        pause
    }
}
