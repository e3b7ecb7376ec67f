use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write, read_to_string};
use std::net::TcpListener;
use std::time::SystemTime;

use dandori_model::Size;
use dandori_model::packages::Package;

use super::rig::Rig;

/// Its file holds its name.
fn package(rig: &Rig, name: &str) -> Package {
    let path = rig.path(&format!("{name}-1-0.conda"));
    fs::write(&path, name).unwrap();
    let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    Package {
        name: name.into(),
        version: "1".into(),
        build: "0".into(),
        url: format!("file://{}", path.display()),
        sha256: digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect(),
        size: Size::of(name.as_bytes()),
    }
}

#[test]
fn many_at_once_share_one_download_through_a_redirect() {
    let (rig, listener) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/abc-1-0.conda", listener.local_addr().unwrap());
    let (package, mirror) = (Package { url, ..package(&rig, "abc") }, rig.mirror(Size::MAX));
    std::thread::spawn(move || {
        for (head, body) in [("302 Found\r\nLocation: /moved", ""), ("200 OK", "abc")] {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            let length = body.len();
            write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
                .unwrap();
        }
    });
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(read_to_string(mirror.open(&package).unwrap()).unwrap(), "abc"));
        }
    });
}

#[test]
fn a_file_that_was_replaced_is_not_kept() {
    let rig = Rig::new();
    let package = package(&rig, "abc");
    fs::write(rig.path("abc-1-0.conda"), "abd").unwrap();
    assert!(format!("{:#}", rig.mirror(Size::MAX).open(&package).unwrap_err()).contains("SHA-256"));
    assert_eq!(fs::read_dir(rig.path("mirror")).unwrap().count(), 1, "only the locks remain");
}

#[test]
fn the_least_recently_used_is_evicted() {
    let rig = Rig::new();
    let (mirror, packages) = (rig.mirror(Size(2)), ["a", "b", "c"].map(|name| package(&rig, name)));
    let path = |package: &Package| mirror.folder.join(&package.sha256);
    for package in &packages[..2] {
        mirror.open(package).unwrap();
        File::open(path(package)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    mirror.open(&packages[0]).unwrap();
    mirror.open(&packages[2]).unwrap();
    assert_eq!(packages.each_ref().map(|package| path(package).exists()), [true, false, true]);
}
