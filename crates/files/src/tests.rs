//! Properties of manifests, patterns and the cache, against a real file system.

mod objects;
mod rig;
mod swarms;

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use dandori_model::files::{Entry, EntryKind, Hash, Manifest, Piece, check_path, parent_of};
use dandori_model::{OsText, Size};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use walkdir::WalkDir;

use crate::{Cache, Destination, Patterns, hash_of};

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn path_of(names: &'static [&'static str]) -> impl Strategy<Value = OsText> {
    vec(select(names), 1..4).prop_map(|names| names.join("/").as_str().into())
}

/// Sorted and with its folders, so that it is refused only for what its paths and links say.
fn manifest() -> impl Strategy<Value = Manifest> {
    let link = path_of(&["a", "b", ".", "..", "..", ""]).prop_map(EntryKind::Link);
    let kind = prop_oneof![Just(EntryKind::Folder), Just(EntryKind::File(Size::ZERO)), link];
    let path = prop_oneof![9 => path_of(&["a", "b", "c", "trap"]), 1 => path_of(&["a", "..", ".", ""])];
    vec((path, kind), 1..5).prop_map(|stated| {
        let parents = |path| std::iter::successors(parent_of(path), |path| parent_of(path));
        let folders = stated
            .iter()
            .flat_map(|(path, _)| parents(&path.0))
            .map(|it| (OsText(it.into()), EntryKind::Folder));
        let all: std::collections::BTreeMap<_, _> = folders.chain(stated.iter().cloned()).collect();
        let entries =
            all.into_iter().map(|(path, kind)| Entry { path, kind, mode: 0o755, modified: 0 }).collect();
        Manifest { entries, ..Manifest::default() }
    })
}

fn walk(folder: &Path) -> Vec<PathBuf> {
    WalkDir::new(folder).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path()).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_manifests_write_or_point_outside_their_folder(manifests in vec(manifest(), 1..4)) {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let (outer, top) = (root.join("1/2/3/4"), root.join("1/2/3/4/top"));
        let destination = Destination::folder(&top).unwrap();
        symlink(&outer, top.join("trap")).unwrap();
        let outside = || walk(&root).into_iter().filter(|path| !path.starts_with(&top)).collect::<Vec<_>>();
        let before = outside();
        for manifest in &manifests {
            let outcome = destination.unpack(manifest, |file, _| Ok(file.write_all(b"x")?));
            prop_assert!(outcome.is_err() || manifest.check().is_ok());
        }
        prop_assert_eq!(outside(), before);
        for path in walk(&top).iter().filter(|path| **path != top.join("trap")) {
            prop_assert!(path.canonicalize().ok().is_none_or(|real| real.starts_with(&top)), "{path:?}");
        }
    }

    #[test]
    fn what_is_unpacked_is_selected_again_as_it_was(manifest in manifest()) {
        let root = tempfile::tempdir().unwrap();
        let unpacked = Destination::scratch(root.path()).unwrap().unpack(&manifest, |_, _| Ok(()));
        prop_assert_eq!(unpacked.is_ok(), manifest.check().is_ok());
        if unpacked.is_ok() {
            let outline = |entry: &Entry| (entry.path.clone(), entry.kind.clone(), entry.modified);
            let expected: Vec<_> = manifest.entries.iter().map(outline).collect();
            let all = Patterns::new(&[".".into()], None).unwrap();
            let selections = [crate::inputs(root.path(), &[".".into()]), crate::collect(root.path(), &all, &Manifest::default())];
            for selection in selections {
                let found: Vec<_> = selection.unwrap().items.values().map(|item| outline(&item.entry)).collect();
                prop_assert_eq!(&found, &expected);
            }
        }
    }

    #[test]
    fn a_path_that_passes_is_plain_names(bytes in vec(select(&b"a./\0\xff"[..]), 0..8)) {
        let path = OsText(bytes);
        let names: Vec<_> = path.as_path().components().collect();
        let is_plain = !names.is_empty()
            && names.iter().all(|name| matches!(name, std::path::Component::Normal(_)))
            && names.iter().collect::<PathBuf>().as_os_str() == path.as_os_str()
            && !path.0.contains(&0);
        prop_assert_eq!(check_path(&path).is_ok(), is_plain);
    }

    #[test]
    fn a_manifest_and_a_hash_read_as_they_were_written(manifest in manifest(), hash: [u8; 32], text: String) {
        let manifest = Manifest { pieces: vec![Piece { hash: Hash(hash), size: Size(1) }], ..manifest };
        prop_assert_eq!(serde_json::from_slice::<Manifest>(&serde_json::to_vec(&manifest).unwrap()).unwrap(), manifest);
        prop_assert!(text.parse::<Hash>().is_err());
    }

    #[test]
    fn any_pattern_is_read_or_refused_and_an_escaped_one_matches_only_itself(
        name in r"[a*?\[\]{},!\\.é-]{1,6}",
        other in "[a-b,]{1,3}",
    ) {
        let _ = Patterns::new(std::slice::from_ref(&name), None).map(|patterns| patterns.matches(other.as_bytes()));
        prop_assume!(name != "." && name != "..");
        let escaped = Patterns::new(&["{}".into()], Some(&name.as_str().into())).unwrap();
        prop_assert!(escaped.matches(name.as_bytes()));
        prop_assert_eq!(escaped.matches(other.as_bytes()), name == other);
    }
}

#[test]
fn patterns_match_as_in_a_shell() {
    for (pattern, matched, unmatched) in [
        ("*.csv", "a.csv a.csv/inside", "sub/a.csv .a.csv a.csv2"),
        ("./out/", "out out/a out/.hidden/b", "outer a/out"),
        ("**/*.csv", "a.csv a/b/c.csv", ".git/a.csv a/b"),
        ("out/**", "out/a out/a/b", "out out/.a"),
        ("a/**/z", "a/z a/b/c/z", "a z a/b"),
        (".*rc", ".bashrc", "bashrc"),
        ("r?n-[0-9].{log,txt}", "run-1.log ran-2.txt", "run-x.log run-1.csv"),
        (".", "a .b c/d", ""),
    ] {
        let patterns = Patterns::new(&[pattern.into()], None).unwrap();
        for (paths, expected) in [(matched, true), (unmatched, false)] {
            for path in paths.split_whitespace() {
                assert_eq!(patterns.matches(path.as_bytes()), expected, "{pattern} on {path}");
            }
        }
    }
    assert!(Patterns::new(&["caf*".into()], None).unwrap().matches(b"caf\xe9\n"));
}

#[test]
fn a_pattern_too_large_to_compile_is_refused() {
    let line = OsText(vec![b'a'; 100_000]);
    assert!(
        Patterns::new(&["*{}{}{}{}{}".into()], Some(&line)).unwrap_err().to_string().contains("too long")
    );
    assert!(Patterns::new(&["{a,b".repeat(95) + &"}".repeat(95)], None).is_err());
}

/// Stages a file whose pieces are each 100 of one byte, and says how many were fetched.
fn stage(folder: &Path, limit: u64, pieces: &[u8]) -> u32 {
    let (cache, fetched) = (Cache::new(folder, Some(Size(limit))), AtomicU32::new(0));
    let piece = |&byte: &u8| Piece { hash: hash_of(&[byte; 100]), size: Size(100) };
    cache.make_room(pieces.iter().map(piece).map(|piece| (Some(piece.hash), piece.size)), Size::ZERO);
    for byte in pieces {
        let (mut bytes, hash) = ([0; 100], piece(byte).hash);
        let fetch = |bytes: &mut [u8]| {
            fetched.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(5));
            bytes.fill(*byte);
            anyhow::Ok(())
        };
        cache.get_or_fetch(hash, &mut bytes, fetch).unwrap();
        assert_eq!(bytes, [*byte; 100]);
    }
    cache.trim();
    fetched.into_inner()
}

#[test]
fn the_cache_keeps_what_was_used_last_within_its_limit() {
    let folder = tempfile::tempdir().unwrap();
    let stage = |pieces: &[u8]| {
        // The file system's clock is too coarse to tell the calls apart.
        for file in
            fs::read_dir(folder.path()).unwrap().map(|entry| fs::File::open(entry.unwrap().path()).unwrap())
        {
            let used: SystemTime = file.metadata().unwrap().modified().unwrap();
            file.set_modified(used - Duration::from_secs(60)).unwrap();
        }
        let fetched = stage(folder.path(), 300, pieces);
        assert!(fs::read_dir(folder.path()).unwrap().count() <= 3);
        fetched
    };
    assert_eq!([&b"ab"[..], b"c", b"a", b"de", b"ade", b"bc"].map(stage), [2, 1, 0, 2, 0, 2]);
    // What is too large for it is kept in part, and does not push itself out.
    assert_eq!([b"vwxyz", b"vwxyz"].map(|pieces| stage(pieces)), [5, 2]);
}

#[test]
fn of_many_tasks_that_want_a_piece_at_once_one_fetches_it() {
    let folder = tempfile::tempdir().unwrap();
    let fetched: u32 = std::thread::scope(|scope| {
        let tasks = [(); 8].map(|()| scope.spawn(|| stage(folder.path(), 10_000, b"abcd")));
        tasks.into_iter().map(|task| task.join().unwrap()).sum()
    });
    assert_eq!(fetched, 4);
}

#[test]
fn a_cache_that_cannot_be_used_fails_nothing() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!([(); 2].map(|()| stage(&folder.path().join("missing/cache"), 1000, b"ab")), [2, 2]);
}
