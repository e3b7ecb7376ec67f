//! Readers for the values of flags that the model has no type for.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use dandori_model::checkpoint::Checkpoint;
use dandori_model::{Invalid, Moment, Request, Size, Span, Submission, Warning, check_word, limits, slurm};
use jiff::civil::{DateTime, Time};
use jiff::{Timestamp, ZonedDateTime};

type Parsed<T> = Result<T, String>;

pub fn count(text: &str) -> Parsed<u32> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or("give a whole number, 1 or more".into())
}

pub fn cpus(text: &str) -> Parsed<u32> {
    let cpus = count(text).ok().filter(|&cpus| cpus <= limits::CPUS);
    cpus.ok_or(format!("give a whole number of cores from 1 to {}", limits::CPUS))
}

pub fn memory(text: &str) -> Parsed<Size> {
    let size = text.parse::<Size>().map_err(|invalid| invalid.0)?;
    Request { memory: Some(size), ..Request::default() }.check().map_err(|invalid| invalid.0)?;
    Ok(size)
}

pub fn word(text: &str) -> Result<String, Invalid> {
    check_word(text).map(|()| text.into())
}

pub fn job_name(text: &str) -> Parsed<String> {
    Submission::check_name(text).map(|()| text.into()).map_err(|invalid| invalid.0)
}

pub fn node_name(text: &str) -> Parsed<String> {
    dandori_model::Node::check_name(text).map(|()| text.into()).map_err(|invalid| invalid.0)
}

pub fn address(text: &str) -> Parsed<String> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => {
            Ok(text.into())
        }
        _ => Err("write HOST:PORT, like 127.0.0.1:7733, or 0.0.0.0:7733 for every address".into()),
    }
}

/// `NAME=VALUE`.
pub fn variable(text: OsString) -> Parsed<(OsString, OsString)> {
    let bytes = text.as_bytes();
    match bytes.iter().position(|&byte| byte == b'=') {
        Some(at @ 1..) => {
            let [name, value] = [&bytes[..at], &bytes[at + 1..]].map(std::ffi::OsStr::from_bytes);
            Ok((name.into(), value.into()))
        }
        _ => Err("write NAME=VALUE".into()),
    }
}

/// `SIGNAL@SPAN`.
pub fn warning(text: &str) -> Parsed<Warning> {
    let (name, before) = text.split_once('@').ok_or("write SIGNAL@SPAN, like USR1@5m")?;
    let signal = slurm::signal_number(name).map_err(|invalid| invalid.0)?;
    Ok(Warning { signal, before: before.parse::<Span>().map_err(|invalid| invalid.0)? })
}

/// `SIGNAL`, or `SIGNAL@SPAN`.
pub fn checkpoint(text: &str) -> Parsed<Checkpoint> {
    let (name, grace) = text.split_once('@').map_or((text, None), |(name, grace)| (name, Some(grace)));
    let signal = slurm::signal_number(name).map_err(|invalid| invalid.0)?;
    let grace = grace.map(str::parse::<Span>).transpose().map_err(|invalid| invalid.0)?;
    let checkpoint = Checkpoint { signal, grace: grace.unwrap_or(Checkpoint::default().grace) };
    checkpoint.check().map(|()| checkpoint).map_err(|invalid| invalid.0)
}

pub fn begin(text: &str) -> Parsed<Moment> {
    begin_after(text, &ZonedDateTime::now())
}

fn begin_after(text: &str, now: &ZonedDateTime) -> Parsed<Moment> {
    let text = text.trim();
    let from_now = |span: Span| Moment::from(now.timestamp()) + span;
    let local =
        |time: DateTime| time.to_zoned_datetime(now.time_zone().clone()).ok().map(|time| time.timestamp());
    if let Some(span) = text.strip_prefix('+') {
        return span.parse().map(from_now).map_err(|invalid| invalid.0);
    }
    if text.ends_with(['s', 'm', 'h', 'd', 'w', 'y'])
        && text.starts_with(|c: char| c.is_ascii_digit())
        && !text.contains(':')
    {
        return text.parse().map(from_now).map_err(|invalid| invalid.0);
    }
    let moment = if text.eq_ignore_ascii_case("now") {
        Some(now.timestamp())
    } else if let Some(time) = time_of_day(text) {
        let days = [Some(now.date()), now.date().tomorrow().ok()].into_iter().flatten();
        days.filter_map(|day| local(day.to_datetime(time))).find(|&moment| moment > now.timestamp())
    } else if text.contains('-') {
        text.parse::<Timestamp>().ok().or_else(|| local(text.parse().ok()?))
    } else {
        None
    };
    moment
        .map(Moment::from)
        .or_else(|| text.parse().ok().filter(|_| !text.contains(':')).map(from_now))
        .ok_or(
            "write a span from now (2h), a time of day (22:00), a local date and time (2030-01-31T09:00) or \
         RFC 3339"
                .into(),
        )
}

/// `H:MM` or `H:MM:SS`.
fn time_of_day(text: &str) -> Option<Time> {
    match text.split(':').map(|part| part.parse().ok()).collect::<Option<Vec<i8>>>()?[..] {
        [hour, minute] => Time::new(hour, minute, 0, 0).ok(),
        [hour, minute, second] => Time::new(hour, minute, second, 0).ok(),
        _ => None,
    }
}

pub fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write a label as KEY=VALUE, such as site=lab")?;
    let label = (key.trim().to_owned(), value.trim().to_owned());
    dandori_model::check_labels(&[label.clone()].into()).map(|()| label).map_err(|invalid| invalid.0)
}

#[cfg(test)]
pub mod tests {
    use jiff::tz::TimeZone;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
    }

    /// In a zone whose clocks change twice a year.
    fn in_berlin(moment: Timestamp) -> ZonedDateTime {
        moment.to_zoned_datetime(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap())
    }

    #[test]
    fn begin_takes_spans_times_and_dates() {
        let now = in_berlin("2030-01-31T11:00:00Z".parse().unwrap());
        for (text, expected) in [
            ("now", "2030-01-31T11:00:00Z"),
            ("2h", "2030-01-31T13:00:00Z"),
            ("+2h", "2030-01-31T13:00:00Z"),
            ("+01:30:00", "2030-01-31T12:30:00Z"),
            ("22:00", "2030-01-31T21:00:00Z"),
            ("9:30", "2030-02-01T08:30:00Z"),
            ("2030-07-01", "2030-06-30T22:00:00Z"),
            ("2030-02-01 09:00", "2030-02-01T08:00:00Z"),
            ("2030-02-01T09:00:00+09:00", "2030-02-01T00:00:00Z"),
        ] {
            assert_eq!(begin_after(text, &now).unwrap().to_string(), expected, "{text}");
        }
        for text in ["", "5", "25:00", "30:00:00", "-2h", "2030-02-30", "20300201", "soon"] {
            assert!(begin_after(text, &now).is_err(), "{text}");
        }
    }

    #[test]
    fn a_warning_takes_a_name_or_a_number() {
        for text in ["USR1@5m", "sigusr1@300s", "10@5m"] {
            assert_eq!(warning(text), Ok(Warning { signal: 10, before: Span::seconds(300) }));
        }
        for text in ["USR1", "USR1@", "USR1@5", "0@5m", "65@5m", "WAKE@5m"] {
            assert!(warning(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_time_of_day_is_the_next_one(second in 1_800_000_000..1_900_000_000_i64, hour in 0..24, minute in 0..60) {
            let now = Timestamp::from_second(second).unwrap();
            let moment = begin_after(&format!("{hour}:{minute:02}"), &in_berlin(now)).unwrap();
            prop_assert!(moment > now.into() && moment - Moment::from(now) <= Span::seconds(25 * 3600));
            prop_assert_eq!(i32::from(in_berlin(moment.into()).minute()), minute);
        }

        #[test]
        fn a_span_never_begins_in_the_past(text in proptest::collection::vec(proptest::sample::select(&b"0123456789:+.hmsd "[..]), 0..8)) {
            let (text, now) = (String::from_utf8(text).unwrap(), Timestamp::from_second(1_900_000_000).unwrap());
            prop_assert!(begin_after(&text, &in_berlin(now)).ok().is_none_or(|moment| moment >= now.into()));
        }

        #[test]
        fn a_variable_splits_at_its_first_equals_sign(bytes in proptest::collection::vec(58..64_u8, 0..8)) {
            match variable(std::ffi::OsStr::from_bytes(&bytes).into()) {
                Ok((name, value)) => {
                    prop_assert!(!name.is_empty() && !name.as_bytes().contains(&b'='));
                    prop_assert_eq!([name.as_bytes(), b"=", value.as_bytes()].concat(), bytes);
                }
                Err(_) => prop_assert!(bytes.starts_with(b"=") || !bytes.contains(&b'=')),
            }
        }
    }
}
