//! How to fit.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub method: Method,
    pub factors: Factors,
    pub rotation: Rotation,
    /// Items of lower communality are dropped, once, and the rest are fitted again.
    pub drop_below: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Maximum likelihood (Lawley; Jöreskog).
    #[default]
    Ml,
    /// Iterated principal axes (Thomson).
    Pa,
    /// Least squares (Harman and Jones).
    Minres,
}

/// How many factors to extract.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Factors {
    Fixed(usize),
    #[default]
    Kaiser,
    Scree,
    ChiSquare,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rotation {
    None,
    #[default]
    Varimax,
    Promax,
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "ml" => Ok(Self::Ml),
            "pa" => Ok(Self::Pa),
            "minres" => Ok(Self::Minres),
            _ => Err(unknown("method", text, "ml, pa or minres")),
        }
    }
}

impl FromStr for Factors {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "kaiser" => Ok(Self::Kaiser),
            "scree" => Ok(Self::Scree),
            "chi-square" => Ok(Self::ChiSquare),
            _ => text
                .parse()
                .map(Self::Fixed)
                .map_err(|_| unknown("factor count", text, "a number, kaiser, scree or chi-square")),
        }
    }
}

impl FromStr for Rotation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "none" => Ok(Self::None),
            "varimax" => Ok(Self::Varimax),
            "promax" => Ok(Self::Promax),
            _ => Err(unknown("rotation", text, "none, varimax or promax")),
        }
    }
}

fn unknown(what: &'static str, value: &str, choices: &'static str) -> Error {
    Error::Unknown { what, value: value.to_owned(), choices }
}
