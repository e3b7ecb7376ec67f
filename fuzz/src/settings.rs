//! What people write in settings: hours, receivers of notices, a database's URL and a file of keys.

// These are private to their crates, so their sources are borrowed.
#[path = "../../crates/agent/src/sense/hours.rs"]
mod hours;
#[allow(dead_code)]
#[path = "../../crates/server/src/notices/receiver.rs"]
mod receiver;

use dandori_store::PostgresUrl;
use receiver::Receiver;

use crate::text;

const PASSWORD: &str = "qjxzvkwqjxzv";

pub fn values(input: &[u8]) {
    let text = text(input);
    if let Ok(hours) = text.parse::<hours::Hours>() {
        hours.closed_until(jiff::civil::datetime(2026, 3, 1, 23, 59, 0, 0));
    }
    if let Ok(receiver) = text.parse::<Receiver>() {
        assert_eq!(receiver.in_full().parse().ok(), Some(receiver));
    }
    let _ = text.parse::<PostgresUrl>();
    if !text.contains(PASSWORD) {
        let url = format!("postgres://ann:{PASSWORD}@{text}").parse::<PostgresUrl>();
        assert!(!url.map_or_else(|refusal| refusal.0, |url| url.to_string()).contains(PASSWORD));
    }
}

pub fn keys(input: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let _ = dandori_store::read_keys(file.path());
}
