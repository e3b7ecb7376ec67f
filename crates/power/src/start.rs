//! The script that makes a new instance a node.

use dandori_model::JoinToken;
use dandori_model::power::Pool;

/// EC2 takes 16 KB of user data, and the setup command may be a quarter of that.
const ACCOUNTS_BYTES: usize = 6000;

pub struct Start {
    pub node: String,
    /// Good for this instance alone, once.
    pub join: JoinToken,
    /// Those that its jobs may run as.
    pub accounts: Vec<String>,
}

fn word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

impl Start {
    /// Its secrets reach other programs by their environment and their input, never as arguments.
    pub(crate) fn script(&self, pool: &Pool) -> String {
        let Self { join, accounts, .. } = self;
        let mut room = ACCOUNTS_BYTES;
        let fits = |account: &String| room.checked_sub(account.len() + 1).map(|left| room = left).is_some();
        let accounts = Vec::from_iter(accounts.iter().map(|it| word(it)).take_while(fits)).join(" ");
        let urls =
            Vec::from_iter(join.url.split(',').map(|url| word(url.trim().trim_end_matches('/')))).join(" ");
        let pin = join
            .pin
            .map(|pin| format!("--insecure --pinnedpubkey {}", word(&pin.to_string())))
            .unwrap_or_default();
        let (setup, token, secret) =
            (word(pool.setup.as_deref().unwrap_or(":")), word(&join.to_string()), word(&join.secret));
        let cpus = pool.cpus.unwrap_or(1);
        format!(
            r#"#!/bin/sh
set -e
# Under cloud-init, a machine with no agent switches itself off.
case $0 in /var/lib/cloud/*) trap poweroff EXIT ;; esac
setup={setup}
(eval "$setup")
for account in {accounts}; do
    id -u -- "$account" > /dev/null 2>&1 || useradd -m -- "$account" || true
done
export DANDORI_HOME="${{DANDORI_HOME:-/var/lib/dandori}}"
if ! dandori=$(command -v dandori); then
    dandori=$DANDORI_HOME-bin/dandori
    mkdir -p "$DANDORI_HOME-bin"
    for url in {urls}; do
        printf 'Authorization: Bearer %s\n' {secret} |
            curl -fsS --retry 10 --retry-connrefused {pin} -H @- -o "$dandori" "$url/v1/agent/binary" && break
    done
    chmod 755 "$dandori"
fi
DANDORI_JOIN={token} "$dandori" agent --cpus {cpus} --give-up-after 30m
"#
        )
    }
}
