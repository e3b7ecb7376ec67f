//! Making and checking tokens.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use dandori_model::RunId;
use dandori_model::access::LoginToken;
use dandori_store::{Bearer, Cluster};

const JOB_PREFIX: &str = "job.";
const SECRET_BYTES: usize = 24;

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| io::Error::other(format!("cannot get random bytes: {error}")))?;
    Ok(bytes)
}

/// The kinds of token that are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    User,
    Session,
    Link,
    Node,
    Join,
}

impl Kind {
    pub fn of(bearer: &Bearer) -> Self {
        match bearer {
            Bearer::User(_) => Self::User,
            Bearer::Session(_) => Self::Session,
            Bearer::Link(_) => Self::Link,
            Bearer::Node(_) => Self::Node,
            Bearer::Invitee { .. } | Bearer::Instance { .. } => Self::Join,
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::User => LoginToken::PREFIX,
            Self::Session => "session.",
            Self::Link => "link.",
            Self::Node => "node.",
            Self::Join => "join.",
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::User => "token",
            Self::Session => "session",
            Self::Link => "login link",
            Self::Node => "node's token",
            Self::Join => "join token",
        }
    }
}

/// Random bytes, and a seal by which a guess is refused with no look-up. Only the stored digest lets a token in.
pub fn new_token(cluster: &Cluster, kind: Kind) -> io::Result<String> {
    let secret = random::<SECRET_BYTES>()?;
    let bytes = [&secret[..], &seal(cluster, kind, &secret).to_le_bytes()].concat();
    Ok(format!("{}{}", kind.prefix(), BASE64_URL_SAFE_NO_PAD.encode(bytes)))
}

/// Of a token that this cluster has made, whether or not it is still in force.
pub fn kind_of(cluster: &Cluster, token: &str) -> Option<Kind> {
    let kind = [Kind::User, Kind::Session, Kind::Link, Kind::Node, Kind::Join]
        .into_iter()
        .find(|kind| token.starts_with(kind.prefix()))?;
    let mut bytes = [0; SECRET_BYTES + size_of::<u64>()];
    let length = BASE64_URL_SAFE_NO_PAD.decode_slice(&token[kind.prefix().len()..], &mut bytes).ok()?;
    let (secret, sealed) = bytes[..length].split_last_chunk()?;
    (seal(cluster, kind, secret) == u64::from_le_bytes(*sealed)).then_some(kind)
}

/// A number, so that it compares in constant time.
fn seal(cluster: &Cluster, kind: Kind, secret: &[u8]) -> u64 {
    let mut hasher =
        blake3::Hasher::new_keyed(&blake3::derive_key("dandori token seal", &cluster.signing_key));
    let mut seal = [0; size_of::<u64>()];
    hasher.update(kind.prefix().as_bytes()).update(secret).finalize_xof().fill(&mut seal);
    u64::from_le_bytes(seal)
}

pub fn new_cluster() -> io::Result<Cluster> {
    Ok(Cluster { id: BASE64_URL_SAFE_NO_PAD.encode(random::<9>()?), signing_key: random()? })
}

/// A job's token is its run, signed. So it costs no write, and dies with the run.
pub fn job_token(cluster: &Cluster, run: RunId) -> String {
    format!("{JOB_PREFIX}{run}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature(cluster, run).as_bytes()))
}

pub fn run_of_token(cluster: &Cluster, token: &str) -> Option<RunId> {
    let (run, signed) = token.strip_prefix(JOB_PREFIX)?.split_once('.')?;
    let run = RunId(run.parse().ok()?);
    // Hashes compare in constant time.
    (signature(cluster, run) == *BASE64_URL_SAFE_NO_PAD.decode(signed).ok()?).then_some(run)
}

fn signature(cluster: &Cluster, run: RunId) -> blake3::Hash {
    blake3::keyed_hash(&cluster.signing_key, &run.0.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_token_of_this_cluster_has_a_kind() {
        let (ours, theirs) = (new_cluster().unwrap(), new_cluster().unwrap());
        let token = new_token(&ours, Kind::User).unwrap();
        assert_eq!([kind_of(&ours, &token), kind_of(&theirs, &token)], [Some(Kind::User), None]);
        assert_eq!(kind_of(&ours, &token.replace("user.", "node.")), None);
        assert_eq!(kind_of(&ours, &format!("{token}A")), None);
        for place in 0..token.len() {
            let other = if &token[place..=place] == "A" { "E" } else { "A" };
            assert_eq!(kind_of(&ours, &[&token[..place], other, &token[place + 1..]].concat()), None);
            assert_eq!(kind_of(&ours, &token[..place]), None);
        }
    }
}
