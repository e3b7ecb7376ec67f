//! Headless Chromium, driven through `chromedriver` by the W3C's WebDriver protocol. The benchmark uses it too.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

/// The key under which the protocol gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
const PATIENCE: Duration = Duration::from_secs(60);
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    driver: Child,
    /// The address of the session.
    session: String,
}

impl Browser {
    /// The folder gets its `profile` and its `downloads`.
    pub fn start(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let log = folder.join("driver.log");
        let mut driver = Command::new("chromedriver");
        driver.arg("--port=0").stdout(File::create(&log)?).env("HOME", folder).env("TMPDIR", folder);
        let driver = driver.spawn().context("cannot start chromedriver; see tests/rigs/with-browser")?;
        let mut browser = Self { driver, session: String::new() };
        let port: u16 = again(|| {
            let log = fs::read_to_string(&log)?;
            let (_, rest) =
                log.split_once("successfully on port ").context("chromedriver has not started")?;
            Ok(rest.split_once('.').context("the line is not whole")?.0.parse()?)
        })?;
        browser.session = format!("http://127.0.0.1:{port}/session");

        let mut flags = Vec::from(FLAGS.map(String::from));
        flags.push(format!("--user-data-dir={}", folder.join("profile").display()));
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let options =
            json!({"args": flags, "prefs": {"download.default_directory": folder.join("downloads")}});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = browser.call("", &json!({"capabilities": {"alwaysMatch": wanted}}))?;
        browser.session += &format!("/{}", session["sessionId"].as_str().context("there is no session")?);
        browser.resize(1280, 900)?;
        Ok(browser)
    }

    pub fn call(&self, command: &str, body: &Value) -> Result<Value> {
        let mut answer = agent().post(format!("{}{command}", self.session)).send(body.to_string())?;
        let mut body: Value = serde_json::from_slice(&answer.body_mut().read_to_vec()?)?;
        ensure!(answer.status().is_success(), "{command}: {}", body["value"]["message"]);
        Ok(body["value"].take())
    }

    /// A command of Chromium's DevTools protocol.
    pub fn devtools(&self, command: &str, parameters: &Value) -> Result<Value> {
        self.call("/goog/cdp/execute", &json!({"cmd": command, "params": parameters}))
    }

    pub fn resize(&self, width: u32, height: u32) -> Result<()> {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", &screen).map(drop)
    }

    pub fn open(&self, url: &str) -> Result<()> {
        self.call("/url", &json!({"url": url})).map(drop)
    }

    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.call("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Tries until there is such an element, and it takes the command.
    fn tell(&self, selector: &str, command: &str, body: &Value) -> Result<()> {
        let using = if selector.starts_with("//") { "xpath" } else { "css selector" };
        again(|| {
            let element = self.call("/element", &json!({"using": using, "value": selector}))?;
            let id = element[ELEMENT].as_str().context("the element has no id")?;
            self.call(&format!("/element/{id}/{command}"), body).map(drop)
        })
    }

    /// A selector is CSS, or XPath if it starts with `//`.
    pub fn click(&self, selector: &str) -> Result<()> {
        self.tell(selector, "click", &json!({}))
    }

    /// Into a field for files, that chooses the file of this path.
    pub fn type_into(&self, selector: &str, text: &str) -> Result<()> {
        self.tell(selector, "value", &json!({"text": text}))
    }

    /// Waits until what matches the CSS selector holds this text, and returns all its text.
    pub fn await_text(&self, selector: &str, part: &str) -> Result<String> {
        let all = format!(
            "[...document.querySelectorAll({})].map((it) => it.textContent).join('\\n')",
            json!(selector)
        );
        again(|| match self.evaluate(&all)? {
            Value::String(text) if text.contains(part) => Ok(text),
            other => bail!("{selector} does not say {part:?}, but {:.2000}", other.to_string()),
        })
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = agent().delete(&self.session).call();
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}

fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    config.timeout_global(Some(2 * PATIENCE)).build().new_agent()
}

fn again<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(50)),
            outcome => return outcome,
        }
    }
}
