//! `settings.toml`.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use dandori_model::usage::Rates;
use dandori_model::{Size, Span};
use dandori_server::storage::BucketSettings;
use dandori_server::{MailSettings, NotifySettings, PostgresUrl};
use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};
use toml::Spanned;

use super::flags::{NodeTimeout, Retention, ServerUrl};
use crate::commands::agent::AgentSettings;
use crate::output::words;
use crate::parse;

const LARGEST: Size = Size::mib(1);
/// Of a wrong key, and of its line.
const LONGEST_QUOTE: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SettingsFile {
    pub listen: Option<Typed<Listen>>,
    pub urls: Vec<Typed<ServerUrl>>,
    pub database: Option<Typed<PostgresUrl>>,
    pub files: Option<Typed<AbsolutePath>>,
    pub plain_http: Option<Spanned<bool>>,
    pub tls: bool,
    pub tls_cert: Option<Spanned<Typed<AbsolutePath>>>,
    pub tls_key: Option<Spanned<Typed<AbsolutePath>>>,
    pub node_timeout: Option<Typed<NodeTimeout>>,
    pub retention: Option<Typed<Retention>>,
    pub output_limit: Option<Typed<Size>>,
    pub kill_grace: Option<Typed<Span>>,
    pub share_half_life: Option<Typed<Span>>,
    pub debt_limit: Option<Typed<Span>>,
    pub workspace_quota: Option<Typed<Size>>,
    pub apps: Option<Typed<AbsolutePath>>,
    pub trace_every: u32,
    pub packages: dandori_server::PackageSettings,
    pub rates: Rates,
    pub mail: Option<MailSettings>,
    pub notify: NotifySettings,
    pub s3: Option<BucketSettings>,
    pub s3_inputs: Vec<BucketSettings>,
    pub agent: AgentSettings,
}

impl SettingsFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(LARGEST.0 + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        ensure!(bytes.len() as u64 <= LARGEST.0, "{} is larger than {LARGEST}", path.display());
        let parsed = match str::from_utf8(&bytes) {
            Ok(text) => Self::parse(text),
            Err(error) => {
                let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
                Err(format!("line {line}: this is not UTF-8; save the file in that encoding"))
            }
        };
        parsed.map_err(|problem| anyhow!("{}, {problem}", path.display()))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let file: Self = toml::from_str(text).map_err(|error| {
            problem(text, error.span().map_or(0, |span| span.start), error.message().trim())
        })?;
        let table = text.find("[notify]").unwrap_or(0);
        file.notify.check(file.mail.as_ref()).map_err(|why| problem(text, table, &why))?;
        let plain = file.plain_http.as_ref().filter(|plain| *plain.get_ref());
        match (plain, &file.tls_cert, &file.tls_key) {
            (_, Some(one), None) | (_, None, Some(one)) => {
                Err(problem(text, one.span().start, "give both tls_cert and tls_key"))
            }
            (Some(plain), certificate, _) if file.tls || certificate.is_some() => {
                Err(problem(text, plain.span().start, "it cannot go with tls or tls_cert; remove one"))
            }
            _ => Ok(file),
        }
    }
}

/// Names the line of the byte `at`. A value that may be a secret is left out.
fn problem(text: &str, at: usize, message: &str) -> String {
    let number = text.bytes().take(at).filter(|&byte| byte == b'\n').count();
    let line = text.lines().nth(number).unwrap_or_default().trim();
    let is_secret = ["@", "postgres", "database", "pass", "secret", "access", "token"]
        .iter()
        .any(|sign| line.to_lowercase().contains(sign))
        || has_webhook(text, number);
    let key = line.split(|letter: char| !letter.is_alphanumeric() && !"_-.".contains(letter)).next();
    let message = match message.strip_prefix("unknown field `").and_then(|rest| rest.split_once('`')) {
        Some((wrong, known)) => unknown_key(&quote(wrong), known),
        None if message.ends_with("expected a sequence") => {
            let value = line.split(['"', '\'']).nth(1).filter(|_| !is_secret).map(quote);
            let items = value.as_deref().unwrap_or("...").split(',').map(|item| format!("{:?}", item.trim()));
            format!("write a list, as in [{}]", items.collect::<Vec<_>>().join(", "))
        }
        None if is_secret && message.starts_with("invalid type") => {
            format!("expected {}", message.rsplit(", expected ").next().unwrap_or_default())
        }
        None => message.into(),
    };
    let line = if is_secret { format!("{} ...", key.unwrap_or_default()) } else { line.into() };
    format!("line {} (`{}`): {}", number + 1, words::safe(&quote(&line)), words::safe(&message))
}

/// Whether the line of this number holds a URL that may be for `[notify]`. Such a URL is its own password.
fn has_webhook(text: &str, number: usize) -> bool {
    text.contains("notify") && text.lines().nth(number).is_some_and(|line| line.contains('/'))
}

fn quote(text: &str) -> String {
    text.chars().take(LONGEST_QUOTE).collect()
}

/// `known` holds the right keys, each in backquotes.
fn unknown_key(wrong: &str, known: &str) -> String {
    let known: Vec<_> = known.split('`').skip(1).step_by(2).collect();
    let nearest = known.iter().min_by_key(|key| distance(&wrong.to_lowercase(), key)).unwrap_or(&"");
    let advice = match wrong {
        _ if has_key("", wrong) => "it belongs above the first [table]".into(),
        _ if has_key("[agent]", wrong) => "it belongs under [agent]".into(),
        _ if has_key("[s3]", wrong) => "it belongs under [s3]".into(),
        "cpu_hour" if known.contains(&"core_hour") => "did you mean `core_hour`?".into(),
        "server" => "the server's keys go at the top of the file, above the first [table]".into(),
        "cpus" | "memory" => format!("give --{wrong} to `dandori agent` or `dandori up`, which remember it"),
        "name" if !known.contains(&"bucket") => "give --name to `dandori agent` when it joins".into(),
        _ if distance(&wrong.to_lowercase(), nearest) <= 2.max(wrong.len() / 3) => {
            format!("did you mean `{nearest}`?")
        }
        _ => format!("the nearest is `{nearest}`, of {}", known.join(", ")),
    };
    format!("there is no setting `{wrong}` here; {advice}")
}

/// The complaint about a wrong key lists a table's right ones.
fn has_key(table: &str, key: &str) -> bool {
    toml::from_str::<SettingsFile>(&format!("{table}\n- = 0"))
        .is_err_and(|error| error.message().split('`').skip(3).step_by(2).any(|known| known == key))
}

/// How many letters must be added, dropped or changed.
fn distance(from: &str, to: &str) -> usize {
    let mut row: Vec<_> = (0..=to.len()).collect();
    for letter in from.bytes() {
        let mut diagonal = row[0];
        row[0] += 1;
        for (place, other) in to.bytes().enumerate() {
            let best = (diagonal + usize::from(letter != other)).min(row[place].min(row[place + 1]) + 1);
            diagonal = std::mem::replace(&mut row[place + 1], best);
        }
    }
    row[to.len()]
}

pub struct Listen(pub String);

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse::address(text).map(Self).map_err(|problem| problem.to_string())
    }
}

/// A server is started from any folder.
pub struct AbsolutePath(pub PathBuf);

impl FromStr for AbsolutePath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Path::new(text).is_absolute().then(|| Self(text.into())).ok_or("write the whole path, from /")
    }
}

/// A value written as it would be typed after a flag.
pub struct Typed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Typed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text<T>(PhantomData<T>);

        impl<T: FromStr<Err: Display>> Visitor<'_> for Text<T> {
            type Value = Typed<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"text, or an amount with its unit, in quotes, such as "5m" or "4G""#)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Typed<T>, E> {
                text.parse().map(Typed).map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Text(PhantomData))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn complaint(text: &str) -> String {
        SettingsFile::parse(text).err().unwrap_or_default()
    }

    #[test]
    fn a_wrong_setting_is_named_with_its_line() {
        for (text, expected) in [
            ("# ours\nretension = \"1d\"", "line 2 (`retension = \"1d\"`): there is no setting `retension`"),
            ("\u{feff}# ours\r\nnode-timeout = \"1d\"\r\n", "did you mean `node_timeout`?"),
            ("[agent]\nscrach = \"/big\"", "did you mean `scratch`?"),
            ("[agent]\n\nretention = \"1d\"", "it belongs above the first [table]"),
            ("scratch = \"/big\"", "it belongs under [agent]"),
            ("[agent]\ntls = true", "it belongs above the first [table]"),
            ("bucket = \"ours\"", "it belongs under [s3]"),
            ("[server]\ntls = true", "keys go at the top"),
            ("[agent]\ncpus = 4", "give --cpus to"),
            ("[agent]\nmemory = \"4G\"", "give --memory to"),
            ("[agent]\nname = \"lab1\"", "give --name to"),
            ("[agent]\nusers = \"ann,bob\"", r#"write a list, as in ["ann", "bob"]"#),
            ("colour = 1", "of listen, urls"),
            ("retention = \"none\"\n\nkill_grace = \"5\"", "line 3 (`kill_grace = \"5\"`): 5 has no unit"),
            ("node_timeout = 300", "with its unit, in quotes"),
            ("node_timeout = \"0s\"", "1s or more"),
            ("\noutput_limit = 4G", "line 2"),
            ("urls = [\n\"https://a:1\",\n\"b:1\"]", "line 3"),
            ("files = \"here\"", "the whole path"),
            ("\ntls_key = \"/key.pem\"", "line 2 (`tls_key = \"/key.pem\"`): give both"),
            ("tls = true\nplain_http = true", "line 2"),
            (
                "\n[notify]\nnodes = [\"ops@example.org\"]",
                "line 2 (`[notify]`): [notify] names ops@example.org, but",
            ),
            ("[notify]\nallow_webhooks = [\"chat.example\"]", "line 2"),
            ("[notify]\nmail_domains = [\"*.example.org\"]", "write each like"),
            ("[mail]\nhost = \"smtp:25\"\nfrom = \"a@b.example\"", "give any port as `port`"),
            ("[mail]\nhost = \"smtp\"\nfrom = \"jobs\"", "write `from` like"),
            (
                "[mail]\nhost = \"a\"\nfrom = \"a@b.example\"\ntls = \"none\"\nuser = \"a\"\npassword = \"b\"",
                "readable",
            ),
        ] {
            assert!(complaint(text).contains(expected), "{text}: {}", complaint(text));
        }
    }

    #[test]
    fn a_secret_is_not_quoted() {
        for text in [
            "database = \"mysql://ann:hunter2@db/jobs\"",
            "database = postgres://ann:hunter2@db/jobs",
            "datbase = \"postgres://ann:hunter2@db/jobs\"",
            "tls = \"postgres://ann:hunter2@db/jobs\"",
            "postgres://ann:hunter2@db/jobs",
            "urls = \"https://ann:hunter2@head\"",
            "[s3]\nsecret_key = hunter2",
            "[s3]\nsecretkey = \"hunter2\"",
            "[mail]\npassword = hunter2",
            "[mail]\nhost = \"a\"\nfrom = \"a@b.example\"\npassword = \"hunter2\"",
            "[notify]\nnodes = \"https://chat.example/hunter2\"",
            "[notify]\nnodes = [\n\"htps://chat.example/hunter2\"]",
        ] {
            assert!(
                complaint(text).starts_with("line") && !complaint(text).contains("hunter2"),
                "{}",
                complaint(text)
            );
        }
    }

    #[test]
    fn every_key_is_documented_and_every_flag_has_a_key() {
        let (manual, keys) =
            (include_str!("../../../docs/reference/settings.md"), complaint("zzzzzzzzzzzz = 1"));
        let keys: Vec<_> = keys.split_once(", of ").unwrap().1.split(", ").collect();
        for key in &keys {
            assert!(manual.contains(&format!("`{key}`")) || manual.contains(&format!("[{key}]")), "{key}");
        }
        let flags = serde_json::json!(crate::host::ServerFlags::default());
        assert!(flags.as_object().unwrap().keys().all(|flag| keys.contains(&flag.as_str())));
    }

    proptest! {
        #![proptest_config(parse::tests::seeded())]

        #[test]
        fn any_text_is_read_or_refused_by_line(text in "((tls|urls|s3|agent|é|`| = |\"|\\[|\\]|\r?\n|1|\u{1b}))*") {
            let said = complaint(&text);
            prop_assert!(said.is_empty() || said.starts_with("line ") && !said.contains('\u{1b}'), "{said}");
        }
    }
}
