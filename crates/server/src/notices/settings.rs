//! The `[mail]` and `[notify]` tables of the settings.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use axum::http::Uri;
use dandori_model::Invalid;
use dandori_model::notices::{NotifyOn, RECEIVERS};
use lettre::message::Mailbox;
use lettre::transport::smtp::authentication::Credentials;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::receiver::{Receiver, lies_under};

#[derive(Clone, Deserialize)]
#[serde(try_from = "MailTable")]
pub struct MailSettings {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) tls: MailTls,
    pub(super) login: Option<Credentials>,
    pub(super) from: Mailbox,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum MailTls {
    #[default]
    Starttls,
    Implicit,
    None,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MailTable {
    host: String,
    port: Option<u16>,
    #[serde(default)]
    tls: MailTls,
    user: Option<String>,
    password: Option<String>,
    password_file: Option<PathBuf>,
    from: String,
}

impl TryFrom<MailTable> for MailSettings {
    type Error = String;

    fn try_from(table: MailTable) -> Result<Self, String> {
        let MailTable { host, port, tls, user, password, password_file, from } = table;
        let ip = host.parse::<IpAddr>().ok();
        let is_name = host.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_".contains(letter));
        if host.is_empty() || !(is_name || ip.is_some()) {
            return Err("`host` is a name such as smtp.example.org; give any port as `port`".into());
        }
        let login = match (user, password, password_file) {
            (None, None, None) => None,
            (Some(user), Some(password), None) => Some(Credentials::new(user, password)),
            (Some(user), None, Some(path)) => Some(Credentials::new(user, read_password(path)?)),
            _ => return Err("to log in, give `user` and one of `password` and `password_file`".into()),
        };
        if login.is_some()
            && tls == MailTls::None
            && host != "localhost"
            && !ip.is_some_and(|ip| ip.is_loopback())
        {
            return Err(
                "with `tls = \"none\"` the password would cross the network readable; remove one".into()
            );
        }
        let from = from.parse().map_err(|_| "write `from` like \"Our cluster <jobs@example.org>\"")?;
        let usual_port = match tls {
            MailTls::Starttls => 587,
            MailTls::Implicit => 465,
            MailTls::None => 25,
        };
        Ok(Self { host, port: port.unwrap_or(usual_port), tls, login, from })
    }
}

fn read_password(path: PathBuf) -> Result<String, String> {
    if !path.is_absolute() || !path.is_file() {
        return Err(format!(
            "`password_file` must be the whole path of a file, and {} is not",
            path.display()
        ));
    }
    let text =
        std::fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

impl fmt::Debug for MailSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MailSettings").field("host", &self.host).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifySettings {
    pub(crate) nodes: Vec<Receiver>,
    pub(crate) jobs: Vec<Receiver>,
    pub(crate) jobs_on: Option<NotifyOn>,
    #[serde(deserialize_with = "bases")]
    pub(crate) allow_webhooks: Vec<Uri>,
    #[serde(deserialize_with = "domains")]
    pub(crate) mail_domains: Vec<String>,
}

fn bases<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Uri>, D::Error> {
    let base = |text: String| match text.parse() {
        Ok(Receiver::Webhook(uri)) if uri.query().is_none() && !text.contains('*') => Ok(uri),
        _ => Err(D::Error::custom(
            "write each like \"https://chat.example.org/hooks/\", with no user, * or query",
        )),
    };
    Vec::deserialize(deserializer)?.into_iter().map(base).collect()
}

fn domains<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let domain = |text: String| match format!("ann@{text}").parse() {
        Ok(Receiver::Mail(_)) => Ok(text),
        _ => Err(D::Error::custom("write each like \"example.org\"")),
    };
    Vec::deserialize(deserializer)?.into_iter().map(domain).collect()
}

impl NotifySettings {
    /// Whether all whom it names can be sent to.
    pub fn check(&self, mail: Option<&MailSettings>) -> Result<(), String> {
        if self.nodes.len().max(self.jobs.len()) > RECEIVERS {
            return Err(format!(
                "a list under [notify] names at most {RECEIVERS} receivers; use a mailing list"
            ));
        }
        match self.receivers().into_iter().find(|it| matches!(it, Receiver::Mail(_)) && mail.is_none()) {
            Some(address) => {
                Err(format!("[notify] names {address}, but there is no [mail] to send it by; add that"))
            }
            None => Ok(()),
        }
    }

    /// Each once.
    pub(crate) fn receivers(&self) -> Vec<Receiver> {
        self.nodes.iter().chain(self.jobs.iter().filter(|it| !self.nodes.contains(it))).cloned().collect()
    }

    /// Reads the receivers that a user names, each once, and refuses any that the site does not allow.
    pub(crate) fn admit(&self, mail: Option<&MailSettings>, to: &[String]) -> Result<Vec<Receiver>, Invalid> {
        if to.len() > RECEIVERS {
            return Err(Invalid(format!("at most {RECEIVERS} receivers can be told; use a mailing list")));
        }
        let mut receivers = Vec::new();
        for text in to {
            let receiver = text.parse()?;
            if let Some(why) = self.refusal(mail, &receiver) {
                return Err(Invalid(format!("{receiver} cannot be told: {why} in the server's settings")));
            }
            if !receivers.contains(&receiver) {
                receivers.push(receiver);
            }
        }
        Ok(receivers)
    }

    fn refusal(&self, mail: Option<&MailSettings>, receiver: &Receiver) -> Option<String> {
        let Self { allow_webhooks, mail_domains, .. } = self;
        match receiver {
            Receiver::Mail(_) if mail.is_none() => {
                Some("this site sends no mail; an admin can add [mail]".into())
            }
            Receiver::Mail(address) => {
                let is_listed =
                    mail_domains.iter().any(|domain| domain.eq_ignore_ascii_case(address.domain()));
                (!is_listed && !mail_domains.is_empty()).then(|| {
                    let domains = mail_domains.join(", ");
                    format!("mail goes only to {domains}; an admin can add to `mail_domains` under [notify]")
                })
            }
            Receiver::Webhook(uri) if allow_webhooks.iter().any(|base| lies_under(uri, base)) => None,
            Receiver::Webhook(_) => {
                let allowed = match allow_webhooks.iter().map(Uri::to_string).collect::<Vec<_>>().join(", ") {
                    bases if bases.is_empty() => "this site allows no webhooks".into(),
                    bases => format!("a webhook must lie under {bases}"),
                };
                Some(format!("{allowed}; an admin can add to `allow_webhooks` under [notify]"))
            }
        }
    }
}
