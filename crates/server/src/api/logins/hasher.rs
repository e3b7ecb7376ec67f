//! Argon2id, off the threads that serve requests.

use std::fmt::Display;
use std::sync::Arc;

use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use argon2::{Argon2, Params};
use axum::http::StatusCode;
use tokio::sync::Semaphore;

use crate::failure::{Failure, Result};

/// With one pass, this is one of OWASP's settings. Above 32M, the allocator gives the memory back after each use.
const KIBIBYTES: u32 = 46 * 1024;
const AT_ONCE: usize = 2;

pub struct Hasher(Arc<Semaphore>);

impl Default for Hasher {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(AT_ONCE)))
    }
}

impl Hasher {
    pub async fn hash(&self, password: String) -> Result<String> {
        self.in_turn(move |argon| argon.hash_password(password.as_bytes()).map(|hash| hash.to_string()))
            .await?
            .map_err(broken)
    }

    /// Takes as long without a hash as with one, so that the time tells nobody who has a password.
    pub async fn is_right(&self, password: String, hash: Option<String>) -> Result<bool> {
        let Some(hash) = hash else { return self.hash(password).await.map(|_| false) };
        self.in_turn(move |argon| argon.verify_password(password.as_bytes(), hash.as_str()).is_ok()).await
    }

    async fn in_turn<T: Send + 'static>(&self, work: impl FnOnce(Argon2) -> T + Send + 'static) -> Result<T> {
        let params = Params::new(KIBIBYTES, 1, 1, None).map_err(broken)?;
        let turn = Arc::clone(&self.0).acquire_owned().await.map_err(|_| Failure::stopping())?;
        let done = tokio::task::spawn_blocking(move || {
            // The work goes on if the client hangs up, so it is the work that holds the turn.
            let _turn = turn;
            work(params.into())
        });
        done.await.map_err(|_| Failure::stopping())
    }
}

fn broken(cause: impl Display) -> Failure {
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot hash the password: {cause}"))
}
