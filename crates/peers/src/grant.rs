//! The server's leave for one fetch to ask one peer for one content. Nodes have only the key that checks it.

use anyhow::{Result, anyhow};
use dandori_model::files::Hash;
use dandori_model::swarm::PublicKey;
use dandori_model::{Blob, Moment, Pin};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use crate::Refusal;

const SIGNATURE_BYTES: usize = 64;

pub struct Signer {
    pair: Ed25519KeyPair,
    key: PublicKey,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    /// The name of the content's list of pieces.
    pub list: Hash,
    /// Whose cache the supplier is to look in.
    pub account: Option<String>,
    pub supplier: Pin,
    pub asker: PublicKey,
    pub expires: Moment,
}

impl Signer {
    /// The same secret gives the same key, so nodes need no new one when the server restarts.
    pub fn from_secret(secret: &[u8]) -> Result<Self> {
        let seed = blake3::derive_key("dandori grants 1", secret);
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed)
            .map_err(|error| anyhow!("cannot make a key: {error}"))?;
        let key = PublicKey(Hash(pair.public_key().as_ref().try_into()?));
        Ok(Self { pair, key })
    }

    pub fn random() -> Result<Self> {
        let mut secret = [0; 32];
        SystemRandom::new().fill(&mut secret).map_err(|_| anyhow!("the system gives no random numbers"))?;
        Self::from_secret(&secret)
    }

    pub fn key(&self) -> PublicKey {
        self.key
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.pair.sign(message).as_ref().into()
    }
}

pub(crate) fn is_signed(key: PublicKey, message: &[u8], signature: &[u8]) -> bool {
    UnparsedPublicKey::new(&ED25519, key.0.0).verify(message, signature).is_ok()
}

impl Grant {
    pub fn seal(&self, signer: &Signer) -> Blob {
        let terms = serde_json::to_vec(self).unwrap_or_default();
        Blob([signer.sign(&terms), terms].concat())
    }

    pub fn open(sealed: &Blob, server: PublicKey, now: Moment) -> Result<Self, Refusal> {
        let parts = sealed.0.split_at_checked(SIGNATURE_BYTES);
        let (_, terms) =
            parts.filter(|(signature, terms)| is_signed(server, terms, signature)).ok_or(Refusal::Forged)?;
        let grant: Self = serde_json::from_slice(terms).map_err(|_| Refusal::Forged)?;
        if grant.expires < now { Err(Refusal::Expired) } else { Ok(grant) }
    }
}
