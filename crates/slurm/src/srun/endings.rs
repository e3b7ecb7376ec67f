//! How tasks ended, in `srun`'s words.

use dandori_model::wire::Exit;

pub fn status(exit: Exit) -> u8 {
    match exit {
        Exit::Code(code) => code as u8,
        Exit::Signal(signal) => (128 + signal) as u8,
    }
}

/// `task 3`, or `tasks 0-2,5`.
pub fn tasks(mut ranks: Vec<u32>) -> String {
    ranks.sort_unstable();
    let ranges = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("task{} {}", if ranks.len() == 1 { "" } else { "s" }, ranges.collect::<Vec<_>>().join(","))
}
