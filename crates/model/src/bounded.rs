//! Lists that are refused at their limit while they are read. Read whole, one of short items would take many times
//! the memory of its text.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::limits;

struct Bounded<T> {
    most: usize,
    refusal: fn() -> String,
    items: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element()? {
            if list.len() == self.most {
                return Err(A::Error::custom((self.refusal)()));
            }
            list.push(item);
        }
        Ok(list)
    }
}

macro_rules! bounded {
    ($name:ident, $most:expr, $($refusal:tt)+) => {
        pub fn $name<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
            from.deserialize_seq(Bounded { most: $most, refusal: || format!($($refusal)+), items: PhantomData })
        }
    };
}

// Each word counts for a byte at least.
bounded!(
    arguments,
    limits::ARGUMENTS.0 as usize,
    "the arguments are over the limit of {}",
    limits::ARGUMENTS
);
bounded!(
    variables,
    limits::ENVIRONMENT.0 as usize,
    "the environment is over the limit of {}",
    limits::ENVIRONMENT
);
bounded!(line_sizes, limits::LINE_SIZES, "line_sizes is for the first {} lines at most", limits::LINE_SIZES);
bounded!(dependencies, limits::DEPENDENCIES, "{}", too_many_dependencies());
bounded!(
    targets,
    limits::TARGETS,
    "a request names at most {} ids; select by name or state, or make several",
    limits::TARGETS
);

/// Also for a command line, which is checked before it is sent.
pub fn too_many_dependencies() -> String {
    format!("a job waits for at most {} others; make those an array", limits::DEPENDENCIES)
}
