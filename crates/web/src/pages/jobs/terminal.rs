//! What a program wrote for a terminal, as plain text. Escape sequences and control characters are dropped, and what
//! follows a carriage return replaces its line.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
/// A sequence that has not ended by then is taken to end there.
const LONGEST_SEQUENCE: usize = 512;

#[derive(Debug, Default, PartialEq)]
pub struct Plain {
    pub text: String,
    /// The text replaces the last line of what came before.
    pub rewinds: bool,
    /// The end of the piece, which can be read only with what follows. It goes in front of the next piece.
    pub held: Vec<u8>,
}

pub fn plain(mut bytes: &[u8], is_last: bool) -> Plain {
    let (mut kept, mut line_start) = (Vec::with_capacity(bytes.len()), 0);
    let (mut has_returned, mut rewinds) = (false, false);
    while let Some(&byte) = bytes.first() {
        let Some(length) = (if byte == ESCAPE { sequence(bytes) } else { Some(1) }) else { break };
        bytes = &bytes[length..];
        match byte {
            b'\r' => has_returned = true,
            b'\n' => {
                kept.push(byte);
                (line_start, has_returned) = (kept.len(), false);
            }
            _ if byte.is_ascii_control() && byte != b'\t' => {}
            _ => {
                if std::mem::take(&mut has_returned) {
                    kept.truncate(line_start);
                    rewinds |= line_start == 0;
                }
                kept.push(byte);
            }
        }
    }
    let mut held = Vec::new();
    if !is_last {
        held = kept.split_off(kept.len() - part_of_a_character(&kept));
        held.extend(has_returned.then_some(b'\r'));
        held.extend(bytes);
    }
    Plain { text: String::from_utf8_lossy(&kept).into(), rewinds, held }
}

/// The length of the escape sequence that `bytes` begin with, unless it may go on. None takes a line feed with it.
fn sequence(bytes: &[u8]) -> Option<usize> {
    let kind = *bytes.get(1)?;
    let is_string = matches!(kind, b']' | b'P' | b'X' | b'^' | b'_');
    let first = if is_string || kind == b'[' { 2 } else { 1 };
    let end =
        bytes.iter().enumerate().take(LONGEST_SEQUENCE).skip(first).find_map(|(at, &byte)| match byte {
            // The `ESC \` that ends a string is a sequence of its own.
            b'\n' | ESCAPE => Some(at),
            _ if is_string => (byte == BELL).then_some(at + 1),
            0x20..=0x2f => None,
            0x30..=0x3f if kind == b'[' => None,
            0x30..=0x7e => Some(at + 1),
            _ => Some(at),
        });
    end.or((bytes.len() >= LONGEST_SEQUENCE).then_some(LONGEST_SEQUENCE))
}

/// How many of the last bytes are the start of a character that is not yet whole.
fn part_of_a_character(bytes: &[u8]) -> usize {
    let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) { last.len() } else { 0 }
}

/// For bytes from the midst of a stream: from the next line on, or else from the next character.
pub fn after_a_gap(bytes: &[u8]) -> &[u8] {
    let line = bytes.iter().take(1024).position(|&byte| byte == b'\n').map(|end| end + 1);
    &bytes[line.unwrap_or_else(|| bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count())..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn colours_titles_and_overwritten_lines_are_dropped() {
        let written = "\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07a\tb\0\x1b(B\n 10%\r 50%\r\x1b[K100% é\r";
        assert_eq!(plain(written.as_bytes(), true).text, "red\na\tb\n100% é");
        assert_eq!(plain(b"\x1b]never ended\nnext", true).text, "\nnext");
        assert_eq!(after_a_gap(&"éa".as_bytes()[1..]), b"a");
    }

    fn part() -> impl Strategy<Value = Vec<u8>> {
        let known = ["\r", "\n", "\r\n", "\x1b", "\x1b[", "\x1b]", "\x07", "1;3", "m", "é", "語", "🦀"];
        prop_oneof![
            8 => proptest::sample::select(known.to_vec()).prop_map(Vec::from),
            2 => any::<u8>().prop_map(|byte| vec![byte]),
            1 => Just(vec![b'1'; 300]),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_text_is_the_same_however_it_is_cut(parts in proptest::collection::vec(part(), 0..30), size in 1..40_usize) {
            let (bytes, mut shown, mut held) = (parts.concat(), String::new(), Vec::new());
            for piece in bytes.chunks(size).chain([&[][..]]) {
                let next = plain(&[&held[..], piece].concat(), piece.is_empty());
                if next.rewinds {
                    shown.truncate(shown.rfind('\n').map_or(0, |end| end + 1));
                }
                shown += &next.text;
                held = next.held;
                prop_assert!(held.len() < LONGEST_SEQUENCE + 4);
            }
            prop_assert!(!shown.contains(['\r', '\x1b']));
            prop_assert_eq!(shown, plain(&bytes, true).text);
        }
    }
}
