//! The address of a PostgreSQL database. Nothing here shows its password, nor any text that may be part of one.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use dandori_model::Invalid;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use super::tls::{Check, Tls};

const LONGEST: usize = 8192;
/// The parameters that are the driver's to read.
const PLAIN: [&str; 9] = [
    "host",
    "port",
    "user",
    "dbname",
    "options",
    "application_name",
    "connect_timeout",
    "channel_binding",
    "target_session_attrs",
];
const ENCODE: &str = "in a name or password, write @ as %40, / as %2F, ? as %3F, & as %26 and % as %25";

#[derive(Clone, PartialEq)]
pub struct PostgresUrl(pub(super) Arc<Parts>);

#[derive(PartialEq)]
pub(super) struct Parts {
    shown: String,
    pub config: Config,
    pub tls: Tls,
}

impl PostgresUrl {
    pub fn has_password(&self) -> bool {
        self.0.config.get_password().is_some()
    }
}

impl FromStr for PostgresUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let example = "write postgres://USER:PASSWORD@HOST/DATABASE";
        let wrong = |why: &str| Invalid(format!("the database's URL {why}"));
        let text = text.trim();
        let parts = text.split_once("://").filter(|(scheme, _)| matches!(*scheme, "postgres" | "postgresql"));
        let (scheme, rest) = parts.ok_or_else(|| wrong(&format!("is not one of PostgreSQL; {example}")))?;
        if text.len() > LONGEST || text.contains(char::is_control) {
            return Err(wrong(&format!("is not one line of at most {LONGEST} bytes")));
        }
        let (login, rest) = rest.split_once('@').unwrap_or(("", rest));
        if login.contains(['/', '?']) || rest.contains('@') {
            return Err(wrong(&format!("can be read in two ways; {ENCODE}")));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut tls, mut mode) = (Tls::default(), SslMode::Prefer);
        let (mut passed, mut shown) = (Vec::new(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or_default();
            match key {
                "sslmode" => {
                    let known = "disable, prefer, require, verify-ca or verify-full";
                    (mode, tls.check) = ssl_mode(value)
                        .ok_or_else(|| wrong(&format!("has an sslmode that is not {known}")))?;
                }
                "sslrootcert" => tls.authority = Some(path(value)),
                "sslcert" => tls.certificate = Some(path(value)),
                "sslkey" => tls.key = Some(path(value)),
                _ if key == "password" || PLAIN.contains(&key) => passed.push(pair),
                _ => {
                    let known =
                        format!("password, sslmode, sslrootcert, sslcert, sslkey, {}", PLAIN.join(", "));
                    return Err(wrong(&format!("has a parameter that is none of {known}; {ENCODE}")));
                }
            }
            shown.extend((key != "password").then_some(pair));
        }
        let whole = |login: &str, pairs: &[&str]| {
            let (at, mark) =
                (if login.is_empty() { "" } else { "@" }, if pairs.is_empty() { "" } else { "?" });
            format!("{scheme}://{login}{at}{place}{mark}{}", pairs.join("&"))
        };
        let mut config: Config = whole(login, &passed).parse().map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
            wrong(&format!("cannot be read ({cause}); {example}"))
        })?;
        if config.get_hosts().is_empty() {
            return Err(wrong(&format!("names no host; {example}, or add ?host=FOLDER for a Unix socket")));
        }
        if tls.certificate.is_some() != tls.key.is_some() {
            return Err(wrong("has only one of sslcert and sslkey; give both"));
        }
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name("dandori");
        }
        let shown = whole(login.split(':').next().unwrap_or_default(), &shown);
        Ok(Self(Arc::new(Parts { shown, config, tls })))
    }
}

fn ssl_mode(word: &str) -> Option<(SslMode, Check)> {
    Some(match word {
        "disable" => (SslMode::Disable, Check::Nothing),
        "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
        "require" => (SslMode::Require, Check::Nothing),
        "verify-ca" => (SslMode::Require, Check::Authority),
        "verify-full" => (SslMode::Require, Check::AuthorityAndName),
        _ => return None,
    })
}

fn path(encoded: &str) -> PathBuf {
    percent_encoding::percent_decode_str(encoded).decode_utf8_lossy().into_owned().into()
}

/// Without the password, and otherwise as it was written.
impl fmt::Display for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.shown)
    }
}

impl fmt::Debug for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn it_is_shown_without_its_password() {
        for (typed, shown) in [
            ("postgres://ann:a%40b@db:6432/jobs", "postgres://ann@db:6432/jobs"),
            ("postgresql:///jobs?password=a%40b&host=/run/db", "postgresql:///jobs?host=/run/db"),
            ("postgres://:a%40b@one,[::1]/jobs?sslmode=require", "postgres://one,[::1]/jobs?sslmode=require"),
        ] {
            let url: PostgresUrl = typed.parse().unwrap();
            assert_eq!((url.to_string().as_str(), url.0.config.get_password()), (shown, Some(&b"a@b"[..])));
            assert!(!shown.parse::<PostgresUrl>().unwrap().has_password());
        }
        assert_eq!(path("/a%20b/100%/%c3%a9"), PathBuf::from("/a b/100%/é"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_part_of_a_password_is_ever_shown(marks in "[@/?&=:%#, é\\[]{0,3}", is_parameter: bool) {
            let password = format!("secret{marks}secret");
            let typed = match is_parameter {
                true => format!("postgres://db:5432/jobs?user=ann&password={password}"),
                false => format!("postgres://ann:{password}@db:5432/jobs"),
            };
            let said = format!("{:?}", typed.parse::<PostgresUrl>());
            prop_assert!(!said.contains("secret"), "{typed} gave {said}");
        }
    }
}
