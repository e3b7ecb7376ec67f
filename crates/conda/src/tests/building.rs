use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;

use dandori_model::packages::{Lock, Package};

use super::rig::Rig;
use crate::{Images, Provided, activate};

#[track_caller]
fn assert_runs(provided: &Provided, name: &str) {
    let output = Command::new("sh").arg(provided.prefix.join("bin").join(name)).output().unwrap();
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        format!("{name} 1 {}\n", provided.prefix.display())
    );
}

#[test]
#[ignore = "needs micromamba"]
fn a_request_installs_only_what_its_best_image_lacks() {
    let rig = Rig::with(&["a=1", "b=1", "c=1", "d=1"]);
    let node = rig.node("a nöde");
    let [small, large, other, all] =
        [&["a"][..], &["a", "b"], &["a", "b", "d"], &["a", "b", "c"]].map(|specs| rig.solve(specs).unwrap());
    let [first, ..] = [&small, &large, &other].map(|lock| rig.provide(&node, lock));
    assert_eq!(rig.fetched(), ["a", "b", "d"]);
    let last = rig.provide(&node, &all);
    assert_eq!((rig.fetched(), last.build.base, last.build.reused), (vec!["c".into()], Some(large.id), 2));
    let facts = |provided: &Provided| fs::metadata(provided.real.join("share/a/about")).unwrap();
    assert_eq!((facts(&first).ino(), facts(&last).mode() & 0o222), (facts(&last).ino(), 0));
    assert_runs(&first, "a");
    assert!(node.remove(small.id) && node.remove(large.id));
    let again = rig.provide(&Images { program: rig.path("absent"), ..node }, &all);
    assert_eq!((again.build.base, again.build.installed), (Some(all.id), 0));
    ["a", "b", "c"].iter().for_each(|name| assert_runs(&again, name));
}

#[test]
#[ignore = "needs micromamba"]
fn an_image_that_was_written_to_is_no_base() {
    let rig = Rig::with(&["a=1", "b=1"]);
    let node = rig.node("node");
    let spoilt = rig.provide(&node, &rig.solve(&["a"]).unwrap()).real.join("share/a/about");
    let lock = rig.solve(&["a", "b"]).unwrap();
    fs::File::open(spoilt).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
    assert_eq!(rig.provide(&node, &lock).build.base, None);
}

#[test]
#[ignore = "needs micromamba"]
fn many_at_once_share_one_build() {
    let rig = Rig::with(&["a=1"]);
    let (node, lock) = (rig.node("node"), rig.solve(&["a"]).unwrap());
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_runs(&rig.provide(&node, &lock), "a"));
        }
    });
    assert_eq!(rig.fetched(), ["a"]);
}

#[test]
#[ignore = "needs micromamba"]
fn an_unfinished_build_is_no_image_and_is_swept() {
    let rig = Rig::with(&["a=1", "b=1"]);
    let node = rig.node("node");
    let unfinished = rig.provide(&node, &rig.solve(&["a"]).unwrap()).real;
    fs::remove_file(unfinished.with_file_name("image.json")).unwrap();
    assert_eq!(node.list(), []);
    assert_eq!(rig.provide(&node, &rig.solve(&["a", "b"]).unwrap()).build.base, None);
    assert!(!unfinished.exists());
}

#[test]
#[ignore = "needs micromamba"]
fn a_failed_build_says_why_and_leaves_nothing() {
    let rig = Rig::with(&["a=1"]);
    let (node, lock) = (rig.node("node"), rig.solve(&["a"]).unwrap());
    let failure = |node: &Images, lock: &Lock| {
        let outcome = node.provide(lock, &rig.path("job"), &|package, folder| {
            Ok(fs::write(folder.join(package.file_name()), "damaged")?)
        });
        format!("{:#}", outcome.unwrap_err())
    };
    symlink(rig.path("channel"), rig.path("link")).unwrap();
    assert!(failure(&node, &lock).contains("SHA-256"));
    assert!(
        failure(&node, &Lock { platform: "win-64".into(), ..lock.clone() }).contains("locked for win-64")
    );
    assert!(
        failure(&Images { program: rig.path("absent"), ..node.clone() }, &lock).contains("install micro")
    );
    assert!(failure(&Images { alias: rig.path("link"), ..node.clone() }, &lock).contains("is a link"));
    assert_eq!(fs::read_dir(&node.folder).unwrap().count(), 1, "only the locks remain");
}

#[test]
#[ignore = "needs micromamba"]
fn nodes_on_one_machine_share_a_link_and_pin_what_it_leads_to() {
    let rig = Rig::with(&["a=1"]);
    let (one, two, lock) = (rig.node("one"), rig.node("two"), rig.solve(&["a"]).unwrap());
    let first =
        one.provide(&lock, &rig.path("ended"), &|package, folder| rig.fetch(package, folder)).unwrap();
    fs::create_dir(rig.path("job")).unwrap();
    assert_eq!(fs::read_link(rig.provide(&two, &lock).prefix).unwrap(), first.real);
    assert!(!one.remove(lock.id) && !two.remove(lock.id));
    fs::remove_dir(rig.path("job")).unwrap();
    assert!(one.remove(lock.id));
    symlink(&first.real, &first.prefix).unwrap();
    assert_runs(&rig.provide(&two, &lock), "a");
}

#[test]
#[ignore = "needs micromamba"]
fn a_carved_image_serves_as_a_base_and_as_itself() {
    let rig = Rig::with(&["a=1", "b=1", "c=1", "hooked=1"]);
    let (node, from) = (rig.node("node"), rig.solve(&["a", "b", "hooked"]).unwrap());
    let numbers: Vec<u64> = from.packages.iter().filter(|one| one.name != "b").map(Package::number).collect();
    assert_eq!(node.carve(&from, &numbers).unwrap(), None);
    assert!(rig.provide(&node, &from).prefix.join("hooked.linked").exists());
    let part = rig.solve(&["a"]).unwrap();
    for _ in 0..2 {
        assert_eq!(node.carve(&from, &numbers).unwrap(), Some(part.id));
    }
    assert_eq!(node.list().iter().filter(|image| image.is_prebuilt).count(), 1);
    let grown = rig.provide(&node, &rig.solve(&["a", "c"]).unwrap());
    assert_eq!((grown.build.base, grown.prefix.join("share/b").exists()), (Some(part.id), false));
    assert_runs(&grown, "a");
    assert_runs(&rig.provide(&node, &part), "a");
    assert!(node.list().iter().all(|image| !image.is_prebuilt));
}

#[test]
fn activation_runs_the_packages_scripts_and_drops_another_environment() {
    let rig = Rig::new();
    let prefix = rig.path("env");
    let script = "echo noise\nexport B=\"$A\n$CONDA_PREFIX\"\nfalse\n";
    for (file, text) in [("env_vars.d/a.json", r#"{"A": "1"}"#), ("activate.d/b.sh", script)] {
        let path = prefix.join("etc/conda").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let base = [("PATH", "/old/bin:/bin"), ("CONDA_PREFIX", "/old"), ("KEPT", "x")];
    let base = base.map(|(name, value)| (name.into(), value.into()));
    let provided = Provided { prefix: prefix.clone(), real: prefix.clone(), build: Default::default() };
    let set = activate(&provided, &base).unwrap();
    let value = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.clone());
    assert_eq!(value("PATH"), Some(OsString::from(format!("{}/bin:/bin", prefix.display()))));
    assert_eq!(value("B"), Some(OsString::from(format!("1\n{}", prefix.display()))));
    assert_eq!((value("KEPT"), value("PWD")), (None, None));
}
