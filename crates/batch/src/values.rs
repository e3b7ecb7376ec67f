//! Times and sizes, as the systems write them.

use dandori_model::{Size, Span};

/// `90`, `1:30`, `0:01:30` or `2-00:00:00`. Any word for no limit is `None` too.
pub fn clock(text: &str) -> Option<Span> {
    let (days, rest) = text.split_once('-').unwrap_or(("0", text));
    let seconds = rest
        .split(':')
        .try_fold(0_i64, |sum, part| sum.checked_mul(60)?.checked_add(part.parse::<u32>().ok()?.into()))?;
    Some(Span::seconds(seconds.checked_add(i64::from(days.parse::<u32>().ok()?) * 86_400)?))
}

/// Rounded up, and at least one: to some systems, zero is no limit.
pub fn seconds(span: Span) -> u64 {
    span.as_micros().unsigned_abs().div_ceil(1_000_000).max(1)
}

pub fn as_clock(span: Span) -> String {
    let seconds = seconds(span);
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Rounded up, and at least one: to Slurm, zero is all of a node's.
pub fn mebibytes(size: Size) -> u64 {
    size.0.div_ceil(1 << 20).max(1)
}

/// `23.5G`, `16384kb` or a number of bytes.
pub fn size(text: &str) -> Option<Size> {
    text.parse().map(Size).or_else(|_| text.parse()).ok()
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig {
            cases: 128,
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            ..Default::default()
        }
    }

    /// `text` with a stretch of it replaced.
    pub fn damaged(text: &str) -> impl Strategy<Value = String> + use<> {
        let text = text.to_owned();
        (0..text.len(), 0..20_usize, "(?s).{0,3}|[0-9<>|:=\n -]{0,24}").prop_map(
            move |(at, length, other)| {
                format!("{}{other}{}", &text[..at], &text[(at + length).min(text.len())..])
            },
        )
    }

    #[test]
    fn each_systems_forms_are_read() {
        assert_eq!(clock("2-01:00:30"), Some(Span::seconds(49 * 3600 + 30)));
        assert_eq!(clock("5:00"), Some(Span::seconds(300)));
        assert_eq!((clock("infinite"), clock("INFINITY"), clock("")), (None, None, None));
        assert_eq!(
            (size("1.5G"), size("2048kb"), size("7")),
            (Some(Size::mib(1536)), Some(Size::mib(2)), Some(Size(7)))
        );
        assert_eq!(size("-"), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_asked_for_is_never_less(micros in 0..1_i64 << 48, bytes in 0..1_u64 << 49) {
            let asked = clock(&as_clock(Span::micros(micros))).unwrap();
            prop_assert!((micros.max(1)..=micros + 1_000_000).contains(&asked.as_micros()));
            let asked = size(&format!("{}mb", mebibytes(Size(bytes)))).unwrap();
            prop_assert!((bytes.max(1)..=bytes + (1 << 20)).contains(&asked.0));
        }

        #[test]
        fn only_digits_make_a_time(text in "[0-9:x-]{0,80}") {
            prop_assert!(clock(&text).is_none() || !text.contains('x'));
        }
    }
}
