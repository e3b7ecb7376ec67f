//! A compute node's clock, which may differ from the login node's.

use dandori_model::{Moment, Span};

/// A line may take this long from one machine to the other.
const DELAY: Span = Span::seconds(5);

/// The node's moments are moved only as far as is needed to lie between when the bridge last looked in vain and when
/// it read them.
pub struct Clock {
    /// In microseconds, to be added.
    least: i64,
    most: i64,
    /// What has not been read was written after this.
    unread_since: Moment,
}

impl Clock {
    pub fn new(submitted: Moment) -> Self {
        Self { least: i64::MIN, most: i64::MAX, unread_since: submitted }
    }

    pub fn read_all(&mut self, now: Moment) {
        self.unread_since = self.unread_since.max(now - DELAY);
    }

    /// For a line that was written at `theirs`, and has just been read.
    pub fn note(&mut self, now: Moment, theirs: Moment) {
        let [least, most] =
            [self.unread_since, now].map(|it| it.as_micros().saturating_sub(theirs.as_micros()));
        // If they disagree, a clock has been set meanwhile.
        let is_consistent = least <= self.most && most >= self.least;
        (self.least, self.most) =
            if is_consistent { (self.least.max(least), self.most.min(most)) } else { (least, most) };
    }

    pub fn ours(&self, theirs: Moment) -> Moment {
        Moment::from_micros(theirs.as_micros().saturating_add(self.least.max(0).min(self.most)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_clock_is_corrected_and_a_late_reading_changes_nothing() {
        let at = |seconds: i64| Moment::from_micros(seconds * 1_000_000);
        let seen = |looked, read, theirs| {
            let mut clock = Clock::new(at(1000));
            clock.read_all(at(looked));
            clock.note(at(read), at(theirs));
            clock.ours(at(theirs))
        };
        assert_eq!(seen(1000, 9000, 2000), at(2000));
        assert_eq!(seen(1999, 2001, 5000), at(2001));
        assert_eq!(seen(1999, 2001, 1500), at(1994));
    }
}
