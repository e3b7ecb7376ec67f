//! What tracers write. Whatever is read must pass the check of the server that it is sent to.

use std::fs;

use dandori_diagnose::formats::{Strace, read_chrome};
use dandori_diagnose::{circumstances, lines};
use dandori_model::calls::{RECORDING, Recording};

use crate::{parts, text};

pub fn chrome(input: &[u8]) {
    if let Ok(recording) = read_chrome(input) {
        recording.check().unwrap();
    }
}

pub fn strace(input: &[u8]) {
    let text = text(input);
    let [trace, log, good] = parts(&text);
    let mut strace = Strace::default();
    trace.lines().for_each(|line| strace.line(line));
    let mut recording = Recording { processes: strace.processes(), notes: Vec::new() };
    recording.prune(RECORDING);
    recording.check().unwrap();

    lines::compare(log, &[good.into()]);
    let _ = (circumstances::of_line(log), circumstances::variable(log));
}

/// The records of a thread follow the first NUL.
pub fn uftrace(input: &[u8]) {
    let (texts, records) = input.split_at(input.iter().position(|&byte| byte == 0).unwrap_or(input.len()));
    let texts = text(texts);
    let [tasks, map, symbols] = parts(&texts).map(str::as_bytes);
    // One sound call comes first, since the seeds are text.
    let records =
        [&10_u64.to_le_bytes(), &(0x1010_u64 << 16 | 5 << 3).to_le_bytes(), records.get(1..).unwrap_or(&[])];

    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("calls-0/uftrace.data");
    fs::create_dir_all(&data).unwrap();
    for (name, bytes) in
        [("task.txt", tasks), ("sid-f.map", map), ("a.sym", symbols), ("1.dat", &records.concat())]
    {
        fs::write(data.join(name), bytes).unwrap();
    }
    dandori_record::gather(folder.path()).check().unwrap();
}
