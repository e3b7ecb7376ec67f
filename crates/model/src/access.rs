//! Users, their tokens and the audit log.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::job::words;
use crate::{Invalid, JobId, Moment, Pin, Span, check_word, limits, refuse};

/// Removed ones count too, since their names stay taken.
pub const USERS: u64 = 100_000;
/// The unexpired tokens of one user, and the unexpired join tokens.
pub const TOKENS: usize = 1000;
/// A login token, with the addresses in it.
pub const TOKEN_BYTES: usize = 8192;
/// The entries that the audit log keeps of each user. So no user can push out another's.
pub const AUDIT_ENTRIES: u64 = 100_000;
/// The refusals that it keeps of each user, beside those.
pub const AUDIT_REFUSALS: u64 = 10_000;
/// Longer details are cut.
pub const AUDIT_DETAIL_CHARACTERS: usize = 500;

pub const ROOT: &str = "root";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct User {
    pub name: String,
    /// The Unix account that the user's jobs run as.
    pub account: String,
    pub admin: bool,
    pub added: Moment,
    /// A removed user keeps their name, so that their jobs and history pass to nobody else.
    pub removed: Option<Moment>,
}

impl User {
    /// Sites' account names are less tidy than ours: `LAB\ann`, `ann@lab.example`.
    pub fn check_account(account: &str) -> Result<(), Invalid> {
        let allowed = |byte: u8| byte.is_ascii_graphic() && !b":/,".contains(&byte);
        if !(1..=limits::NAME_BYTES).contains(&account.len())
            || account.starts_with(['-', '.'])
            || !account.bytes().all(allowed)
        {
            refuse!("this cannot be a Unix account; give the name that `id -un` prints for the user");
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    /// By default the name, unless that is `root`.
    #[serde(default)]
    pub account: Option<String>,
    #[serde(default)]
    pub admin: bool,
    /// Of their first token. By default it does not expire.
    #[serde(default)]
    pub valid_for: Option<Span>,
    /// Brings back a removed user, with their jobs and history.
    #[serde(default)]
    pub restore: bool,
}

impl NewUser {
    pub fn check(&self) -> Result<(), Invalid> {
        check_word(&self.name)?;
        match &self.account {
            Some(account) => User::check_account(account),
            None if self.name == ROOT => refuse!(
                "this user's jobs would run as root; name their account with --account, or say `--account root`"
            ),
            None => Ok(()),
        }
    }
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UserChange {
    pub account: Option<String>,
    pub admin: Option<bool>,
    /// Without it, the account of a user with unfinished jobs is not changed.
    pub cancel_jobs: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RemovalQuery {
    /// Without it, a user with unfinished jobs is not removed.
    pub cancel_jobs: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChangedUser {
    pub user: User,
    pub cancelled: Vec<JobId>,
}

words! {
    TokenKind {
        User = "user",
        Join = "join",
        Session = "session",
        Link = "link",
    }
}

/// All of a token but its secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: String,
    pub kind: TokenKind,
    /// Whom it stands for. Null for a join token.
    pub user: Option<String>,
    pub name: Option<String>,
    pub created: Moment,
    pub created_by: String,
    pub expires: Option<Moment>,
    /// Of a join token: its nodes run only these users' jobs.
    pub users: Option<BTreeSet<String>>,
    /// Of a join token: it may take the place of a known node.
    pub replace: bool,
    /// It came with this request.
    pub is_current: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewToken {
    /// By default the caller. Another is for admins.
    pub user: Option<String>,
    /// To tell it from others.
    pub name: Option<String>,
    /// It never outlasts the token that asks for it, or what a session came from. By default it lasts as long.
    pub valid_for: Option<Span>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TokenQuery {
    /// Only this user's. By default the caller's, or for an admin all, join tokens too.
    pub user: Option<String>,
}

/// The only time that a token's secret is told.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Issued {
    pub secret: String,
    pub token: Token,
    pub server: Reach,
}

/// What the server knows of how it is reached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reach {
    /// The address that it listens on.
    pub listen: String,
    /// Its own and its standbys' addresses, if its settings state them.
    pub urls: Vec<String>,
    /// Set if it has made its own certificate.
    pub pin: Option<Pin>,
    /// A name in the site's certificate, if it has one.
    pub certified_name: Option<String>,
}

/// A user's token as one word: the secret, and after a further dot the server that it is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoginToken {
    pub secret: String,
    pub server: Option<Address>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// With standby servers, all their addresses with commas between them.
    pub url: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
}

impl LoginToken {
    pub const PREFIX: &str = "user.";

    /// Any other kind of token is all secret.
    pub fn secret_of(word: &str) -> &str {
        let length = word.strip_prefix(Self::PREFIX).and_then(|rest| rest.find('.'));
        length.map_or(word, |length| &word[..Self::PREFIX.len() + length])
    }
}

impl fmt::Display for LoginToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.secret)?;
        let Some(server) = &self.server else { return Ok(()) };
        write!(f, ".{}", BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(server).map_err(|_| fmt::Error)?))
    }
}

/// Takes the word as mail and editors leave it: wrapped, quoted, or after a byte order mark.
impl FromStr for LoginToken {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let word: String =
            text.chars().filter(|&c| !c.is_whitespace() && !matches!(c, '\u{feff}' | '"' | '\'')).collect();
        if word.parse::<crate::JoinToken>().is_ok() {
            refuse!("this token is for `dandori agent --join`; ask an admin for a user's token");
        }
        if word.len() > TOKEN_BYTES || !word.starts_with(Self::PREFIX) {
            refuse!("this is not a user's token; an admin gets one with `dandori user add`");
        }
        let secret = Self::secret_of(&word);
        let server = word[secret.len()..].strip_prefix('.').map(|encoded| {
            let json = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok();
            json.and_then(|json| serde_json::from_slice(&json).ok())
                .ok_or_else(|| Invalid("part of this token is missing; copy all of it again".into()))
        });
        Ok(Self { secret: secret.into(), server: server.transpose()? })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub at: Moment,
    /// Null for the server itself, a node, or a token that stands for nobody.
    pub user: Option<String>,
    /// Set if the user's job did it.
    pub job: Option<JobId>,
    /// The name of a command, such as `user add`, or else `read` or `request`.
    pub action: String,
    pub detail: String,
    pub refused: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Only what this user did.
    pub user: Option<String>,
    pub since: Option<Moment>,
    /// The `next` of the page before.
    pub from: Option<u64>,
    /// At most, and by default, 1000.
    pub limit: Option<u32>,
}

/// Newest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditPage {
    pub entries: Vec<AuditEntry>,
    pub next: Option<u64>,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_login_token_survives_being_mailed(
            secret in "user\\.[A-Za-z0-9_-]{43}",
            server in proptest::option::of(("\\PC{0,80}", any::<Option<[u8; 32]>>())),
            wrap in 0..48_usize,
        ) {
            let token = LoginToken { secret, server: server.map(|(url, pin)| Address { url, pin: pin.map(Pin) }) };
            let word = token.to_string();
            prop_assert_eq!(LoginToken::secret_of(&word), &token.secret);
            let mailed = format!("\u{feff}'{}\r\n  {}'\r\n", &word[..wrap], &word[wrap..]);
            prop_assert_eq!(mailed.parse(), Ok(token));
        }

        #[test]
        fn any_text_is_read_or_refused(text in "(user\\.)?\\PC{0,20}\\.?\\PC{0,20}") {
            prop_assert!(text.starts_with(LoginToken::secret_of(&text)));
            if let Ok(token) = text.parse::<LoginToken>() {
                prop_assert_eq!(token.to_string().parse(), Ok(token));
            }
        }
    }
}
