//! How many jobs stand, in few requests.

use std::collections::{BTreeSet, HashMap};

use dandori_client::{Client, Error, Result};
use dandori_model::api::JobQuery;
use dandori_model::{Job, JobId, limits};

/// A job that maps to `None` is one that the server says it does not have. One that is left out is unknown.
pub fn list(client: &Client, mut wanted: BTreeSet<JobId>) -> Result<HashMap<JobId, Option<Job>>> {
    let mut found = HashMap::new();
    // The unfinished come first, since among all jobs a week-long one would cost a page of its own every time.
    for all in [false, true] {
        let mut next = wanted.first().copied();
        while let Some(from) = next {
            let reach = JobId(from.0.saturating_add(u64::from(limits::PAGE_ROWS)));
            let last = wanted.range(from..reach).next_back().unwrap_or(&from);
            let limit = all.then_some((last.0 - from.0 + 1) as u32);
            let page = client.jobs(&JobQuery { all, from: Some(from), limit, ..JobQuery::default() })?;
            found.extend(
                page.jobs.into_iter().filter(|job| wanted.remove(&job.id)).map(|job| (job.id, Some(job))),
            );
            next =
                page.next.filter(|&next| next > from).and_then(|next| wanted.range(next..).next().copied());
        }
    }
    // To be missing from a list proves nothing.
    for id in wanted {
        match client.job(id.into()) {
            Ok(detail) => found.insert(id, Some(detail.job)),
            Err(Error::Refused { status: 403 | 404, .. }) => found.insert(id, None),
            Err(error) => return Err(error),
        };
    }
    Ok(found)
}
