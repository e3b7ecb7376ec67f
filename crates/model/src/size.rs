use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, limits, refuse};

const UNITS: [char; 5] = ['K', 'M', 'G', 'T', 'P'];

/// Bytes.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
pub struct Size(pub u64);

impl Size {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn of(bytes: &[u8]) -> Self {
        Self(bytes.len() as u64)
    }

    /// As it can be typed again, with no rounding.
    pub fn exactly(self) -> String {
        let forms = [self.to_string(), format!("{}M", self.0 >> 20)];
        forms.into_iter().find(|text| text.parse() == Ok(self)).unwrap_or_else(|| format!("{}B", self.0))
    }

    pub const fn as_usize(self) -> usize {
        self.0 as usize
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// To one decimal, in the form that `from_str` reads: `512M`, `1.5G`.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut amount, mut unit) = (self.0 as f64, 'B');
        for larger in UNITS {
            if amount >= 1024.0 {
                (amount, unit) = (amount / 1024.0, larger);
            }
        }
        write!(f, "{}{unit}", (amount * 10.0).round() / 10.0)
    }
}

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let (number, unit) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let unit = unit.trim_start().to_ascii_uppercase();
        let power = match unit.as_str() {
            "B" => Some(0),
            _ => (1..).zip(UNITS).find_map(|(power, letter)| {
                matches!(unit.strip_prefix(letter), Some("" | "B" | "I" | "IB")).then_some(power)
            }),
        };
        match (number.parse::<f64>(), power) {
            (Ok(number), Some(power)) => match Self((number * 1024_f64.powi(power)).round() as u64) {
                size if size <= limits::MEMORY => Ok(size),
                _ => refuse!("{text} is larger than the limit of {}", limits::MEMORY),
            },
            (Ok(_), None) if unit.is_empty() => refuse!("{text} has no unit; write {text}M or {text}G"),
            _ => refuse!("{text:?} is not a size; write it like 512M, 1.5G or 4GiB"),
        }
    }
}
