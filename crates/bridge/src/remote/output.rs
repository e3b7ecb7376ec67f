//! Copies a job's output from the other server into the spool, from which it is uploaded like any other.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result};
use dandori_agent::spool::Spool;
use dandori_client::{Client, Error};
use dandori_model::api::{LogCursor, LogQuery};
use dandori_model::wire::Captured;
use dandori_model::{Blob, JobId, Output, Stream, limits};

use crate::outlet::Run;

/// Of a job that goes on, so that one that writes without end holds no other up.
const PIECES_IN_A_LOOK: usize = 16;
const LOSS: &[u8] = b"\n[dandori: the rest of this output was lost from the other server]\n";
const CUT: &[u8] = b"\n[dandori: the rest of this output is over the limit, and was not kept]\n";

/// One stream of one run.
pub struct Copy<'a> {
    pub client: &'a Client,
    pub spool: &'a Spool,
    pub run: &'a Run,
    pub job: JobId,
    pub stream: Stream,
}

impl Copy<'_> {
    /// Says whether there was more.
    pub fn catch_up(&self) -> Result<bool> {
        let before = self.length();
        let mut offset = before;
        for _ in 0..PIECES_IN_A_LOOK {
            let (bytes, has_more) = self.piece(offset, false)?;
            offset += self.append(&bytes)?;
            if !has_more {
                break;
            }
        }
        Ok(offset > before)
    }

    /// Of a job that has ended.
    pub fn finish(&self) -> Result<Captured> {
        let mut offset = self.length();
        loop {
            let (bytes, has_more) = self.piece(offset, true)?;
            if !has_more && offset + bytes.len() as u64 <= limits::SMALL_OUTPUT.0 {
                let mut whole = if offset > 0 { fs::read(self.path())? } else { Vec::new() };
                whole.extend(bytes);
                return Ok(if whole.is_empty() { Captured::Nothing } else { Captured::Small(Blob(whole)) });
            }
            offset += self.append(&bytes)?;
            if !has_more {
                return Ok(Captured::Uploaded(offset));
            }
        }
    }

    fn path(&self) -> std::path::PathBuf {
        self.spool.output(self.run.assignment.run, self.stream)
    }

    fn length(&self) -> u64 {
        fs::metadata(self.path()).map_or(0, |file| file.len())
    }

    /// Also says whether more follows at once.
    fn piece(&self, offset: u64, has_ended: bool) -> dandori_client::Result<(Vec<u8>, bool)> {
        let (launch, limit) = (&self.run.launch.launch, self.run.launch.output_limit.0);
        let output = if self.stream == Stream::Stdout { &launch.stdout } else { &launch.stderr };
        if *output != Output::Keep || offset > limit {
            return Ok((Vec::new(), false));
        }
        // The job is never run again there.
        let cursor = Some(LogCursor { task: 0, attempt: 1, offset });
        let query = LogQuery { stream: Some(self.stream), cursor, ..LogQuery::default() };
        match self.client.logs(self.job.into(), &query) {
            Ok(mut piece) if offset + piece.bytes.len() as u64 > limit => {
                piece.bytes.truncate((limit - offset) as usize);
                Ok(([&piece.bytes, CUT].concat(), false))
            }
            Ok(piece) => Ok((piece.bytes, piece.next.is_some())),
            Err(Error::Refused { status: 404 | 410, .. }) if has_ended => Ok((LOSS.into(), false)),
            Err(error) => Err(error),
        }
    }

    fn append(&self, bytes: &[u8]) -> Result<u64> {
        if !bytes.is_empty() {
            let file = File::options().create(true).append(true).mode(0o600).open(self.path());
            file.and_then(|mut file| file.write_all(bytes))
                .with_context(|| format!("cannot write {}", self.path().display()))?;
        }
        Ok(bytes.len() as u64)
    }
}
