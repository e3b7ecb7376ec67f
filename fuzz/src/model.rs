//! The values and messages that every part reads.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use dandori_forecast::History;
use dandori_model::access::LoginToken;
use dandori_model::advice::Preference;
use dandori_model::api::LogCursor;
use dandori_model::calls::Recording;
use dandori_model::data::Source;
use dandori_model::files::{Hash, Manifest};
use dandori_model::power::{Mac, Watts};
use dandori_model::samples::RunSeries;
use dandori_model::slurm::{hosts, signal_number};
use dandori_model::usage::UsageQuery;
use dandori_model::workspace::{Place, byte_range};
use dandori_model::{
    ArraySpec, Gpus, IndexSet, JobId, JoinToken, Moment, Pin, Size, Span, Submission, Target,
};
use jiff::tz::TimeZone;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{parts, text};

pub const NOW: Moment = Moment::from_micros(1_896_089_400_000_000);

/// One whose clocks change.
pub fn zone() -> TimeZone {
    TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
}

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value), "{text:?} is printed as {value}");
    Some(value)
}

pub fn values(input: &[u8]) {
    let text = text(input);
    let [text, second] = parts(&text);
    round_trip::<Span>(text).map(Span::rounded);
    round_trip::<Moment>(text);
    round_trip::<Target>(text);
    round_trip::<JobId>(text);
    round_trip::<Pin>(text);
    round_trip::<Hash>(text);
    round_trip::<Mac>(text);
    round_trip::<JoinToken>(text);
    round_trip::<LoginToken>(text);
    round_trip::<LogCursor>(text);
    round_trip::<Preference>(text);
    round_trip::<Place>(text).map(|place| place.parent().join(place.name()).unwrap());
    if let Ok(size) = text.parse::<Size>() {
        assert_eq!(size.exactly().parse(), Ok(size));
    }
    if let Ok(gpus) = text.parse::<Gpus>() {
        assert_eq!(f64::from(gpus).try_into(), Ok(gpus));
    }
    if let Ok(array) = text.parse::<ArraySpec>() {
        check_array(&array);
    }
    if let Ok(indices) = text.parse() {
        check_indices(&indices);
    }
    if let Some(range) = byte_range(text, Size(1000)) {
        assert!(range.start <= range.end && range.end <= 1000);
    }
    let _ =
        (text.parse::<Watts>(), signal_number(text), Source::parse(text).map(|it| it.map(Source::arrival)));
    period(text, second);
}

pub fn check_array(array: &ArraySpec) {
    let again: ArraySpec = array.to_string().parse().unwrap();
    assert_eq!((again.indices.len(), again.max_running), (array.indices.len(), array.max_running));
    check_indices(&array.indices);
}

/// A lone index is printed without its step, so the texts are compared.
fn check_indices(indices: &IndexSet) {
    let mut again: IndexSet = indices.to_string().parse().unwrap();
    assert_eq!((again.to_string(), again.len()), (indices.to_string(), indices.len()));
    if let Some(middle) = indices.nth(indices.len() / 2) {
        assert_eq!(indices.rank(middle), Some(indices.len() / 2));
        assert!(again.remove(middle) && !again.contains(middle));
    }
}

fn period(start: &str, end: &str) {
    let (start, zone) = (Some(start.to_owned()), zone());
    let to = Some(end.to_owned()).filter(|end| !end.is_empty());
    for (from, last) in [(start.clone(), None), (None, start)] {
        let query = UsageQuery { from, last, to: to.clone(), ..UsageQuery::default() };
        if let Ok(period) = query.period(NOW, &zone) {
            assert!(period.columns(&zone).1.is_sorted());
        }
    }
}

pub fn hosts(input: &[u8]) {
    if let Ok(names) = hosts::expand(&text(input)) {
        assert_eq!(hosts::expand(&hosts::compress(&names)), Ok(names));
    }
}

fn json<T: Serialize + DeserializeOwned + Debug + PartialEq>(input: &[u8], check: impl Fn(&T) -> bool) {
    if let Some(value) = serde_json::from_slice(input).ok().filter(check) {
        assert_eq!(serde_json::from_slice::<T>(&serde_json::to_vec(&value).unwrap()).unwrap(), value);
    }
}

pub fn messages(input: &[u8]) {
    json(input, |it: &Manifest| it.check().is_ok());
    json(input, |it: &Recording| it.check().is_ok());
    json(input, |it: &Submission| it.check().map(|()| it.name()).is_ok());
}

pub fn series(input: &[u8]) {
    if let Ok(series) = RunSeries::from_bytes(input) {
        series.points(NOW);
        assert_eq!(series.to_bytes(), input);
    }
    // No mutation would get past the checksum.
    let mut file = [b"dandori load\n\x01", input].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    if let Ok(history) = History::from_bytes(&file) {
        assert_eq!(History::from_bytes(&history.to_bytes()).ok(), Some(history));
    }
}
