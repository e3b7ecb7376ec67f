//! Carries one stream of a task's output.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::sync::mpsc::Sender;

use anyhow::Result;
use dandori_model::{Blob, Stream};

use super::report;
use crate::commands::slurm::srun::in_thread;
use crate::commands::slurm::srun::messages::Report;

/// Also the longest line that is kept whole.
const PIECE: usize = 64 << 10;

pub enum Sink {
    Srun(Stream),
    File(File),
}

pub struct Carrier {
    pub sink: Sink,
    pub label: String,
    /// So that the lines of several tasks do not run into each other.
    pub keeps_lines: bool,
}

impl Carrier {
    /// `carrying` is dropped when all has been carried.
    pub fn start(mut self, source: OwnedFd, carrying: Sender<()>) -> Result<()> {
        in_thread(move || {
            if let Err(error) = self.carry(source.into()) {
                report(&Report::Failed(format!("cannot write a task's output: {error}")));
            }
            drop(carrying);
        })
    }

    fn carry(&mut self, mut source: File) -> std::io::Result<()> {
        let (mut buffer, mut held) = (vec![0; PIECE], 0);
        // A terminal ends with an error.
        while let Ok(length @ 1..) = source.read(&mut buffer[held..]) {
            held += length;
            let due = match buffer[..held].iter().rposition(|&byte| byte == b'\n') {
                Some(end) if self.keeps_lines => end + 1,
                None if self.keeps_lines && held < PIECE => continue,
                _ => held,
            };
            self.pass_on(&buffer[..due])?;
            buffer.copy_within(due..held, 0);
            held -= due;
        }
        if held > 0 { self.pass_on(&buffer[..held]) } else { Ok(()) }
    }

    fn pass_on(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        let text = if self.label.is_empty() {
            bytes.to_vec()
        } else {
            let lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|&byte| byte == b'\n');
            lines.flat_map(|line| [self.label.as_bytes(), line, b"\n"]).collect::<Vec<_>>().concat()
        };
        match &mut self.sink {
            Sink::Srun(stream) => report(&Report::Output(*stream, Blob(text))),
            Sink::File(file) => file.write_all(&text)?,
        }
        Ok(())
    }
}
