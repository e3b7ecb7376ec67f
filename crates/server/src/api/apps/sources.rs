//! Where application files are found. They are read for each request, so a change shows at once.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use axum::http::StatusCode;
use dandori_apps::{App, BUILT_IN};
use dandori_model::apps::{APPS, AppDetail, AppOrigin, Application, FILE, Mistake, check_name};

use crate::failure::{Failure, Result};
use crate::shared::Shared;

pub struct Source {
    name: String,
    origin: AppOrigin,
    bytes: io::Result<Vec<u8>>,
}

impl Source {
    pub fn of_text(name: &str, origin: AppOrigin, text: &str) -> Self {
        Self { name: name.into(), origin, bytes: Ok(text.into()) }
    }

    pub fn read(&self) -> std::result::Result<App, Mistake> {
        let file = format!("{}.toml", self.name);
        match &self.bytes {
            Ok(bytes) => App::read(&self.name, &file, bytes),
            Err(error) => {
                Err(Mistake { file, line: None, message: format!("the server cannot read it: {error}") })
            }
        }
    }

    pub fn detail(self) -> AppDetail {
        let (title, description, fields, mistake) = match self.read() {
            Ok(app) => (app.title.clone(), app.description.clone(), app.fields().cloned().collect(), None),
            Err(mistake) => (self.name.clone(), String::new(), Vec::new(), Some(mistake)),
        };
        let text = String::from_utf8_lossy(&self.bytes.unwrap_or_default()).into();
        let app = Application { name: self.name, origin: self.origin, title, description, mistake };
        AppDetail { app, fields, text }
    }
}

/// The one that this user means by the name.
pub fn find(shared: &Shared, user: &str, name: &str) -> Result<Source> {
    let found = match check_name(name) {
        Ok(()) => {
            let mut sources =
                AppOrigin::ALL.iter().filter_map(|&it| open(shared, user, name, it).transpose());
            sources.next().transpose()?
        }
        Err(_) => None,
    };
    found.ok_or_else(|| {
        let why = format!("there is no application {name:?}; `dandori app list` lists those that there are");
        Failure::new(StatusCode::NOT_FOUND, why)
    })
}

pub fn all(shared: &Shared, user: &str) -> Result<Vec<Application>> {
    let mut apps = BTreeMap::new();
    for &origin in AppOrigin::ALL {
        let names = match origin {
            AppOrigin::Own => shared.read_now(|reader| Ok(reader.app_names(Some(user))?))?,
            AppOrigin::Everyone => shared.read_now(|reader| Ok(reader.app_names(None)?))?,
            AppOrigin::BuiltIn => BUILT_IN.map(|(name, _)| name.to_owned()).into(),
            AppOrigin::Site => {
                let (names, problem) = site_names(&shared.apps);
                apps.extend(problem.map(|message| (String::new(), folder_problem(message))));
                names
            }
        };
        for name in names {
            if !apps.contains_key(&name) {
                apps.extend(open(shared, user, &name, origin)?.map(|source| (name, source.detail().app)));
            }
        }
    }
    Ok(apps.into_values().collect())
}

fn open(shared: &Shared, user: &str, name: &str, origin: AppOrigin) -> Result<Option<Source>> {
    let stored =
        |owner| shared.read_now(|reader| Ok(reader.app(owner, name)?.map(|text| Ok(text.into_bytes()))));
    let bytes = match origin {
        AppOrigin::Own => stored(Some(user))?,
        AppOrigin::Everyone => stored(None)?,
        AppOrigin::Site => {
            // A link to nothing is a file with a mistake. A folder that cannot be read hides no other application.
            let path = shared.apps.join(format!("{name}.toml"));
            path.symlink_metadata().is_ok().then(|| read_file(&path))
        }
        AppOrigin::BuiltIn => {
            BUILT_IN.iter().find(|(known, _)| *known == name).map(|&(_, text)| Ok(text.into()))
        }
    };
    Ok(bytes.map(|bytes| Source { name: name.into(), origin, bytes }))
}

/// No more than shows that it is too long. A pipe would never end.
fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(FILE.0 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// With what is wrong with the folder itself. Hidden files are editors' own.
fn site_names(folder: &Path) -> (Vec<String>, Option<String>) {
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return (Vec::new(), None),
        Err(error) => return (Vec::new(), Some(format!("the server cannot read it: {error}"))),
    };
    let name = |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".toml")?.to_owned());
    let mut names: Vec<_> = entries.flatten().filter_map(name).collect();
    names.retain(|name| !name.is_empty() && !name.starts_with('.'));
    names.sort();
    let problem =
        (names.len() > APPS).then(|| format!("only the first {APPS} files are listed; remove some"));
    names.truncate(APPS);
    (names, problem)
}

fn folder_problem(message: String) -> Application {
    let mistake = Some(Mistake { file: "the site's folder".into(), line: None, message });
    Application {
        name: String::new(),
        origin: AppOrigin::Site,
        title: String::new(),
        description: String::new(),
        mistake,
    }
}
