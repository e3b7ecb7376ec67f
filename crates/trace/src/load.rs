//! The load of hosts over time, as CSV: `host,time,load[,processes]`.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use dandori_forecast::Sample;
use dandori_model::Moment;
use jiff::tz::TimeZone;

use crate::error::{quoted, refuse};
use crate::lines::{Lines, with_file};
use crate::table::Table;
use crate::{Error, Problems, Result, limits, values};

const HEADER: &str = "host,time,load";
/// Spreadsheets count days, and their dates stay under this.
const LEAST_TIME_WITH_FRACTION: f64 = 1e6;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct LoadLog {
    /// In the order in which the file first names them.
    pub hosts: Vec<Host>,
    pub problems: Problems,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Host {
    pub name: String,
    /// In order of time, and at most one in a second.
    pub samples: Vec<Sample>,
}

/// Reads a file, or stdin for `-`.
pub fn read_load(path: &Path) -> Result<LoadLog> {
    with_file(path, |file| parse_load(file))
}

pub fn parse_load(source: impl Read) -> Result<LoadLog> {
    let mut lines = Lines::new(source)?;
    let (mut columns, header) = find_header(&mut lines)?;
    let (mut problems, mut count) = (Problems::default(), 0);
    let mut hosts: Vec<(String, Vec<(u64, Sample)>)> = Vec::new();
    let mut places = HashMap::new();
    while let Some(line) = lines.next()? {
        // Files that were joined end to end have it again.
        if line.text == header {
            continue;
        }
        match columns.sample(&line.text) {
            Ok((name, sample)) => {
                let place = *places.entry(name).or_insert_with_key(|name| {
                    hosts.push((name.clone(), Vec::new()));
                    hosts.len() - 1
                });
                hosts[place].1.push((line.number, sample));
                count += 1;
            }
            Err(error) => problems.note(line.number, error),
        }
        if count > limits::SAMPLES {
            refuse!("it has more samples than the limit of {}; split it by host", limits::SAMPLES);
        }
        if count == 0 && problems.count > limits::MALFORMED_AT_START {
            break;
        }
    }
    if count == 0 {
        problems.explain_emptiness()?;
        refuse!("it has a header and no rows");
    }
    let hosts = hosts.into_iter().map(|(name, rows)| Host { name, samples: in_order(rows, &mut problems) });
    Ok(LoadLog { hosts: hosts.collect(), problems })
}

pub(crate) fn recognises(line: &str) -> bool {
    Table::with_header(line, &["load"]).is_some()
}

fn find_header(lines: &mut Lines) -> Result<(Columns, String)> {
    let mut first = None;
    for _ in 0..=limits::PREAMBLE_LINES {
        let Some(line) = lines.next()? else { break };
        if let Some(table) = Table::with_header(&line.text, &["host", "time", "load"]) {
            return Ok((Columns::of(table)?, line.text));
        }
        first.get_or_insert(line.text);
    }
    let Some(first) = first else { refuse!("it is empty") };
    refuse!(
        "it starts with {}, and has no header within {} lines; a log of load is CSV that starts with {HEADER}",
        quoted(&first),
        limits::PREAMBLE_LINES
    )
}

fn in_order(mut rows: Vec<(u64, Sample)>, problems: &mut Problems) -> Vec<Sample> {
    rows.sort_by_key(|(_, sample)| sample.time);
    rows.dedup_by(|(line, later), (first, earlier)| {
        let repeats = later.time == earlier.time;
        if repeats {
            problems.note(*line, Error(format!("it repeats the host and time of line {first}")));
        }
        repeats
    });
    rows.into_iter().map(|(_, sample)| sample).collect()
}

struct Columns {
    table: Table,
    host: usize,
    time: usize,
    load: usize,
    processes: Option<usize>,
    zone: TimeZone,
}

impl Columns {
    fn of(table: Table) -> Result<Self> {
        let column = |name| {
            let missing = || Error(format!("its header has no column `{name}`; it needs {HEADER}"));
            table.column(&[name]).ok_or_else(missing)
        };
        let (host, time, load) = (column("host")?, column("time")?, column("load")?);
        Ok(Self {
            host,
            time,
            load,
            processes: table.column(&["processes"]),
            table,
            zone: TimeZone::system(),
        })
    }

    fn sample(&mut self, line: &str) -> Result<(String, Sample)> {
        let (cells, width) = (self.table.cells(line), self.table.width());
        // Where `;` parts the cells too, the last one may have spilled over.
        let spills = self.table.separator() == ';' && self.processes == Some(width - 1);
        let too_many = !spills && cells.iter().skip(width).any(|cell| !cell.trim().is_empty());
        if too_many || cells.len() <= self.host.max(self.time).max(self.load) {
            refuse!("it has {} cells, and the header has {width}", cells.len());
        }
        let host = cells[self.host].trim();
        if host.is_empty() {
            refuse!("it names no host");
        }
        let lists =
            cells.iter().skip(self.processes.unwrap_or(usize::MAX)).take(if spills { usize::MAX } else { 1 });
        let names = lists.flat_map(|list| list.split(';')).map(str::trim).filter(|name| !name.is_empty());
        let sample = Sample {
            time: self.time(cells[self.time].trim())?,
            load: self.load(cells[self.load].trim())?,
            processes: names.take(limits::PROCESSES).map(String::from).collect(),
        };
        Ok((host.into(), sample))
    }

    fn time(&self, text: &str) -> Result<Moment> {
        let is_grouped =
            text.rsplit_once(['.', ',', ' ']).is_some_and(|(_, rest)| rest.len() == 3) && !text.contains(':');
        let seconds = match values::number(text) {
            Some(seconds) if seconds >= LEAST_TIME_WITH_FRACTION => seconds,
            _ if is_grouped => {
                refuse!("the time is {}; write seconds with no mark between thousands", quoted(text))
            }
            Some(seconds) if seconds.fract() != 0.0 => {
                refuse!("the time is {}, which may count days; write whole seconds, or a date", quoted(text))
            }
            Some(seconds) => seconds,
            None => values::seconds(values::date("the time", text, &self.zone)?),
        };
        values::moment("the time", seconds.floor())
    }

    fn load(&self, text: &str) -> Result<f32> {
        let digits = text.trim_end_matches('%').trim_end();
        // Files are parted by `;` where the comma is the decimal mark.
        let could_be_thousands = digits.split_once(',').is_some_and(|(_, rest)| rest.len() == 3);
        if could_be_thousands && self.table.separator() != ';' {
            refuse!(
                "the load is {}, whose comma may mark thousands or decimals; write it like 1234.5",
                quoted(text)
            );
        }
        match values::number(&digits.replace(',', ".")).map(|load| load as f32) {
            Some(load) if load >= 0.0 && load.is_finite() => Ok(load),
            _ => refuse!("the load is {}; write a number that is not negative, like 12.5", quoted(text)),
        }
    }
}
