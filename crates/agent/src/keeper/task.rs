//! One task, from its spawn until the last of its processes is gone.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use dandori_model::slurm::Audience;
use dandori_model::wire::{Assignment, Ended, Ending, Exit, Gauge, Steering};
use dandori_model::{Input, Moment, OsText, Output, RunId, Size, Span, StepId, Stream, Usage};
use rustix::event::{PollFd, PollFlags};

use super::capture::Capture;
use super::conduct::{Act, Conduct, Fate};
use super::feed::Feed;
use super::gauge::Gauger;
use super::meter::{self, MemoryMeter};
use super::pace::Pace;
use super::program::NotStarted;
use super::redirect::{Epitaph, Redirect};
use super::sampler::Sampler;
use super::setting::Setting;
use super::system::{self, Reaped, signal_all, suspend_all};
use super::{Tools, audience};
use crate::journal::Record;
use crate::procfs::Process;
use crate::protocol::{Fetched, Notice, Outcome};
use crate::{step, wall_clock};

/// A task that ends sooner, with little output, costs no file.
const YOUTH: Duration = Duration::from_millis(60);
const SPOOL_RETRY: Duration = Duration::from_millis(500);

pub struct Task {
    run: RunId,
    /// Of the program. On a run's further nodes there is none, and the task lasts until it is ended.
    pid: Option<i32>,
    started: Moment,
    young_until: Option<Instant>,
    conduct: Conduct,
    /// Who gets the warning of the time limit.
    warned: Audience,
    /// The signal that asks it to save.
    saved_by: Option<i32>,
    streams: Streams,
    spool_retry: Option<Instant>,
    has_news: bool,
    news_pace: Pace,
    meter: MemoryMeter,
    gauger: Gauger,
    sampler: Sampler,
    cpu: Span,
    /// The most that any one reaped process held.
    largest: Size,
}

#[derive(Default)]
struct Streams {
    feed: Option<Feed>,
    captures: [Option<Capture>; 2],
    /// Holding the task's ends of the output pipes spares a wake-up when it closes them.
    _writers: [Option<OwnedFd>; 2],
    epitaph: Option<Epitaph>,
}

impl Task {
    pub fn start(tools: &mut Tools, setting: &Setting, assignment: &Assignment) -> Result<Self, NotStarted> {
        if let Some(cell) = &mut tools.cell {
            cell.enter();
        }
        let start = (Instant::now(), wall_clock());
        let spawned = setting.inside(|| spawn(tools, setting, assignment));
        let (pid, streams) = spawned.map_err(|error| NotStarted::because(error.to_string()))??;
        Ok(Self::new(tools, setting, assignment, start, Some(pid), streams))
    }

    pub fn without_program(tools: &mut Tools, setting: &Setting, assignment: &Assignment) -> Self {
        if let Some(cell) = &mut tools.cell {
            cell.enter();
        }
        Self::new(tools, setting, assignment, (Instant::now(), wall_clock()), None, Streams::default())
    }

    fn new(
        tools: &mut Tools,
        Setting { job, .. }: &Setting,
        assignment: &Assignment,
        (now, at): (Instant, Moment),
        pid: Option<i32>,
        streams: Streams,
    ) -> Self {
        let mut task = Self {
            run: assignment.run,
            pid,
            started: at,
            young_until: Some(now + YOUTH),
            conduct: Conduct::new(now, job.launch().warning, job.given.kill_grace),
            warned: job.launch().slurm.as_ref().map_or(Audience::Shell, |batch| batch.warned),
            saved_by: job.launch().checkpoint.map(|checkpoint| checkpoint.signal),
            streams,
            spool_retry: None,
            has_news: false,
            news_pace: Pace::new(now),
            meter: MemoryMeter::new(now),
            gauger: Gauger::default(),
            sampler: Sampler::new(assignment.run, (now, at)),
            cpu: Span::ZERO,
            largest: Size::ZERO,
        };
        task.steer(tools, assignment.steering);
        task
    }

    /// Returns whether it has started. It waits while the task is suspended, and is not begun in one that ends.
    pub fn start_step(&mut self, tools: &mut Tools, setting: &Setting, step: StepId) -> bool {
        if !self.conduct.is_running() {
            return false;
        }
        let id = step.to_string();
        let arguments = ["run".as_ref(), id.as_ref()];
        let spawn = || setting.spawn_dandori(&tools.spawner, step::ARGUMENT, &arguments, &Default::default());
        let spawned = match &mut tools.cell {
            Some(cell) => cell.visit(spawn),
            None => spawn(),
        };
        self.meter.hasten(Instant::now());
        spawned.is_ok()
    }

    pub fn steer(&mut self, tools: &mut Tools, steering: Steering) {
        let now = Instant::now();
        if let Some(cell) = &mut tools.cell {
            cell.limit(steering.memory);
        }
        self.meter.hasten(now);
        self.gauger.reserved = steering.reserved;
        // The node that has the program keeps the time.
        let time = steering.time.filter(|_| self.pid.is_some());
        let act = self.conduct.steer(now, Steering { time, ..steering });
        self.carry_out(tools, act);
    }

    pub fn has_saved(&self) -> bool {
        self.conduct.has_saved()
    }

    pub fn signal(&self, audience: Audience, number: i32) {
        audience::signal(audience, self.pid.filter(|_| self.conduct.main_lives()), number);
    }

    pub fn offer_input(&mut self, fetched: Fetched) {
        if let Some(feed) = &mut self.streams.feed {
            feed.offer(fetched);
        }
    }

    /// For a new agent.
    pub fn repeat_news(&mut self) {
        self.has_news = true;
        self.gauger.forget_told();
        self.sampler.forget_told();
        if let Some(feed) = &mut self.streams.feed {
            feed.repeat_progress();
        }
    }

    pub fn pipes(&self) -> impl Iterator<Item = PollFd<'_>> {
        let outputs = self.streams.captures.iter().flatten().filter_map(Capture::pipe);
        let input = self.streams.feed.iter().filter_map(Feed::pipe);
        let outputs = outputs.map(|pipe| PollFd::from_borrowed_fd(pipe, PollFlags::IN));
        outputs.chain(input.map(|pipe| PollFd::from_borrowed_fd(pipe, PollFlags::OUT)))
    }

    pub fn deadline(&self) -> Option<Instant> {
        let sample = (!self.conduct.is_suspended()).then(|| self.meter.deadline());
        let news = self.has_news.then_some(self.news_pace.quiet_until());
        [self.conduct.deadline(), self.young_until, self.spool_retry, sample, news]
            .into_iter()
            .flatten()
            .min()
    }

    /// Does all that is due, and returns whether the task is over.
    pub fn advance(&mut self, tools: &mut Tools, child_changed: bool, pipes_ready: bool) -> bool {
        let now = Instant::now();
        let is_empty = child_changed && self.reap(now);
        if is_empty && self.pid.is_some() {
            return true;
        }
        if child_changed && self.pid.is_none() && (self.has_overrun() || memory_kill(tools).is_some()) {
            let act = self.conduct.end(now, Fate::OutOfMemory);
            self.carry_out(tools, act);
        }
        if self.young_until.take_if(|until| *until <= now).is_some()
            && let Some(main) = self.pid.and_then(Process::read).filter(|_| self.conduct.main_lives())
        {
            tools.journal.note(Record::Main { run: self.run, process: main.id });
        }
        if pipes_ready {
            self.serve_pipes(tools, now);
        }
        self.spool_output(tools, now);
        self.tell_news(tools, now);
        if !self.conduct.is_suspended() && self.meter.deadline() <= now {
            self.measure(tools, now);
        }
        while let Some(act) = self.conduct.due(now) {
            self.carry_out(tools, Some(act));
        }
        self.pid.is_none() && self.conduct.fate().is_some() && self.reap(now)
    }

    fn has_overrun(&self) -> bool {
        self.largest > self.conduct.allowance() && meter::exceeds_keeper(self.largest)
    }

    fn measure(&mut self, tools: &mut Tools, now: Instant) {
        if self.meter.sample(now, self.conduct.memory()) {
            let act = self.conduct.end(now, Fate::OutOfMemory);
            self.carry_out(tools, act);
        }
        let is_backed_up = tools.agent.as_ref().is_some_and(|agent| agent.is_backed_up());
        if self.sampler.note(now, self.cpu + self.meter.cpu, self.meter.used) && !is_backed_up {
            self.sampler.sampled().into_iter().for_each(|sampled| tools.tell(&Notice::Sampled(sampled)));
        }
        let Some(urgency) = self.gauger.note(self.conduct.ran(now).into(), self.meter.used) else { return };
        if is_backed_up {
            return self.gauger.forget_told();
        }
        let gauge = Gauge { run: self.run, used: self.meter.used, curve: self.gauger.curve.clone() };
        tools.tell(&Notice::Memory(gauge, urgency));
    }

    /// Returns whether no process is left.
    fn reap(&mut self, now: Instant) -> bool {
        loop {
            match system::reap() {
                Reaped::Child { pid, exit, cpu, peak } => {
                    self.cpu = self.cpu + cpu;
                    self.largest = self.largest.max(peak);
                    if Some(pid) == self.pid && self.conduct.main_lives() {
                        self.conduct.main_ended(now, exit);
                    }
                }
                Reaped::OthersLive => return false,
                Reaped::NoneLeft => return true,
            }
        }
    }

    fn serve_pipes(&mut self, tools: &mut Tools, now: Instant) {
        for capture in self.streams.captures.iter_mut().flatten().filter(|capture| capture.pipe().is_some()) {
            capture.read();
        }
        if let Some(Err(error)) = self.streams.feed.as_mut().map(Feed::write) {
            let act =
                self.conduct.end(now, Fate::Lost(format!("its input was lost from the spool: {error}")));
            self.carry_out(tools, act);
        }
    }

    fn spool_output(&mut self, tools: &mut Tools, now: Instant) {
        if self.spool_retry.is_some_and(|at| now < at) {
            return;
        }
        let was_failing = self.spool_retry.take().is_some();
        for capture in self.streams.captures.iter_mut().flatten() {
            if !capture.has_unspooled() || (capture.is_small() && self.young_until.is_some()) {
                continue;
            }
            match capture.spool() {
                Ok(()) => self.has_news = true,
                Err(error) => {
                    self.spool_retry = Some(now + SPOOL_RETRY);
                    if !was_failing {
                        tools.tell(&Notice::Trouble(tools.complaint(&error)));
                    }
                }
            }
        }
    }

    fn tell_news(&mut self, tools: &mut Tools, now: Instant) {
        if let Some(length) = self.streams.feed.as_mut().and_then(Feed::take_progress) {
            tools.tell(&Notice::Fed { run: self.run, length });
        }
        if self.has_news && self.news_pace.admits(now) {
            // News would pile up without end before an agent that is not reading.
            self.has_news = tools.agent.as_ref().is_some_and(|agent| agent.is_backed_up());
            if !self.has_news {
                tools.tell(&Notice::Output(self.run));
            }
        }
    }

    fn carry_out(&self, tools: &mut Tools, act: Option<Act>) {
        match act {
            None => {}
            Some(Act::Warn(signal)) => self.signal(self.warned, signal),
            Some(Act::Save) => {
                signal_all(&[libc::SIGCONT]);
                self.saved_by.into_iter().for_each(|signal| self.signal(Audience::Shell, signal));
            }
            Some(Act::Suspend) => suspend_all(),
            Some(Act::Resume) => signal_all(&[libc::SIGCONT]),
            Some(Act::Terminate) => signal_all(&[libc::SIGTERM, libc::SIGCONT]),
            Some(Act::Kill) => {
                signal_all(&[libc::SIGKILL]);
                if let Some(cell) = &mut tools.cell {
                    cell.kill();
                }
            }
        }
    }

    pub fn finish(mut self, tools: &mut Tools) -> Outcome {
        let (killed_at, overran) = (memory_kill(tools), self.has_overrun());
        if self.pid.is_none() {
            let is_stopped = self.conduct.fate() == Some(&Fate::Stopped);
            let exit = if is_stopped { Exit::Code(0) } else { Exit::Signal(libc::SIGKILL) };
            self.conduct.main_ended(Instant::now(), exit);
        }
        self.sampler.note(Instant::now(), self.cpu, killed_at.unwrap_or(self.meter.used));
        let [read, written] = tools.io.take();
        let usage = Usage {
            seconds: self.conduct.ran(Instant::now()).into(),
            cpu_seconds: self.cpu,
            peak_memory: self.largest.max(self.meter.peak).max(killed_at.unwrap_or(Size::ZERO)),
            read,
            written,
        };
        let was_spooled = self.streams.captures.iter().flatten().any(Capture::has_file);
        let [(stdout, stdout_rest), (stderr, stderr_rest)] =
            self.streams.captures.map(|capture| capture.map(Capture::finish).unwrap_or_default());
        let has_limit = self.conduct.memory().is_some();
        let ending = match self.conduct.ending(overran || killed_at.is_some()) {
            Ending::OutOfMemory(exit) if killed_at.is_some() && !has_limit => Ending::Crowded(exit),
            // A shell passes on the fate of its program as a status.
            Ending::Finished(exit @ (Exit::Signal(libc::SIGKILL) | Exit::Code(137)))
                if self.meter.kernel_has_killed() =>
            {
                Ending::Crowded(exit)
            }
            ending => ending,
        };
        self.streams.epitaph.into_iter().for_each(|epitaph| epitaph.write(&ending));
        // The clock may have been set back meanwhile.
        let (started, ended) = (self.started, wall_clock().max(self.started));
        let curve = self.gauger.curve;
        let outcome =
            Outcome::from(Ended { run: self.run, started, ended, ending, usage, curve, stdout, stderr });
        Outcome {
            unspooled: [stdout_rest, stderr_rest],
            has_files: outcome.has_files || was_spooled,
            sampled: self.sampler.sampled(),
            ..outcome
        }
    }
}

fn memory_kill(tools: &mut Tools) -> Option<Size> {
    tools.cell.as_mut()?.take_memory_kill()
}

fn spawn(tools: &Tools, setting: &Setting, assignment: &Assignment) -> Result<(i32, Streams), NotStarted> {
    let job = &setting.job;
    let no_pipe = |error: io::Error| NotStarted::because(format!("cannot make a pipe: {error}"));
    let allocation = job.allocation(assignment);
    let redirect = |pattern: &OsText| match &allocation {
        Some(allocation) => Redirect::as_slurm(pattern, allocation),
        None => Redirect::new(pattern, assignment),
    };
    let open = |stream, output: &Output| match output {
        Output::Discard => Ok((None, None)),
        Output::File(pattern) => Ok((None, Some(redirect(pattern).open_output(stream)?))),
        Output::Keep => {
            let path = tools.spool.output(assignment.run, stream);
            Capture::new(path, job.given.output_limit).map(|pipe| Some(pipe).unzip()).map_err(no_pipe)
        }
    };
    let (stdout_capture, stdout) = open(Stream::Stdout, &job.launch().stdout)?;
    let (stderr_capture, stderr) = open(Stream::Stderr, &job.launch().stderr)?;
    let epitaph = allocation
        .as_ref()
        .zip(stderr.as_ref())
        .and_then(|(allocation, file)| Epitaph::new(allocation, file));
    let explain = |failure: &NotStarted| epitaph.iter().for_each(|it| it.explain(failure));
    let (feed, stdin) = match &job.launch().stdin {
        Input::Empty => (None, None),
        Input::File(pattern) => (None, Some(redirect(pattern).open_input().inspect_err(explain)?)),
        Input::Forwarded => Some(Feed::new(tools.spool.input(assignment.run)).map_err(no_pipe)?).unzip(),
    };
    let ends = [stdin, stdout, stderr];
    let pid = job.spawn(&tools.spawner, setting, assignment, &ends).inspect_err(explain)?;
    let [_, stdout, stderr] = ends;
    Ok((
        pid,
        Streams { feed, captures: [stdout_capture, stderr_capture], _writers: [stdout, stderr], epitaph },
    ))
}
