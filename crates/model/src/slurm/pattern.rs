//! Slurm's patterns in the names of input and output files.

use crate::{JobId, OsText};

/// What `%a` gives outside an array.
const NO_INDEX: u32 = u32::MAX - 1;
const WIDEST: usize = 10;

/// What the patterns stand for.
#[derive(Debug, Clone, Copy, Default)]
pub struct FileNaming<'a> {
    /// `SLURM_JOB_ID`.
    pub job: JobId,
    /// The array's id, and this task's index.
    pub array: Option<(JobId, u32)>,
    /// `None` for the batch script.
    pub step: Option<u32>,
    pub rank: u32,
    pub node_index: u32,
    pub restarts: u32,
    pub name: &'a str,
    pub user: &'a str,
    pub node: &'a str,
}

impl FileNaming<'_> {
    pub fn expand(&self, pattern: &OsText) -> OsText {
        if pattern.0.contains(&b'\\') {
            return unescaped(pattern);
        }
        let (mut path, mut rest) = (Vec::new(), pattern.0.as_slice());
        while let Some((&byte, after)) = rest.split_first() {
            match (byte == b'%').then(|| self.field(after)).flatten() {
                Some((value, after)) => {
                    path.extend(value.bytes());
                    rest = after;
                }
                None => {
                    path.push(byte);
                    rest = after;
                }
            }
        }
        OsText(path)
    }

    /// Of the text after a `%`: the value, and what follows it.
    fn field<'t>(&self, text: &'t [u8]) -> Option<(String, &'t [u8])> {
        let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let width =
            digits.iter().fold(0, |width, digit| (width * 10 + usize::from(digit - b'0')).min(WIDEST));
        let padded = |number: u64| format!("{number:0width$}");
        let (array, index) = self.array.unwrap_or((self.job, NO_INDEX));
        let (letter, rest) = rest.split_first()?;
        let value = match (letter, self.step) {
            (b'%', _) if digits.is_empty() => "%".into(),
            (b'A', _) => padded(array.0),
            (b'a', _) => padded(index.into()),
            (b'b', _) => padded((index % 10).into()),
            (b'J', Some(step)) => format!("{}.{step}", padded(self.job.0)),
            (b'J' | b'j', _) => padded(self.job.0),
            (b's', Some(step)) => padded(step.into()),
            (b's', None) => "batch".into(),
            (b't', _) => padded(self.rank.into()),
            (b'n', _) => padded(self.node_index.into()),
            (b'r', _) => padded(self.restarts.into()),
            (b'N', _) => self.node.split('.').next()?.into(),
            (b'u', _) => self.user.into(),
            (b'x', _) => self.name.into(),
            _ => return None,
        };
        Some((value, rest))
    }
}

/// A backslash stands for the byte after it.
fn unescaped(pattern: &OsText) -> OsText {
    let (mut bytes, mut path) = (pattern.0.iter().copied(), Vec::new());
    while let Some(byte) = bytes.next() {
        path.extend(if byte == b'\\' { bytes.next() } else { Some(byte) });
    }
    OsText(path)
}
