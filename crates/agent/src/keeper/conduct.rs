//! Decides which signals a task gets and when, and what its end is put down to. It does no I/O.

use std::time::{Duration, Instant};

use dandori_model::checkpoint::SAVED;
use dandori_model::wire::{Course, Ending, Exit, Steering};
use dandori_model::{Size, Span, Warning};

/// After the main process, others get this long to end by themselves, as the `tee` of `> >(tee log)` does.
const LINGER: Duration = Duration::from_millis(100);
const LEFTOVER_GRACE: Duration = Duration::from_secs(1);
/// KILL is repeated, for what was forked meanwhile. The pause grows for what is stuck in the kernel.
const FIRST_KILL_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_KILL_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Act {
    /// Send the warning of the time limit.
    Warn(i32),
    /// Ask it to save a checkpoint.
    Save,
    Suspend,
    Resume,
    Terminate,
    Kill,
}

/// Why the keeper ends a task.
#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    TimedOut,
    OutOfMemory,
    Stopped,
    Lost(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Running,
    Suspended { since: Instant },
    Saving { until: Instant },
    Lingering { until: Instant },
    Ending { kill_at: Instant, pause: Duration },
}

pub struct Conduct {
    stage: Stage,
    /// When the task started, moved on by the time it has spent suspended.
    origin: Instant,
    time: Option<Span>,
    memory: Option<Size>,
    /// The highest memory limit that it has ever had.
    allowance: Size,
    warning: Option<Warning>,
    warned: bool,
    grace: Duration,
    fate: Option<Fate>,
    exit: Option<Exit>,
    has_saved: bool,
}

impl Conduct {
    pub fn new(now: Instant, warning: Option<Warning>, grace: Span) -> Self {
        Self {
            stage: Stage::Running,
            origin: now,
            time: None,
            memory: None,
            allowance: Size::ZERO,
            warning,
            warned: false,
            grace: grace.into(),
            fate: None,
            exit: None,
            has_saved: false,
        }
    }

    pub fn memory(&self) -> Option<Size> {
        self.memory
    }

    pub fn allowance(&self) -> Size {
        self.allowance
    }

    pub fn is_suspended(&self) -> bool {
        matches!(self.stage, Stage::Suspended { .. })
    }

    /// Whether the task has been neither ended nor suspended, and its main process is there.
    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Saving { .. })
    }

    /// Whether its main process answered the signal to save in time, and with a status that says it did.
    pub fn has_saved(&self) -> bool {
        self.has_saved
    }

    pub fn fate(&self) -> Option<&Fate> {
        self.fate.as_ref()
    }

    pub fn main_lives(&self) -> bool {
        self.exit.is_none()
    }

    /// Wall time, less any time suspended.
    pub fn ran(&self, now: Instant) -> Duration {
        match self.stage {
            Stage::Suspended { since } => since - self.origin,
            _ => now - self.origin,
        }
    }

    pub fn steer(&mut self, now: Instant, steering: Steering) -> Option<Act> {
        self.time = steering.time;
        self.memory = steering.memory;
        self.allowance = self.allowance.max(steering.memory.unwrap_or(Size::MAX));
        self.warned &= self.warning_time().is_some_and(|time| time <= self.ran(now));
        match (steering.course, self.stage) {
            (Course::Stop, Stage::Running | Stage::Suspended { .. })
                if let Some(grace) = steering.saves_within =>
            {
                self.fate = Some(Fate::Stopped);
                self.enter(now, Stage::Saving { until: now + Duration::from(grace) });
                Some(Act::Save)
            }
            (Course::Stop, Stage::Saving { .. }) => {
                steering.saves_within.is_none().then(|| self.terminate(now, self.grace))
            }
            (Course::Stop, _) => self.end(now, Fate::Stopped),
            (Course::Suspend, Stage::Running) => {
                self.stage = Stage::Suspended { since: now };
                Some(Act::Suspend)
            }
            (Course::Run, Stage::Suspended { .. }) => {
                self.enter(now, Stage::Running);
                Some(Act::Resume)
            }
            _ => None,
        }
    }

    /// The first cause stands, and none counts once the main process has ended by itself.
    pub fn end(&mut self, now: Instant, fate: Fate) -> Option<Act> {
        // Waiting would let the task take more memory, or go on with broken input.
        let at_once = matches!(fate, Fate::OutOfMemory | Fate::Lost(_));
        let is_first = matches!(self.stage, Stage::Running | Stage::Suspended { .. });
        if is_first {
            self.fate = Some(fate);
        }
        if at_once {
            self.enter(now, Stage::Ending { kill_at: now + FIRST_KILL_PAUSE, pause: FIRST_KILL_PAUSE });
            Some(Act::Kill)
        } else {
            is_first.then(|| self.terminate(now, self.grace))
        }
    }

    /// A task that is being ended keeps its whole grace: its shell dies at once, while its program may be saving.
    pub fn main_ended(&mut self, now: Instant, exit: Exit) {
        self.exit = Some(exit);
        let is_saving = matches!(self.stage, Stage::Saving { .. });
        // Many programs exit with 0 after a checkpoint. One that had really finished only runs its last part again.
        self.has_saved = is_saving && [0, SAVED.into()].map(Exit::Code).contains(&exit);
        if self.fate.is_none() || is_saving {
            self.enter(now, Stage::Lingering { until: now + LINGER });
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Running => {
                let warning = self.warning_time().filter(|_| !self.warned);
                self.origin.checked_add(warning.or(self.time.map(Duration::from))?)
            }
            Stage::Suspended { .. } => None,
            Stage::Saving { until: at }
            | Stage::Lingering { until: at }
            | Stage::Ending { kill_at: at, .. } => Some(at),
        }
    }

    /// The next thing that is due, if any is.
    pub fn due(&mut self, now: Instant) -> Option<Act> {
        self.deadline().filter(|&deadline| deadline <= now)?;
        match (self.stage, self.warning) {
            (Stage::Running, Some(warning)) if !self.warned => {
                self.warned = true;
                Some(Act::Warn(warning.signal))
            }
            (Stage::Running | Stage::Suspended { .. }, _) => self.end(now, Fate::TimedOut),
            (Stage::Saving { .. }, _) => Some(self.terminate(now, self.grace)),
            (Stage::Lingering { .. }, _) => Some(self.terminate(now, self.grace.min(LEFTOVER_GRACE))),
            (Stage::Ending { pause, .. }, _) => {
                self.stage =
                    Stage::Ending { kill_at: now + pause, pause: (pause * 2).min(LONGEST_KILL_PAUSE) };
                Some(Act::Kill)
            }
        }
    }

    /// `overran` says that the task is known, after the fact, to have gone over its memory.
    pub fn ending(self, overran: bool) -> Ending {
        match (self.fate, self.exit) {
            (Some(Fate::Lost(problem)), _) => Ending::Lost { problem },
            (_, None) => Ending::Lost { problem: "its exit status never reached its keeper".into() },
            (Some(Fate::TimedOut), Some(exit)) => Ending::TimedOut(exit),
            (Some(Fate::Stopped), Some(exit)) => Ending::Stopped(exit),
            (None, Some(exit)) if !overran => Ending::Finished(exit),
            (Some(Fate::OutOfMemory) | None, Some(exit)) => Ending::OutOfMemory(exit),
        }
    }

    /// A warning that would be due at the very start, before the task can handle it, comes half way instead.
    fn warning_time(&self) -> Option<Duration> {
        let (time, before) = (self.time?, self.warning?.before);
        Some(if before < time { time - before } else { time.times(0.5) }.into())
    }

    fn terminate(&mut self, now: Instant, grace: Duration) -> Act {
        self.enter(now, Stage::Ending { kill_at: now + grace, pause: FIRST_KILL_PAUSE });
        Act::Terminate
    }

    fn enter(&mut self, now: Instant, stage: Stage) {
        if let Stage::Suspended { since } = self.stage {
            self.origin += now - since;
        }
        self.stage = stage;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A task with a warning 10 s before its limit and a grace of 5 s, and its clock in seconds.
    fn task(limit: i64) -> (Conduct, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        let warning = Warning { signal: 10, before: Span::seconds(10) };
        let mut conduct = Conduct::new(start, Some(warning), Span::seconds(5));
        assert_eq!(conduct.steer(start, steering(limit, Course::Run)), None);
        (conduct, move |seconds| start + Duration::from_secs(seconds))
    }

    fn steering(limit: i64, course: Course) -> Steering {
        Steering { time: Some(Span::seconds(limit)), course, ..Steering::default() }
    }

    #[test]
    fn a_checkpoint_counts_only_if_it_is_saved_in_time() {
        let saves = Steering { saves_within: Some(Span::seconds(100)), ..steering(60, Course::Stop) };
        for (ended, exit, is_saved) in [(90, 75, true), (90, 0, true), (90, 1, false), (102, 75, false)] {
            let (mut conduct, at) = task(60);
            assert_eq!([conduct.steer(at(1), saves), conduct.steer(at(2), saves)], [Some(Act::Save), None]);
            assert_eq!(conduct.due(at(ended)), (ended > 100).then_some(Act::Terminate));
            conduct.main_ended(at(ended), Exit::Code(exit));
            assert_eq!(
                (conduct.has_saved(), conduct.ending(false)),
                (is_saved, Ending::Stopped(Exit::Code(exit)))
            );
        }
        let (mut conduct, at) = task(60);
        conduct.steer(at(1), saves);
        assert_eq!(conduct.steer(at(2), steering(60, Course::Stop)), Some(Act::Terminate));
    }

    #[test]
    fn a_limit_brings_a_warning_then_term_then_kill() {
        let (mut conduct, at) = task(60);
        let acts: Vec<_> = (0..=65).filter_map(|second| Some((second, conduct.due(at(second))?))).collect();
        assert_eq!(acts, [(50, Act::Warn(10)), (60, Act::Terminate), (65, Act::Kill)]);
        assert_eq!(conduct.steer(at(65), steering(60, Course::Stop)), None);
        conduct.main_ended(at(65), Exit::Code(0));
        assert_eq!(conduct.ending(true), Ending::TimedOut(Exit::Code(0)));
    }

    #[test]
    fn the_warning_moves_with_the_limit_and_is_not_repeated_otherwise() {
        let (mut conduct, at) = task(60);
        assert_eq!(conduct.due(at(50)), Some(Act::Warn(10)));
        conduct.steer(at(51), steering(60, Course::Run));
        assert_eq!(conduct.deadline(), Some(at(60)));
        conduct.steer(at(52), steering(180, Course::Run));
        assert_eq!(conduct.due(at(169)), None);
        assert_eq!(conduct.due(at(170)), Some(Act::Warn(10)));
    }

    #[test]
    fn a_warning_longer_than_the_limit_comes_half_way() {
        let (conduct, at) = task(8);
        assert_eq!(conduct.deadline(), Some(at(4)));
    }

    #[test]
    fn the_clock_stops_while_suspended() {
        let (mut conduct, at) = task(60);
        assert_eq!(conduct.steer(at(20), steering(60, Course::Suspend)), Some(Act::Suspend));
        assert_eq!(conduct.steer(at(30), steering(60, Course::Suspend)), None);
        assert_eq!(conduct.due(at(500)), None);
        assert_eq!(conduct.steer(at(1000), steering(60, Course::Run)), Some(Act::Resume));
        assert_eq!((conduct.ran(at(1001)).as_secs(), conduct.deadline()), (21, Some(at(1030))));
    }

    #[test]
    fn a_stop_keeps_its_grace_and_cannot_be_taken_back() {
        let (mut conduct, at) = task(60);
        assert_eq!(conduct.steer(at(1), steering(60, Course::Stop)), Some(Act::Terminate));
        assert_eq!(conduct.steer(at(2), steering(60, Course::Suspend)), None);
        conduct.main_ended(at(2), Exit::Signal(15));
        assert_eq!(conduct.deadline(), Some(at(6)));
        assert_eq!(conduct.ending(false), Ending::Stopped(Exit::Signal(15)));
    }

    #[test]
    fn leftovers_are_ended_without_changing_the_result() {
        let (mut conduct, at) = task(60);
        conduct.main_ended(at(1), Exit::Code(137));
        assert_eq!(conduct.steer(at(1), steering(60, Course::Stop)), None);
        assert_eq!([conduct.due(at(2)), conduct.due(at(3))], [Some(Act::Terminate), Some(Act::Kill)]);
        assert_eq!(conduct.ending(false), Ending::Finished(Exit::Code(137)));
    }
}
