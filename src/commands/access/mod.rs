//! `user`, `token`, `login`, `logout`, `web`, `password` and `audit`.

mod audit;
mod login;
mod password;
mod token;
mod user;
mod web;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::cli::examples;

#[derive(Subcommand)]
pub enum Command {
    /// Print a link that logs a browser in to the web interface, once
    #[command(after_help = examples![
        "dandori web",
        "xdg-open \"$(dandori web)\"",
        "dandori web --user ann --valid-for 3d   # as an admin, to send to Ann",
    ])]
    Web(web::Web),

    /// Set a password for the web interface
    ///
    /// It is asked for, or read from stdin. If your token was made in a browser that logged in by password, the
    /// old password comes first. The user's browsers are logged out.
    #[command(after_help = examples![
        "dandori password",
        "dandori password ann < password.txt   # as an admin",
        "dandori password --remove",
    ])]
    Password(password::PasswordFlags),

    /// Save a user's token, so that commands on this machine go to its server
    ///
    /// Without TOKEN it is read from stdin, or asked for. That keeps it out of `ps` and the shell's history.
    #[command(after_help = examples![
        "dandori login   # and paste the token",
        "dandori login < token.txt",
        "dandori login --url https://queue.example:7733",
    ])]
    Login(login::LoginFlags),

    /// Forget the token that `login` saved
    #[command(after_help = examples!["dandori logout", "dandori logout --revoke"])]
    Logout(login::LogoutFlags),

    /// Add, list, change and remove users
    #[command(subcommand, after_help = examples!["dandori user add ann", "dandori user list"])]
    User(user::Command),

    /// Make, list and revoke tokens
    #[command(subcommand, after_help = examples!["dandori token create --name laptop", "dandori token list"])]
    Token(token::Command),

    /// Show who changed what, and who was refused
    #[command(after_help = examples!["dandori audit", "dandori audit --user ann --since 7d", "dandori audit --since 2030-01-31 --json"])]
    Audit(audit::Audit),
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Web(flags) => web::web(flags),
            Self::Password(flags) => password::password(flags),
            Self::Login(flags) => login::login(flags),
            Self::Logout(flags) => login::logout(flags),
            Self::User(command) => command.execute(),
            Self::Token(command) => command.execute(),
            Self::Audit(flags) => audit::audit(flags),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
