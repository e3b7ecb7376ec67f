//! Application files, from their text to the arguments of a job.

use std::collections::BTreeMap;

use dandori_apps::{App, BUILT_IN, Input};
use dandori_model::apps::{self, FieldValue, Mistake, Values};
use dandori_model::{Invalid, Launch, Size, Span, Submission, Tasks};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const RICH: &str = r#"
title = "Fit"
command = ["fit", "{data}", "--steps={steps}", ["--seed", "{seed}"], "{fast}", "-i{more}", "{note}", "{size}"]
collect = ["{data.stem}.out", "{note}/*.csv"]
array = "1-{steps}%2"

[env]
NOTE = "{note}"

[resources]
cpus = "{steps}"
memory = "1G"
licenses = { solver = 2 }

[fields.steps]
type = "integer"
default = 4
min = 1
max = 10

[fields.data]
type = "file"

[fields.size]
type = "choice"
choices = ["small", { value = "large", resources = { gpus = 1, memory = "8G", labels = { gpu = "a100" } } }]

[fields.seed]
type = "number"
optional = true

[fields.fast]
type = "switch"

[fields.more]
type = "files"
optional = true

[fields.note]
type = "text"
optional = true
"#;

fn read(text: &str) -> Result<App, Mistake> {
    App::read("fit", "fit.toml", text.as_bytes())
}

fn fill(app: &App, given: &[(&str, &str)]) -> Result<Submission, Invalid> {
    let mut lists = BTreeMap::<String, Vec<String>>::new();
    given.iter().for_each(|&(name, text)| lists.entry(name.into()).or_default().push(text.into()));
    let values: Values = lists.into_iter().map(|(name, texts)| (name, FieldValue::Many(texts))).collect();
    let form = app.fill(&values)?;
    let input =
        |path: String| (path.clone(), Input { is_folder: path == "dir", arrival: path, size: Size(7) });
    let draft = form.draft(&form.paths().into_iter().map(input).collect())?;
    let mut submission = Submission::of(Launch::of(draft.program.clone(), "/".into()));
    submission.launch.staging.get_or_insert_default().collect = draft.collect.clone();
    draft.complete(&mut submission, false);
    Ok(submission)
}

fn words(submission: &Submission) -> Vec<String> {
    submission.launch.program.words().iter().map(ToString::to_string).collect()
}

#[test]
fn what_has_no_value_drops_its_argument_and_files_repeat_theirs() {
    let app = read(RICH).unwrap();
    let names: Vec<_> = app.fields().map(|field| field.name.as_str()).collect();
    assert_eq!(names, ["steps", "data", "size", "seed", "fast", "more", "note"]);
    let least = fill(&app, &[("data", "-rf")]).unwrap();
    assert_eq!(words(&least), ["fit", "./-rf", "--steps=4", "small"]);
    assert_eq!(least.input_sizes, BTreeMap::from([("./-rf".into(), Size(7))]));
    assert!(least.launch.environment.is_empty());

    let given = [("data", "a.csv"), ("seed", "1e3"), ("fast", "yes"), ("more", "b"), ("more", "c d")];
    let most = fill(&app, &[&given[..], &[("steps", " 010"), ("note", "{steps}*%j")]].concat()).unwrap();
    let expected =
        ["fit", "a.csv", "--steps=10", "--seed", "1e3", "--fast", "-ib", "-ic d", "{steps}*%j", "small"];
    assert_eq!(words(&most), expected);
    assert_eq!(most.launch.environment, ["NOTE={steps}*%j".into()]);
    assert_eq!(most.launch.staging.unwrap().collect, ["a.out", r"\{steps\}\*%%j/*.csv"]);
    assert_eq!(most.tasks, Tasks::Array("1-10%2".parse().unwrap()));
}

#[test]
fn resources_are_fixed_or_come_from_a_field_or_a_choice() {
    let app = read(RICH).unwrap();
    let small = fill(&app, &[("data", "a")]).unwrap();
    assert_eq!(
        (small.request.cpus, small.request.memory, small.request.gpus),
        (Some(4), Some(Size::mib(1024)), None)
    );
    assert_eq!(small.placement.licenses["solver"], 2);
    let large = fill(&app, &[("data", "a"), ("size", "large"), ("steps", "2")]).unwrap();
    assert_eq!((large.request.cpus, large.request.memory), (Some(2), Some(Size::mib(8192))));
    assert_eq!((large.request.devices(), large.placement.labels["gpu"].as_str()), (1, "a100"));
    let timed = read("command = ['x']\nresources.time = '{h}h'\nfields.h.type = 'integer'").unwrap();
    assert_eq!(fill(&timed, &[("h", "2")]).unwrap().request.time, Some(Span::seconds(7200)));
}

#[test]
fn a_wrong_value_is_named_with_its_field() {
    let app = read(RICH).unwrap();
    for (name, value, message) in [
        ("steps", "11", "the field steps must be from 1 to 10"),
        ("steps", "1.5", "a whole number"),
        ("steps", "", "the field steps needs a value"),
        ("seed", "nan", "must be a number"),
        ("size", "huge", "one of small, large"),
        ("fast", "perhaps", "true or false"),
        ("note", "a\nb", "one line"),
        ("note", "..", "not in the job's folder"),
        ("data", "b", "takes one value"),
        ("step", "1", "its fields are steps, data"),
        ("note", &"x".repeat(apps::VALUES.as_usize()), "put long text in a file"),
    ] {
        let Invalid(refusal) = fill(&app, &[("data", "a"), (name, value)]).unwrap_err();
        assert!(refusal.contains(message), "{name}: {refusal}");
    }
    assert!(fill(&app, &[("data", "dir")]).unwrap_err().0.contains("is a folder"));
}

#[test]
fn a_mistake_is_named_by_line_however_the_file_was_saved() {
    for (old, new, line, message) in [
        ("\"Fit\"", "Fit", 2, "this is not TOML"),
        ("title", "titel", 2, "the keys here are title, description"),
        ("{size}\"]", "{sise}\"]", 3, "{sise} names no field; use one of steps"),
        ("[\"--seed\",", "[[\"--seed\"],", 3, "cannot hold another"),
        ("{note}/*.csv", "/etc", 4, "not in the job's folder"),
        ("1-{steps}%2", "x", 5, "x"),
        ("NOTE = \"{note}\"", "NOTE = \"{more}\"", 8, "has several values"),
        ("\"1G\"", "1", 12, "write 1M or 1G"),
        ("memory = \"1G\"", "description = 'x'", 12, "belongs at the top"),
        ("default = 4", "default = 40", 17, "the default of steps must be from 1 to 10"),
        ("max = 10", "max = 0", 19, "below min"),
        ("\"file\"", "\"path\"", 22, "is not one of text, long_text"),
        ("type = \"file\"", "", 21, "has no type"),
        ("gpus = 1", "gpu = 1", 26, "\"gpu\" is not known"),
    ] {
        let text = RICH.replacen(old, new, 1);
        let mistake = read(&text).unwrap_err();
        assert!(mistake.line == Some(line) && mistake.message.contains(message), "{new}: {mistake}");
        assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap_err(), mistake);
    }
    assert_eq!(App::read("a", "a.toml", b"\n\xe9").unwrap_err().line, Some(2));
    assert!(read("").unwrap_err().message.contains("nothing to run"));
    let script = read("script = 'echo {n}'\nfields.n.type = 'text'").unwrap_err();
    assert!(script.message.contains("is not replaced in a script"));
}

#[test]
fn free_text_is_kept_out_of_code() {
    let with = |command: &str| {
        read(&format!(
            "command = {command}\n[fields]\nt.type = 'text'\nf.type = 'file'\nn.type = 'integer'\ns.type = 'switch'\n\
             o = {{ type = 'integer', optional = true }}\nshell = {{ type = 'choice', choices = ['cat', 'bash'] }}"
        ))
    };
    for command in [
        "['sh', '-c', 'echo {t}']",
        "['/bin/bash', '-euo', 'pipefail', '-lc', 'wc {f}']",
        "['env', 'A=1', 'nice', 'dash', '-c', '--', '{f.stem}']",
        "['{shell}', '-c', '{t}']",
        "['sh', '{s}', '-c', '{o}', '{t}']",
        "['python3.12', '-c', 'print({t})']",
        "['perl', '-ne{t}']",
        "['node', '--eval={t}']",
        "['awk', '-F{t}', '/{t}/', '{f}']",
        "['flock', 'lock', '-c', '{t}']",
        "['ssh', 'host', 'ls', '{t}']",
    ] {
        assert!(with(command).is_err_and(|it| it.message.contains("\"$1\"")), "{command}");
    }
    for command in [
        r#"['sh', '-c', 'sleep {n}; echo "$1" ${t} {{t}}', 'sh', '{t}']"#,
        "['bash', '{f}', '-c', '{t}']",
        "['python3', 'fit.py', '-c', '{t}']",
        "['awk', '-v', 'x={t}', '{ print x }', '{f}']",
        "['grep', '-c', '{t}', '{f}']",
        "['tool', 'watch', '{t}']",
    ] {
        assert!(with(command).is_ok(), "{command}");
    }
}

#[test]
fn the_general_form_splits_words_and_runs_no_shell() {
    let apps = BUILT_IN.map(|(name, text)| App::read(name, name, text.as_bytes()).unwrap());
    let run = |given: &[(&str, &str)]| fill(&apps[0], given);
    let job = run(&[("command", "echo 'a b' $HOME '|' *"), ("collect", "out '*.csv'")]).unwrap();
    assert_eq!(
        (words(&job), job.name()),
        (["echo", "a b", "$HOME", "|", "*"].map(String::from).into(), "echo".into())
    );
    assert_eq!(job.launch.staging.unwrap().collect, ["out", "*.csv"]);
    let keeping = |patterns: &str| run(&[("command", "ls"), ("collect", patterns)]);
    assert_eq!(keeping(" ").unwrap().launch.staging.unwrap().collect, ["."]);
    assert!(keeping("out/[a").unwrap_err().0.contains("not a pattern"));
    let nested = |depth| keeping(&("{".repeat(depth) + &"}".repeat(depth)));
    assert!(nested(50).is_ok() && nested(50_000).unwrap_err().0.contains("too long"));
    assert!(run(&[("command", "ls | wc")]).unwrap_err().0.contains("no shell"));
    assert!(run(&[("command", "echo 'a")]).unwrap_err().0.contains("not closed"));
    assert!(run(&[("command", "a"), ("script", "b")]).unwrap_err().0.contains("not both"));
}

#[test]
fn size_and_nesting_are_limited() {
    assert!(read(&"#".repeat(apps::FILE.as_usize() + 1)).unwrap_err().message.contains("at most 256K"));
    assert!(read(&format!("command = {}", "[".repeat(100_000))).is_err());
    let key = ["a"; 79].join(".");
    assert!(read(&format!("{}a = 1{}", format!("{key} = {{ ").repeat(79), " }".repeat(79))).is_err());
    let repeating =
        read(&format!("command = ['x', '{}']\nfields.t.type = 'text'", "{t}".repeat(50_000))).unwrap();
    assert!(fill(&repeating, &[("t", &"x".repeat(200_000))]).unwrap_err().0.contains("would be over 2M"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_arrives_as_one_argument_unchanged(text in r#"([ -~é段]|\{t\}|\{\{t\}\}|\$\(x\)){1,30}"#) {
        let app = read("command = ['x', '{t}', 'a{t}{t}b']\nfields.t.type = 'text'").unwrap();
        let job = fill(&app, &[("t", &text)]).unwrap();
        prop_assert_eq!(words(&job), ["x".into(), text.clone(), format!("a{text}{text}b")]);
    }

    #[test]
    fn a_damaged_file_is_read_or_named_by_one_of_its_lines(
        changes in prop::collection::vec((0..RICH.len(), 0..12_usize, r#"[\]\[{}"'=.,\n$a-z0-9é-]{0,4}"#), 1..4),
    ) {
        let mut bytes = RICH.as_bytes().to_vec();
        for (at, length, text) in changes {
            bytes.splice(at.min(bytes.len())..(at + length).min(bytes.len()), text.bytes());
        }
        match App::read("fit", "fit.toml", &bytes) {
            Ok(app) => prop_assert!(fill(&app, &[("data", "a")]).map_or(true, |job| !words(&job).is_empty())),
            Err(mistake) => {
                let lines = bytes.split(|&byte| byte == b'\n').count() as u32;
                prop_assert!(mistake.line.is_some_and(|line| (1..=lines).contains(&line)), "{}", mistake);
            }
        }
    }
}
