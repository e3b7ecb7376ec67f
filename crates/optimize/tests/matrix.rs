//! Matrices as people save and type them.

use dandori_optimize::matrix::{Error, Fault, MOST_ROWS, Matrix};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn read(text: &str) -> Result<Matrix, Error> {
    Matrix::read(text.as_bytes())
}

fn fault(text: &str) -> Option<(usize, usize, Fault)> {
    match read(text) {
        Err(Error::Cell { line, column, fault, .. }) => Some((line, column, fault)),
        _ => None,
    }
}

#[test]
fn every_usual_form_reads_as_the_clean_one() {
    let clean = read("0,1.5,1000000\n2,0,3\n4,5,0\n").unwrap();
    assert_eq!((clean.len(), clean.get(0, 1), clean.get(1, 0), clean.get(3, 0)), (3, 1.5, 2.0, 0.0));
    for text in [
        "\u{feff}0,1.5,1e6\r\n2,0,3\r\n4,5,0",
        "0,1.5,1E+06\r2,0,3\r4,5,0\r",
        "0;1,5;1000000\n2;0;3\n4;5;0\n",
        "0,0;1,5;1000000,0\n2,0;0,0;3,0\n4,0;5,0;0,0\n",
        "sep=;\n0;1.5;1e6;\n2;0;3;\n4;5;0;\n;;;\n",
        "0\t1,5\t1e6\n2\t0\t3\n4\t5\t0\n",
        "  0  1.5  1e6\n  2    0    3 \n\n  4    5    0\n",
        "0 1,5 1e6\n2 0 3\n4 5 0\n",
        "0, 1.5, 1e6,\n2, 0, 3,\n4, 5, 0,\n",
        "0,\t1.5,\t1e6\n2,\t0,\t3\n4,\t5,\t0\n",
        "\"0\",\"1,5\",\"1e6\"\n\"2\",\"0\",\"3\"\n\"4\",\"5\",\"0\"\n",
        "# made by hand\nRound trips, 2030\n,,\n0,1.5,1e6\n2,0,3\n4,5,0\n",
        "a,b,c\n0,1.5,1e6\n2,0,3\n4,5,0\n",
        "node 1,0,1.5,1e6\nnode 2,2,0,3\nnode 3,4,5,0\n",
        "Delays;;;\n;a;b;c\na;0;1,5;1e6\nb;2;0;3\nc;4;5;0\n",
        "host,\"a, x\",b,c\n\"a, x\",0,1.5,1e6\nb,2,0,3\n\"c, y\",4,5,0\n",
        "10.0.0.1,0,1.5,1e6\n10.0.0.2,2,0,3\n10.0.0.3,4,5,0\n",
        ",0,1,2\n0,0,1.5,1e6\n1,2,0,3\n2,4,5,0\n",
        "rank,0,1,2\n0,0,1.5,1e6\n1,2,0,3\n2,4,5,0\n",
        "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",0,1.5,1e6\n\"2\",2,0,3\n\"3\",4,5,0\n",
        "   0 1 2\n0 0 1.5 1e6\n1 2 0 3\n2 4 5 0\n",
    ] {
        assert_eq!(read(text).as_ref(), Ok(&clean), "{text:?}");
    }
    assert_eq!(Matrix::read(b"K\xf6ln,0,1.5,1e6\nb,2,0,3\nc,4,5,0"), Ok(clean));
}

#[test]
fn a_bad_cell_is_named_by_its_line_and_column() {
    assert_eq!(fault("0,1\n\n-2,0"), Some((3, 1, Fault::Negative)));
    assert_eq!(fault("a,0,NaN\nb,2,0"), Some((1, 3, Fault::NotFinite)));
    assert_eq!(fault("NaN,inf\nNA,0"), Some((1, 1, Fault::NotFinite)));
    assert_eq!(fault("0,1e999\n2,0"), Some((1, 2, Fault::NotFinite)));
    assert_eq!(fault(",1,2\n3,,4\n5,6,"), Some((1, 1, Fault::Missing)));
    assert_eq!(fault("o,1,5\n1,0,3\n5,3,0"), Some((1, 1, Fault::NotANumber)));
    assert_eq!(fault("0,5 ms\n2,0"), Some((1, 2, Fault::NotANumber)));
    assert_eq!(fault("0;1.234,5\n2;0"), Some((1, 2, Fault::Grouped)));
    assert_eq!(fault("0,\"1,234\"\n2,0"), Some((1, 2, Fault::Ambiguous)));
    assert_eq!(fault("0;1,5\n1.234;0"), Some((1, 2, Fault::MixedMarks)));
    let message = read("0,1\n-2,0").unwrap_err().to_string();
    assert_eq!(message, "line 2, column 1: \"-2\" is negative; write 0 or more");
}

#[test]
fn a_wrong_shape_or_kind_of_file_is_refused() {
    assert_eq!(read("0,1,2\n1,0\n2,3,0"), Err(Error::Ragged { line: 2, found: 2, columns: 3 }));
    assert_eq!(read("0,1,2\n1,0,3"), Err(Error::NotSquare { rows: 2, columns: 3 }));
    assert_eq!(read("a,b,c\n0,1,2\n1,0,3"), Err(Error::NotSquare { rows: 2, columns: 3 }));
    assert_eq!(read("0,1\n1,0\n2,3"), Err(Error::NotSquare { rows: 3, columns: 2 }));
    for text in ["", "\n,,\n", "a,b\n"] {
        assert_eq!(read(text), Err(Error::Empty));
    }
    let wide: Vec<_> = "0,1\n1,0".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Matrix::read(&wide), Err(Error::Utf16));
    assert_eq!(Matrix::read(&[&[0xff, 0xfe], &wide[..]].concat()), Err(Error::Utf16));
    assert_eq!(Matrix::read(b"PK\x03\x04\x14\0\0\0"), Err(Error::NotText));
    assert_eq!(read(&"0\n".repeat(2 * MOST_ROWS)), Err(Error::TooManyRows));
    assert_eq!(read(&"0,".repeat(2 * MOST_ROWS)), Err(Error::TooManyColumns { line: 1 }));
}

fn any_rows() -> impl Strategy<Value = Vec<Vec<f64>>> {
    let number = || prop_oneof![(0..4_u8).prop_map(f64::from), 0.0..1e12];
    (2..7_usize).prop_flat_map(move |size| prop::collection::vec(prop::collection::vec(number(), size), size))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_is_written_is_read_back(
        rows in any_rows(),
        (separator, mark) in prop::sample::select(vec![(",", "."), (";", ","), ("\t", "."), (" ", ".")]),
        end in prop::sample::select(vec!["\n", "\r\n", "\n\n"]),
        [has_title, has_header, has_names, trails] in any::<[bool; 4]>(),
    ) {
        let line = |name: &str, cells: Vec<String>| {
            let cells = has_names.then(|| name.to_owned()).into_iter().chain(cells);
            cells.chain(trails.then(String::new)).collect::<Vec<_>>().join(separator) + end
        };
        let mut text = if has_title { format!("Delays, in ms{end}") } else { String::new() };
        text.extend(has_header.then(|| line("", (0..rows.len()).map(|it| format!("n{it}")).collect())));
        text.extend(rows.iter().map(|row| line("n", row.iter().map(|it| it.to_string().replace('.', mark)).collect())));
        let matrix = read(&text).unwrap();
        let row = |row| (0..matrix.len()).map(|column| matrix.get(row, column)).collect::<Vec<_>>();
        prop_assert_eq!((0..matrix.len()).map(row).collect::<Vec<_>>(), rows);
    }

    #[test]
    fn anything_gives_a_sound_matrix_or_a_short_message(text in "[0-2,,;\t \n\n\r\".ae#é-]{0,30}") {
        match read(&text) {
            Ok(matrix) => {
                let cells = (0..matrix.len().pow(2)).map(|at| matrix.get(at / matrix.len(), at % matrix.len()));
                prop_assert!(!matrix.is_empty() && cells.into_iter().all(|it| it.is_finite() && it >= 0.0));
            }
            Err(error) => prop_assert!(error.to_string().lines().count() == 1),
        }
    }
}
