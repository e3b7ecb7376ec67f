//! `[rates]` in the settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Invalid, refuse};

const HIGHEST: f64 = 1e9;
const CURRENCY_LETTERS: usize = 12;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rates {
    /// Only a label, so a change of it changes no sum.
    #[serde(deserialize_with = "currency", skip_serializing)]
    pub currency: Option<String>,
    /// For a kilowatt-hour. It is applied as a report is made, and so changes no sum either.
    #[serde(skip_serializing)]
    pub kwh: Option<Price>,
    pub core_hour: Price,
    pub gpu_hour: Price,
    /// For a GiB of memory.
    pub gib_hour: Price,
    /// By name.
    pub nodes: BTreeMap<String, NodeRates>,
    /// For an hour of one seat, by name.
    pub licenses: BTreeMap<String, Price>,
}

/// What is not stated is as on other nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NodeRates {
    pub core_hour: Option<Price>,
    pub gpu_hour: Option<Price>,
    pub gib_hour: Option<Price>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Price(f64);

impl<'de> Deserialize<'de> for Price {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let no_number = |_| serde::de::Error::custom("a rate is a number without quotes, such as 0.05");
        f64::deserialize(deserializer).map_err(no_number)?.try_into().map_err(serde::de::Error::custom)
    }
}

impl TryFrom<f64> for Price {
    type Error = Invalid;

    fn try_from(price: f64) -> Result<Self, Invalid> {
        if !(0.0..=HIGHEST).contains(&price) {
            refuse!("a rate is a number from 0 to {HIGHEST}, such as 0.05");
        }
        Ok(Self(price))
    }
}

fn currency<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(deserializer)?;
    if !(1..=CURRENCY_LETTERS).contains(&name.chars().count()) || name.chars().any(char::is_control) {
        let why =
            format!("a currency has 1 to {CURRENCY_LETTERS} characters, such as \"EUR\" or \"credits\"");
        return Err(serde::de::Error::custom(why));
    }
    Ok(Some(name))
}

impl Rates {
    pub fn are_set(&self) -> bool {
        let is_of_energy_alone = self.kwh.is_some()
            && *self == Self { currency: self.currency.clone(), kwh: self.kwh, ..Self::default() };
        *self != Self::default() && !is_of_energy_alone
    }

    pub fn of_energy(&self, kwh: Option<f64>) -> Option<f64> {
        Some(kwh? * self.kwh?.0)
    }

    /// For an hour of so much of a node.
    pub fn of_room(&self, node: &str, cores: f64, gpus: f64, gib: f64) -> f64 {
        let own = self.nodes.get(node).copied().unwrap_or_default();
        cores * own.core_hour.unwrap_or(self.core_hour).0
            + gpus * own.gpu_hour.unwrap_or(self.gpu_hour).0
            + gib * own.gib_hour.unwrap_or(self.gib_hour).0
    }

    /// For an hour of so many seats.
    pub fn of_seats(&self, license: &str, seats: u32) -> f64 {
        self.licenses.get(license).map_or(0.0, |price| price.0 * f64::from(seats))
    }
}
