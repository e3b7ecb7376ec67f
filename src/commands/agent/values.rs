//! Readers for the values of an agent's settings.

use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use clap::ValueEnum;
use dandori_model::wire::Meanwhile;
use dandori_model::{Devices, Invalid, Span, check_labels, check_word, limits};
use serde::{Deserialize, Serialize};

/// Defines a type that holds what a function has read from text.
macro_rules! value {
    ($name:ident($type:ty), $read:expr) => {
        #[derive(Debug, Clone)]
        pub struct $name(pub $type);

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                $read(text).map(Self)
            }
        }
    };
}

value!(DeviceList(Devices), devices);
value!(User(String), user);
value!(Folder(PathBuf), folder);
value!(Address(String), address);
value!(ShellCommand(String), command);
value!(Pause(Span), pause);
value!(Cores(f32), cores);
value!(Partition(String), partition);
value!(Argument(String), argument);
value!(MostJobs(u32), |text| count(text, 1, 1_000_000));
value!(MostPilots(u32), |text| count(text, 0, 1000));
value!(PeerPort(u16), |text| count(text, 1, 65_534).map(|port| port as u16));

fn devices(text: &str) -> Result<Devices, Invalid> {
    if text.trim().eq_ignore_ascii_case("none") {
        return Ok(Devices::default());
    }
    let number = |word: &str| word.trim().parse().ok().filter(|&number| number < limits::GPUS);
    text.split(',').map(number).collect::<Option<Devices>>().ok_or_else(|| {
        Invalid(format!("give numbers below {} as nvidia-smi shows them, like 0,1, or `none`", limits::GPUS))
    })
}

fn user(text: &str) -> Result<String, Invalid> {
    check_word(text.trim()).map(|()| text.trim().into())
}

fn folder(text: &str) -> Result<PathBuf, Invalid> {
    let is_sound = text.starts_with('/') && text.len() <= limits::PATH_BYTES && !text.contains('\0');
    is_sound.then(|| text.into()).ok_or_else(|| Invalid("give the folder's whole path, from /".into()))
}

/// It ends up in host files and on command lines.
fn address(text: &str) -> Result<String, Invalid> {
    let is_name = text.len() <= 253
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_'));
    let is_sound = is_name || text.parse::<IpAddr>().is_ok();
    is_sound
        .then(|| text.into())
        .ok_or_else(|| Invalid("give an IP address or a host name, with no port".into()))
}

fn command(text: &str) -> Result<String, Invalid> {
    let is_sound = !text.trim().is_empty() && text.len() <= limits::COMMENT_BYTES && !text.contains('\0');
    let problem = || Invalid(format!("give a command of 1 to {} bytes", limits::COMMENT_BYTES));
    is_sound.then(|| text.into()).ok_or_else(problem)
}

/// Slurm takes several with commas, and the others a host after an `@`.
fn partition(text: &str) -> Result<String, Invalid> {
    let is_sound = text.len() <= limits::NAME_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_graphic());
    is_sound.then(|| text.into()).ok_or_else(|| Invalid("give the name of a partition or a queue".into()))
}

fn argument(text: &str) -> Result<String, Invalid> {
    let is_sound = (1..=limits::COMMENT_BYTES).contains(&text.len()) && !text.contains(['\0', '\n']);
    let problem = || Invalid(format!("give one word of 1 to {} bytes, on one line", limits::COMMENT_BYTES));
    is_sound.then(|| text.into()).ok_or_else(problem)
}

fn count(text: &str, least: u32, most: u32) -> Result<u32, Invalid> {
    let count = text.trim().parse().ok().filter(|count| (least..=most).contains(count));
    count.ok_or_else(|| Invalid(format!("give a number from {least} to {most}")))
}

fn pause(text: &str) -> Result<Span, Invalid> {
    const SHORTEST: Span = Span::millis(100);
    Some(text.parse()?)
        .filter(|&span| span >= SHORTEST)
        .ok_or_else(|| Invalid(format!("give {SHORTEST} or more")))
}

fn cores(text: &str) -> Result<f32, Invalid> {
    let cores = text.trim().parse().ok().filter(|&cores: &f32| cores > 0.0 && cores.is_finite());
    cores.ok_or_else(|| Invalid("give a number of cores above 0, like 0.5".into()))
}

#[derive(Debug, Clone, PartialEq)]
pub struct Label(pub String, pub String);

impl Label {
    pub fn new(key: &str, value: &str) -> Result<Self, Invalid> {
        check_labels(&[(key.into(), value.into())].into()).map(|()| Self(key.into(), value.into()))
    }
}

impl FromStr for Label {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (key, value) =
            text.split_once('=').ok_or_else(|| Invalid("write KEY=VALUE, like site=lab".into()))?;
        Self::new(key, value)
    }
}

#[derive(Debug, Clone, Copy, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnReclaim {
    Suspend,
    Requeue,
    Finish,
}

impl From<OnReclaim> for Meanwhile {
    fn from(choice: OnReclaim) -> Self {
        match choice {
            OnReclaim::Suspend => Self::Suspend,
            OnReclaim::Requeue => Self::Requeue,
            OnReclaim::Finish => Self::Finish,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::parse::tests::seeded())]

        #[test]
        fn devices_are_read_as_written(numbers in btree_set(0..limits::GPUS + 2, 1..6)) {
            let text = numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
            let read = devices(&text).ok().map(|devices| devices.iter().collect());
            prop_assert_eq!(read, Some(numbers).filter(|it| it.last() < Some(&limits::GPUS)));
        }

        #[test]
        fn a_label_is_split_at_its_first_equals_sign(key in "[a-z][a-z.-]{0,9}", value in "[ -~]{1,20}") {
            prop_assert_eq!(format!("{key}={value}").parse(), Ok(Label(key, value)));
        }

        #[test]
        fn an_address_is_one_word_and_no_option(text in "[-a1.: ;$\n]{0,8}") {
            let is_harmless = |it: &str| !it.starts_with('-') && !it.is_empty() && !it.contains([' ', ';', '$', '\n']);
            prop_assert!(address(&text).iter().all(|it| is_harmless(it)));
        }
    }
}
