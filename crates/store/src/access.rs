//! Users, the tokens that stand for users and nodes, and the audit log. Only a token's digest is kept.

use std::collections::BTreeSet;

use dandori_model::access::{AUDIT_ENTRIES, AUDIT_REFUSALS, AuditEntry, AuditPage, AuditQuery, User};
use dandori_model::{Moment, NodeId, Span};
use serde::{Deserialize, Serialize};

use crate::sql::{Row, Sql, digest, values};
use crate::{NodeRecord, Reader, Result, Store};

/// For this long an expired token is told from a revoked one.
const EXPIRED_KEPT: Span = Span::seconds(30 * 86_400);

/// Whom a token stands for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bearer {
    User(String),
    /// A user's browser.
    Session(String),
    /// Whoever comes first with it gets a session of this user.
    Link(String),
    Node(NodeId),
    /// A machine that may join as a node.
    Invitee {
        /// It may run only these users' jobs.
        users: Option<BTreeSet<String>>,
        /// It may take the place of a known node.
        replace: bool,
    },
    /// The cloud instance with this tag, which may join as this node, once.
    Instance {
        node: NodeId,
        tag: String,
    },
}

impl Bearer {
    /// Every kind that can stand for this user.
    pub fn all_for(user: &str) -> [Self; 3] {
        [Self::User, Self::Session, Self::Link].map(|kind| kind(user.into()))
    }

    pub fn user(&self) -> Option<&str> {
        match self {
            Self::User(name) | Self::Session(name) | Self::Link(name) => Some(name),
            Self::Node(_) | Self::Invitee { .. } | Self::Instance { .. } => None,
        }
    }

    fn kind_and_subject(&self) -> (&'static str, String) {
        match self {
            Self::User(name) => ("user", name.clone()),
            Self::Session(name) => ("session", name.clone()),
            Self::Link(name) => ("link", name.clone()),
            Self::Node(node) => ("node", node.to_string()),
            Self::Invitee { .. } => ("invitee", String::new()),
            Self::Instance { node, .. } => ("instance", node.to_string()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenRecord {
    pub id: String,
    pub bearer: Bearer,
    pub name: Option<String>,
    pub created: Moment,
    pub created_by: String,
    pub expires: Option<Moment>,
    #[serde(default)]
    pub descent: Descent,
}

/// What a user's token, link or session owes to the one that it was got with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Descent {
    /// The id of the token whose revoking ends this link or session.
    pub token: Option<String>,
    /// Neither this, nor what its user gets with it, lasts longer.
    pub until: Option<Moment>,
    pub is_from_password: bool,
}

impl TokenRecord {
    /// The descent of what its user gets with it.
    pub fn legacy(&self) -> Descent {
        match self.bearer {
            Bearer::User(_) => Descent { token: Some(self.id.clone()), until: self.expires, ..self.descent },
            _ => self.descent.clone(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(token: &str) -> Self {
        Self(digest(token.as_bytes()))
    }

    /// Names a token, and tells nothing of it.
    pub fn id(self) -> String {
        self.0[..6].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Reader {
    pub fn token(&self, token: Digest) -> Result<Option<TokenRecord>> {
        self.sql.one("SELECT record FROM tokens WHERE digest = $1", values![&token.0[..]], |row| row.json())
    }

    pub fn token_with_id(&self, id: &str) -> Result<Option<TokenRecord>> {
        self.sql.one("SELECT record FROM tokens WHERE id = $1", values![id], |row| row.json())
    }

    /// The unexpired tokens of a user, or all join tokens for any invitee.
    pub fn tokens_of(&self, bearer: &Bearer, now: Moment) -> Result<Vec<TokenRecord>> {
        let (kind, subject) = bearer.kind_and_subject();
        let query = "SELECT record FROM tokens WHERE kind = $1 AND subject = $2 AND (expires IS NULL OR expires >= $3)";
        self.sql.all(query, values![kind, &*subject, now], |row| row.json())
    }

    /// A user's unexpired sessions and links.
    pub fn logins_of(&self, user: &str, now: Moment) -> Result<Vec<TokenRecord>> {
        let of = |kind: fn(String) -> Bearer| self.tokens_of(&kind(user.into()), now);
        Ok([of(Bearer::Session)?, of(Bearer::Link)?].concat())
    }

    /// All unexpired tokens but those of nodes and instances.
    pub fn tokens(&self, now: Moment) -> Result<Vec<TokenRecord>> {
        let query = "SELECT record FROM tokens WHERE kind NOT IN ('node', 'instance') AND (expires IS NULL OR expires >= $1)";
        self.sql.all(query, values![now], |row| row.json())
    }

    /// A removed one too.
    pub fn user(&self, name: &str) -> Result<Option<User>> {
        self.sql.one("SELECT record FROM users WHERE name = $1", values![name], |row| row.json())
    }

    /// Removed ones too.
    pub fn users(&self) -> Result<Vec<User>> {
        self.sql.all("SELECT record FROM users ORDER BY name", &[], |row| row.json())
    }

    /// Removed ones too.
    pub fn count_users(&self) -> Result<u64> {
        Ok(self.sql.one("SELECT COUNT(*) FROM users", &[], |row| row.number())?.unwrap_or(0))
    }

    /// Whether a node's agent has ever used its token.
    pub fn has_called(&self, node: NodeId) -> Result<bool> {
        let record =
            self.sql.one("SELECT record FROM nodes WHERE id = $1", values![node], |row| row.json())?;
        Ok(record.is_some_and(|record: NodeRecord| !record.version.is_empty()))
    }

    pub fn audit(&self, query: &AuditQuery, limit: u32) -> Result<AuditPage> {
        let whose = if query.user.is_some() { "actor = $3" } else { "$3 = ''" };
        let text = &format!(
            "SELECT id, record FROM audit WHERE id <= $1 AND at >= $2 AND {whose} ORDER BY id DESC LIMIT $4"
        );
        let since = query.since.unwrap_or(Moment::from_micros(0));
        let user = query.user.as_deref().unwrap_or_default();
        let bounds = values![query.from.unwrap_or(u64::MAX), since, user, limit + 1];
        let mut rows = self.sql.all(text, bounds, |row| Ok((row.number()?, row.json()?)))?;
        let next = (rows.len() > limit as usize).then(|| rows.pop()).flatten().map(|(id, _)| id);
        Ok(AuditPage { entries: rows.into_iter().map(|(_, entry)| entry).collect(), next })
    }
}

impl Store {
    pub fn put_user(&self, user: &User) -> Result<()> {
        let statement =
            "INSERT INTO users VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = excluded.record";
        self.writing()?.execute(statement, values![&*user.name, &*self.sql.json(user)?]).map(drop)
    }

    /// A node has one token, so a new one revokes the old. Long expired tokens are cleared away too.
    pub fn put_token(&self, token: Digest, record: &TokenRecord) -> Result<()> {
        let (sql, (kind, subject)) = (self.writing()?, record.bearer.kind_and_subject());
        if let Bearer::Node(_) | Bearer::Instance { .. } = record.bearer {
            self.revoke_tokens_of(&record.bearer)?;
        } else {
            sql.execute("DELETE FROM tokens WHERE expires < $1", values![record.created - EXPIRED_KEPT])?;
        }
        let json = sql.json(record)?;
        let row = values![&token.0[..], &*record.id, kind, &*subject, record.expires, &*json];
        sql.execute("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6)", row).map(drop)
    }

    pub fn revoke_token(&self, id: &str) -> Result<()> {
        self.writing()?.execute("DELETE FROM tokens WHERE id = $1", values![id]).map(drop)
    }

    pub fn revoke_tokens_of(&self, bearer: &Bearer) -> Result<()> {
        let (kind, subject) = bearer.kind_and_subject();
        let statement = "DELETE FROM tokens WHERE kind = $1 AND subject = $2";
        self.writing()?.execute(statement, values![kind, &*subject]).map(drop)
    }

    pub fn add_to_audit(&self, entry: &AuditEntry) -> Result<()> {
        add_to_audit(self.writing()?, entry)
    }
}

pub(crate) fn add_to_audit(sql: &Sql, entry: &AuditEntry) -> Result<()> {
    let (actor, refused) = (entry.user.as_deref().unwrap_or_default(), u32::from(entry.refused));
    let last = "SELECT MAX(turn) FROM audit WHERE actor = $1 AND refused = $2";
    let turn: u64 =
        sql.one(last, values![actor, refused], |row| row.optional(Row::number))?.flatten().unwrap_or(0) + 1;
    let statement = "INSERT INTO audit (at, actor, refused, turn, record) VALUES ($1, $2, $3, $4, $5)";
    sql.execute(statement, values![entry.at, actor, refused, turn, &*sql.json(entry)?])?;
    if let Some(old) = turn.checked_sub(if entry.refused { AUDIT_REFUSALS } else { AUDIT_ENTRIES }) {
        let statement = "DELETE FROM audit WHERE actor = $1 AND refused = $2 AND turn <= $3";
        sql.execute(statement, values![actor, refused, old])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cluster;

    #[test]
    fn a_users_refusals_push_only_their_own_out_of_the_audit_log() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), &Cluster { id: "test".into(), signing_key: [0; 32] }).unwrap();
        let entry = |user: &str, refused, number: u64| AuditEntry {
            at: Moment::from_micros(1),
            user: Some(user.into()),
            job: None,
            action: "request".into(),
            detail: number.to_string(),
            refused,
        };
        let mut kept = vec![entry("ann", true, 0), entry("eve", false, 0)];
        kept.extend((0..AUDIT_REFUSALS + 5).map(|number| entry("eve", true, number)));
        kept.iter().for_each(|entry| store.add_to_audit(entry).unwrap());
        kept.drain(2..7);
        kept.reverse();
        assert!(store.audit(&AuditQuery::default(), 20_000).unwrap().entries == kept);
    }
}
