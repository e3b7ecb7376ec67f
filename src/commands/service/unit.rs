//! The text of a systemd unit.

use anyhow::{Result, ensure};

use super::{Daemon, Scope};

pub struct Unit {
    pub daemon: Daemon,
    pub scope: Scope,
    pub program: String,
    pub arguments: Vec<String>,
    /// Each as `NAME=VALUE`.
    pub variables: Vec<String>,
}

/// As systemd.syntax(7) reads it. `%` would begin a specifier.
fn quoted(word: &str) -> Result<String> {
    ensure!(
        !word.contains(char::is_control),
        "{word:?} holds a control character, which a unit cannot; choose another"
    );
    Ok(format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%")))
}

impl Unit {
    pub fn text(&self) -> Result<String> {
        let (daemon, program) = (self.daemon, quoted(&self.program)?);
        // Variables are expanded in arguments, and nowhere else.
        let arguments =
            self.arguments.iter().map(|word| Ok(format!(" {}", quoted(&word.replace('$', "$$"))?)));
        let arguments = arguments.collect::<Result<String>>()?;
        let variables =
            self.variables.iter().map(|variable| Ok(format!("Environment={}\n", quoted(variable)?)));
        let variables = variables.collect::<Result<String>>()?;
        let (after, user, target) = match self.scope {
            Scope::System => (
                "Wants=network-online.target\nAfter=network-online.target remote-fs.target\n",
                "User=root\n",
                "multi-user",
            ),
            Scope::User => ("", "", "default"),
        };
        let for_jobs = match daemon {
            Daemon::Server => String::new(),
            Daemon::Up | Daemon::Agent => format!(
                "# Without these three, a restart or one job that is short of memory would end every job.\n\
                 Delegate=yes\nKillMode=process\nOOMPolicy=continue\nTasksMax=infinity\n\
                 ExecStopPost=-{program} service release\n"
            ),
        };
        Ok(format!(
            "[Unit]\nDescription=dandori {daemon}\nDocumentation=man:dandori-{daemon}(1)\n{after}StartLimitIntervalSec=0\n\n\
             [Service]\nExecStart={program} {daemon}{arguments}\n{user}{variables}Restart=on-failure\nRestartSec=2\n\
             LimitNOFILE=65536:524288\n{for_jobs}\n[Install]\nWantedBy={target}.target\n"
        ))
    }
}
