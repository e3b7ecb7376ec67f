//! Passes a staged job's files from one server to the other, piece by piece, with no copy on the disk.

use dandori_client::{Client, Error, Result, Shelf};
use dandori_model::JobId;
use dandori_model::files::{ContentsQuery, Hash, Manifest, Receipt};

/// A purge may take pieces away between two rounds, or one may be spoilt on the way, but not time after time.
const ROUNDS: u32 = 4;

/// The files that one server has for a job.
pub struct Source<'a> {
    pub client: &'a Client,
    pub job: JobId,
    pub manifest: Hash,
}

/// Which of the two servers a request has failed at.
pub enum Fault {
    Source(Error),
    Target(Error),
}

impl Source<'_> {
    /// Sends what the target lacks, so it can be repeated after a failure. Returns the manifest's hash there.
    pub fn relay(
        &self,
        target: &Client,
        offer: fn(&Client, &Manifest) -> Result<Receipt>,
    ) -> std::result::Result<Hash, Fault> {
        let unusable = |problem| Fault::Source(Error::Unusable(problem));
        let json = self.client.manifest(Shelf::Job(self.job), self.manifest).map_err(Fault::Source)?;
        let manifest: Manifest = serde_json::from_slice(&json)
            .map_err(|it| unusable(format!("cannot read the list of the files: {it}")))?;
        manifest.check().map_err(|invalid| unusable(invalid.0))?;
        let mut buffer = Vec::new();
        for round in 0..ROUNDS {
            let receipt = offer(target, &manifest).map_err(Fault::Target)?;
            if receipt.missing.is_empty() {
                return Ok(receipt.manifest);
            }
            let mut sent = std::collections::HashSet::new();
            for from in receipt.missing {
                let Some(piece) = manifest.pieces.get(from as usize).filter(|it| sent.insert(it.hash)) else {
                    continue;
                };
                buffer.resize(piece.size.as_usize(), 0);
                let query = ContentsQuery { from, count: Some(1), verify: round > 0 };
                self.client
                    .contents(Shelf::Job(self.job), self.manifest, query, &mut buffer)
                    .map_err(Fault::Source)?;
                match target.put_piece(piece.hash, &buffer) {
                    Ok(_) | Err(Error::Refused { status: 422, .. }) => {}
                    Err(error) => return Err(Fault::Target(error)),
                }
            }
        }
        Err(unusable(format!("its files have arrived damaged {ROUNDS} times")))
    }
}
