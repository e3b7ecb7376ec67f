//! Decides which task starts where. It is told what waits, what runs and what time it is, and answers with
//! a list of starts. This crate knows no I/O and no clock.
//!
//! Jobs start in an order that follows from their [`Rank`], each on the node where it should finish first. One
//! that cannot start reserves the node on which it fits soonest, and a later job may use that node only where it
//! should not delay the reservation. On a single pool and with no guesses, this is the EASY backfilling of
//! Lifka (1995).
//!
//! A job's [`Class`] says on which nodes it may run, what it draws from counted pools, whose share it counts
//! against, and whether it gives way to others. Its [`Fetch`] times count towards the finish on each node, and a
//! job for several nodes prefers those of one site.

mod access;
mod booking;
mod bridge;
mod choice;
mod class;
mod fetch;
mod gang;
mod gaps;
mod guess;
mod heads;
mod ledger;
mod need;
mod node;
mod occupant;
mod order;
mod outlook;
mod pace;
mod pass;
mod pool;
mod preempt;
mod queue;
mod quota;
mod rank;
mod reason;
pub mod replay;
mod reserve;
mod running;
mod scheduler;
mod seats;
mod seeking;
mod sight;
mod site;
mod standings;
mod taken;
mod team;
mod timing;
mod tree;
mod victims;
mod warmth;

pub use booking::{Booking, BookingId};
pub use bridge::{Floor, Forwarded};
pub use class::{Class, ClassId, Fit, PayerId};
pub use fetch::Fetch;
pub use guess::Guess;
pub use ledger::Ledger;
pub use need::{Lending, Need, Waiting};
pub use occupant::Slot;
pub use outlook::{
    Deal, Deferred, Dormant, Hire, Market, Outlook, Question, Role, Stint, Timetable, Trial, Wanted,
};
pub use pace::Pace;
pub use pass::Start;
pub use pool::{Amount, Draw, PoolId};
pub use rank::Rank;
pub use reason::Hindrance;
pub use scheduler::Scheduler;
pub use seeking::Seeking;
pub use site::SiteId;
pub use warmth::{Warmth, lead};
