//! `service`: starting this home's server or agent at boot, through systemd.

mod unit;

use std::path::PathBuf;
use std::{env, fmt, fs, process};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum};

use self::unit::Unit;
use crate::BadUsage;
use crate::cli::{Cli, examples};
use crate::connection::variable;
use crate::host::{DATABASE_VARIABLE, Home, Login, Mark, Origin, allegiance};
use crate::output::{self, note, warn};

/// They decide where the home is, and which programs and authorities are found.
const KEPT_VARIABLES: [&str; 4] = ["PATH", "SSL_CERT_FILE", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];

#[derive(Subcommand)]
pub enum Command {
    /// Start this home's server or agent now, at boot and after a crash
    ///
    /// As root it makes a unit of the system, and otherwise one of your own. Running jobs outlive its restarts.
    #[command(after_help = examples![
        "dandori service install                    # whatever last ran in this home",
        "dandori service install server -- --listen 0.0.0.0:7733",
        "dandori service install agent --print",
    ])]
    Install(Install),

    /// Stop it, and start it at boot no more. Jobs and their records stay
    #[command(after_help = examples!["dandori service remove"])]
    Remove(Which),

    /// For a unit's ExecStopPost: make its cgroup fit for the next start
    #[command(hide = true, after_help = examples!["dandori service release"])]
    Release,
}

#[derive(Args)]
pub struct Which {
    /// [default: what last ran in this home, or else `up`]
    daemon: Option<Daemon>,
    /// A unit of your own, even as root
    #[arg(long)]
    user: bool,
    /// A unit of the system, even without root, as for --print
    #[arg(long, conflicts_with = "user")]
    system: bool,
}

#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    which: Which,
    /// Only print the unit
    #[arg(long)]
    print: bool,
    /// Where dandori is installed [default: this program]
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
    /// The daemon's flags, after -- [default: those that `up` last had]
    #[arg(last = true, value_name = "FLAGS")]
    flags: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Daemon {
    Up,
    Server,
    Agent,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    System,
    User,
}

impl fmt::Display for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().as_ref().map_or("", |value| value.get_name()))
    }
}

impl Daemon {
    fn unit(self) -> String {
        format!("dandori-{self}.service")
    }
}

impl Scope {
    fn folder(self) -> Result<PathBuf> {
        if self == Self::System {
            return Ok("/etc/systemd/system".into());
        }
        let stated = variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let config = stated.or_else(|| Some(env::home_dir()?.join(".config")));
        Ok(config.context("you have no home folder to keep a unit in")?.join("systemd/user"))
    }

    fn systemctl(self) -> &'static str {
        if self == Self::User { "systemctl --user" } else { "systemctl" }
    }
}

impl Which {
    fn resolve(&self, home: &Home) -> Result<(Daemon, Scope)> {
        let last = match Login::load(home)?.map(|login| login.origin) {
            Some(Origin::Server) => Daemon::Server,
            _ if allegiance::other_server(home)?.is_some() => Daemon::Agent,
            None if home.agent_folder().exists() => Daemon::Agent,
            Some(Origin::Up(_)) | None => Daemon::Up,
        };
        let is_system = self.system || (rustix::process::geteuid().is_root() && !self.user);
        Ok((self.daemon.unwrap_or(last), if is_system { Scope::System } else { Scope::User }))
    }
}

/// Whether some unit of dandori's is set to start at boot.
pub fn is_installed() -> bool {
    let folders = [(Scope::System, "multi-user"), (Scope::User, "default")].into_iter();
    let mut wanted = folders
        .filter_map(|(scope, target)| Some(scope.folder().ok()?.join(format!("{target}.target.wants"))));
    wanted.any(|folder| Daemon::value_variants().iter().any(|daemon| folder.join(daemon.unit()).exists()))
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Install(flags) => install(flags),
            Self::Remove(which) => remove(&which),
            Self::Release => {
                dandori_agent::release_after_stop();
                Ok(())
            }
        }
    }
}

/// `line` has no word with a space in it.
fn call(line: &str) -> Result<()> {
    let mut words = line.split(' ');
    let output = process::Command::new(words.next().unwrap_or_default()).args(words).output();
    let output = output.with_context(|| format!("cannot run `{line}`"))?;
    ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

fn unit_for(home: &Home, Install { which, program, flags, .. }: &Install) -> Result<Unit> {
    let (daemon, scope) = which.resolve(home)?;
    let arguments = match Login::load(home)?.map(|login| login.origin) {
        Some(Origin::Up(saved)) if daemon == Daemon::Up && flags.is_empty() => saved.arguments(),
        _ => flags.clone(),
    };
    let is_unfit =
        |word: &&String| ["--join", "--detach", "-d"].contains(&word.split('=').next().unwrap_or_default());
    if let Some(word) = arguments.iter().find(is_unfit) {
        let flag = word.split('=').next().unwrap_or_default();
        bail!(BadUsage(format!(
            "{flag} has no place in a unit; run `dandori {daemon}` with it once, and leave it out here"
        )));
    }
    if let Err(error) = Cli::try_parse_from(["dandori".into(), daemon.to_string()].iter().chain(&arguments)) {
        let why = error.to_string();
        let why = why.lines().next().unwrap_or_default().trim_start_matches("error: ");
        bail!(BadUsage(format!("`dandori {daemon}` would not start: {why}")));
    }
    let program = program.as_ref().map_or_else(env::current_exe, std::path::absolute);
    let program = program.context("cannot tell where dandori is; say so with --program")?;
    let stated_home = variable("DANDORI_HOME").map(|_| format!("DANDORI_HOME={}", home.folder().display()));
    let kept = KEPT_VARIABLES.iter().filter_map(|name| Some(format!("{name}={}", variable(name)?)));
    let variables = stated_home.into_iter().chain(kept).collect();
    Ok(Unit { daemon, scope, program: program.to_string_lossy().into(), arguments, variables })
}

fn install(flags: Install) -> Result<()> {
    let home = Home::find()?;
    let unit = unit_for(&home, &flags)?;
    let (Unit { daemon, scope, .. }, text) = (&unit, unit.text()?);
    if flags.print {
        return output::print_bytes(text.as_bytes());
    }
    ensure!(
        *daemon != Daemon::Agent || home.agent_folder().exists(),
        "this machine has not joined yet; first run `dandori agent --join TOKEN`, and stop that with Ctrl-C"
    );
    let (name, systemctl, folder) = (daemon.unit(), scope.systemctl(), scope.folder()?);
    call(&format!("{systemctl} daemon-reload")).with_context(|| {
        format!(
            "systemd is not at your service here; have `crontab -e` start `dandori {daemon}` at `@reboot`"
        )
    })?;
    let file = folder.join(&name);
    let written = fs::create_dir_all(&folder).and_then(|()| fs::write(&file, text));
    written.with_context(|| format!("cannot write {}", file.display()))?;
    call(&format!("{systemctl} daemon-reload")).and_then(|()| call(&format!("{systemctl} enable {name}")))?;
    if *scope == Scope::User
        && let Err(error) = call("loginctl enable-linger")
    {
        warn(format!(
            "it and its jobs will run only while you are logged in, until an admin lets you linger: {error:#}"
        ));
    }
    if *daemon != Daemon::Agent && variable(DATABASE_VARIABLE).is_some() {
        warn(format!(
            "the unit does not get {DATABASE_VARIABLE}; put `database` in {}",
            home.settings_file().display()
        ));
    }
    if *daemon == Daemon::Server && flags.flags.is_empty() {
        note!("Of its last flags it keeps only --listen. Give any others after --, or in the settings.");
    }
    if (if *daemon == Daemon::Agent { Mark::Agent } else { Mark::Server }).holder(&home)?.is_some() {
        note!(
            "Installed {}. To hand over to it now: `dandori down && {systemctl} restart {name}`.",
            file.display()
        );
        return Ok(());
    }
    call(&format!("{systemctl} start {name}"))?;
    note!("Installed and started {}.", file.display());
    Ok(())
}

fn remove(which: &Which) -> Result<()> {
    let (daemon, scope) = which.resolve(&Home::find()?)?;
    let (name, systemctl) = (daemon.unit(), scope.systemctl());
    let file = scope.folder()?.join(&name);
    ensure!(file.exists(), "there is no {}; name `up`, `server` or `agent`", file.display());
    call(&format!("{systemctl} disable --now {name}"))?;
    fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
    call(&format!("{systemctl} daemon-reload"))?;
    note!("Removed {}.", file.display());
    Ok(())
}
