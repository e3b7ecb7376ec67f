//! Answers, the site's model, and `survey fit`.

use std::io::{Cursor, Write};

use dandori_model::advice::QUESTIONS;
use serde_json::{Value, json};

use super::{add_user, advise, as_user, joined};
use crate::support::{Cluster, assert_contains};

const PUBLISHED: &str = include_str!("../../crates/advice/tsubame-13-items.csv");

fn normal(random: &mut fastrand::Rng) -> f64 {
    (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
}

/// The CSV of made-up respondents who follow these loadings. More of them begin with the same rows.
fn respondents(count: usize, model: &[(&str, Vec<f64>)]) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    let mut text = Vec::from_iter(model.iter().map(|(item, _)| *item)).join(",") + "\n";
    for _ in 0..count {
        let scores: Vec<_> = model[0].1.iter().map(|_| normal(&mut random)).collect();
        let answers = model.iter().map(|(_, loadings)| {
            let common: f64 = loadings.iter().zip(&scores).map(|(loading, score)| loading * score).sum();
            let own = (1.0 - loadings.iter().map(|it| it * it).sum::<f64>()).max(0.0).sqrt();
            (3.0 + common + own * normal(&mut random)).round().clamp(1.0, 5.0).to_string()
        });
        text += &(Vec::from_iter(answers).join(",") + "\n");
    }
    text
}

/// A site with a pattern for GPUs, and two that the published model does not have.
pub fn unusual(count: usize) -> String {
    let groups = [
        ["gpu_speed", "gpu_memory", "gpu_bandwidth"],
        ["memory", "storage", "turnaround"],
        ["parallelism", "cost", "network_latency"],
    ];
    let loadings = |group| Vec::from_iter((0..3).map(|factor| if factor == group { 0.9 } else { 0.0 }));
    let model = (0..3).flat_map(|group| groups[group].map(|item| (item, loadings(group))));
    respondents(count, &Vec::from_iter(model))
}

fn usual(count: usize) -> String {
    let row = |line: &'static str| {
        let (item, loadings) = line.split_once(',').unwrap();
        (item, loadings.split(',').map(|it| it.trim().parse().unwrap()).collect())
    };
    respondents(count, &Vec::from_iter(PUBLISHED.lines().skip(1).map(row)))
}

fn with_column(csv: &str, name: &str, cell: impl Fn(&str) -> &str) -> String {
    let line = |(number, line)| format!("{line},{}\n", if number == 0 { name } else { cell(line) });
    csv.lines().enumerate().map(line).collect()
}

fn workbook(rows: &[Vec<String>]) -> Vec<u8> {
    let cell = |text: &String| format!("<c t=\"inlineStr\"><is><t>{text}</t></is></c>");
    let rows: String =
        rows.iter().map(|row| format!("<row>{}</row>", String::from_iter(row.iter().map(cell)))).collect();
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in [
        (
            "xl/workbook.xml",
            "<workbook xmlns:r=\"r\"><sheets><sheet name=\"Form\" r:id=\"a\"/></sheets></workbook>",
        ),
        (
            "xl/_rels/workbook.xml.rels",
            "<Relationships><Relationship Id=\"a\" Target=\"worksheets/sheet1.xml\"/></Relationships>",
        ),
        ("xl/worksheets/sheet1.xml", &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn length(list: &Value) -> usize {
    list.as_array().unwrap().len()
}

#[test]
fn a_file_is_fitted_with_no_server() {
    let cluster = Cluster::new();
    cluster.write("answers.csv", unusual(400));
    for (method, rotation, factors) in [
        ("ml", "varimax", "3"),
        ("pa", "promax", "kaiser"),
        ("minres", "varimax", "scree"),
        ("ml", "promax", "chi-square"),
    ] {
        let flags = format!("--method {method} --rotation {rotation} --factors {factors}");
        let fit = cluster.json(&format!("survey fit answers.csv {flags}"));
        assert_eq!(["items", "eigenvalues", "loadings", "uniquenesses"].map(|key| length(&fit[key])), [9; 4]);
        assert!(fit["chi_square"].is_number() && fit["dof"] == 12 && fit["p"].as_f64() > Some(0.05), "{fit}");
        for row in fit["loadings"].as_array().unwrap() {
            let strong = row.as_array().unwrap().iter().filter(|it| it.as_f64() > Some(0.7));
            assert_eq!(strong.count(), 1, "{flags}: {row}");
        }
    }
    let noise = |line: &str| ["1", "3", "5"][usize::from(blake3::hash(line.as_bytes()).as_bytes()[0] % 3)];
    cluster.write("noisy.csv", with_column(&unusual(400), "noise", |line| noise(line)));
    let line = "survey fit noisy.csv --factors 3 --rotation none --drop-below 0.3 --scores --validate";
    let fit = cluster.json(line);
    assert_eq!(
        (&fit["dropped"], length(&fit["scores"]), length(&fit["scores"][0])),
        (&json!(["noise"]), 400, 3)
    );
    assert!(fit["validation"]["outside"]["max"].as_f64() < fit["validation"]["worst_case"].as_f64());
    cluster.dandori(line).ok().prints("UNIQUENESS").prints("Left out of the fit");

    cluster.write("few.csv", usual(25));
    cluster.dandori("survey fit few.csv --factors 6").ok().says("Heywood");
    assert!(!cluster.home().join("login.json").exists());
}

#[test]
fn bad_answers_are_refused_with_their_cause() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let good = unusual(40);
    for (verb, text, cause) in [
        ("fit", with_column(&good, "same", |_| "3"), "same is constant"),
        ("fit", with_column(&good, "copy", |line| &line[..1]), "gpu_speed and copy are duplicates"),
        ("fit", unusual(5), "Too few respondents"),
        ("fit --factors 8", good.clone(), "Too many factors"),
        (
            "import",
            good.clone() + "1,2,3,4,5,6,1,2,3\n",
            "line 42: the answer 6 to turnaround is out of range",
        ),
        ("import", with_column(&good, "GPU speed", |_| "3"), "two columns answer gpu_speed"),
        ("import", "a,b,c\n1,2,3\n".into(), "no column is a question"),
    ] {
        cluster.write("bad.csv", text);
        cluster.dandori(&format!("survey {verb} bad.csv")).fails(1, cause);
    }
    cluster.dandori("survey fit absent.csv").fails(1, "cannot read absent.csv");
    cluster.dandori("survey answer memory=6").fails(2, "out of range");
    cluster.dandori("survey answer colour=2").fails(2, "there is no question \"colour\"");
    cluster.dandori("survey answer").fails(2, "on a terminal");
    cluster.dandori("survey name 1 mine").fails(1, "there is no model yet");
    assert_eq!(cluster.json("survey show")["respondents"], 0);
}

#[test]
fn answers_come_from_users_and_from_a_form_tools_export() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let ann = add_user(&cluster, "ann");
    as_user(&cluster, &ann, "survey answer memory=4 cost=1").ok();
    as_user(&cluster, &ann, "survey answer memory=5,storage=2").ok().says("answered 3 of the 20");
    as_user(&cluster, &ann, "survey show").fails(1, "admin");

    let row = |first: &str, cell: &dyn Fn(usize) -> String| {
        [first.to_owned()].into_iter().chain((0..20).map(cell)).collect()
    };
    let rows = [
        row("Timestamp", &|place| format!("{}. {}", place + 1, QUESTIONS[place].text)),
        row("2030/01/31 09:00:00", &|_| "5 - All there is".into()),
        row("2030/01/31 09:05:00", &|_| "5 - All there is".into()),
    ];
    cluster.write("form.xlsx", workbook(&rows));
    assert_eq!(cluster.json("survey import form.xlsx"), json!({"added": 2, "known": 0}));
    assert_eq!(cluster.json("survey import form.xlsx"), json!({"added": 0, "known": 2}));
    let report = cluster.json("survey show");
    assert_eq!((&report["respondents"], &report["model"]), (&json!(3), &Value::Null));
    as_user(&cluster, &ann, "survey forget").ok().says("1 respondent");
    cluster.dandori("survey show").ok().prints("Respondents: 2.").prints("Too few respondents");
}

#[test]
fn the_sites_model_replaces_the_published_one_only_when_it_is_better() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let published = advise(&cluster, "--prefer gpu=5,quick=2")["wishes"].clone();
    cluster.write("usual.csv", usual(40));
    cluster.dandori("survey import usual.csv").ok();
    let model = cluster.json("survey show")["model"].clone();
    assert_eq!((&model["respondents"], &model["is_used"]), (&json!(40), &json!(false)), "{model:#}");
    assert_eq!(advise(&cluster, "--prefer gpu=5,quick=2")["wishes"], published);
    assert_eq!(cluster.json("survey fit --factors 3")["respondents"], 40);
    cluster.dandori("survey forget --imported").ok();

    let import = |count| {
        cluster.write("ours.csv", with_column(&unusual(count), "reserved_queue", |_| "1"));
        cluster.json("survey import ours.csv")
    };
    import(150);
    let is_used = |advice: &Value| advice["by_site_model"] == true;
    crate::support::eventually(
        "it is refitted unasked",
        || advise(&cluster, "--prefer gpu=5,quick=2"),
        is_used,
    );
    let model = cluster.json("survey show")["model"].clone();
    assert_contains(&joined(&model["warnings"], " "), "Left out reserved_queue");
    let memory = model["items"].as_array().unwrap().iter().position(|item| item == "memory").unwrap();
    let factor = (0..3).find(|&factor| model["loadings"][memory][factor].as_f64() > Some(0.7)).unwrap();
    cluster.dandori(&format!("survey name {} gpu", factor + 1)).fails(1, "another factor is named gpu");
    cluster.dandori(&format!("survey name {} genomics", factor + 1)).ok();

    assert_eq!(import(300), json!({"added": 150, "known": 150}));
    cluster.dandori("survey show").ok().prints("goes by the site's model").prints("genomics");
    cluster.dandori("survey fit").fails(1, "reserved_queue is constant");
    assert_eq!(cluster.json("survey fit --without reserved_queue")["factors"], 3);
    server.restart_with(|| cluster.start_server(""));
    let wishes = advise(&cluster, "--prefer genomics")["wishes"].clone();
    assert!(wishes["storage"].as_f64() > Some(0.7) && wishes["gpu_speed"].as_f64() < Some(0.2), "{wishes}");
    assert_eq!(advise(&cluster, "--prefer 0:0:0:0:0:1")["by_site_model"], false);

    cluster.dandori("survey forget --imported").ok();
    assert!(cluster.json("survey show")["model"].is_null());
    assert_eq!(advise(&cluster, "--prefer gpu=5,quick=2")["wishes"], published);
}
