//! Starting and stopping.

mod door;
mod note;
mod seats;
mod standby;
mod term;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Result, ensure};
use axum::Router;
use dandori_model::trade::USUAL_DEBT_LIMIT;
use dandori_model::usage::Rates;
use dandori_model::{Pin, Size, Span, limits, workspace};
use dandori_store::{Bucket, BucketSettings, Cluster, InputBucket, Store};
pub use dandori_store::{Database, PostgresUrl};
pub use note::note_database;
use term::Term;
use tokio::sync::watch;

use crate::certificate::Certificate;
use crate::{Encryption, MailSettings, NotifySettings, listen, secrets};

pub struct Config {
    /// The server's own state. The caller makes sure that no other server uses it.
    pub folder: PathBuf,
    pub database: Database,
    /// Holds large output and staged files.
    pub files: PathBuf,
    /// By which other machines reach this server and its standbys.
    pub urls: Vec<String>,
    /// `HOST:PORT`. Without it, or with port 0, the last one used is preferred.
    pub listen: Option<String>,
    pub encryption: Encryption,
    /// The Unix user who starts the server, and is its first admin.
    pub admin: String,
    /// That admin's saved token, which is kept if it still works.
    pub admin_token: Option<String>,
    pub settings: Settings,
    /// Holds large output and staged files, in place of `files`.
    pub bucket: Option<BucketSettings>,
    /// Those that jobs may read.
    pub input_buckets: Vec<BucketSettings>,
    /// Holds the site's application files. It need not exist.
    pub apps: PathBuf,
    pub rates: Rates,
    pub packages: crate::PackageSettings,
    pub mail: Option<MailSettings>,
    pub notify: NotifySettings,
    /// Puts the web interface in front of the API. It is told whether the server speaks TLS.
    pub with_pages: fn(Router, bool) -> Router,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    /// A node that is silent for longer is lost.
    pub node_timeout: Span,
    /// Jobs that ended longer ago are purged.
    pub retention: Option<Span>,
    /// For each stream of each attempt.
    pub output_limit: Size,
    /// Between TERM and KILL.
    pub kill_grace: Span,
    /// Fair share forgets half of what was used in this long.
    pub share_half_life: Span,
    /// The most that a user may owe for trades.
    pub debt_limit: Span,
    /// Of each user who has none of their own.
    pub workspace_quota: Size,
    /// One job in so many is traced unasked. With 0, none is.
    pub trace_every: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            trace_every: 0,
            node_timeout: Span::seconds(300),
            retention: None,
            output_limit: limits::DEFAULT_OUTPUT,
            kill_grace: Span::seconds(5),
            share_half_life: Span::seconds(7 * 86_400),
            debt_limit: USUAL_DEBT_LIMIT,
            workspace_quota: workspace::DEFAULT_QUOTA,
        }
    }
}

/// What stays the same for as long as the process runs, whether it leads or not.
struct Site {
    config: Config,
    cluster: Cluster,
    listener: TcpListener,
    address: SocketAddr,
    certificate: Option<Certificate>,
    bucket: Option<Bucket>,
    input_buckets: Arc<[InputBucket]>,
    admin_token: String,
}

impl Site {
    fn new(mut config: Config, store: &mut Store) -> Result<Self> {
        let admin_token = crate::admin::admin_token(store, &config.admin, config.admin_token.take())?;
        let listener = listen::listen(&config.folder, config.listen.as_deref())?;
        let address = listener.local_addr()?;
        let (cluster, bucket) = (store.cluster()?, config.bucket.as_ref().map(Bucket::open).transpose()?);
        let files = dandori_store::Files { folder: config.files.clone(), bucket: bucket.clone() };
        dandori_store::Site { folder: config.folder.clone(), database: config.database.clone(), files }
            .adopt_files(&cluster.id)?;
        Ok(Self {
            cluster,
            certificate: config.encryption.certificate(store, !address.ip().is_loopback())?,
            bucket,
            input_buckets: config.input_buckets.iter().map(InputBucket::new).collect::<Result<_, _>>()?,
            config,
            listener,
            address,
            admin_token,
        })
    }

    fn login(&self) -> Login {
        let pin = self.certificate.as_ref().map(|certificate| certificate.pin);
        let mut urls = vec![listen::local_url(self.address, pin.is_some())];
        if matches!(self.config.database, Database::Postgres(_)) {
            let fits = |url: &&String| **url != urls[0] && (pin.is_none() || url.starts_with("https:"));
            let others: Vec<_> = self.config.urls.iter().filter(fits).cloned().collect();
            urls.extend(others);
        }
        Login { url: urls.join(","), pin, token: self.admin_token.clone() }
    }
}

struct Login {
    url: String,
    pin: Option<Pin>,
    token: String,
}

enum Running {
    /// On SQLite.
    Alone(Box<Term>),
    /// A thread that leads whenever it can.
    InTurn { stop: watch::Sender<bool>, thread: JoinHandle<()> },
}

pub struct Server {
    running: Running,
    login: Login,
}

impl Server {
    /// Returns once the server listens, perhaps as a standby. It runs on threads of its own.
    pub fn start(config: Config) -> Result<Self> {
        ensure!(config.settings.node_timeout >= Span::seconds(1), "the node timeout must be at least 1s");
        if let Database::Postgres(url) = config.database.clone() {
            return standby::start(config, url);
        }
        note::refuse_if_any(&config.folder)?;
        let mut store = Store::open(&config.folder, &secrets::new_cluster()?)?;
        let site = Site::new(config, &mut store)?;
        Ok(Self { running: Running::Alone(Box::new(Term::start(&site, store, None)?)), login: site.login() })
    }

    /// The address by which this host reaches the server, and after commas those of its standbys.
    pub fn url(&self) -> &str {
        &self.login.url
    }

    /// By which this host knows the server, if that speaks TLS.
    pub fn pin(&self) -> Option<Pin> {
        self.login.pin
    }

    pub fn admin_token(&self) -> &str {
        &self.login.token
    }

    /// Nothing needs saving: all that was acknowledged is on disk.
    pub fn stop(self) {
        match self.running {
            Running::Alone(term) => term.stop(),
            Running::InTurn { stop, thread } => {
                stop.send_replace(true);
                let _ = thread.join();
            }
        }
    }
}
