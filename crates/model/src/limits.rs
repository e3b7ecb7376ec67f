//! Every stated limit. `docs/reference/limits.md` lists them for users.

use crate::{Size, Span};

pub const NAME_BYTES: usize = 256;
pub const COMMENT_BYTES: usize = 4096;
/// The files whose sizes come with a submission.
pub const INPUT_SIZES: usize = 256;
/// The first lines of `--each-line`, whose files' sizes come with a submission.
pub const LINE_SIZES: usize = 1000;
pub const KEY_BYTES: usize = 128;
pub const NODE_NAME_BYTES: usize = 64;
pub const PATH_BYTES: usize = 4096;
/// Linux itself takes about 2 MiB of arguments and environment together.
pub const ARGUMENTS: Size = Size::mib(2);
pub const ENVIRONMENT: Size = Size::mib(2);
pub const SCRIPT: Size = Size::mib(4);
/// One `--each-line` line. Linux takes no argument or variable over 128 KiB.
pub const LINE: Size = Size::kib(120);
/// All `--each-line` lines of a job.
pub const LINES: Size = Size::mib(128);
pub const ARRAY_TASKS: u64 = 100_000_000;
/// The comma-separated parts of one `--array`.
pub const ARRAY_RANGES: usize = 100_000;
/// That an array's own record names. Every exchange for one of its tasks reads and writes that record.
pub const ARRAY_NODES: usize = 32;
pub const DEPENDENCIES: usize = 100_000;
/// Dependencies of which one is enough.
pub const ALTERNATIVES: usize = 1000;
pub const RETRIES: u32 = 1000;
pub const CPUS: u32 = 1_000_000;
pub const MEMORY: Size = Size(1 << 50);
pub const SPAN: Span = Span::seconds(10 * 365 * 86_400);
/// How often `--retry-with-more` doubles a job's limits.
pub const DOUBLINGS: u32 = 10;
/// Past jobs in one request.
pub const IMPORT_JOBS: usize = 10_000;
/// The history keeps this many of the latest runs.
pub const HISTORY_RUNS: u64 = 2_000_000;
/// Of one array's runs the history keeps this many, and then only a sample.
pub const HISTORY_OF_AN_ARRAY: u64 = 100_000;
/// How much of a command, and of a script, the history keeps.
pub const HISTORY_TEXT: Size = Size::kib(32);
/// Ids in one request.
pub const TARGETS: usize = 1_000_000;
/// Rows in one page of a list.
pub const PAGE_ROWS: u32 = 1000;

/// The body of a submission. JSON may spell lines out longer than they are.
pub const SUBMISSION_BODY: Size = Size::mib(256);
/// The body of any other request.
pub const BODY: Size = Size::mib(32);
/// One piece of output or input on the wire.
pub const CHUNK: Size = Size::mib(1);
/// A stream no longer than this travels with its run's result, and needs no file anywhere.
pub const SMALL_OUTPUT: Size = Size::kib(8);
/// What is kept of each stream of each attempt, unless the settings say otherwise.
pub const DEFAULT_OUTPUT: Size = Size::mib(4096);
/// What `run` forwards from its stdin.
pub const INPUT: Size = Size::mib(16 * 1024);
/// How far forwarded input may run ahead of its reader at each hop, so that `yes | dandori run` fills no disk.
pub const INPUT_AHEAD: Size = Size::mib(8);

/// The longest that the server holds a request. Stays under proxies that drop idle connections at 30 s.
pub const LONG_POLL: Span = Span::seconds(25);
/// How often one task is queued again for lost nodes. A task that crashes its node must not crash them all.
pub const NODE_LOSSES: u32 = 10;

/// Of one node.
pub const GPUS: u32 = 64;
/// Of one bridge.
pub const MACHINE_SIZES: usize = 1000;
/// Of one task.
pub const NODES: u32 = 10_000;
/// Of one node, job or queue.
pub const LABELS: usize = 256;
/// The users of one queue, project, reservation or node.
pub const MEMBERS: usize = 10_000;
/// Queues, projects, licences and reservations together.
pub const DEFINITIONS: usize = 10_000;
/// Of one pool.
pub const POOL_INSTANCES: u32 = 1000;
pub const POOLS: usize = 32;
pub const BOOT_TIME: Span = Span::seconds(7200);
