//! What a browser keeps for us: the session's token, and a few preferences.

use axum::http::{HeaderMap, HeaderName, header};
use dandori_model::Span;
use percent_encoding::percent_decode_str;

use crate::words;

pub type SetCookie = [(HeaderName, String); 1];

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let mut pairs = lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
    pairs.find(|(key, _)| *key == name).map(|(_, value)| percent_decode_str(value).decode_utf8_lossy().into())
}

pub fn host(headers: &HeaderMap) -> &str {
    headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default()
}

/// A host's ports share their cookies, and two servers on it must not log each other out.
fn token_name(headers: &HeaderMap) -> String {
    let port = host(headers).rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    port.map_or_else(|| "dandori-session".into(), |port| format!("dandori-session-{port}"))
}

pub fn token(headers: &HeaderMap) -> Option<String> {
    cookie(headers, &token_name(headers)).filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()))
}

/// A life of zero ends the session.
pub fn keep_token(request: &HeaderMap, has_tls: bool, token: &str, life: Span) -> SetCookie {
    let is_behind_tls = request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https")
        || request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if has_tls || is_behind_tls { "; Secure" } else { "" };
    set(&token_name(request), token, life, secure)
}

/// Holds what the next page tells the visitor has been done.
pub const NEWS: &str = "dandori-news";

pub fn keep_news(news: &str) -> SetCookie {
    // A cookie holds 4K, and a character may take twelve bytes of that.
    let news: String = news.chars().take(300).collect();
    set(NEWS, &news, Span::seconds(if news.is_empty() { 0 } else { 30 }), "")
}

fn set(name: &str, value: &str, life: Span, more: &str) -> SetCookie {
    let (value, age) = (words::escaped(value), life.as_seconds().floor());
    [(header::SET_COOKIE, format!("{name}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{more}"))]
}

/// What a form must send to prove that one of our pages made it.
pub fn form_proof(token: &str) -> blake3::Hash {
    blake3::derive_key("dandori form proof 1", token.as_bytes()).into()
}
