use std::collections::BTreeSet;

use dandori_model::slurm::Audience;
use dandori_model::{Moment, Size, Span, Warning};
use dandori_slurm::values::{self, Dependencies, Export, GpuCount, Gres, Kind, Lean};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{made_of, now, seeded};

#[test]
fn times_round_up_to_minutes_and_memory_to_megabytes() {
    let times = [
        ("5", 5),
        ("5:30", 6),
        ("48:00:00", 2880),
        ("2-3", 3060),
        ("2-3:04", 3064),
        ("2-3:04:05", 3065),
        ("90:90", 92),
    ];
    for (text, minutes) in times {
        assert_eq!(values::time(text), Some(Some(Span::seconds(minutes * 60))), "{text}");
    }
    ["0", "-1", "UNLIMITED", "infinite", "0:00"]
        .iter()
        .for_each(|text| assert_eq!(values::time(text), Some(None)));
    ["", "1h", "1.5", "-5", "1:2:3:4", "1-2-3", "+5"]
        .iter()
        .for_each(|text| assert_eq!(values::time(text), None));

    for (text, mib) in
        [("100", 100), ("1500K", 2), ("4GB", 4096), ("4g", 4096), ("512mb", 512), ("1T", 1 << 20), ("0", 0)]
    {
        assert_eq!(values::memory(text), Some(Size::mib(mib)), "{text}");
    }
    ["", "G", "1.5G", "1GiB", "-1", "99999999999999T"]
        .iter()
        .for_each(|text| assert_eq!(values::memory(text), None));
}

#[test]
fn arrays_may_overlap() {
    for (text, expected) in [
        ("[0-15%4]", "0-15%4"),
        ("3,1,2,2%0", "1-3"),
        ("0-10:5,1-4", "0-5,10"),
        ("0-95:10", "0-90:10"),
        ("1-50000000,7", "1-50000000"),
    ] {
        assert_eq!(values::array(text).unwrap().to_string(), expected);
    }
    for text in ["", "3-1", "1-", "1-5:0", "1%", "x", "1,,2", "0-4000000000", "0-90000000:2,1-90000000:3"] {
        assert_eq!(values::array(text), None, "{text}");
    }
}

#[test]
fn moments_take_slurms_many_forms() {
    let read = |text, lean| values::moment(text, &now(), lean).map(|it| it.to_string());
    for (text, expected) in [
        ("now", "2030-01-31T11:30"),
        ("now+60", "2030-01-31T11:31"),
        ("NOW+2hours", "2030-01-31T13:30"),
        ("now-1week", "2030-01-24T11:30"),
        ("16:00", "2030-01-31T15:00"),
        ("4:15PM", "2030-01-31T15:15"),
        ("noon", "2030-02-01T11:00"),
        ("teatime", "2030-01-31T15:00"),
        ("today", "2030-01-30T23:00"),
        ("tomorrow", "2030-01-31T23:00"),
        ("tomorrow 9:00", "2030-02-01T08:00"),
        ("01/15", "2031-01-14T23:00"),
        ("070131", "2031-06-30T22:00"),
        ("02/03/30-10:00", "2030-02-03T09:00"),
        ("2030-07-01T09:00:00", "2030-07-01T07:00"),
    ] {
        assert_eq!(read(text, Lean::Future), Some(format!("{expected}:00Z")), "{text}");
    }
    assert_eq!(read("noon", Lean::Present).unwrap(), "2030-01-31T11:00:00Z");
    assert_eq!(read("01/15", Lean::Present).unwrap(), "2030-01-14T23:00:00Z");
    for text in ["", "soon", "now+", "now+1h", "nowé", "25:00", "13pm", "2030-02-30", "5"] {
        assert_eq!(read(text, Lean::Future), None, "{text}");
    }
    assert_eq!(values::moment(&format!("noon{}today", " ".repeat(100_000)), &now(), Lean::Future), None);
}

#[test]
fn signals_gpus_dependencies_and_exports_are_read() {
    let warning = |signal, seconds| Warning { signal, before: Span::seconds(seconds) };
    assert_eq!(values::warning("USR2@90"), Some((warning(12, 90), Audience::Tasks)));
    assert_eq!(values::warning("B:sigusr1"), Some((warning(10, 60), Audience::Shell)));
    ["", "0", "X:USR1", "USR1@", "USR1@70000"]
        .iter()
        .for_each(|text| assert_eq!(values::warning(text), None));

    let gres = Gres::read("gpu,gpu:2,gres/gpu:a100:4,gpu:v100,mps:50").unwrap();
    assert_eq!(gres.gpus.iter().map(ToString::to_string).collect::<Vec<_>>(), ["1", "2", "a100:4", "v100:1"]);
    assert_eq!(gres.others, ["mps"]);

    let all = Dependencies::read("afterok:20:21_3,singleton,after:5+10,7").unwrap();
    let found: Vec<_> =
        all.conditions.iter().map(|it| (it.kind, it.target.to_string(), it.minutes)).collect();
    let expected = [
        (Kind::Succeeded, "20", 0),
        (Kind::Succeeded, "21_3", 0),
        (Kind::Started, "5", 10),
        (Kind::Ended, "7", 0),
    ];
    assert_eq!(found, expected.map(|(kind, id, minutes)| (kind, id.into(), minutes)));
    assert!(all.singleton && !all.any_one && Dependencies::read("afterok:1?afterany:2").unwrap().any_one);
    // An empty variable after the colon must not let the job start early.
    ["afterok:", "afterok", "soon:1", "afterok:1,afterok:2?afterok:3"]
        .iter()
        .for_each(|text| assert_eq!(Dependencies::read(text), None));

    let export = Export::read(b"A,all,B='1,2',C=").unwrap();
    assert!(export.all && !Export::read(b"NONE").unwrap().all);
    assert_eq!(
        export.listed,
        [("A".into(), None), ("B".into(), Some("'1,2'".into())), ("C".into(), Some("".into()))]
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_time_is_never_shorter_than_written(days in 0..400_i64, hours in 0..99_i64, minutes in 0..99_i64, seconds in 1..99_i64) {
        let span = values::time(&format!("{days}-{hours}:{minutes:02}:{seconds:02}")).unwrap().unwrap();
        let exact = Span::seconds(((days * 24 + hours) * 60 + minutes) * 60 + seconds);
        prop_assert!(span >= exact && span - exact < Span::seconds(60));
    }

    #[test]
    fn memory_is_never_less_than_written(amount in 0..1_u64 << 20, power in 1..5_usize) {
        let size = values::memory(&format!("{amount}{}", ["", "k", "M", "gB", "T"][power])).unwrap();
        prop_assert!((0..1 << 20).contains(&(size.0 - (amount << (10 * power)))));
    }

    #[test]
    fn an_array_is_the_union_of_its_ranges(ranges in vec((0..40_u32, 0..20_u32, 1..4_usize), 1..5)) {
        let text: Vec<_> = ranges.iter().map(|(first, more, step)| format!("{first}-{}:{step}", first + more)).collect();
        let expected: BTreeSet<_> = ranges.iter().flat_map(|&(first, more, step)| (first..=first + more).step_by(step)).collect();
        prop_assert!(values::indices(&text.join(",")).unwrap().iter_from(0).eq(expected));
    }

    #[test]
    fn a_constraint_is_read_from_left_to_right(terms in vec((any::<bool>(), 0..4_u8), 1..7), has in 0..16_u8) {
        let (mut text, mut holds) = (String::new(), true);
        for (is_or, feature) in terms {
            let (is_or, is_there) = (is_or && !text.is_empty(), has >> feature & 1 == 1);
            holds = if is_or { holds || is_there } else { holds && is_there };
            text = if text.is_empty() { format!("{feature}") } else { format!("{text}{}({feature})", if is_or { '|' } else { '&' }) };
        }
        let is_there = |feature: &String| has >> feature.parse::<u8>().unwrap() & 1 == 1;
        prop_assert_eq!(values::constraint(&text).unwrap().iter().any(|all| all.iter().all(is_there)), holds);
    }

    #[test]
    fn a_time_of_day_is_the_next_one(hour in 0..24, minute in 0..60) {
        let (begin, now) = (values::moment(&format!("{hour}:{minute:02}"), &now(), Lean::Future).unwrap(), Moment::from(now().timestamp()));
        prop_assert!(begin >= now && begin - now < Span::seconds(86_400));
    }

    #[test]
    fn what_is_read_from_any_text_is_sound(text in made_of(&[
        "1", "0", "30", "4294967295", "-", ":", ",", "%", "[", "]", "(", ")", "|", "&", "?", "+", "/", "=", "@", "é", "k",
        "now", "pm", "T", "gpu", "afterok", "'", " ",
    ])) {
        prop_assert_ne!(values::count(&text), Some(0));
        prop_assert_ne!(values::time(&text), Some(Some(Span::ZERO)));
        prop_assert!(values::memory(&text).is_none_or(|size| size.0 % (1 << 20) == 0));
        prop_assert!(values::array(&text).is_none_or(|array| array.to_string().parse() == Ok(array)));
        prop_assert!(values::node_range(&text).is_none_or(|(least, most)| (1..=most).contains(&least)));
        prop_assert!(values::warning(&text).is_none_or(|(it, _)| (1..=64).contains(&it.signal)));
        prop_assert!(values::licenses(&text).into_iter().flatten().all(|(name, _)| !name.is_empty()));
        prop_assert!(values::constraint(&text).into_iter().flatten().all(|all| !all.is_empty()));
        prop_assert!(values::moment(&text, &now(), Lean::Future) >= values::moment(&text, &now(), Lean::Present));
        prop_assert!(Gres::read(&text).unwrap_or_default().gpus.into_iter().all(|it| GpuCount::read(&it.to_string()) == Some(it)));
        prop_assert!(Dependencies::read(&text).is_none_or(|it| !it.any_one || text.contains('?')));
        prop_assert!(Export::read(text.as_bytes()).unwrap_or_default().listed.iter().all(|(name, _)| !name.0.is_empty()));
    }
}
