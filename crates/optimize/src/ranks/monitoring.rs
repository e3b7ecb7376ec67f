//! Reads the `.prof` files of Open MPI's monitoring (Bosilca and others, 2017).

use super::traffic::{Error, Flow, Traffic};

const HEADING: &str = "# POINT TO POINT";

/// Reads one rank's file, or several joined. It counts the program's own messages (`E`) and those that its
/// collectives are made of (`I`). A line that is cut off is passed over.
pub fn read_monitoring(text: &str) -> Result<Traffic, Error> {
    let flows: Vec<_> = text.lines().filter_map(flow).collect();
    let named = flows.iter().map(|&(from, to, _)| from.max(to));
    let last = named.chain(text.lines().filter_map(last_of_world)).max();
    if last.is_none() && !text.contains(HEADING) && !HEADING.starts_with(text.trim()) {
        return Err(Error::NotMonitoring);
    }
    Traffic::new(last.map_or(0, |rank| rank.saturating_add(1)), flows)
}

/// The unit after the number shows that no digit was cut off.
fn flow(line: &str) -> Option<Flow> {
    let mut words = line.split_whitespace();
    words.next().filter(|&kind| kind == "E" || kind == "I")?;
    let flow = (words.next()?.parse().ok()?, words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    words.next()?.starts_with("bytes").then_some(flow)
}

/// It counts the ranks that neither send nor receive.
fn last_of_world(line: &str) -> Option<u32> {
    let ranks = line.strip_prefix("D\tMPI_COMM_WORLD\tprocs:")?;
    ranks.split(',').filter_map(|rank| rank.trim().parse().ok()).max()
}
