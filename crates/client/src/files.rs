//! The calls that move the files of staged jobs.

use std::io::Read;

use dandori_model::checkpoint::Saved;
use dandori_model::files::{
    ContentsQuery, Hash, Manifest, Piece, Receipt, ResultPage, ResultQuery, RunFiles,
};
use dandori_model::{JobId, Target};
use ureq::Body;
use ureq::http::Response;

use crate::{Client, Result};

/// By what right a manifest is read. Nothing is found by its hash alone.
#[derive(Debug, Clone, Copy)]
pub enum Shelf<'a> {
    Job(JobId),
    Data(&'a str),
    /// With the token of a node that is to keep it.
    Replica,
}

impl Shelf<'_> {
    fn path(self, manifest: Hash) -> String {
        match self {
            Self::Job(job) => format!("jobs/{job}/files/{manifest}"),
            Self::Data(name) => format!("data/{name}/files/{manifest}"),
            Self::Replica => format!("agent/files/{manifest}"),
        }
    }
}

impl Client {
    /// Safe to repeat. The answer says which pieces are yet to be sent.
    pub fn offer_files(&self, manifest: &Manifest) -> Result<Receipt> {
        self.post_json("files", manifest)
    }

    /// Likewise, with a job's token. Once no piece is missing, these are the results of its run.
    pub fn offer_results(&self, manifest: &Manifest) -> Result<Receipt> {
        self.post_json("run/files", manifest)
    }

    /// Refused with 422 if the bytes have another hash.
    pub fn put_piece(&self, hash: Hash, bytes: &[u8]) -> Result<Piece> {
        self.put_bytes(&format!("files/pieces/{hash}"), &(), bytes)
    }

    /// With a job's token.
    pub fn run_files(&self) -> Result<RunFiles> {
        self.get_json("run/files", &())
    }

    pub fn results(&self, target: Target, from: u32) -> Result<ResultPage> {
        self.get_json(&format!("jobs/{target}/files"), &ResultQuery { from })
    }

    /// With a job's token, once the manifests have been sent.
    pub fn save_checkpoint(&self, saved: &Saved) -> Result<()> {
        self.put_json::<Saved>("run/checkpoint", saved).map(drop)
    }

    /// As the JSON that has this hash.
    pub fn manifest(&self, shelf: Shelf<'_>, manifest: Hash) -> Result<Vec<u8>> {
        self.bytes(self.get(&shelf.path(manifest), &())?)
    }

    /// Fills `into`, which must be as long as the pieces that are asked for.
    pub fn contents(
        &self,
        shelf: Shelf<'_>,
        manifest: Hash,
        query: ContentsQuery,
        into: &mut [u8],
    ) -> Result<()> {
        self.fill(self.get(&format!("{}/contents", shelf.path(manifest)), &query)?, into)
    }

    pub(crate) fn fill(&self, mut response: Response<Body>, into: &mut [u8]) -> Result<()> {
        if response.body().content_length().is_some_and(|length| length != into.len() as u64) {
            return Err(self.garbled("a piece is not of the size that its manifest gives"));
        }
        let mut body = response.body_mut().as_reader();
        // Only a body that has been read to its end leaves its connection fit for another request.
        let read = body.read_exact(into).and_then(|()| body.read(&mut [0]));
        read.map(drop).map_err(|error| self.unreachable(error.into()))
    }
}
