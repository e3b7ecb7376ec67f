//! How a server is set up. A flag comes before a variable, and that before `settings.toml`.

mod file;
mod flags;

use std::path::PathBuf;

use anyhow::{Context, Result};
use dandori_server::storage::BucketSettings;
use dandori_server::{Config, Database, Encryption, PostgresUrl, Settings};
use file::SettingsFile;
pub use flags::{DatabaseFlag, ServerFlags, UpFlags};

use super::Home;
use crate::commands::agent::AgentSettings;

pub const DATABASE_VARIABLE: &str = "DANDORI_DATABASE";

pub fn agent_settings(home: &Home) -> Result<AgentSettings> {
    Ok(SettingsFile::read(&home.settings_file())?.agent)
}

/// Where the server of a home keeps its data.
pub struct Storage {
    pub folder: PathBuf,
    pub database: Database,
    pub files: PathBuf,
    pub bucket: Option<BucketSettings>,
}

impl Storage {
    pub fn of(home: &Home, flag: Option<&DatabaseFlag>) -> Result<Self> {
        Self::from_file(home, flag, &mut SettingsFile::read(&home.settings_file())?)
    }

    fn from_file(home: &Home, flag: Option<&DatabaseFlag>, file: &mut SettingsFile) -> Result<Self> {
        let variable = std::env::var_os(DATABASE_VARIABLE).filter(|url| !url.is_empty());
        let variable = variable.map(|url| url.to_string_lossy().parse::<PostgresUrl>()).transpose();
        let variable = variable.with_context(|| format!("cannot read {DATABASE_VARIABLE}"))?;
        let named = [flag.map(DatabaseFlag::url).transpose()?, variable, file.database.take().map(|it| it.0)];
        let mut named = named.iter().flatten().peekable();
        // Saved flags lack the password, which the same URL may have in a safer place.
        let url = named.peek().copied().map(|first| {
            named.find(|url| url.has_password() && url.to_string() == first.to_string()).unwrap_or(first)
        });
        let folder = home.server_folder();
        Ok(Self {
            database: url.cloned().map_or_else(|| Database::Sqlite(folder.clone()), Database::Postgres),
            files: file.files.take().map_or_else(|| folder.clone(), |path| path.0.0),
            bucket: file.s3.take(),
            folder,
        })
    }
}

impl ServerFlags {
    /// Without the admin's saved token.
    pub fn config(&self, home: &Home) -> Result<Config> {
        let mut file = SettingsFile::read(&home.settings_file())?;
        let Storage { folder, database, files, bucket } =
            Storage::from_file(home, self.database.as_ref(), &mut file)?;
        let usual = Settings::default();
        let node_timeout = self.node_timeout.or(file.node_timeout.map(|typed| typed.0));
        let retention = self.retention.or(file.retention.map(|typed| typed.0));
        let [certificate, key] =
            [file.tls_cert, file.tls_key].map(|path| path.map(|path| path.into_inner().0.0));
        let is_plain = file.plain_http.is_some_and(toml::Spanned::into_inner);
        let encryption =
            encryption(self.tls_cert.clone().zip(self.tls_key.clone()), self.tls, self.plain_http)
                .or_else(|| encryption(certificate.zip(key), file.tls, is_plain));
        let apps = file.apps.map(|path| path.0.0);
        if let Some(apps) = apps.as_ref().filter(|apps| !apps.is_dir()) {
            log::warn!(
                "`apps` in the settings names {}, which is no folder; make it, or correct the path",
                apps.display()
            );
        }
        Ok(Config {
            folder,
            database,
            files: self.files.clone().unwrap_or(files),
            bucket,
            input_buckets: file.s3_inputs,
            urls: match self.urls.is_empty() {
                true => file.urls.into_iter().map(|url| url.0.0).collect(),
                false => self.urls.iter().map(|url| url.0.clone()).collect(),
            },
            listen: self.listen.clone().or(file.listen.map(|address| address.0.0)),
            encryption: encryption.unwrap_or(Encryption::WhereNeeded),
            admin: super::user(),
            admin_token: None,
            apps: apps.unwrap_or_else(|| home.settings_file().with_file_name("apps")),
            rates: file.rates,
            packages: file.packages,
            mail: file.mail,
            notify: file.notify,
            with_pages: dandori_web::with_pages,
            settings: Settings {
                node_timeout: node_timeout.map_or(usual.node_timeout, |timeout| timeout.0),
                retention: retention.map_or(usual.retention, |retention| retention.0.into()),
                output_limit: file.output_limit.map_or(usual.output_limit, |typed| typed.0),
                kill_grace: file.kill_grace.map_or(usual.kill_grace, |typed| typed.0),
                debt_limit: file.debt_limit.map_or(usual.debt_limit, |typed| typed.0),
                share_half_life: file.share_half_life.map_or(usual.share_half_life, |typed| typed.0),
                trace_every: file.trace_every,
                workspace_quota: file.workspace_quota.map_or(usual.workspace_quota, |typed| typed.0),
            },
        })
    }
}

fn encryption(site: Option<(PathBuf, PathBuf)>, is_always: bool, is_never: bool) -> Option<Encryption> {
    let site = site.map(|(certificate, key)| Encryption::Site { certificate, key });
    site.or(is_always.then_some(Encryption::Always)).or(is_never.then_some(Encryption::Never))
}
