//! One fuzzer for all parsers, so that there is one link. `FUZZ_TARGET` chooses among them; see `fuzz/run`.
#![no_main]

mod batch;
mod memory;
mod model;
mod requests;
mod settings;
mod slurm;
mod tables;
mod traces;

use std::borrow::Cow;
use std::sync::LazyLock;

// What the borrowed sources expect at the root of their crates.
use batch::{IDS_AT_ONCE, commands, dialect, job::*, values};
use dandori_batch::{Error, Settings};
use requests::package;

type Target = fn(&[u8]);

const TARGETS: &[(&str, Target)] = &[
    ("values", model::values),
    ("hosts", model::hosts),
    ("messages", model::messages),
    ("series", model::series),
    ("slurm-values", slurm::values),
    ("sbatch", slurm::sbatch),
    ("srun", slurm::srun),
    ("reports", slurm::reports),
    ("jobs", tables::jobs),
    ("load", tables::load),
    ("survey", tables::survey),
    ("workbook", tables::workbook),
    ("matrix", tables::matrix),
    ("accesses", tables::accesses),
    ("chrome", traces::chrome),
    ("strace", traces::strace),
    ("uftrace", traces::uftrace),
    ("apps", requests::apps),
    ("packages", requests::packages),
    ("command", requests::command),
    ("patterns", requests::patterns),
    ("batch", batch::answers),
    ("settings", settings::values),
    ("keys", settings::keys),
];

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.0 == name).expect("FUZZ_TARGET names no target").1
});
static STRETCH: LazyLock<Option<usize>> = LazyLock::new(|| std::env::var("STRETCH").ok()?.parse().ok());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let input = STRETCH.map_or(Cow::Borrowed(input), |bytes| stretched(input, bytes).into());
    memory::in_proportion(input.len(), || TARGET(&input));
});

/// Repeats a short piece. The input's checksum chooses it, so that a finding can be repeated.
fn stretched(input: &[u8], bytes: usize) -> Vec<u8> {
    let sum = crc32fast::hash(input) as usize;
    let (before, rest) = input.split_at((sum >> 4) % input.len().max(1));
    let piece = &rest[..rest.len().min(sum % 16 + 1)];
    [before, &piece.repeat(bytes / piece.len().max(1)), rest].concat()
}

fn text(input: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(input)
}

/// For a target with several inputs, which a line of two tildes parts.
fn parts<const N: usize>(text: &str) -> [&str; N] {
    let mut parts = text.splitn(N, "\n~~\n");
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}
