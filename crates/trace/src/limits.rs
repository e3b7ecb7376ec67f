//! Every stated limit on a log. `docs/reference/history.md` lists them for users.

use dandori_model::Size;

/// It holds an exported job with the longest script and command that can be submitted.
pub const LINE: Size = Size::mib(16);
pub const LINES: u64 = 100_000_000;
pub const UNPACKED: Size = Size::mib(16 * 1024);
pub const JOBS: usize = 20_000_000;
pub const SAMPLES: usize = 50_000_000;
pub const COLUMNS: usize = 1000;
/// Names in one sample of load. Any more are passed over.
pub const PROCESSES: usize = 1000;
/// Lines that may come before the first one that shows the format, such as a title.
pub const PREAMBLE_LINES: usize = 50;
/// Malformed rows that may come before the first good one.
pub const MALFORMED_AT_START: u64 = 100_000;
/// Malformed rows that are named. The rest are counted.
pub const LISTED_PROBLEMS: usize = 10;
