use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::replicas::evaluate;

#[test]
fn names_are_numbered_and_rows_put_in_order() {
    let log =
        Log::parse(b"File;Size;Time;Client\n\"a;\"\"b\"\"\";1E3;2,5;ann\nc;7;1;bob\nc;9;3;ann;;\n").unwrap();
    assert_eq!(log.files(), [(0, 1000), (1, 9)]);
    let requests = Vec::from_iter(log.requests().iter().map(|it| (it.time, it.client, it.file)));
    assert_eq!(requests, [(1.0, 1, 1), (2.5, 0, 0), (3.0, 0, 1)]);
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (text, message) in [
        ("", "the log has no requests"),
        ("1,2,3,4\n", "none of the first 20 lines is a header"),
        ("PK\x03\x04\0\0", "the log is not text"),
        ("Reads\ntime,client,file\n", "line 2: the header has no column `size`"),
        ("time,client,file,size,Time\n", "line 1: the header has the column `time` twice"),
        ("time,client,file,size\r\n\r\n1,2,3\r\n", "line 3: there is no size"),
        ("time,client,file,size\n1,2,3,1,839\n", "line 2: there are more cells"),
        ("time,client,file,size\n1,2,\"3,4\n", "line 2: a quote is not closed"),
        ("time,client,file,size\nnan,2,3,4\n", "line 2: the time `nan`"),
        ("time,client,file,size\n1,2,3,-4\n", "line 2: the size `-4`"),
    ] {
        let error = Log::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(message), "{text:?}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_log_is_the_same_however_it_was_saved(
        rows in prop::collection::vec([0..1000_u32, 0..30, 0..30, 0..1_000_000], 1..20),
        order in Just(vec![0, 1, 2, 3, 4]).prop_shuffle(),
        separator in prop::sample::select(vec![",", ", ", ";", "\t", "|", "   "]),
        ending in prop::sample::select(vec!["\n", "\r\n", "\r", "\n\n", "\n,,,\n"]),
        title in prop::sample::select(vec!["", "Reads, by time and file", "sep=;"]),
        quote in prop::sample::select(vec!["", "\""]),
        encoding in 0..3,
    ) {
        let plain = String::from_iter(rows.iter().map(|[a, b, c, d]| format!("{a},{b},{c},{d}\n")));
        let plain = format!("time,client,file,size\n{plain}");
        let save = |line: &str| {
            let cells = Vec::from_iter(line.split(',').chain(["note"]).map(str::to_uppercase));
            Vec::from_iter(order.iter().map(|&it| format!("{quote}{}{quote}", cells[it]))).join(separator) + ending
        };
        let text = format!("{title}{ending}{}", String::from_iter(plain.lines().map(save)));
        let bytes = match encoding {
            0 => text.into_bytes(),
            1 => format!("\u{feff}{text}").into_bytes(),
            _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        };
        prop_assert_eq!(Log::parse(&bytes).unwrap(), Log::parse(plain.as_bytes()).unwrap());
    }

    #[test]
    fn any_rows_are_scored_or_refused_with_a_fix(
        rows in "((0|1|7|1e15|1e308|-1e308|é),(0|1|é),(0|1|2|\"),(0|1|7|1e15)\n){0,5}[ -~]{0,1}",
    ) {
        match Log::parse(format!("time,client,file,size\n{rows}").as_bytes()) {
            Ok(log) => for score in evaluate(&log, &[0.3]).unwrap().scores {
                prop_assert!([score.storage, score.saving].iter().all(|it| (0.0..1.001).contains(it)), "{score:?}");
            },
            Err(error) => prop_assert!(error.to_string().contains("; "), "{error}"),
        }
    }
}
