//! What an account adds up. All is in whole numbers, so that sums are the same in any order.

use std::ops::{AddAssign, Index, IndexMut};

use dandori_model::Moment;
use dandori_model::usage::HOUR;

use super::packing::{Packer, Unpacker};

/// Times are microseconds. The order is a stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sum {
    // These fall at the start of a posting.
    JobsBegun,
    RunsBegun,
    Tasks,
    Wait,
    // These are spread evenly over it.
    CoreTime,
    CpuTime,
    MemoryTime,
    /// The cores and memory of the runs whose use is known.
    MeasuredCoreTime,
    MeasuredMemoryTime,
    PeakMemoryTime,
    /// In billionths.
    Cost,
    GpuPartTime,
    SeatTime,
    // These fall at its end.
    JobsOver,
    RunsOver,
    Failures,
    TimeAllowed,
    TimeTaken,
    /// Cores or seats. Each level is followed by the sum of its changes times their moments.
    Capacity,
    CapacityMoments,
    Taken,
    TakenMoments,
    Full,
    FullMoments,
    Starved,
    StarvedMoments,
    Draw,
    DrawMoments,
    Saving,
    SavingMoments,
    Rent,
    RentMoments,
}

const SUMS: usize = Sum::RentMoments as usize + 1;

/// What is kept at its highest.
#[derive(Debug, Clone, Copy)]
pub enum Peak {
    Wait,
    Taken,
}

pub type Peaks = [u64; 2];

/// Counted from 1970.
pub type Hour = i64;

pub fn hour_of(moment: Moment) -> Hour {
    moment.as_micros().div_euclid(HOUR.as_micros())
}

pub fn start_of(hour: Hour) -> Moment {
    Moment::from_micros(hour.saturating_mul(HOUR.as_micros()))
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sums([i128; SUMS]);

impl Sums {
    /// Of running totals: a level times the time for which it held, up to a moment after its last change.
    pub fn integral(&self, level: Sum, until: Moment) -> i128 {
        self[level] * i128::from(until.as_micros()) - self.0[level as usize + 1]
    }

    pub fn pack(&self, bytes: &mut Packer) {
        bytes.number(self.0.iter().rev().fold(0_u64, |present, &sum| present << 1 | u64::from(sum != 0)));
        self.0.iter().filter(|&&sum| sum != 0).for_each(|&sum| bytes.number(sum));
    }

    pub fn add_packed(&mut self, bytes: &mut Unpacker) -> Option<()> {
        let mut present: u64 = bytes.number()?;
        while present != 0 {
            let sum = self.0.get_mut(present.trailing_zeros() as usize)?;
            *sum = sum.checked_add(bytes.number()?)?;
            present &= present - 1;
        }
        Some(())
    }
}

impl Index<Sum> for Sums {
    type Output = i128;

    fn index(&self, sum: Sum) -> &i128 {
        &self.0[sum as usize]
    }
}

impl IndexMut<Sum> for Sums {
    fn index_mut(&mut self, sum: Sum) -> &mut i128 {
        &mut self.0[sum as usize]
    }
}

impl AddAssign<&Self> for Sums {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, more)| *sum += more);
    }
}

/// All that an account has come to before some hour.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Totals {
    pub sums: Sums,
    /// For each [`Peak`], the hours whose value no later one has reached, in order. They are few, and tell the
    /// highest value since any hour.
    records: [Vec<(Hour, u64)>; 2],
}

impl Totals {
    pub fn note(&mut self, hour: Hour, peaks: Peaks) {
        for (records, value) in self.records.iter_mut().zip(peaks).filter(|&(_, value)| value > 0) {
            let later = records.partition_point(|record| record.0 < hour);
            let next = records.get(later).copied();
            if next.is_none_or(|(_, higher)| higher < value) {
                let outdone = records[..later].partition_point(|record| record.1 > value);
                let end = later + usize::from(next.is_some_and(|(other, _)| other == hour));
                records.splice(outdone..end, [(hour, value)]);
            }
        }
    }

    pub fn highest_since(&self, peak: Peak, hour: Hour) -> u64 {
        self.records[peak as usize].iter().find(|record| record.0 >= hour).map_or(0, |record| record.1)
    }

    pub fn pack(&self, bytes: &mut Packer) {
        self.sums.pack(bytes);
        for records in &self.records {
            bytes.count(records.len());
            for &(hour, value) in records {
                bytes.number(hour);
                bytes.number(value);
            }
        }
    }

    pub fn unpack(bytes: &mut Unpacker) -> Option<Self> {
        let mut totals = Self::default();
        totals.sums.add_packed(bytes)?;
        for records in &mut totals.records {
            *records = bytes.list(|bytes| Some((bytes.number()?, bytes.number()?)))?;
        }
        Some(totals)
    }
}
