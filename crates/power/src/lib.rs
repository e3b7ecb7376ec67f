//! Wakes machines, and makes, lists and destroys cloud instances. Every call blocks, for a limited time.
//!
//! An error is part of a sentence, is shown to every user, and holds no secret.

mod commands;
mod ec2;
mod http;
mod program;
mod redfish;
mod start;
mod wake;

use dandori_model::power::Pool;

pub use self::start::Start;
pub use self::wake::{check_password, wake};

const REASON_CHARS: usize = 300;
const LEFT_OUT: &str = "(hidden)";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Creation {
    /// With the provider's id, if it gave one.
    Made(Option<String>),
    /// Nothing was made.
    Refused(String),
    /// Part of it may have been made, and is to be destroyed.
    Failed(String),
    /// It may yet come up.
    Unknown(String),
}

/// An instance that the provider has under a pool's tag.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub tag: String,
    pub id: Option<String>,
    /// Why it does not run.
    pub fate: Option<String>,
    /// It costs nothing more.
    pub is_destroyed: bool,
}

/// The provider of one pool of one cluster.
#[derive(Clone, Copy)]
pub struct Provider<'a> {
    pub cluster: &'a str,
    pub pool: &'a Pool,
}

impl Provider<'_> {
    pub fn create(self, tag: &str, start: &Start) -> Creation {
        let hide = |why: String| {
            why.replace(&start.join.to_string(), LEFT_OUT).replace(&start.join.secret, LEFT_OUT)
        };
        match if self.is_ec2() { ec2::create(self, tag, start) } else { commands::create(self, tag, start) } {
            Creation::Made(id) => Creation::Made(id.filter(|id| hide(id.clone()) == *id)),
            Creation::Refused(why) => Creation::Refused(hide(why)),
            Creation::Failed(why) => Creation::Failed(hide(why)),
            Creation::Unknown(why) => Creation::Unknown(hide(why)),
        }
    }

    pub fn destroy(self, tag: &str, id: Option<&str>) -> Result<(), String> {
        if self.is_ec2() { ec2::destroy(self, tag, id) } else { commands::destroy(self, tag, id) }
    }

    pub fn list(self) -> Result<Vec<Listed>, String> {
        if self.is_ec2() { ec2::list(self) } else { commands::list(self) }
    }

    fn is_ec2(self) -> bool {
        self.pool.ec2.region.is_some()
    }

    /// What tells this pool's instances from all others. It is fit to be part of a host name.
    fn mark(self) -> String {
        format!(
            "dandori-{}",
            &blake3::hash(format!("{} {}", self.cluster, self.pool.name).as_bytes()).to_hex()[..12]
        )
    }
}

/// What something outside has said, fit to be shown. A word that is as long as a token is left out.
fn quote(text: &str) -> String {
    const LONGEST_WORD: usize = 120;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let words = Vec::from_iter(words.map(|word| if word.len() > LONGEST_WORD { LEFT_OUT } else { word }));
    words.join(" ").trim_end_matches('.').chars().take(REASON_CHARS).collect()
}
