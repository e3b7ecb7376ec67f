//! `status` and `node token`.

use anyhow::Result;
use clap::Args;
use console::style;
use dandori_client::Client;
use dandori_model::access::Reach;
use dandori_model::api::{InvitationRequest, Status};
use dandori_model::{JoinToken, Pin, Span};
use serde::Serialize;
use serde_json::json;

use crate::connection::Connection;
use crate::host;
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

#[derive(Args)]
pub struct Token {
    /// How long machines can join with it
    #[arg(long, value_name = "SPAN", default_value = "1d")]
    valid_for: Span,
    /// The machines run only these users' jobs
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = parse::word)]
    users: Vec<String>,
    /// Let a machine take the place of an offline node of its name, as after a reinstall
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    stated: Stated,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Stated {
    /// The address by which other machines reach the server, if not by its name and port
    #[arg(long, value_name = "URL", value_parser = url)]
    url: Option<String>,
}

fn url(text: &str) -> Result<String> {
    Client::new(text, None, "")?;
    Ok(text.trim().trim_end_matches('/').into())
}

impl Stated {
    /// What goes into a token.
    pub fn address(&self, client: &Client, server: &Reach) -> (String, Option<Pin>) {
        (self.url.clone().unwrap_or_else(|| server.url_for_others(client.url(), &host::name())), server.pin)
    }

    pub fn warn_of_loopback(&self, url: &str) {
        if let Some(port) = Reach::loopback_port(url).filter(|_| self.url.is_none()) {
            note!(
                "The server listens on loopback only, so no other machine can reach it. To change that, run \
                 `dandori down`, start it with `--listen 0.0.0.0:{port}`, and make a new token."
            );
        }
    }
}

pub fn status(format: Format) -> Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        url: &'a str,
        pin: Option<Pin>,
        #[serde(flatten)]
        status: Status,
    }

    let client = Connection::open()?.client()?;
    let status = client.status()?;
    if format.json {
        return output::print_json(&Report { url: client.url(), pin: client.pin(), status });
    }
    let mut table = Table::default();
    table.field("Server", client.url());
    table.field_if("Pin", client.pin());
    table.field("Version", words::safe(&status.version));
    table.field("Started", words::moment(status.started));
    table.field("User", words::safe(&status.user) + if status.admin { " (admin)" } else { "" });
    table.field("Nodes", format!("{} of {} up", status.nodes_up, status.nodes));
    table.field("Cores", format!("{} of {} in use", status.cpus_reserved, status.cpus));
    table.field("Jobs", format!("{} unfinished", status.unfinished_jobs));
    table.field_if("Tasks", (status.tasks.total() > 0).then(|| words::counts(&status.tasks)));
    table.field_if("Trouble", status.trouble.map(|trouble| style(words::safe(&trouble)).red()));
    table.print()
}

pub fn token(flags: Token) -> Result<()> {
    let client = Connection::open()?.client()?;
    let users = (!flags.users.is_empty()).then(|| flags.users.into_iter().collect());
    let invitation = client.invite_with(&InvitationRequest {
        valid_for: flags.valid_for,
        users,
        replace: flags.replace,
    })?;
    let (url, pin) = flags.stated.address(&client, &invitation.server);
    // A stated address must go with the pin.
    Client::new(&url, pin, "")?;
    let token = JoinToken { cluster: invitation.cluster, url: url.clone(), pin, secret: invitation.secret };
    if flags.format.json {
        output::print_json(
            &json!({ "token": token.to_string(), "id": invitation.id, "url": url, "pin": pin, "expires": invitation.expires }),
        )?;
    } else {
        say!("{token}")?;
        note!(
            "On each machine, run `dandori agent --join TOKEN`. It is good for any number of them until {}.",
            words::moment(invitation.expires)
        );
    }
    flags.stated.warn_of_loopback(&url);
    Ok(())
}
