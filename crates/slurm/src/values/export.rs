//! `--export`.

use dandori_model::OsText;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Export {
    /// All the submitter's variables go along, beside those listed.
    pub all: bool,
    /// `NIL`: not even those of a login.
    pub is_bare: bool,
    /// Those without a value keep the submitter's.
    pub listed: Vec<(OsText, Option<OsText>)>,
}

impl Default for Export {
    fn default() -> Self {
        Self { all: true, is_bare: false, listed: Vec::new() }
    }
}

impl Export {
    /// Commas part the variables, except between quotes, which stay in the value.
    pub fn read(text: &[u8]) -> Option<Self> {
        let mut export = Self { all: false, ..Self::default() };
        let mut quote = None;
        let is_break = |&byte: &u8| {
            match (quote, byte) {
                (None, b'\'' | b'"') => quote = Some(byte),
                (Some(open), _) if open == byte => quote = None,
                _ => {}
            }
            quote.is_none() && byte == b','
        };
        for part in text.split(is_break).filter(|part| !part.is_empty()) {
            match (&part.to_ascii_uppercase()[..], part.iter().position(|&byte| byte == b'=')) {
                (b"ALL", _) => export.all = true,
                (b"NONE", _) => {}
                (b"NIL", _) => export.is_bare = true,
                (_, Some(0)) => return None,
                (_, Some(at)) => {
                    export.listed.push((OsText(part[..at].into()), Some(OsText(part[at + 1..].into()))))
                }
                (_, None) => export.listed.push((OsText(part.into()), None)),
            }
        }
        Some(export)
    }
}
