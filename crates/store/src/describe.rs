//! A job as the estimator sees it.

use std::collections::BTreeMap;

use dandori_model::learn::Description;
use dandori_model::{JobId, Launch, Program, Request, Size, Submission, limits};

use crate::{JobRecord, Line, Spec};

/// What a description is made from, whether or not the job has been submitted.
pub struct Subject<'a> {
    user: &'a str,
    name: Option<&'a str>,
    comment: Option<&'a str>,
    input_sizes: &'a BTreeMap<String, Size>,
    launch: &'a Launch,
    request: Request,
    /// The tasks of one array are more alike than those of two.
    array: Option<JobId>,
    largest_line: Option<Line>,
}

impl<'a> Subject<'a> {
    pub fn proposed(user: &'a str, submission: &'a Submission) -> Self {
        let Submission { comment, input_sizes, launch, request, .. } = submission;
        Self {
            user,
            name: submission.own_name(),
            comment: comment.as_deref(),
            input_sizes,
            launch,
            request: *request,
            array: None,
            largest_line: Line::largest(submission),
        }
    }

    pub fn stored(job: &'a JobRecord, spec: &'a Spec) -> Self {
        Self {
            user: &job.user,
            name: Some(&job.name),
            comment: spec.comment.as_deref(),
            input_sizes: &spec.input_sizes,
            launch: &spec.launch,
            request: job.request,
            array: job.is_array.then_some(job.id),
            largest_line: spec.largest_line.clone(),
        }
    }

    pub fn describe(&self) -> Description {
        let mut description = self.describe_all();
        self.largest_line.iter().for_each(|line| line.fill_in(&mut description));
        description
    }

    /// What all its tasks have in common.
    pub(crate) fn describe_all(&self) -> Description {
        let program = &self.launch.program;
        let folder = ("folder".into(), self.launch.folder.lossy().into());
        let array = self.array.map(|job| ("array".into(), job.to_string()));
        Description {
            user: self.user.into(),
            name: self.name.filter(|&name| name != program.name()).map(Into::into),
            comment: self.comment.map(Into::into),
            command: fitted(program.words().iter().map(|word| &word.0[..])),
            script: match program {
                Program::Command(_) => None,
                Program::Script { text, .. } => Some(clipped(&text.0, limits::HISTORY_TEXT.as_usize())),
            },
            inputs: self.input_sizes.clone(),
            labels: [folder].into_iter().chain(array).collect(),
            cpus: self.request.cores(),
            time_limit: self.request.time,
            memory_limit: self.request.memory,
        }
    }
}

/// The first words of a command.
fn fitted<'a>(words: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let mut room = limits::HISTORY_TEXT.as_usize();
    let fit = |word: &[u8]| {
        let text = clipped(word, (room > 0).then_some(room)?);
        room = room.saturating_sub(word.len() + 1);
        Some(text)
    };
    words.map_while(fit).collect()
}

pub(crate) fn is_too_long(description: &Description) -> bool {
    let command: usize = description.command.iter().map(|word| word.len() + 1).sum();
    command.max(description.script.as_ref().map_or(0, String::len)) > limits::HISTORY_TEXT.as_usize()
}

pub(crate) fn clip(description: &mut Description) {
    description.command = fitted(description.command.iter().map(String::as_bytes));
    description.script =
        description.script.take().map(|it| clipped(it.as_bytes(), limits::HISTORY_TEXT.as_usize()));
}

pub(crate) fn clipped(bytes: &[u8], most: usize) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(most)]).into()
}
