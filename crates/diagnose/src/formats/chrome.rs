//! Chrome's trace event format.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use dandori_model::calls::{PROCESSES, Process, RECORDING, Recording};
use dandori_model::{Invalid, Size};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::fold::{Fold, Names, short_name};

/// How much of a file is read.
const BYTES: Size = Size::mib(2048);
/// Events may come in any order, so all are held, at 32 bytes each, until they can be sorted.
const EVENTS: usize = 10_000_000;

/// Reads `{"traceEvents": [...]}` or the bare array. A file that breaks off is used as far as it goes.
pub fn read_chrome(input: impl Read) -> Result<Recording, Invalid> {
    let mut input = BufReader::with_capacity(1 << 16, input.take(BYTES.0));
    if input.fill_buf().is_ok_and(|start| start.starts_with(b"\xef\xbb\xbf")) {
        input.consume(3);
    }
    let mut trace = Trace::default();
    let flaw = (&mut trace).deserialize(&mut serde_json::Deserializer::from_reader(input)).err();
    if trace.events == 0 {
        let cause = flaw.map_or("it has no events of phase B or X".into(), |flaw| flaw.to_string());
        return Err(Invalid(format!(
            "this is not a trace of calls in Chrome's JSON format, as `uftrace dump --chrome` writes: {}",
            short_name(&cause)
        )));
    }
    let mut recording = Recording::default();
    if let Some(flaw) = &flaw {
        let cause = short_name(&flaw.to_string());
        recording.notes.push(format!("The trace is cut off ({cause}), and is used as far as it goes."));
    }
    for events in trace.processes.into_values().filter(|events| !events.marks.is_empty()) {
        let mut process = events.fold(&trace.names);
        process.is_partial |= flaw.is_some();
        recording.processes.push(process);
    }
    recording.prune(RECORDING);
    Ok(recording)
}

#[derive(Default)]
struct Trace {
    processes: BTreeMap<u64, Events>,
    names: Names,
    /// For processes and threads that are known by a text.
    labels: Names,
    events: usize,
    is_inside: bool,
}

#[derive(Default)]
struct Events {
    program: String,
    rank: Option<u32>,
    marks: Vec<Mark>,
}

struct Mark {
    time: f64,
    thread: u64,
    name: u32,
    phase: Phase,
    /// Of a whole call.
    end: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Begin,
    End,
    Whole,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    ph: String,
    name: Option<String>,
    pid: Value,
    tid: Value,
    ts: Value,
    dur: Value,
    args: Value,
}

impl Trace {
    fn id(&mut self, id: &Value) -> u64 {
        id.as_u64().or_else(|| Some(u64::MAX - u64::from(self.labels.number(id.as_str()?)))).unwrap_or(0)
    }

    fn add(&mut self, event: Event) {
        let (pid, thread) = (self.id(&event.pid), self.id(&event.tid));
        let name = event.name.as_deref().unwrap_or_default();
        let events = self.processes.entry(pid).or_default();
        let phase = match event.ph.as_str() {
            // The scheduler's events, which uftrace mixes with the calls.
            _ if name.starts_with("linux:") => return,
            "B" => Phase::Begin,
            "E" => Phase::End,
            "X" => Phase::Whole,
            "M" if name == "process_name" => return events.name(&event.args),
            _ => return,
        };
        let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
        let time = number(&event.ts).unwrap_or(0.0);
        let end = number(&event.dur).map_or(f64::INFINITY, |duration| time + duration);
        events.marks.push(Mark { time, thread, name: self.names.number(name), phase, end });
        self.events += usize::from(phase != Phase::End || self.events > 0);
    }
}

impl Events {
    /// From `[1234] solver`, `solver rank 3` or a separate `rank`.
    fn name(&mut self, arguments: &Value) {
        let name = arguments["name"].as_str().unwrap_or_default();
        let name =
            name.strip_prefix('[').and_then(|rest| rest.split_once("] ")).map_or(name, |parts| parts.1);
        let ranked = name.to_ascii_lowercase().rfind("rank").and_then(|at| {
            Some((&name[..at], name[at + 4..].trim_matches([' ', '=', ':', ')', ']']).parse().ok()?))
        });
        self.program = short_name(ranked.map_or(name, |parts| parts.0).trim_end_matches([' ', '(', '[']));
        let stated = arguments["rank"].as_u64().and_then(|rank| rank.try_into().ok());
        self.rank = stated.or(ranked.map(|parts| parts.1));
    }

    fn fold(mut self, names: &Names) -> Process {
        // Of whole calls that start together, the longest is the caller.
        for run in self.marks.chunk_by_mut(|a, b| a.phase == Phase::Whole && b.phase == Phase::Whole) {
            run.sort_by(|a, b| b.end.total_cmp(&a.end));
        }
        self.marks.sort_by(|a, b| a.time.total_cmp(&b.time));
        let mut fold = Fold::default();
        let mut stacks: BTreeMap<u64, Vec<&Mark>> = BTreeMap::new();
        for mark in &self.marks {
            let stack = stacks.entry(mark.thread).or_default();
            while stack.pop_if(|open| open.phase == Phase::Whole && open.end <= mark.time).is_some() {
                fold.leave(mark.thread);
            }
            if mark.phase != Phase::End {
                stack.push(mark);
                fold.enter(mark.thread, mark.name);
            } else if stack.pop().is_some() {
                fold.leave(mark.thread);
            }
        }
        for (thread, mut stack) in stacks {
            while stack.pop_if(|open| open.end.is_finite()).is_some() {
                fold.leave(thread);
            }
        }
        let process = fold.process(|name| Some((names.name(name)?, false)));
        Process { program: self.program, rank: self.rank, ..process }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Trace {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.is_inside { deserializer.deserialize_seq(self) } else { deserializer.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for &mut Trace {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element()? {
            if self.events >= EVENTS || self.processes.len() > PROCESSES {
                let limits = format!("only {EVENTS} events of {PROCESSES} processes are read");
                return Err(serde::de::Error::custom(limits));
            }
            self.add(event);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.is_inside = true;
        while let Some(key) = fields.next_key::<String>()? {
            if key == "traceEvents" {
                fields.next_value_seed(&mut *self)?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
