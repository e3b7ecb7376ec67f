//! `server`, and what it shares with `up` and `agent`.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use dandori_agent::Stopper;
use dandori_server::{Config, Server};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::host::{DATABASE_VARIABLE, Home, Lock, Login, Mark, Origin, ServerFlags, logger};

/// A server that this home's commands can find.
pub struct OwnServer {
    pub server: Server,
    listening: Lock,
}

/// Reads how the server is to be set up. It must come before any thread is started.
pub fn configure(home: &Home, flags: &ServerFlags) -> Result<Config> {
    let config = flags.config(home)?;
    // SAFETY: there is no other thread. Nothing that this process starts is to inherit the password.
    unsafe { std::env::remove_var(DATABASE_VARIABLE) };
    if flags.database.as_ref().is_some_and(|flag| flag.url().is_ok_and(|url| url.has_password())) {
        log::warn!(
            "other users can see the password of --database with `ps`; put the URL in {DATABASE_VARIABLE} or in {}",
            home.settings_file().display()
        );
    }
    Ok(config)
}

impl OwnServer {
    /// The caller holds [`Mark::Server`].
    pub fn start(home: &Home, config: Config, origin: Origin) -> Result<Self> {
        // A damaged login is replaced.
        let saved = Login::load(home).ok().flatten();
        let server = Server::start(Config {
            folder: Home::created(config.folder)?,
            files: Home::created(config.files)?,
            admin_token: saved.as_ref().map(|login| login.token.clone()),
            ..config
        })?;
        let login =
            Login { url: server.url().into(), pin: server.pin(), token: server.admin_token().into(), origin };
        // Writing nothing lets it start again on a full disk.
        if saved.as_ref() != Some(&login) {
            login.save(home)?;
        }
        log::info!("the server is at {}", server.url());
        Ok(Self { server, listening: Mark::Listening.take(home)? })
    }

    pub fn stop(self) {
        drop(self.listening);
        self.server.stop();
        log::info!("the server has stopped");
    }
}

/// Stops an agent on TERM or INT. Before it has one, and at a second signal, it ends the process, which loses
/// nothing: all that was acknowledged is on disk.
pub struct StopOnSignal(Arc<OnceLock<Stopper>>);

impl StopOnSignal {
    pub fn watch() -> Result<Self> {
        let mut signals = stop_signals()?;
        let stopper = Arc::new(OnceLock::<Stopper>::new());
        let shared = Arc::clone(&stopper);
        let watch = move || {
            for (earlier, _) in signals.forever().enumerate() {
                match shared.get() {
                    Some(stopper) if earlier == 0 => stopper.stop(),
                    _ => std::process::exit(0),
                }
            }
        };
        std::thread::Builder::new().spawn(watch).context("cannot start a thread to watch for signals")?;
        Ok(Self(stopper))
    }

    pub fn guard(self, stopper: Stopper) {
        self.0.get_or_init(|| stopper);
    }
}

fn stop_signals() -> Result<Signals> {
    Signals::new([SIGTERM, SIGINT]).context("cannot watch for signals")
}

pub fn server(flags: ServerFlags) -> Result<()> {
    let home = Home::find()?;
    logger::install();
    let config = configure(&home, &flags)?;
    let mut signals = stop_signals()?;
    Mark::Server.take(&home)?.keep_until_exit();
    let server = OwnServer::start(&home, config, Origin::Server)?;
    signals.forever().next();
    server.stop();
    Ok(())
}
