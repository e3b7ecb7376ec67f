//! A new database in the PostgreSQL of `tests/rigs/with-postgres`.

use std::net::SocketAddr;
use std::process::{self, Command};

use anyhow::{Context, Result, ensure};

pub struct Database {
    pub address: SocketAddr,
    login: String,
    name: String,
}

impl Database {
    pub fn from_rig() -> Result<Option<Self>> {
        let Ok(url) = std::env::var("DANDORI_TEST_DATABASE") else { return Ok(None) };
        let parts = url
            .split_once('@')
            .and_then(|(login, rest)| Some((login.to_owned(), rest.split('/').next()?.parse().ok()?)));
        let (login, address) = parts.context("DANDORI_TEST_DATABASE must have a user, an IP and a port")?;
        let name = format!("chaos_{}", process::id());
        let output = Command::new("psql")
            .args(["--no-psqlrc", &url, "--command", &format!("CREATE DATABASE {name}")])
            .output()
            .context("cannot run psql")?;
        ensure!(
            output.status.success(),
            "cannot make a database: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(Some(Self { address, login, name }))
    }

    /// It asks for no TLS, so that the relay sees commits.
    pub fn url_by(&self, relay: SocketAddr) -> String {
        format!("{}@{relay}/{}?sslmode=disable", self.login, self.name)
    }
}
