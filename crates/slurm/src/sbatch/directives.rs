//! The words of a script's directives.

use dandori_model::OsText;

use crate::Fault;

/// The comments before the first command, with their line numbers.
fn head(script: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = (1..).zip(script.split(|&byte| byte == b'\n'));
    lines.take_while(|(_, line)| matches!(line.trim_ascii_start(), [] | [b'#', ..]))
}

pub fn has_directives(script: &[u8]) -> bool {
    head(script).any(|(_, line)| line.starts_with(b"#SBATCH"))
}

/// A warning, if a line looks like a directive and is none. Those in a here-document are for another script.
pub fn misplaced(script: &[u8]) -> Option<&'static str> {
    let (read, lines) = (head(script).count(), script.split(|&byte| byte == b'\n'));
    let mut own = lines.take_while(|line| !line.windows(2).any(|pair| pair == b"<<")).enumerate();
    let looks_so = |line: &[u8]| {
        line.trim_ascii_start().get(..9).is_some_and(|it| it.eq_ignore_ascii_case(b"#SBATCH -"))
    };
    own.any(|(place, line)| looks_so(line) && (place >= read || !line.starts_with(b"#SBATCH"))).then_some(
        "an #SBATCH line is passed over: write it in capitals, in the first column, above the first command",
    )
}

/// All the lines that begin with `mark` make one list.
pub fn words(script: &[u8], mark: &[u8]) -> Result<Vec<OsText>, Fault> {
    let mut words = Vec::new();
    for (number, line) in head(script) {
        if let Some(rest) = line.strip_prefix(mark) {
            let unmatched =
                || Fault::refused(format!("line {number}: Unmatched quote in a directive; close it"));
            words.extend(split(rest).ok_or_else(unmatched)?);
        }
    }
    Ok(words)
}

/// Quotes group, a backslash takes the next byte as it is, and `#` ends the line. Nothing is expanded.
fn split(line: &[u8]) -> Option<Vec<OsText>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = line.iter().copied();
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (_, b'\\') => word.get_or_insert_default().extend(bytes.next()),
            (Some(open), _) if open == byte => quote = None,
            (None, b'"' | b'\'') => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            (None, b'#') => break,
            (None, _) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    quote.is_none().then(|| words.into_iter().chain(word).map(OsText).collect())
}
