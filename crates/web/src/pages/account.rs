//! The visitor's own password, sessions and tokens.

use axum::http::Method;
use axum::routing::{get, post};
use dandori_model::access::{Token, TokenKind};
use dandori_model::logins::{Password, PasswordChange, SHORTEST_PASSWORD};
use maud::{Markup, html};
use serde::Deserialize;

use super::admin::tokens::{self, Place};
use super::notices;
use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Visit};
use crate::{Routes, parts, words};

pub fn routes() -> Routes {
    Routes::new().route("/account", get(account)).route("/account/password", post(set_own_password))
}

async fn account(visit: Visit) -> Result {
    let user = &visit.visitor.user;
    let all: Vec<Token> = visit.api.ask("tokens", &[("user", user)]).await?;
    let (own, logins): (Vec<_>, Vec<_>) = all.into_iter().partition(|token| token.kind == TokenKind::User);
    let new = html! { button.small type="button" data-opens="new-token" { (Icon::PLUS) "New token" } };
    let none = html! { p { "A token lets the command line or a script act as you, from any machine." } };
    let tokens = match own.is_empty() {
        true => parts::empty(Icon::KEY, "No tokens", none),
        false => tokens::table(&visit, &own, Place::Account),
    };
    let body = html! {
        div.grid {
            (password_card(&visit, user, "/account/password").await?)
            (notices::of_visitor(&visit).await?)
        }
        @if !logins.is_empty() {
            (parts::card("Browser sessions", tokens::table(&visit, &logins, Place::Account)))
        }
        (parts::card_with("Tokens", new, tokens))
        (tokens::dialog(&visit, Place::Account))
    };
    let lead = html! { "You are logged in as " (user) @if visit.visitor.admin { ", an admin" } "." };
    Ok(visit.page("Account").lead(lead).live(true).show(body))
}

async fn password_of(visit: &Visit, user: &str) -> Result<Option<Password>> {
    Ok(visit.api.ask::<Vec<Password>>("passwords", &[("user", user)]).await?.pop())
}

/// Nothing, if the visitor has one.
pub async fn password_reminder(visit: &Visit) -> Result<Markup> {
    let password = password_of(visit, &visit.visitor.user).await?;
    Ok(html! {
        @if password.is_none() {
            p.notice #no-password {
                "You have no password, so logging in again will take a new login link. "
                a href="/account" { "Choose a password" }
            }
        }
    })
}

pub async fn password_card(visit: &Visit, user: &str, action: &str) -> Result<Markup> {
    let password = password_of(visit, user).await?;
    let needs_old = password.is_some() && visit.visitor.is_from_password && visit.visitor.user == user;
    let field = |name: &str, label: &str, kind: &str, hint: &str| {
        let input = html! {
            input type="password" id=(name) name=(name) autocomplete=(kind) required[name == "old"];
        };
        parts::field(name, label, hint, input)
    };
    let fields = html! {
        // For password managers.
        input hidden autocomplete="username" value=(user);
        @if needs_old { (field("old", "Old password", "current-password", "")) }
        (field("new", "New password", "new-password", &format!("At least {SHORTEST_PASSWORD} characters.")))
        (field("again", "Once more", "new-password", ""))
        div.actions {
            button.primary { "Set password" }
            @if password.is_some() {
                button.danger name="remove" value="true"
                    data-confirm="Remove the password? Logging in will then take a login link." { "Remove" }
            }
        }
    };
    let body = html! {
        p.faint {
            @match &password {
                None => { "There is none, so logging in takes a login link." }
                Some(password) => {
                    "Set by " (password.set_by) ", " (visit.clock.relative(password.set)) ". "
                    @if let Some(expires) = password.expires {
                        "It works until " (visit.clock.at(expires)) ". "
                    }
                    "A change logs other browsers out."
                }
            }
        }
        (parts::form(visit, action, fields))
    };
    Ok(parts::card("Password", body))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PasswordForm {
    old: Option<String>,
    new: String,
    again: String,
    remove: bool,
}

impl PasswordForm {
    /// Then goes to the page at `address`.
    pub async fn apply(self, visit: &Visit, user: &str, address: &str) -> Result {
        if !self.remove && self.new != self.again {
            return Err(Trouble::refused("the two new passwords differ; type them again"));
        }
        let change = PasswordChange { new: (!self.remove).then_some(self.new), old: self.old };
        let path = format!("passwords/{}", words::escaped(user));
        let password: Option<Password> = visit.api.call(Method::PUT, &path, &change).await?;
        Ok(visit.done(
            address,
            if password.is_some() { "The password is set." } else { "The password is removed." },
        ))
    }
}

async fn set_own_password(visit: Visit, Form(form): Form<PasswordForm>) -> Result {
    form.apply(&visit, &visit.visitor.user, "/account").await
}
