//! The thread that owns the engine and the database. It takes all requests that are waiting, applies them,
//! plans, commits once, and only then answers. If the commit fails, the engine is loaded again from the
//! database, so that nothing that was not stored is ever acted on.

mod meters;

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use dandori_model::{JobId, Moment, NodeId, RunId, State, Stream};
use dandori_store::{AttemptChange, Store, Streams};
use tokio::sync::oneshot;

pub use self::meters::Meters;
use self::meters::Tally;
use crate::engine::{Engine, Rules};
use crate::failure::{Failure, Result};
use crate::learning::Learning;
use crate::notices::{Dispatch, NotifySettings, Outbox};
use crate::signals::Signals;

/// Requests that keep coming must not put off the commit of those already taken.
const LONGEST_BATCH: Duration = Duration::from_millis(50);
/// The wall clock may jump while the thread waits for a job's time to begin.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

pub fn now() -> Moment {
    SystemTime::now().into()
}

pub struct Core {
    pub engine: Engine,
    pub store: Store,
    pub streams: Streams,
    pub outbox: Outbox,
    pub meters: Meters,
    pub now: Moment,
    /// Why the last commit failed, until one succeeds.
    pub trouble: Option<Failure>,
    /// The engine may hold what the database does not.
    must_reload: bool,
    written: Written,
    bells: HashMap<NodeId, oneshot::Sender<()>>,
    signals: Arc<Signals>,
    learning: Arc<Learning>,
    dispatch: Arc<Dispatch>,
    rules: Rules,
}

/// What is to be done once the open transaction is committed.
#[derive(Default)]
struct Written {
    jobs: Vec<(JobId, State)>,
    packed: Vec<(JobId, RunId, Stream)>,
    has_lessons: bool,
    tally: Tally,
}

type Answer = Box<dyn FnOnce(&mut Core, Option<&Failure>) + Send>;
/// Is told if the batch has already failed, and returns beside its answer a failure that spoils the batch.
type Request = Box<dyn FnOnce(&mut Core, Option<&Failure>) -> (Answer, Option<Failure>) + Send>;

enum Message {
    Request(Request),
    Stop,
}

#[derive(Clone)]
pub struct Driver(mpsc::Sender<Message>);

impl Driver {
    pub fn start(
        mut store: Store,
        streams: Streams,
        rules: Rules,
        signals: Arc<Signals>,
        learning: Arc<Learning>,
        notify: NotifySettings,
        dispatch: Arc<Dispatch>,
    ) -> anyhow::Result<(Self, JoinHandle<Store>)> {
        let engine = Engine::load(now(), store.load()?, rules);
        let (written, bells) = (Written::default(), HashMap::new());
        let core = Core {
            engine,
            outbox: Outbox::load(&store, notify)?,
            meters: Meters::default(),
            store,
            streams,
            now: now(),
            trouble: None,
            must_reload: false,
            written,
            bells,
            signals,
            learning,
            dispatch,
            rules,
        };
        let (sender, receiver) = mpsc::channel();
        Ok((Self(sender), thread::Builder::new().name("engine".into()).spawn(move || core.run(&receiver))?))
    }

    pub fn stop(&self) {
        let _ = self.0.send(Message::Stop);
    }

    /// Applies a change, and answers when it is on disk. It is made even if nobody waits for the answer.
    pub fn change<T: Send + 'static, F>(&self, apply: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(&mut Core) -> Result<T> + Send + 'static,
    {
        self.change_then(apply, |_, outcome| outcome)
    }

    /// As [`Self::change`], for a change that leads to more room. On a full disk it may use the reserve.
    pub async fn free_room<T: Send + 'static>(
        &self,
        apply: impl Fn(&mut Core) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let apply = Arc::new(apply);
        let again = Arc::clone(&apply);
        match self.change(move |core| apply(core)).await {
            Err(failure) if failure.is_full_disk() => {
                self.look(|core| core.store.reserve.release()).await?;
                self.change(move |core| again(core)).await
            }
            outcome => outcome,
        }
    }

    /// As [`Self::change`], and `then` sees the engine after the commit.
    pub fn change_then<T: Send + 'static, U: Send + 'static, F, G>(
        &self,
        apply: F,
        then: G,
    ) -> impl Future<Output = Result<U>> + use<T, U, F, G>
    where
        F: FnOnce(&mut Core) -> Result<T> + Send + 'static,
        G: FnOnce(&mut Core, T) -> U + Send + 'static,
    {
        self.request(|sender| {
            Message::Request(Box::new(|core, failed| {
                let outcome = failed.cloned().map_or_else(|| apply(core), Err);
                let failure = outcome.as_ref().err().filter(|failure| failure.is_from_store).cloned();
                let answer: Answer = Box::new(|core, failed| {
                    let _ =
                        sender.send(failed.cloned().map_or(outcome, Err).map(|outcome| then(core, outcome)));
                });
                (answer, failure)
            }))
        })
    }

    /// Looks at what is committed. It works on a full disk too.
    pub fn look<T: Send + 'static, F>(&self, look: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(&mut Core) -> T + Send + 'static,
    {
        self.request(|sender| {
            let answer: Answer = Box::new(|core, failed| {
                let _ = sender
                    .send(failed.filter(|_| core.must_reload).cloned().map_or_else(|| Ok(look(core)), Err));
            });
            Message::Request(Box::new(|_, _| (answer, None)))
        })
    }

    fn request<T, F>(&self, message: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(oneshot::Sender<Result<T>>) -> Message,
    {
        let (sender, receiver) = oneshot::channel();
        let _ = self.0.send(message(sender));
        async { receiver.await.unwrap_or_else(|_| Err(Failure::stopping())) }
    }
}

impl Core {
    fn run(mut self, messages: &mpsc::Receiver<Message>) -> Store {
        loop {
            let first = match self.engine.next_plan() {
                // A begin that cannot be stored would come due again at once.
                Some(begin) if self.trouble.is_none() => {
                    messages.recv_timeout(LONGEST_SLEEP.min((begin - now()).into()))
                }
                Some(_) => messages.recv_timeout(LONGEST_SLEEP),
                None => messages.recv().map_err(Into::into),
            };
            if matches!(first, Err(mpsc::RecvTimeoutError::Disconnected)) {
                return self.store;
            }
            let deadline = Instant::now() + LONGEST_BATCH;
            let more =
                std::iter::from_fn(|| (Instant::now() < deadline).then(|| messages.try_recv().ok())?);
            if !self.batch(first.into_iter().chain(more)) {
                return self.store;
            }
        }
    }

    /// Says whether to go on.
    fn batch(&mut self, messages: impl Iterator<Item = Message>) -> bool {
        let (mut answers, mut goes_on) = (Vec::new(), true);
        let mut failed = self.reload().err();
        for message in messages {
            let Message::Request(request) = message else {
                goes_on = false;
                break;
            };
            self.now = now();
            let (answer, failure) = request(self, failed.as_ref());
            answers.push(answer);
            failed = failed.or(failure);
        }
        let failed = failed.or_else(|| self.commit().err());
        if let Some(failure) = &failed {
            if self.trouble.replace(failure.clone()).is_none() {
                log::error!("{}", failure.message);
            }
            self.must_reload = true;
            let _ = self.reload();
        }
        for answer in answers {
            answer(self, failed.as_ref());
        }
        for node in self.engine.take_rings() {
            self.bells.remove(&node).map(|bell| bell.send(()));
        }
        goes_on
    }

    fn reload(&mut self) -> Result<()> {
        if self.must_reload {
            self.written = Written::default();
            self.bells.clear();
            self.engine = Engine::default();
            self.engine = Engine::load(now(), self.store.load()?, self.rules);
            self.outbox = Outbox::load(&self.store, self.outbox.settings.clone())?;
            self.must_reload = false;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.now = now();
        self.engine.plan(self.now);
        let start = Instant::now();
        self.flush()?;
        if self.store.commit().map_err(Failure::of_commit)? {
            self.meters.commits.observe(start.elapsed().as_secs_f64());
            if self.trouble.take().is_some() {
                log::info!("the database can be written again");
            }
        }
        let Written { jobs, packed, has_lessons, tally } = std::mem::take(&mut self.written);
        self.meters.add(tally);
        self.dispatch.hear(self.outbox.take_news());
        // Before anyone hears that a job has ended, so that their next submit waits for it to be learned.
        if has_lessons {
            self.learning.has_more();
        }
        if self.engine.has_runs_to_sharpen() {
            self.learning.revise();
        }
        if self.engine.take_power_news() {
            self.signals.power.notify_one();
        }
        if self.engine.take_trade_news() {
            self.signals.trades.notify_one();
        }
        if self.engine.take_replica_news() {
            self.signals.replicas.notify_one();
        }
        self.signals.send(jobs.iter().map(|&(job, _)| job));
        for (job, run, stream) in packed {
            self.streams.output(job, run, stream).discard();
        }
        for (job, state) in jobs.into_iter().filter(|&(job, _)| !self.engine.is_unfinished(job)) {
            // A job that did not succeed may be retried, and needs its input then.
            if state == State::Succeeded {
                self.streams.input(job).discard();
            }
            self.streams.tidy(job);
        }
        Ok(())
    }

    /// Writes the engine's changes into the open transaction, so that the store's queries see them.
    pub fn flush(&mut self) -> Result<()> {
        let changes = self.engine.take_changes(self.now);
        self.store.write(&changes)?;
        for job in
            changes.ended.iter().filter_map(|id| changes.jobs.get(id)).filter(|job| job.state.is_finished())
        {
            self.outbox.job_ended(&self.store, job)?;
            // Any other may be retried, and goes on from its checkpoint then.
            if job.is_movable() && job.state == State::Succeeded {
                self.store.drop_checkpoints(job.id, None)?;
            }
        }
        self.written.tally.add(&changes);
        self.written.jobs.extend(changes.jobs.values().map(|job| (job.id, job.state)));
        self.written.has_lessons |= !changes.lessons.is_empty();
        for change in &changes.attempts {
            if let AttemptChange::Ended { record, small } = change {
                self.written.packed.extend(small.iter().map(|&(stream, _)| (record.job, record.run, stream)));
            }
        }
        Ok(())
    }

    /// Completes when the node's agent should make an exchange.
    pub fn bell(&mut self, node: NodeId) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.engine.heard(self.now, node);
        if !self.engine.wants_call(node) {
            self.bells.insert(node, sender);
        }
        receiver
    }

    /// A bell request of the node was cut off. That is news unless it has made another since.
    pub fn hang_up(&mut self, node: NodeId) {
        if self.bells.get(&node).is_none_or(oneshot::Sender::is_closed) {
            self.engine.lose_touch(self.now, node);
        }
    }
}
