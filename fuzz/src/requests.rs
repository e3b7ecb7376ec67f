//! What people write to describe a job.

// These are private to their crates, so their sources are borrowed.
#[path = "../../crates/conda/src/environment.rs"]
mod environment;
#[path = "../../crates/conda/src/list.rs"]
mod list;
#[allow(dead_code)]
#[path = "../../crates/files/src/pattern.rs"]
mod pattern;
#[path = "../../crates/conda/src/spec.rs"]
mod spec;

use dandori_apps::{App, Input};
use dandori_learn::Kind;
use dandori_model::apps::{FieldValue, Values};
use dandori_model::learn::Description;
use dandori_model::{Launch, Size, Submission};

use crate::{parts, text};

/// Stands in for conda's module of that name, which needs hashes.
pub mod package {
    pub fn is_archive(name: &str) -> bool {
        name.ends_with(".conda") || name.ends_with(".tar.bz2")
    }
}

pub fn apps(input: &[u8]) {
    let text = text(input);
    let [file, given] = parts(&text);
    let Ok(app) = App::read("fit", "fit.toml", file.as_bytes()) else { return };
    let value = |(name, texts): (&str, &str)| {
        (name.into(), FieldValue::Many(texts.split('|').map(Into::into).collect()))
    };
    let values: Values = given.lines().filter_map(|line| line.split_once('=')).map(value).collect();
    app.usual(&values);
    let Ok(form) = app.fill(&values) else { return };
    let input =
        |path: String| (path.clone(), Input { is_folder: path == "dir", arrival: path, size: Size(7) });
    let Ok(draft) = form.draft(&form.paths().into_iter().map(input).collect()) else { return };
    let mut submission = Submission::of(Launch::of(draft.program.clone(), "/".into()));
    draft.complete(&mut submission, false);
    let _ = submission.check();
}

pub fn packages(input: &[u8]) {
    for wish in [list::read_list(&text(input)), environment::read_environment(input)].into_iter().flatten() {
        wish.specs.iter().for_each(|it| drop(spec::check(it, &wish.channels, "linux-64")));
    }
}

pub fn command(input: &[u8]) {
    let text = text(input);
    let [line, script, name] = parts(&text);
    let stated = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    Kind::number_of(&Description {
        command: line.split_terminator('\t').map(Into::into).collect(),
        script: stated(script),
        name: stated(name),
        inputs: [("a.csv".into(), Size(7))].into(),
        ..Description::default()
    });
}

pub fn patterns(input: &[u8]) {
    let text = text(input);
    let [written, path, line] = parts(&text);
    let filled = pattern::Numbers { job: None, task: Some(3), attempt: None }.fill(&[written.into()]);
    if let Ok(patterns) = pattern::Patterns::new(&filled, Some(&line.into())) {
        assert!(!patterns.matches(path.as_bytes()) || patterns.may_match_within(path.as_bytes()));
    }
}
