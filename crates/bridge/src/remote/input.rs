//! Sends a run's forwarded input on, from the spool to its job on the other server.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use dandori_agent::inbox::detach;
use dandori_agent::link::BackOff;
use dandori_agent::protocol::Fetched;
use dandori_model::api::{PieceQuery, Stored};
use dandori_model::{JobId, RunId, limits};

use super::errands::Errands;
use crate::outlet::News;

/// It has a thread, since the server holds a piece for as long as the job does not read. Dropping it ends that.
pub struct Feeder(mpsc::Sender<Fetched>);

impl Feeder {
    pub fn start(errands: Arc<Errands>, run: RunId, job: JobId) -> io::Result<Self> {
        let (sender, news) = mpsc::channel();
        detach("feeder", move || feed(&errands, run, job, &news).unwrap_or_default())?;
        Ok(Self(sender))
    }

    pub fn offer(&self, fetched: Fetched) {
        self.0.send(fetched).ok();
    }
}

/// Returns `None` if the run ended before its input did.
fn feed(errands: &Errands, run: RunId, job: JobId, news: &Receiver<Fetched>) -> Option<()> {
    let (mut fetched, mut sent, mut back_off) = (Fetched::default(), 0, BackOff::default());
    loop {
        while sent >= fetched.length && !fetched.complete {
            fetched.extend(news.recv().ok()?);
        }
        loop {
            match news.try_recv() {
                Ok(more) => fetched.extend(more),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return None,
            }
        }
        match send_piece(errands, run, job, sent, fetched) {
            Ok(Stored { closed: true, .. }) => return Some(()),
            Ok(Stored { length, .. }) => {
                back_off.reset();
                sent = length;
                errands.reporter.tell(News::Fed { run, length });
            }
            Err(_) => back_off.sleep(),
        }
    }
}

fn send_piece(
    errands: &Errands,
    run: RunId,
    job: JobId,
    offset: u64,
    fetched: Fetched,
) -> anyhow::Result<Stored> {
    let mut piece = vec![0; fetched.length.saturating_sub(offset).min(limits::CHUNK.0) as usize];
    if !piece.is_empty() {
        File::open(errands.spool.input(run))?.read_exact_at(&mut piece, offset)?;
    }
    let last = fetched.complete && offset + piece.len() as u64 >= fetched.length;
    Ok(errands.remote.client()?.put_input(job, PieceQuery { offset, last }, &piece)?)
}
