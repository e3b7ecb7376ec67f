//! Listing, making and revoking tokens: everyone's for an admin, and a user's own for the account page.

use axum::extract::State;
use axum::routing::{get, post};
use dandori_model::Span;
use dandori_model::access::{NewToken, Token, TokenKind, User};
use dandori_model::api::InvitationRequest;
use maud::{Markup, html};
use serde::Deserialize;

use super::{ROWS, Search, cut_short, search_form, secret};
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::{Form, Query, Visit, typed};
use crate::{Routes, Site, parts, words};

pub fn routes() -> Routes {
    Routes::new()
        .route("/tokens", get(list).post(create))
        .route("/tokens/join", post(invite))
        .route("/tokens/revoke", post(revoke))
}

/// The page that a form is on.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Account,
    #[default]
    Tokens,
}

impl Place {
    fn address(self) -> &'static str {
        if self == Self::Account { "/account" } else { "/tokens" }
    }

    fn field(self) -> Markup {
        html! { input type="hidden" name="place" value=(self.address()[1..]); }
    }
}

async fn list(visit: Visit, Query(search): Query<Search>) -> Result {
    if !visit.visitor.admin {
        // The API would list their own, so it is asked for what it refuses.
        visit.api.get::<Vec<User>>("users").await?;
    }
    let mut tokens: Vec<Token> = visit.api.get("tokens").await?;
    tokens.retain(|token| {
        let texts = [Some(&*token.id), token.user.as_deref(), token.name.as_deref(), Some(noun(token))];
        texts.into_iter().flatten().any(|text| search.finds(text))
    });
    let body = html! {
        section.card {
            (search_form("q", &search.q, "User, name, kind or id"))
            @if tokens.is_empty() {
                (parts::empty(Icon::KEY, "No token matches", html! { a href="/tokens" { "Show all" } }))
            } @else {
                (table(&visit, &tokens, Place::Tokens))
            }
        }
        (dialog(&visit, Place::Tokens))
        (join_dialog(&visit))
    };
    let actions = html! {
        button type="button" data-opens="new-join-token" { (Icon::NODES) "New join token" }
        button.primary type="button" data-opens="new-token" { (Icon::PLUS) "New token" }
    };
    let lead = html! { "Tokens, browser sessions and unused login links, newest first." };
    Ok(visit.page("Tokens").lead(lead).actions(actions).live(true).show(body))
}

fn noun(token: &Token) -> &'static str {
    match token.kind {
        TokenKind::User => "Token",
        TokenKind::Join => "Join token",
        TokenKind::Session => "Browser session",
        TokenKind::Link => "Login link",
    }
}

/// Takes them oldest first.
pub fn table(visit: &Visit, tokens: &[Token], place: Place) -> Markup {
    let head = html! {
        th { "Name" }
        @if place == Place::Tokens { th { "For" } }
        th.wide { "Id" } th.wide { "Made" } th.wide[place == Place::Tokens] { "Expires" }
        th { span.unseen { "Actions" } }
    };
    let rows = html! { @for token in tokens.iter().rev().take(ROWS) { (row(visit, token, place)) } };
    html! { (parts::table(head, rows)) (cut_short(tokens.len())) }
}

fn row(visit: &Visit, token: &Token, place: Place) -> Markup {
    let question = match token.kind {
        TokenKind::User => {
            "Revoke this token? What uses it stops working, and browsers that it logged in are logged out."
        }
        TokenKind::Join => "Revoke this join token? The nodes that have joined with it stay.",
        TokenKind::Session => "Log this browser out?",
        TokenKind::Link => "Revoke this login link?",
    };
    let revoke = html! {
        input type="hidden" name="id" value=(token.id);
        (place.field())
        button.small.quiet.danger data-confirm=(question) { "Revoke" }
    };
    html! {
        tr id={ "token-" (token.id) } {
            td {
                (token.name.as_deref().unwrap_or(noun(token)))
                @if token.name.is_some() && place == Place::Tokens { small { (noun(token)) } }
            }
            @if place == Place::Tokens { td { (bearer(token)) } }
            td.wide { code.faint.whole { (token.id) } }
            td.wide {
                (visit.clock.relative(token.created))
                @if token.user.as_ref() != Some(&token.created_by) { small { "by " (token.created_by) } }
            }
            td.wide[place == Place::Tokens] {
                @match token.expires {
                    Some(expires) => { (visit.clock.relative(expires)) }
                    None => { span.faint { "never" } }
                }
            }
            td {
                div.actions {
                    @if token.is_current { span.badge.good { "in use here" } }
                    @else { (parts::form(visit, "/tokens/revoke", revoke)) }
                }
            }
        }
    }
}

fn bearer(token: &Token) -> Markup {
    html! {
        @match &token.user {
            Some(user) => { a href={ "/users/" (words::escaped(user)) } { (user) } }
            None => { "New nodes" }
        }
        @if let Some(users) = &token.users {
            small { "that serve " (Vec::from_iter(users.iter().map(String::as_str)).join(", ")) }
        }
        @if token.replace { small { "that may replace a node" } }
    }
}

/// A button opens it as `new-token`.
pub fn dialog(visit: &Visit, place: Place) -> Markup {
    let fields = html! {
        (place.field())
        @if place == Place::Tokens { (parts::text_field("user", "User", "", &visit.visitor.user)) }
        (parts::text_field("name", "Name", "One word to know it by, such as laptop.", ""))
        (parts::text_field("valid_for", "Valid for", "Such as 12h or 90d. Empty is as long as can be.", ""))
    };
    parts::dialog(visit, "new-token", "New token", "/tokens", "Make token", fields)
}

fn join_dialog(visit: &Visit) -> Markup {
    let fields = html! {
        (parts::text_field("valid_for", "Valid for", "Any number of machines can join in this time.", "1d"))
        (parts::text_field("users", "Users", "They run only these users' jobs. Empty is everyone's.", ""))
        (parts::tick("replace", "A machine may take the place of an offline node of its name", false))
    };
    parts::dialog(visit, "new-join-token", "New join token", "/tokens/join", "Make join token", fields)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    place: Place,
    id: String,
    user: String,
    name: String,
    valid_for: String,
    users: String,
    replace: bool,
}

async fn create(State(site): State<Site>, visit: Visit, Form(form): Form<Fields>) -> Result {
    let new = NewToken {
        user: typed("User", &form.user)?,
        name: typed("Name", &form.name)?,
        valid_for: typed("Valid for", &form.valid_for)?,
    };
    let card = secret::token(&visit, &site, visit.api.post("tokens", &new).await?);
    Ok(secret::show(&visit, "New token", form.place.address(), card))
}

async fn invite(State(site): State<Site>, visit: Visit, Form(form): Form<Fields>) -> Result {
    let users = form.users.split([',', ' ']).filter(|user| !user.is_empty()).map(String::from);
    let request = InvitationRequest {
        valid_for: typed("Valid for", &form.valid_for)?.unwrap_or(Span::seconds(86_400)),
        users: (!form.users.trim().is_empty()).then(|| users.collect()),
        replace: form.replace,
    };
    let card = secret::join_token(&visit, &site, visit.api.post("invitations", &request).await?);
    Ok(secret::show(&visit, "New join token", "/tokens", card))
}

async fn revoke(visit: Visit, Form(form): Form<Fields>) -> Result {
    let token: Token = visit.api.delete(&format!("tokens/{}", words::escaped(&form.id))).await?;
    Ok(visit.done(form.place.address(), &format!("{} {} is revoked.", noun(&token), token.id)))
}
