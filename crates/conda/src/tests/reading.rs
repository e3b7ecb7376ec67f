use proptest::collection::vec;
use proptest::prelude::*;

use super::seeded;
use crate::{read_environment, read_list};

const FILE: &str = "# résumé\nname: 2024\nchannels:\n  - conda-forge\n  - nodefaults\ndependencies:\n  \
    - python=3.10  # not 3.1\n  - 'numpy >=1.2,<2'\n  - zlib=1.3.1=hb9d3cd8_2\nprefix: C:\\Users\\me\\env\n";

#[test]
fn a_list_keeps_versions_with_their_packages() {
    let cases: [(&str, &[&str]); 7] = [
        ("python=3.12,numpy,", &["python=3.12", "numpy"]),
        (" python 3.12  numpy\n", &["python 3.12", "numpy"]),
        ("numpy>=1.2,<2,7zip 4ti2", &["numpy>=1.2,<2", "7zip", "4ti2"]),
        ("numpy >= 1.2, < 2 scipy >1 <2", &["numpy>=1.2,<2", "scipy>1,<2"]),
        ("conda-forge::x, y=1|2", &["conda-forge::x", "y=1|2"]),
        ("x[version='>1,<2', build=a*],y", &["x[version='>1,<2', build=a*]", "y"]),
        ("python 3.12.* *_cpython", &["python 3.12.* *_cpython"]),
    ];
    for (text, specs) in cases {
        assert_eq!(read_list(text).unwrap().specs, specs);
    }
    for text in ["", ",", ">=2", "python,3.12", "numpy>=", "x[a", "--offline", "./x"] {
        assert!(read_list(text).is_err(), "{text} was accepted");
    }
}

#[test]
fn an_environment_reads_alike_however_it_was_saved() {
    let wide = format!("\u{feff}{FILE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        FILE.into(),
        format!("\u{feff}{}", FILE.replace('\n', "\r\n")),
        format!("---\n{FILE}variables:\n...\n"),
        FILE.replace("  - ", "- "),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain([wide]) {
        let wish = read_environment(&file).unwrap();
        assert_eq!(wish.specs, ["python=3.10", "numpy >=1.2,<2", "zlib=1.3.1=hb9d3cd8_2"]);
        assert_eq!(wish.channels, ["conda-forge"]);
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_with_its_cause() {
    let deep = format!("dependencies: {}{}", "[".repeat(100), "]".repeat(100));
    let cases = [
        ("dependencies:\n- pip\n- pip:\n  - rich\n", "line 3: a `pip:` section"),
        ("dependencies: [a]\nvariables: {A: 1}", "line 2: `variables:`"),
        ("a: &a [x, x]\nb: &b [*a, *a]\ndependencies: [*b, *b]", "aliases"),
        ("dependencies:\n- python: 3.12", "python=3.12"),
        ("channel: [x]\ndependencies: [a]", "\"channel\" is unknown"),
        ("dependencies: [a]\ndependencies: [b]", "twice"),
        ("dependencies: [a]\n---\ndependencies: [b]", "second"),
        ("numpy\nscipy\n", "under `dependencies:`"),
        (&deep, "nested"),
        (&"#".repeat(2 << 20), "1 MiB"),
    ];
    for (file, cause) in cases {
        let message = read_environment(file.as_bytes()).unwrap_err().0;
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_list_gives_back_its_specs(
        specs in vec("[a-z][a-z0-9_-]{0,5}(=1\\.2| 3\\.10|>=1,<2|==1=h_0)?", 1..6),
        between in ",|, | |\n",
    ) {
        prop_assert_eq!(read_list(&specs.join(&between)).unwrap().specs, specs);
    }

    #[test]
    fn any_list_is_refused_or_sound(text in "[a1é.,<=|*\\[\\] \u{a0}:-]{0,12}") {
        prop_assert!(read_list(&text).map_or(true, |wish| wish.check().is_ok()));
    }

    #[test]
    fn any_file_is_refused_or_sound(text in "(dependencies:|channels:|pip:|\n|  |- |a|&a |\\*a|[\\[\\]{}'#é?|]|---){0,16}") {
        prop_assert!(read_environment(text.as_bytes()).map_or(true, |wish| wish.check().is_ok()));
    }
}
