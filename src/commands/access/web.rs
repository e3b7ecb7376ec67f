//! `web`.

use std::net::SocketAddr;

use anyhow::Result;
use clap::Args;
use dandori_model::Span;
use dandori_model::access::{Issued, Token};
use dandori_model::logins::{NewLink, link_address};
use serde_json::json;

use crate::commands::status::Stated;
use crate::connection::Connection;
use crate::host;
use crate::output::{self, Format, note, say, words};
use crate::parse;

#[derive(Args)]
pub struct Web {
    /// Whom it logs in, if you are an admin [default: you]
    #[arg(long, value_name = "NAME", value_parser = parse::word)]
    user: Option<String>,
    /// How long it waits to be opened; an admin may give up to 7d [default: 10m]
    #[arg(long, value_name = "SPAN")]
    valid_for: Option<Span>,
    #[command(flatten)]
    stated: Stated,
    #[command(flatten)]
    format: Format,
}

pub fn web(Web { user, valid_for, stated, format }: Web) -> Result<()> {
    let client = Connection::open_or_start()?.client()?;
    let Issued { secret, token: Token { id, user, expires, .. }, server } =
        client.create_link(&NewLink { user, valid_for })?;
    let (urls, pin) = stated.address(&client, &server);
    // A standby shows no pages, so the server that has just answered comes first.
    let url = urls.split(',').map(str::trim).min_by_key(|&url| url != client.current_url()).unwrap_or(&urls);
    let link = link_address(url, &secret);
    if format.json {
        return output::print_json(&json!({ "url": link, "id": id, "user": user, "expires": expires }));
    }
    say!("{}", words::safe(&link))?;
    note!(
        "Open it in a browser to log in as {}. It works once, until {}.",
        words::safe(&user.unwrap_or_default()),
        expires.map(words::moment).unwrap_or_default()
    );
    // Any other address is that of a proxy.
    if let Ok(listen) = server.listen.parse::<SocketAddr>()
        && listen.ip().is_loopback()
        && url.ends_with(&format!(":{}", listen.port()))
    {
        note!(
            "The server listens on loopback only. If your browser is on another machine, first run there: \
             ssh -N -L {}:{listen} {}",
            listen.port(),
            host::name()
        );
    }
    if pin.is_some() {
        note!(
            "The server has made its own certificate, so the browser will warn of it. An admin ends that by \
             giving the server the site's certificate."
        );
    }
    Ok(())
}
