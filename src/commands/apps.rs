//! `app`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, Subcommand, ValueHint};
use dandori_model::Invalid;
use dandori_model::apps::{AppField, AppFile, AppOrigin, AppRemoval, FieldKind, Mistake};
use serde::Serialize;

use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::submission::app::File;

#[derive(Subcommand)]
pub enum Command {
    /// List and add applications, which are run by filling in their fields
    #[command(alias = "apps", after_help = examples![
        "dandori app",
        "dandori app add fit.toml",
        "dandori submit --app table-summary table=results.csv",
    ])]
    App(Group),
}

/// With no command, it lists.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Group {
    #[command(subcommand)]
    command: Option<Action>,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Action {
    /// List the applications that you can run, and the files that have a mistake
    #[command(after_help = examples!["dandori app list", "dandori app list --json"])]
    List(Format),

    /// Show an application's fields, or its file
    #[command(after_help = examples!["dandori app show archive", "dandori app show archive --file > mine.toml"])]
    Show {
        name: String,
        /// Print its file
        #[arg(long, conflicts_with = "json")]
        file: bool,
        #[command(flatten)]
        format: Format,
    },

    /// Store an application file under its name, in place of any that you stored before
    #[command(after_help = examples!["dandori app add fit.toml", "dandori app add fit.toml --everyone"])]
    Add {
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// For all users, and not only for you. For admins
        #[arg(long)]
        everyone: bool,
        #[command(flatten)]
        format: Format,
    },

    /// Remove a stored application. Its jobs stay
    #[command(after_help = examples!["dandori app remove fit", "dandori app remove fit --everyone"])]
    Remove {
        name: String,
        /// The one that is stored for all users. For admins
        #[arg(long)]
        everyone: bool,
    },

    /// Look for mistakes in application files. It needs no server
    #[command(after_help = examples!["dandori app check fit.toml", "dandori app check apps/*.toml --json"])]
    Check {
        #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let Self::App(Group { command, format }) = self;
        match command.unwrap_or(Action::List(format)) {
            Action::List(format) => list(format)?,
            Action::Show { name, file, format } => show(&name, file, format)?,
            Action::Add { file, everyone, format } => add(&File::read(&file)?, everyone, format)?,
            Action::Remove { name, everyone } => {
                Connection::open()?.client()?.remove_app(&name, AppRemoval { everyone })?;
                note!("Removed {name}.");
            }
            Action::Check { files, format } => return check(&files, format),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn list(format: Format) -> Result<()> {
    let apps = Connection::open()?.client()?.apps()?;
    if format.json {
        return output::print_json(&apps);
    }
    let mut table = Table::with_header(&["NAME", "FROM", "TITLE"]);
    for app in &apps {
        let origin = match app.origin {
            AppOrigin::Own => "you",
            AppOrigin::Everyone => "an admin",
            AppOrigin::Site => "the site",
            AppOrigin::BuiltIn => "dandori",
        };
        let title =
            app.mistake.as_ref().map_or_else(|| app.title.clone(), |it| format!("cannot be run: {it}"));
        table.row([words::safe(&app.name), origin.into(), words::safe(&title)]);
    }
    table.print()
}

fn show(name: &str, wants_file: bool, format: Format) -> Result<()> {
    let detail = Connection::open()?.client()?.app(name)?;
    if format.json {
        return output::print_json(&detail);
    }
    if wants_file {
        return output::print_bytes(detail.text.as_bytes());
    }
    if let Some(mistake) = detail.app.mistake {
        bail!(words::safe(&mistake.to_string()));
    }
    for line in detail.app.title.lines().chain(detail.app.description.lines()) {
        say!("{}", words::safe(line))?;
    }
    say!("")?;
    let mut table = Table::with_header(&["FIELD", "TAKES", "DEFAULT", "ABOUT"]);
    for field in &detail.fields {
        let default = match (&field.default, field.kind) {
            (Some(default), _) => default,
            (None, FieldKind::Switch) => "false",
            (None, _) if field.optional => "(none)",
            (None, _) => "(needed)",
        };
        let about = if field.help.is_empty() {
            field.label.clone()
        } else {
            format!("{}. {}", field.label, field.help)
        };
        table.row([&field.name, &takes(field), default, &about].map(words::safe));
    }
    table.print()?;
    note!("\nRun it with `dandori submit --app {name} FIELD=VALUE...`.");
    Ok(())
}

fn takes(field: &AppField) -> String {
    match (field.kind, field.range()) {
        (FieldKind::Choice, _) => {
            field.choices.iter().map(|it| it.value.as_str()).collect::<Vec<_>>().join("|")
        }
        (FieldKind::Switch, _) => "true|false".into(),
        (kind, Some(range)) => format!("{kind} {range}"),
        (kind, None) => kind.to_string(),
    }
}

fn add(file: &File, everyone: bool, format: Format) -> Result<()> {
    file.app().map_err(Invalid::from)?;
    let stored = AppFile { text: str::from_utf8(&file.bytes)?.into(), everyone, only_new: false };
    let app = Connection::open()?.client()?.store_app(&file.name, &stored)?;
    if format.json {
        return output::print_json(&app);
    }
    note!("Stored {} for {}.", app.name, if everyone { "everyone" } else { "you" });
    Ok(())
}

fn check(files: &[PathBuf], format: Format) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct Checked {
        file: String,
        mistake: Option<Mistake>,
    }

    let check =
        |path: &PathBuf| File::read(path).map(|file| Checked { mistake: file.app().err(), file: file.path });
    let checked = files.iter().map(check).collect::<Result<Vec<_>>>()?;
    if format.json {
        output::print_json(&checked)?;
    } else {
        for Checked { file, mistake } in &checked {
            match mistake {
                Some(mistake) => output::complain(words::safe(&mistake.to_string())),
                None => say!("{} is in order.", words::safe(file))?,
            }
        }
    }
    Ok(if checked.iter().all(|it| it.mistake.is_none()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
