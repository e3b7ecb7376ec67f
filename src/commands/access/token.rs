//! The commands under `token`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use dandori_client::Client;
use dandori_model::Span;
use dandori_model::access::{Address, Issued, LoginToken, NewToken, Token, TokenKind, TokenQuery};
use serde_json::json;

use crate::cli::examples;
use crate::commands::status::Stated;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

#[derive(Subcommand)]
pub enum Command {
    /// Print a new token, for another machine or a script
    #[command(after_help = examples![
        "dandori token create --name laptop",
        "dandori token create --name ci --valid-for 90d",
        "dandori token create --user ann   # as an admin",
    ])]
    Create(Create),

    /// List your tokens and browser sessions, or as an admin everyone's and the join tokens
    #[command(after_help = examples!["dandori token list", "dandori token list --user ann --json"])]
    List(List),

    /// Make a token stop working, at once
    #[command(after_help = examples!["dandori token revoke 3f9a01c27be4"])]
    Revoke(Revoke),
}

#[derive(Args)]
pub struct Create {
    /// Whom it is for, if you are an admin [default: you]
    #[arg(long, value_name = "NAME", value_parser = parse::word)]
    user: Option<String>,
    /// A word by which to know it in the list
    #[arg(long, value_parser = parse::word)]
    name: Option<String>,
    /// How long it works [default: until it is revoked]
    #[arg(long, value_name = "SPAN")]
    valid_for: Option<Span>,
    #[command(flatten)]
    stated: Stated,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct List {
    /// Only this user's
    #[arg(long, value_name = "NAME", value_parser = parse::word)]
    user: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Revoke {
    /// As in `dandori token list`
    id: String,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        let client = Connection::open()?.client()?;
        match self {
            Self::Create(Create { user, name, valid_for, stated, format }) => {
                hand_over(&client, client.create_token(&NewToken { user, name, valid_for })?, stated, format)
            }
            Self::List(List { user, format }) => list(&client.tokens(&TokenQuery { user })?, format),
            Self::Revoke(flags) => revoke(&client, &flags),
        }
    }
}

pub fn hand_over(client: &Client, issued: Issued, stated: Stated, format: Format) -> Result<()> {
    let Issued { secret, token: Token { id, user, expires, .. }, server } = issued;
    let (url, pin) = stated.address(client, &server);
    let word = LoginToken { secret, server: Some(Address { url: url.clone(), pin }) }.to_string();
    if format.json {
        output::print_json(
            &json!({ "token": word, "id": id, "user": user, "url": url, "pin": pin, "expires": expires }),
        )?;
    } else {
        say!("{word}")?;
        let until = expires.map(|expires| format!(" It works until {}.", words::moment(expires)));
        note!(
            "This token of {} is shown only once. Give it to `dandori login`, or set DANDORI_TOKEN to it.{}",
            words::safe(&user.unwrap_or_default()),
            until.unwrap_or_default()
        );
    }
    stated.warn_of_loopback(&url);
    Ok(())
}

fn list(tokens: &[Token], format: Format) -> Result<()> {
    if format.json {
        return output::print_json(&tokens);
    }
    let mut table = Table::with_header(&["ID", "FOR", "NAME", "CREATED", "BY", "EXPIRES", "NOTE"]);
    for token in tokens {
        let users =
            token.users.as_ref().map(|users| Vec::from_iter(users.iter().map(String::as_str)).join(","));
        let notes = [
            (token.kind == TokenKind::Session).then(|| "browser session".into()),
            (token.kind == TokenKind::Link).then(|| "login link".into()),
            token.is_current.then(|| "in use here".into()),
            users.map(|users| format!("serves {users}")),
            token.replace.then(|| "may replace a node".into()),
        ];
        table.row([
            words::safe(&token.id),
            words::safe(token.user.as_deref().unwrap_or("(joining)")),
            words::safe(token.name.as_deref().unwrap_or("-")),
            words::moment(token.created),
            words::safe(&token.created_by),
            token.expires.map_or("never".into(), words::moment),
            words::safe(&notes.into_iter().flatten().collect::<Vec<_>>().join("; ")),
        ]);
    }
    table.print()
}

fn revoke(client: &Client, flags: &Revoke) -> Result<()> {
    // A token given by mistake must not travel in a path, which proxies log.
    ensure!(
        flags.id.bytes().all(|byte| byte.is_ascii_hexdigit()),
        "this is not a token's id; `dandori token list` shows the ids"
    );
    let token = client.revoke_token(&flags.id)?;
    if flags.format.json {
        return output::print_json(&token);
    }
    match &token.user {
        Some(user) => say!("Revoked token {} of {}.", flags.id, words::safe(user)),
        None => say!("Revoked join token {}. The nodes that have joined with it stay.", flags.id),
    }?;
    if token.is_current {
        note!(
            "It was the one in use here. Log in with another, or on the server's own machine restart the server."
        );
    }
    Ok(())
}
