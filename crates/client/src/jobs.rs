//! The calls that users make.

use std::str::FromStr;

use dandori_model::api::{
    ActionReport, ActionRequest, Invitation, InvitationRequest, JobPage, JobQuery, LogCursor, LogQuery,
    NEXT_HEADER, PieceQuery, Progress, Status, Stored, TaskPage, TaskQuery, WaitRequest,
};
use dandori_model::samples::RunSamples;
use dandori_model::{JobDetail, JobId, Node, Span, Submission, Target};
use serde::Serialize;

use crate::{Client, Result};

/// Part of a stream, and where the next part starts unless this is the last.
#[derive(Debug)]
pub struct Piece<Cursor> {
    pub bytes: Vec<u8>,
    pub next: Option<Cursor>,
}

impl Client {
    pub fn status(&self) -> Result<Status> {
        self.get_json("status", &())
    }

    pub fn nodes(&self) -> Result<Vec<Node>> {
        self.get_json("nodes", &())
    }

    /// For the server's own agent, which keeps its name even if it has lost its token.
    pub fn invite(&self, valid_for: Span) -> Result<Invitation> {
        self.invite_with(&InvitationRequest { valid_for, users: None, replace: true })
    }

    pub fn invite_with(&self, request: &InvitationRequest) -> Result<Invitation> {
        self.post_json("invitations", request)
    }

    /// Safe to repeat if the submission has a key.
    pub fn submit(&self, submission: &Submission) -> Result<JobDetail> {
        self.post_json("jobs", submission)
    }

    pub fn jobs(&self, query: &JobQuery) -> Result<JobPage> {
        self.get_json("jobs", query)
    }

    pub fn job(&self, target: Target) -> Result<JobDetail> {
        self.get_json(&format!("jobs/{target}"), &())
    }

    pub fn tasks(&self, job: JobId, query: &TaskQuery) -> Result<TaskPage> {
        self.get_json(&format!("jobs/{job}/tasks"), query)
    }

    /// Of the latest attempt.
    pub fn samples(&self, target: Target) -> Result<Vec<RunSamples>> {
        self.get_json(&format!("jobs/{target}/samples"), &())
    }

    pub fn act(&self, request: &ActionRequest) -> Result<ActionReport> {
        self.post_json("actions", request)
    }

    pub fn wait(&self, request: &WaitRequest) -> Result<Progress> {
        self.post_json("waits", request)
    }

    pub fn logs(&self, target: Target, query: &LogQuery) -> Result<Piece<LogCursor>> {
        self.piece(&format!("jobs/{target}/logs"), query)
    }

    /// Adds at most `limits::CHUNK` to a job's forwarded input. While the job is behind with reading, the
    /// server holds the request, and may then answer that it has taken nothing.
    pub fn put_input(&self, job: JobId, at: PieceQuery, bytes: &[u8]) -> Result<Stored> {
        self.put_bytes(&format!("jobs/{job}/input"), &at, bytes)
    }

    pub(crate) fn piece<Cursor: FromStr>(&self, path: &str, query: &impl Serialize) -> Result<Piece<Cursor>> {
        let response = self.get(path, query)?;
        let next = response.headers().get(NEXT_HEADER).map(|header| {
            let cursor = header.to_str().ok().and_then(|text| text.parse().ok());
            cursor.ok_or_else(|| self.garbled("its cursor cannot be read"))
        });
        Ok(Piece { next: next.transpose()?, bytes: self.bytes(response)? })
    }
}
