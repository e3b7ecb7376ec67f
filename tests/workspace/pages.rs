//! The pages of the workspace.

use super::{add_user, names, put, query, server, unzip};
use crate::staging::{MIB, noise};
use crate::support::{Surfer, assert_contains};

#[test]
fn files_are_uploaded_renamed_zipped_and_deleted_by_forms() {
    let (cluster, _) = server();
    let surfer = Surfer::admin(&cluster);
    assert_contains(&surfer.page("/files"), "You have no files yet");
    let large = noise(1, 9 * MIB);
    surfer.send("POST /files/upload?path=d/large", &[("dandori-proof", "00")], b"forged").expect(403);
    surfer.send("POST /files/upload?path=d/large", &[("dandori-proof", &surfer.proof())], &large).expect(200);
    assert_eq!(surfer.post("/files/folder", &[("folder", "d"), ("name", "sub")]).done(), "/files?path=d");
    surfer.post("/files/folder", &[("folder", "d"), ("name", " ")]).expect(422);
    surfer.page(&surfer.post("/files/new", &[("folder", "d"), ("name", "a.txt")]).done());
    surfer.post("/files/move", &[("from", "d/a.txt"), ("to", "d/sub")]).done();

    let across = surfer.send("GET /files/download?path=d/large", &[("range", "bytes=8388600-8388620")], b"");
    assert_eq!((across.status, &across.body[..]), (206, &large[8_388_600..=8_388_620]));
    let stale =
        surfer.send("GET /files/download?path=d/large", &[("range", "bytes=1-"), ("if-range", "\"0\"")], b"");
    assert!(stale.status == 200 && stale.body == large);

    let chosen = |verb| {
        surfer
            .post("/files/chosen", &[("folder", "d"), ("path", "d/large"), ("path", "d/sub"), ("verb", verb)])
            .done()
    };
    let zip = unzip(&surfer.get(&chosen("zip")));
    assert!(zip["large"] == large && zip.keys().eq(["large", "sub/", "sub/a.txt"]));
    let offer = surfer.page(&chosen("run"));
    assert_contains(&offer, "/apps/command?inputs=d%2Flarge&amp;inputs=d%2Fsub");
    assert_contains(&offer, "/apps/archive?files=d%2Flarge&amp;files=d%2Fsub");
    assert!(!offer.contains("table-summary") && !surfer.page("/apps?path=d").contains("table-summary"));
    assert_contains(&surfer.page("/apps?path=d/large"), "/apps/table-summary?table=d%2Flarge");
    assert_contains(&surfer.page("/files?path=d"), "3 items, counting those in folders");
    Surfer::with_token(&cluster, &add_user(&cluster, "bob")).get("/files/download?path=d/large").expect(404);
    assert_contains(&surfer.page(&chosen("delete")), "This folder is empty");
    assert_eq!(names(&cluster.json("workspace list")), "d");
}

#[test]
fn names_and_contents_stay_text() {
    let (cluster, api) = server();
    let surfer = Surfer::admin(&cluster);
    for name in ["<script>\"é;.html", "<script>.svg"] {
        put(&api, name, "<script>alert(1)</script>");
        for page in
            ["/files".into(), format!("/files?{}", query(name)), format!("/files?{}&edit=true", query(name))]
        {
            let page = surfer.page(&page);
            assert!(page.contains("&lt;script&gt;") && !page.contains("<script>"), "{page}");
        }
        let download = surfer.get(&format!("/files/download?{}", query(name)));
        assert!(download.header("content-security-policy").starts_with("sandbox; default-src 'none'"));
        assert_eq!(download.header("x-content-type-options"), "nosniff");
        assert!(download.header("content-disposition").starts_with("attachment; filename=\"_script_"));
        if name.ends_with("html") {
            assert_eq!(download.header("content-type"), "application/octet-stream");
            assert!(download.header("content-disposition").ends_with("UTF-8''%3Cscript%3E%22%C3%A9%3B.html"));
        }
    }
    put(&api, "long", "x".repeat(2 * MIB));
    let page = surfer.page("/files?path=long");
    assert!(page.len() < MIB / 2 && page.contains("first 256K of 2M"));
}

#[test]
fn the_editor_keeps_line_ends_and_loses_no_other_change() {
    let (cluster, api) = server();
    let surfer = Surfer::admin(&cluster);
    let save = |page: &str, text: &str| {
        let value = |name| {
            page.split_once(&format!("name=\"{name}\" value=\"")).unwrap().1.split('"').next().unwrap()
        };
        let hidden = ["path", "version", "has_mark", "has_crlf"].map(|name| (name, value(name)));
        surfer.post("/files/save", &[&hidden[..], &[("text", text)]].concat())
    };
    for (old, typed, new) in
        [("\u{feff}a\r\n", "\nb\nc", "\u{feff}\r\nb\r\nc"), ("a\n", "b\r\nc\r\n", "b\nc\n"), ("a", "", "")]
    {
        put(&api, "a.txt", old);
        let page = surfer.page("/files?path=a.txt&edit=true");
        save(&page, typed).done();
        assert_contains(&save(&page, "late").expect(409), "has been changed");
        assert_eq!(surfer.get("/files/download?path=a.txt").body, new.as_bytes());
    }
    for (bytes, why) in [
        (&b"a\r\nb\n"[..], "several kinds"),
        (b"\xe9", "not UTF-8"),
        (&vec![b'x'; MIB + 1], "larger than 1M"),
    ] {
        put(&api, "a.txt", bytes);
        assert_contains(&surfer.get("/files?path=a.txt&edit=true").expect(422), why);
    }
}

#[test]
fn only_what_can_be_edited_is_offered_for_it() {
    let (cluster, api) = server();
    let surfer = Surfer::admin(&cluster);
    for (bytes, is_offered) in [(&b"caf\xc3\xa9\n"[..], true), (b"caf\xe9\n", false), (b"a\r\nb\n", false)] {
        put(&api, "a", bytes);
        assert_eq!(surfer.page("/files?path=a").contains("edit=true"), is_offered, "{bytes:?}");
    }
}
