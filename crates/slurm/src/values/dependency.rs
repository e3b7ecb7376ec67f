//! `--dependency`.

use dandori_model::Target;

use super::number;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Dependencies {
    pub conditions: Vec<Condition>,
    /// It waits for the user's earlier jobs of the same name.
    pub singleton: bool,
    /// Joined with `?`: one of them is enough.
    pub any_one: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Condition {
    pub kind: Kind,
    pub target: Target,
    /// After `+`.
    pub minutes: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Started,
    Ended,
    Succeeded,
    Failed,
    /// Each task waits for the success of the one with its index.
    Corresponding,
}

impl Dependencies {
    /// An empty text and `0` are none.
    pub fn read(text: &str) -> Option<Self> {
        let mut all = Self { any_one: text.contains('?'), ..Self::default() };
        if all.any_one && text.contains(',') {
            return None;
        }
        for part in text.split([',', '?']).filter(|part| !["", "0"].contains(part)) {
            if part.eq_ignore_ascii_case("singleton") {
                all.singleton = true;
                continue;
            }
            let (kind, ids) = part.split_once(':').unwrap_or(("afterany", part));
            let kind = match kind.to_ascii_lowercase().as_str() {
                "after" => Kind::Started,
                "afterany" | "afterburstbuffer" => Kind::Ended,
                "afterok" => Kind::Succeeded,
                "afternotok" => Kind::Failed,
                "aftercorr" => Kind::Corresponding,
                _ => return None,
            };
            for id in ids.split(':') {
                let (id, minutes) = id.split_once('+').unwrap_or((id, "0"));
                let target = id.strip_suffix("_*").unwrap_or(id).parse().ok()?;
                all.conditions.push(Condition { kind, target, minutes: number(minutes)? });
            }
        }
        all.any_one &= all.conditions.len() + usize::from(all.singleton) > 1;
        Some(all)
    }
}
