use std::collections::BTreeSet;

use dandori_model::api::LogCursor;
use dandori_model::{ArraySpec, Gpus, IndexSet, JobId, JoinToken, Moment, OsText, Size, Span, Target};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn refusal<T: std::str::FromStr<Err: ToString>>(text: &str) -> String {
    text.parse::<T>().err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn spans_read_as_people_type_them() {
    let cases = [("90s", 90), ("1h30m", 5400), ("2d", 172_800), ("01:30:00", 5400), ("1-00:00:05", 86_405)];
    for (text, seconds) in cases.into_iter().chain([
        ("1.5h", 5400),
        (" 1H 30 Min ", 5400),
        ("2 weeks", 1_209_600),
        ("1y", 31_536_000),
    ]) {
        assert_eq!(text.parse(), Ok(Span::seconds(seconds)), "{text}");
    }
    assert!(refusal::<Span>("90").contains("write 90s, 90m, 90h or 90d"));
    assert!(refusal::<Span>("5:30").contains("write 5h30m or 5m30s"));
    assert!(refusal::<Span>("99999d").contains("limit"));
    for text in ["", "h", "-5s", "1h30", "5 parsecs", "1:2:3:4", "1..2s"] {
        assert!(refusal::<Span>(text).contains("not a length of time"), "{text}");
    }
}

#[test]
fn sizes_are_powers_of_1024_however_they_are_spelt() {
    for (text, mib) in
        [("512M", 512), ("1.5G", 1536), ("4GiB", 4096), ("4 gb", 4096), ("2048k", 2), ("1Gi", 1024)]
    {
        assert_eq!(text.parse(), Ok(Size::mib(mib)), "{text}");
    }
    assert!(refusal::<Size>("512").contains("write 512M or 512G"));
    assert!(refusal::<Size>("9999P").contains("limit"));
    for text in ["", "G", "-1G", "1,5G", "4GG"] {
        assert!(refusal::<Size>(text).contains("not a size"), "{text}");
    }
}

#[test]
fn bad_arrays_are_refused_with_the_cause() {
    let cases = [
        ("9-1", "backwards"),
        ("1-9:0", "step"),
        ("1-5,5-9", "overlap"),
        ("1-9%0", "at once"),
        (",", "no indices"),
    ];
    for (text, cause) in cases.into_iter().chain([("0-4000000000", "limit"), ("a-b", "not a range")]) {
        assert!(refusal::<ArraySpec>(text).contains(cause), "{text}");
    }
    assert_eq!("20, 1-10:4 %3".parse::<ArraySpec>().unwrap().to_string(), "1-9:4,20%3");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_refusal_says_something_and_an_accepted_array_reads_back(text in "[-0-9:%,._ dhmsGiBé]{0,14}|\\PC{0,12}") {
        let said = [
            text.parse::<Span>().err(), text.parse::<Size>().err(), text.parse::<Target>().err(),
            text.parse::<Moment>().err(), text.parse::<JoinToken>().err(), text.parse::<LogCursor>().err(),
        ];
        prop_assert!(said.into_iter().flatten().all(|refusal| refusal.0.len() > 10));
        if let Ok(array) = text.parse::<ArraySpec>() {
            prop_assert_eq!(array.to_string().parse::<ArraySpec>().unwrap().indices.len(), array.indices.len());
        }
    }

    #[test]
    fn a_span_reads_back_from_its_text_and_its_json(micros in 0..1_000_000_000_000_i64, scale in 0..8_u32) {
        let span = Span::micros(micros / 10_i64.pow(scale));
        prop_assert_eq!(span.to_string().parse(), Ok(span));
        prop_assert_eq!(serde_json::from_str::<Span>(&serde_json::to_string(&span).unwrap()).unwrap(), span);
    }

    #[test]
    fn gpus_read_back_and_equal_parts_fill_one_device(text in "[0-9./ e-]{0,8}|\\PC{0,8}", parts in 1..=1000_u32) {
        if let Ok(gpus) = text.parse::<Gpus>() {
            prop_assert!((1..=64).contains(&gpus.devices()) && gpus.parts_of_each() > 0);
            prop_assert_eq!(serde_json::from_str::<Gpus>(&serde_json::to_string(&gpus).unwrap()).unwrap(), gpus);
        }
        prop_assert_eq!(format!("1/{parts}").parse::<Gpus>().unwrap().parts_of_each(), Gpus::PARTS / parts);
    }

    #[test]
    fn a_size_reads_back_to_within_its_rounding(bytes in 0..1_u64 << 49, shift in 0..49) {
        let size = Size(bytes >> shift);
        prop_assert!(size.to_string().parse::<Size>().unwrap().0.abs_diff(size.0) <= size.0 / 20 + 1);
    }

    #[test]
    fn ids_tokens_and_bytes_read_back(job in 0..1_u64 << 63, task: Option<u32>, text: String, bytes: Vec<u8>) {
        let target = Target { job: JobId(job), task };
        prop_assert_eq!(target.to_string().parse(), Ok(target));
        let token = JoinToken { cluster: text.clone(), url: text.clone(), pin: text.as_bytes().first().map(|&byte| dandori_model::Pin([byte; 32])), secret: text };
        prop_assert_eq!(format!(" {token}\r\n").parse(), Ok(token));
        let word = OsText(bytes);
        prop_assert_eq!(serde_json::from_str::<OsText>(&serde_json::to_string(&word).unwrap()).unwrap(), word);
    }

    #[test]
    fn an_index_set_behaves_as_a_set(
        base in prop_oneof![Just(0), Just(u32::MAX - 400)],
        ranges in prop::collection::vec((0..30_u32, 1..7_u32), 1..6),
        removals in prop::collection::vec(0..200_u32, 0..60),
    ) {
        let (mut first, mut parts, mut model) = (base, Vec::new(), BTreeSet::new());
        for (length, step) in ranges {
            parts.push(format!("{first}-{}:{step}", first + length));
            model.extend((first..=first + length).step_by(step as usize));
            first += length + 1;
        }
        let mut set: IndexSet = parts.join(",").parse().unwrap();
        for index in removals.into_iter().map(|offset| base + offset) {
            prop_assert_eq!(set.remove(index), model.remove(&index));
            prop_assert_eq!(set.len(), model.len() as u64);
            prop_assert!(set.iter_from(index).eq(model.range(index..).copied()));
        }
        prop_assert!(set.to_string().parse::<IndexSet>().unwrap().iter_from(0).eq(model));
    }
}
