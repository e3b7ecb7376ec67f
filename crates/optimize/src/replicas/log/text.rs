//! From bytes to lines and cells, as editors and spreadsheets save them.

/// A space comes last, since names may hold one.
pub(super) const SEPARATORS: [char; 5] = [',', ';', '\t', '|', ' '];

/// Takes UTF-16 with its mark, or else UTF-8. Other bytes are read as Latin-1, which keeps different names apart.
pub(super) fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit)))
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match std::str::from_utf8(rest) {
            Ok(text) => text.to_owned(),
            Err(_) => rest.iter().copied().map(char::from).collect(),
        },
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The trimmed cells of a line, or nothing if a quote is left open. A row is never more than one line, so that a
/// stray quote is reported where it is.
pub(super) fn cells(line: &str, separator: char) -> Option<Vec<String>> {
    let (mut cells, mut cell, mut quoted) = (Vec::new(), String::new(), false);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if quoted && characters.next_if_eq(&'"').is_some() => cell.push('"'),
            '"' if quoted || cell.is_empty() => quoted = !quoted,
            _ if character == separator && !quoted => cells.push(std::mem::take(&mut cell)),
            _ if character.is_whitespace() && cell.is_empty() => {}
            _ => cell.push(character),
        }
    }
    cells.push(cell);
    cells.iter_mut().for_each(|cell| cell.truncate(cell.trim_end().len()));
    // Columns that are lined up with spaces have any number between them.
    cells.retain(|cell| separator != ' ' || !cell.is_empty());
    (!quoted).then_some(cells)
}

/// Enough of a cell to know it by in a message, with nothing that a terminal would act on.
pub(super) fn excerpt(cell: &str) -> String {
    cell.chars().take(40).map(|it| if it.is_control() { '?' } else { it }).collect()
}
