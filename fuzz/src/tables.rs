//! Logs, tables and matrices.

use std::io::{Cursor, Write};

use dandori_factor::Table;
use dandori_model::Moment;
use dandori_optimize::matrix::Matrix;
use dandori_optimize::ranks::{Traffic, read_monitoring};
use dandori_optimize::replicas::Log;
use dandori_trace::{parse_jobs, parse_load, write_jsonl, write_swf};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::{parts, text};

pub fn jobs(input: &[u8]) {
    let Ok(log) = parse_jobs(input) else { return };
    let jobs = log.into_history();
    for job in &jobs {
        assert!(job.submitted <= job.started && job.started <= job.ended && job.description.cpus > 0);
    }
    // The readers refuse a number of seconds that is thousands of years away.
    let is_near = |moment: Moment| moment.as_micros().abs() < 100_000_000_000_000_000;
    if !jobs.iter().all(|job| is_near(job.submitted) && is_near(job.ended)) {
        return;
    }
    let (mut jsonl, mut swf) = (Vec::new(), Vec::new());
    write_jsonl(&jobs, &mut jsonl).and(write_swf(&jobs, &mut swf)).unwrap();
    for export in [jsonl, swf] {
        assert_eq!(parse_jobs(&*export).unwrap().jobs.len(), jobs.len(), "{}", text(&export));
    }
}

pub fn load(input: &[u8]) {
    for host in parse_load(input).unwrap_or_default().hosts {
        assert!(host.samples.is_sorted_by(|earlier, later| earlier.time < later.time));
        assert!(host.samples.iter().all(|sample| sample.load.is_finite() && sample.load >= 0.0));
    }
}

pub fn survey(input: &[u8]) {
    if let Ok(reading) = Table::read(input) {
        assert_eq!(reading.lines.len(), reading.table.rows.len());
        let _ = reading.check_range(1.0..=5.0);
    }
}

/// The parts are packed here, since no mutation would get past their checksums.
pub fn workbook(input: &[u8]) {
    let paths = ["xl/a.xml", "xl/sharedStrings.xml", "xl/workbook.xml", "xl/_rels/workbook.xml.rels"];
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, xml) in paths.into_iter().zip(parts::<4>(&text(input))) {
        archive.start_file(path, options).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    survey(archive.finish().unwrap().get_ref());
}

pub fn matrix(input: &[u8]) {
    let _ = (Matrix::read(input).map(|matrix| Traffic::from_matrix(&matrix)), read_monitoring(&text(input)));
}

pub fn accesses(input: &[u8]) {
    if let Ok(log) = Log::parse(input) {
        assert!(log.requests().iter().all(|request| request.file < log.files().len()));
    }
}
