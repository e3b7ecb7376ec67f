//! The audit log: who changed what, who read another's job, and who was refused.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::request::Parts;
use axum::http::{Method, Uri};
use dandori_model::JobId;
use dandori_model::access::{AUDIT_DETAIL_CHARACTERS, AuditEntry};

use crate::api::Caller;
use crate::driver::{Core, Driver, now};
use crate::failure::Result;

/// Within this long, the same read or refusal is noted once.
const SPELL: Duration = Duration::from_secs(600);
/// Of each user, and of all strangers together.
const REFUSALS_IN_A_SPELL: u32 = 30;
/// The reads that are remembered, so as not to be noted again.
const REMEMBERED: usize = 10_000;

/// Goes into the same commit as the change. `action` is the command's name, such as `queue set`. The detail must
/// hold no secret, and nothing of a job's command.
pub fn note(core: &mut Core, caller: &Caller, action: &str, detail: String) -> Result<()> {
    Ok(core.store.add_to_audit(&entry(Some(&caller.user), caller.job, action, &detail))?)
}

/// As [`note`], for a user who has no token yet.
pub fn note_by(core: &mut Core, user: &str, action: &str, detail: String) -> Result<()> {
    Ok(core.store.add_to_audit(&entry(Some(user), None, action, &detail))?)
}

/// As [`note`], for what no user did.
pub fn note_unsigned(core: &mut Core, action: &str, detail: String) -> Result<()> {
    Ok(core.store.add_to_audit(&entry(None, None, action, &detail))?)
}

fn entry(user: Option<&str>, job: Option<JobId>, action: &str, detail: &str) -> AuditEntry {
    let detail = match detail.char_indices().nth(AUDIT_DETAIL_CHARACTERS) {
        Some((end, _)) => format!("{}...", &detail[..end]),
        None => detail.into(),
    };
    AuditEntry { at: now(), user: user.map(Into::into), job, action: action.into(), detail, refused: false }
}

/// The reads and refusals of this spell.
#[derive(Default)]
pub struct Lately {
    began: Option<Instant>,
    noted: HashSet<(Option<String>, String)>,
    refusals: HashMap<Option<String>, u32>,
}

impl Lately {
    /// What is to be written for an entry, if anything.
    fn sift(&mut self, now: Instant, mut entry: AuditEntry) -> Option<AuditEntry> {
        if self.began.is_none_or(|began| now - began >= SPELL) {
            *self = Self { began: Some(now), ..Self::default() };
        }
        let key = (entry.user.clone(), entry.detail.clone());
        if self.noted.contains(&key) {
            return None;
        }
        if entry.refused {
            let count = self.refusals.entry(entry.user.clone()).or_default();
            if *count == REFUSALS_IN_A_SPELL {
                return None;
            }
            *count += 1;
            if *count == REFUSALS_IN_A_SPELL {
                entry.detail += "; further refusals are not noted for some minutes";
            }
        }
        if self.noted.len() == REMEMBERED {
            self.noted.clear();
        }
        self.noted.insert(key);
        Some(entry)
    }
}

/// Notes what one request did that changed nothing. The request does not wait for that.
#[derive(Clone)]
pub struct Witness {
    driver: Driver,
    lately: Arc<Mutex<Lately>>,
    method: Method,
    uri: Uri,
}

impl Witness {
    pub fn new(driver: &Driver, lately: &Arc<Mutex<Lately>>, parts: &Parts) -> Self {
        let (method, uri) = (parts.method.clone(), parts.uri.clone());
        Self { driver: driver.clone(), lately: Arc::clone(lately), method, uri }
    }

    /// Without its query, or anything else that is long enough to be a token.
    fn request(&self) -> String {
        let parts = self.uri.path().split('/').map(|part| if part.len() < 40 { part } else { "..." });
        format!("{:.10} {:.200}", self.method.as_str(), parts.collect::<Vec<_>>().join("/"))
    }

    pub fn read(&self, user: &str, what: &str) {
        self.write(entry(Some(user), None, "read", &format!("{}: {what}", self.request())));
    }

    pub fn refusal(&self, user: Option<&str>, job: Option<JobId>, why: &str) {
        self.write(AuditEntry {
            refused: true,
            ..entry(user, job, "request", &format!("{}: {why}", self.request()))
        });
    }

    fn write(&self, entry: AuditEntry) {
        let sifted = self.lately.lock().unwrap_or_else(PoisonError::into_inner).sift(Instant::now(), entry);
        let Some(entry) = sifted else { return };
        drop(self.driver.change(move |core| {
            // A write that fails would take the rest of its batch with it.
            if core.trouble.is_some() {
                log::warn!("not in the audit log: {} by {:?}, {:?}", entry.action, entry.user, entry.detail);
                return Ok(());
            }
            Ok(core.store.add_to_audit(&entry)?)
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_refusals_hides_no_other_users_and_ends_with_its_spell() {
        let refusal = |user, number: u32| AuditEntry {
            refused: true,
            ..entry(user, None, "request", &number.to_string())
        };
        let (mut lately, start) = (Lately::default(), Instant::now());
        let kept: Vec<_> = (0..1000).filter_map(|number| lately.sift(start, refusal(None, number))).collect();
        assert_eq!(kept.len(), REFUSALS_IN_A_SPELL as usize);
        assert!(kept.last().unwrap().detail.contains("further refusals"));
        assert!(lately.sift(start, refusal(Some("ann"), 0)).is_some());
        assert!(lately.sift(start, refusal(Some("ann"), 0)).is_none());
        assert!(lately.sift(start + SPELL, refusal(None, 0)).is_some());
    }
}
