//! What needs the script, the style sheet or a browser's own rules.

use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{crawl, lively};
use crate::support::{Browser, Cluster, Surfer, assert_contains, eventually, own_account};

/// As WebDriver spells keys.
const BACKSPACE: &str = "\u{e003}";
const ENTER: &str = "\u{e007}";

fn browser(cluster: &Cluster, name: &str) -> Result<Browser> {
    Browser::start(&cluster.path(name))
}

fn logged_in(cluster: &Cluster) -> Result<(Browser, String)> {
    let browser = browser(cluster, "browser")?;
    browser.open(cluster.dandori("web").ok().text().trim())?;
    Ok((browser, Surfer::stranger(cluster).url))
}

fn button(text: &str) -> String {
    format!("//button[normalize-space() = '{text}' and not(ancestor::dialog[not(@open)])]")
}

fn go_to(browser: &Browser, page: &str) -> Result<()> {
    browser.click(&format!("//nav[@id = 'pages']/a[. = '{page}']"))?;
    browser.await_text("h1", page).map(drop)
}

fn upload(browser: &Browser, cluster: &Cluster, name: &str, contents: &str) -> Result<()> {
    cluster.write(name, contents);
    browser.type_into("#upload", cluster.path(name).to_str().unwrap())?;
    browser.await_text("main tbody", name).map(drop)
}

/// Errors of the script, refusals by the content security policy, and requests that failed.
fn errors(browser: &Browser) -> Result<Value> {
    browser.call("/se/log", &json!({"type": "browser"}))
}

#[test]
#[ignore = "needs Chromium: tests/rigs/with-browser"]
fn a_user_runs_a_job_from_upload_to_usage_and_another_reaches_none_of_it() -> Result<()> {
    let cluster = Cluster::up(1);
    let url = Surfer::stranger(&cluster).url;
    for name in ["ann", "bob"] {
        cluster.dandori(&format!("user add {name} --account {}", own_account())).ok();
    }
    cluster.shell("echo 'a long password' | dandori password ann").ok();
    // Her job must wait, so that its output comes while she watches.
    cluster.submit("-- gate full");
    cluster.await_gate("full");

    let ann = browser(&cluster, "ann")?;
    ann.open(&format!("{url}/files"))?;
    ann.type_into("[name=user]", "ann")?;
    ann.type_into("[name=password]", &format!("a long password{ENTER}"))?;
    ann.await_text("h1", "Files")?;
    upload(&ann, &cluster, "heights.csv", "tree,metres\r\nash,10\r\noak,30\r\n")?;

    go_to(&ann, "Applications")?;
    ann.click("a[href='/apps/table-summary']")?;
    ann.click("[data-picks]")?;
    ann.click("//dialog//label[. = 'heights.csv']")?;
    ann.click(&button("Choose"))?;
    ann.await_text("#preview", "heights.csv")?;
    ann.click(&button("Submit job"))?;

    ann.await_text("main .badge", "queued")?;
    ann.evaluate("window.wasNotLoadedAgain = true")?;
    cluster.open("full");
    assert_contains(&ann.await_text("#log", "Wrote summary.csv")?, "Read 2 rows");
    ann.await_text("main .badge", "succeeded")?;
    ann.click("#job-files a[href*='download'][href*='summary.csv']")?;
    assert_eq!(ann.evaluate("window.wasNotLoadedAgain")?, true);
    eventually(
        "the result is downloaded",
        || cluster.read("ann/downloads/summary.csv"),
        |text| text.contains("\"metres\",2,0,2,10,30,20,"),
    );

    let hers = [
        "/jobs/2",
        "/jobs/2/log/download",
        "/jobs/2/files?path=results/summary.csv",
        "/jobs/2/files/download?path=results/summary.csv",
        "/jobs/2/files/download?path=inputs/heights.csv",
        "/jobs/2/files/archive?path=results",
        "/apps/table-summary?from=2",
        "/files?path=heights.csv",
        "/files/download?path=heights.csv",
    ];
    let status =
        |browser: &Browser, path| browser.evaluate(&format!("fetch({path:?}).then((it) => it.status)"));
    for path in hers {
        assert_eq!(status(&ann, path)?, 200, "{path}");
    }
    go_to(&ann, "Usage")?;
    ann.click(".tabs a[href*='by=app']")?;
    ann.await_text(".chart figcaption", "table-summary")?;
    let drawn = "[...document.querySelectorAll('.chart [data-tip*=table-summary] i')].some((it) => it.offsetHeight > 0)";
    assert_eq!(ann.evaluate(drawn)?, true);
    assert_eq!(errors(&ann)?, json!([]));

    let bob = browser(&cluster, "bob")?;
    bob.open(cluster.dandori("web --user bob").ok().text().trim())?;
    bob.await_text("#pages", "bob")?;
    for path in hers {
        assert!([json!(403), json!(404)].contains(&status(&bob, path)?), "{path}");
    }
    for path in ["/", "/jobs?user=ann", "/files", "/usage?by=app", "/usage?by=app&user=ann"] {
        bob.open(&format!("{url}{path}"))?;
        let shown = bob.await_text("main", "")?;
        assert!(!shown.contains("heights") && !shown.contains("summary"), "{path}: {shown}");
    }
    Ok(())
}

#[test]
#[ignore = "needs Chromium: tests/rigs/with-browser"]
fn uploaded_html_and_svg_never_run() -> Result<()> {
    let cluster = Cluster::up(1);
    let (browser, url) = logged_in(&cluster)?;
    let script = "<script>localStorage.ran = 'yes'</script>";
    let image = format!("<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'>{script}</svg>");
    for (name, contents) in [("page.html", script), ("image.svg", &image)] {
        browser.open(&format!("{url}/files"))?;
        upload(&browser, &cluster, name, contents)?;
        browser.open(&format!("{url}/files?path={name}"))?;
        browser.await_text("h1", name)?;
        browser.open(&format!("{url}/files/download?path={name}"))?;
        eventually(
            "it is saved, and not shown",
            || cluster.read(&format!("browser/downloads/{name}")),
            |text| text == contents,
        );
    }
    browser.open(&url)?;
    assert_eq!(browser.evaluate("localStorage.ran")?, Value::Null);
    Ok(())
}

#[test]
#[ignore = "needs Chromium: tests/rigs/with-browser"]
fn a_live_page_keeps_a_tick_and_a_refused_form_keeps_its_text() -> Result<()> {
    let cluster = Cluster::up(1);
    let (browser, _) = logged_in(&cluster)?;
    cluster.submit("--hold --name first -- true");
    go_to(&browser, "Jobs")?;
    browser.type_into("[name=job][value='1']", " ")?;
    cluster.submit("--hold --name second -- true");
    browser.await_text("main tbody", "second")?;
    browser.type_into(&button("Release"), ENTER)?;
    cluster.await_state(1, "succeeded");
    assert_eq!(cluster.job(2)["state"], "held");
    browser.await_text("main tbody", "succeeded")?;

    go_to(&browser, "Licences")?;
    browser.type_into(".heading [data-opens]", ENTER)?;
    browser.type_into("dialog[open] [name=name]", "solver!")?;
    browser.type_into("dialog[open] [name=seats]", &format!("3{ENTER}"))?;
    browser.await_text("dialog[open] .refusal", "cannot be a name")?;
    browser.type_into("dialog[open] [name=name]", &format!("{BACKSPACE}{ENTER}"))?;
    browser.await_text("main tbody", "solver")?;
    assert_eq!(cluster.json("license list")[0]["seats"], 3);
    Ok(())
}

#[test]
#[ignore = "needs Chromium: tests/rigs/with-browser"]
fn every_page_fits_a_phone_and_names_its_controls() -> Result<()> {
    const UNNAMED: &str = "[...document.querySelectorAll('a, button, input:not([type=hidden], [hidden]), select, textarea')]
        .filter((it) => !it.labels?.length && !it.ariaLabel && !it.title && !(it.matches('a, button') && it.textContent.trim()))
        .map((it) => it.outerHTML)";
    let cluster = lively();
    let (browser, url) = logged_in(&cluster)?;
    browser.resize(390, 800)?;
    for (address, _) in crawl(&Surfer::admin(&cluster)) {
        browser.open(&format!("{url}{address}"))?;
        let overflow = browser
            .evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")?;
        assert_eq!(
            [overflow, browser.evaluate(UNNAMED)?, errors(&browser)?],
            [json!(0), json!([]), json!([])],
            "{address}"
        );
    }
    let colour = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    switch_theme(&browser, &url)?;
    let dark = colour()?;
    switch_theme(&browser, &url)?;
    assert_ne!(colour()?, dark);
    Ok(())
}

/// Switches between light and dark, and loads a page anew.
fn switch_theme(browser: &Browser, url: &str) -> Result<()> {
    browser.open(url)?;
    browser.click("#menu")?;
    browser.click("#theme")?;
    browser.open(url)
}

#[test]
#[ignore = "needs Chromium: tests/rigs/with-browser"]
fn an_upload_whose_server_stalls_for_a_minute_is_waited_for() -> Result<()> {
    let cluster = Cluster::new();
    let server = cluster.start_server("");
    let (browser, _) = logged_in(&cluster)?;
    go_to(&browser, "Files")?;
    let contents = "a line of results\n".repeat(10_000);
    cluster.write("results.txt", &contents);
    server.signal(Signal::STOP);
    let chosen = browser.type_into("#upload", cluster.path("results.txt").to_str().unwrap());
    std::thread::sleep(Duration::from_secs(60));
    server.signal(Signal::CONT);
    chosen.and_then(|()| browser.await_text("main tbody", "results.txt"))?;
    assert_eq!(errors(&browser)?, json!([]));
    cluster.dandori("workspace get results.txt --to back").ok();
    assert_eq!(cluster.read("back/results.txt"), contents);
    Ok(())
}
