//! Addresses and webhook URLs, and whether one URL lies under another.

use std::fmt;
use std::str::FromStr;

use axum::http::Uri;
use dandori_model::Invalid;
use dandori_model::notices::RECEIVER_BYTES;
use lettre::Address;
use serde::{Deserialize, Deserializer};

/// Whoever knows a webhook's URL can post to it, so only its host is ever shown.
#[derive(Clone, PartialEq)]
pub enum Receiver {
    Mail(Address),
    Webhook(Uri),
}

impl FromStr for Receiver {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > RECEIVER_BYTES {
            return Err(Invalid(format!("an address or a URL is at most {RECEIVER_BYTES} bytes")));
        }
        if text.contains("://") { webhook(text).map(Self::Webhook) } else { address(text).map(Self::Mail) }
    }
}

/// Mail servers read `%`, `!` and a quoted `@` as a route to another domain.
fn address(text: &str) -> Result<Address, Invalid> {
    let is_plain = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "@.-_+='".contains(letter));
    text.parse().ok().filter(|_| is_plain).ok_or_else(|| {
        Invalid("write an e-mail address such as ann@example.org, or a URL that begins with https://".into())
    })
}

fn webhook(text: &str) -> Result<Uri, Invalid> {
    let refuse = |why: &str| Invalid(format!("a webhook's URL {why}"));
    let uri: Uri = text.parse().map_err(|_| refuse("cannot be read; copy it again, with no spaces"))?;
    let (authority, host) = (uri.authority().map_or("", |it| it.as_str()), uri.host().unwrap_or_default());
    if !matches!(uri.scheme_str(), Some("http" | "https")) || host.is_empty() {
        Err(refuse("begins with https:// or http://, and a host"))
    } else if authority.contains('@') {
        Err(refuse("cannot hold a user or a password; put a secret in its path or query"))
    } else if authority != host && uri.port().is_none() {
        Err(refuse("has a port that is no number up to 65535"))
    } else if may_climb(uri.path()) {
        Err(refuse(
            "cannot have .. or a backslash in its path, nor %2e, %2f, %5c or %25; write the plain path",
        ))
    } else {
        Ok(uri)
    }
}

/// Whether some web server would take the path to lead out of the folder that it begins with.
fn may_climb(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    ["/..", "\\", "%2e", "%2f", "%5c", "%25"].iter().any(|sign| path.contains(sign))
}

fn origin(uri: &Uri) -> (bool, String, u16) {
    let is_secure = uri.scheme_str() == Some("https");
    let host = uri.host().unwrap_or_default().to_ascii_lowercase();
    (is_secure, host, uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 }))
}

/// By scheme, host, port and whole parts of the path.
pub fn lies_under(uri: &Uri, base: &Uri) -> bool {
    let rest = uri.path().strip_prefix(base.path().trim_end_matches('/'));
    origin(uri) == origin(base) && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Receiver {
    /// With its secret.
    pub fn in_full(&self) -> String {
        match self {
            Self::Mail(address) => address.to_string(),
            Self::Webhook(uri) => uri.to_string(),
        }
    }
}

/// A stored receiver, without its secret.
pub fn shown(receiver: &str) -> String {
    receiver.parse::<Receiver>().map(|it| it.to_string()).unwrap_or_default()
}

impl fmt::Display for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mail(address) => write!(f, "{address}"),
            Self::Webhook(uri) => {
                write!(f, "the webhook at {}", uri.authority().map_or("", |it| it.as_str()))
            }
        }
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<'de> Deserialize<'de> for Receiver {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn is_allowed(url: &str) -> bool {
        webhook(url).is_ok_and(|uri| lies_under(&uri, &webhook("https://chat.example/hooks/").unwrap()))
    }

    #[test]
    fn only_what_is_under_the_base_is_allowed() {
        for url in [
            "https://chat.example/hooks/a?b=%2f",
            "https://CHAT.example:443/hooks",
            "https://chat.example/hooks/",
        ] {
            assert!(is_allowed(url), "{url}");
        }
        for url in [
            "http://chat.example/hooks/a",
            "http://chat.example:443/hooks/a",
            "https://chat.example:444/hooks/a",
            "https://chat.example:99999/hooks/a",
            "https://chat.example.other.example/hooks/a",
            "https://chat.example@other.example/hooks/a",
            "https://ann@chat.example/hooks/a",
            "https://other.example#chat.example/hooks/a",
            "https://chat.example/hooksy",
            "https://chat.example/hooks/../admin",
            "https://chat.example/hooks/..;/admin",
            "https://chat.example/hooks/%2E%2e/admin",
            "https://chat.example/?/hooks/",
        ] {
            assert!(!is_allowed(url), "{url}");
        }
    }

    #[test]
    fn an_address_is_one_plain_mailbox() {
        assert!(address("ann.o'neil+jobs@example.org").is_ok());
        for text in [
            "ann",
            "a@b.example,c@d.example",
            "a%b.example@example.org",
            "\"a@b\"@example.org",
            "a@b\r\nBcc: c",
        ] {
            assert!(address(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_receiver_is_read_again_as_it_was_stored(text in "(https://|http://chat.example)?(a|é|[.:/@?#% \n]|2e|80){0,8}") {
            if let Ok(receiver) = text.parse::<Receiver>() {
                prop_assert!(!receiver.in_full().contains(char::is_whitespace));
                prop_assert_eq!(receiver.in_full().parse(), Ok(receiver));
            }
        }
    }
}
