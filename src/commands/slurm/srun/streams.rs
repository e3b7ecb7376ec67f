//! Where the tasks' stdin comes from, and where their output goes.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use dandori_model::slurm::FileNaming;
use dandori_model::{OsText, Stream};
use dandori_slurm::job::Job;
use dandori_slurm::values;

use super::messages::Route;
use crate::commands::run::input;
use crate::output::progress;

enum Wish {
    Nowhere,
    /// Through `srun`, for one task or for all.
    Srun(Option<u32>),
    /// The pattern of a file that each task opens on its node.
    Files(OsText),
}

pub struct Streams {
    wishes: [Wish; 3],
    pub outlets: Outlets,
}

/// The files that `srun` writes in place of its stdout and stderr.
#[derive(Default)]
pub struct Outlets(Mutex<[Option<File>; 2]>);

impl Streams {
    pub fn open(job: &Job, naming: FileNaming, folder: &Path) -> Result<Self> {
        let wish = |stated: Option<&OsText>| match stated.map(|text| (text, text.lossy())) {
            None => Wish::Srun(None),
            Some((_, text)) if text == "all" || text == "-" => Wish::Srun(None),
            Some((_, text)) if text == "/dev/null" => Wish::Nowhere,
            Some((_, text)) if let Some(rank) = values::number(&text) => Wish::Srun(Some(rank)),
            Some((pattern, _)) => Wish::Files(pattern.clone()),
        };
        let errors = job.error.as_ref().or(job.output.as_ref());
        let (mut wishes, mut files) =
            ([job.input.as_ref(), job.output.as_ref(), errors].map(wish), [None, None]);
        if matches!(wishes[0], Wish::Srun(_)) && !input::is_worth_forwarding() {
            wishes[0] = Wish::Nowhere;
        }
        // Nodes that append to one file would write over each other.
        let other = FileNaming { rank: 1, node_index: 1, node: "other", ..naming };
        for (wish, file) in wishes[1..].iter_mut().zip(&mut files) {
            if let Wish::Files(pattern) = wish
                && naming.expand(pattern) == other.expand(pattern)
            {
                *file = Some(create(&folder.join(naming.expand(pattern).as_path()), job.appends)?);
                *wish = Wish::Srun(None);
            }
        }
        Ok(Self { wishes, outlets: Outlets(Mutex::new(files)) })
    }

    pub fn routes(&self, task: FileNaming) -> [Route; 3] {
        self.wishes.each_ref().map(|wish| match wish {
            Wish::Srun(only) if only.is_none_or(|rank| rank == task.rank) => Route::Srun,
            Wish::Files(pattern) => Route::File(task.expand(pattern)),
            _ => Route::Nowhere,
        })
    }

    pub fn has_files_by_task(&self) -> bool {
        self.wishes[1..].iter().any(|wish| matches!(wish, Wish::Files(_)))
    }
}

impl Outlets {
    pub fn write(&self, stream: Stream, bytes: &[u8]) -> Result<()> {
        match &mut self.0.lock().unwrap_or_else(PoisonError::into_inner)
            [usize::from(stream == Stream::Stderr)]
        {
            Some(file) => file.write_all(bytes).with_context(|| format!("cannot write the tasks' {stream}")),
            None => progress::pass_on(stream, bytes),
        }
    }
}

/// It is always written at its end, since the batch script and other tasks may have it open too.
pub fn create(path: &Path, appends: bool) -> Result<File> {
    let open = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let file = File::options().create(true).append(true).open(path)?;
        if !appends && file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        std::io::Result::Ok(file)
    };
    open().with_context(|| format!("Could not open output file {path:?}"))
}
