//! Files of JSON lines, to which one machine appends and which another reads.
//!
//! NFS promises only that what was written before a close is seen after the next open. So neither side keeps the
//! file open.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use dandori_agent::channel::append_line;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// So much is read at once, or else one line.
const READ_BYTES: u64 = 1 << 20;

pub struct Writer {
    path: PathBuf,
    unwritten: Vec<u8>,
}

impl Writer {
    /// The file exists.
    pub fn new(path: PathBuf) -> Self {
        Self { path, unwritten: Vec::new() }
    }

    /// Ends a line that an earlier writer may have died in.
    pub fn take_over(path: PathBuf) -> io::Result<Self> {
        let mut writer = Self { path, unwritten: b"\n".into() };
        writer.flush().map(|()| writer)
    }

    pub fn push(&mut self, message: &impl Serialize) {
        append_line(&mut self.unwritten, message);
    }

    pub fn is_flushed(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// After a failure it can be called again, and goes on where the file ends.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.is_flushed() {
            return Ok(());
        }
        let mut file = OpenOptions::new().append(true).open(&self.path)?;
        while !self.is_flushed() {
            match file.write(&self.unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => drop(self.unwritten.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.unwritten.shrink_to(4096);
        Ok(())
    }
}

pub struct Reader {
    path: PathBuf,
    offset: u64,
}

impl Reader {
    pub fn new(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }

    /// Some of the complete lines that are new. If there are none, it has reached the end.
    pub fn read<T: DeserializeOwned>(&mut self) -> io::Result<Vec<T>> {
        let mut file = File::open(&self.path)?;
        loop {
            file.seek(SeekFrom::Start(self.offset))?;
            let mut bytes = Vec::new();
            let end = loop {
                let known = bytes.len();
                let is_at_end = (&mut file).take(READ_BYTES).read_to_end(&mut bytes)? < READ_BYTES as usize;
                // A later page may reach an NFS server before an earlier one, which until then reads as zeros.
                let hole = bytes[known..].iter().position(|&byte| byte == 0);
                let sound = &bytes[known..hole.map_or(bytes.len(), |hole| known + hole)];
                match sound.iter().rposition(|&byte| byte == b'\n') {
                    Some(last) => break known + last,
                    None if is_at_end || hole.is_some() => return Ok(Vec::new()),
                    None => {}
                }
            };
            self.offset += end as u64 + 1;
            let lines = bytes[..end].split(|&byte| byte == b'\n');
            let messages: Vec<T> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
            if !messages.is_empty() {
                return Ok(messages);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read_all(reader: &mut Reader) -> Vec<String> {
        std::iter::from_fn(|| Some(reader.read().unwrap()).filter(|some| !some.is_empty()))
            .flatten()
            .collect()
    }

    #[test]
    fn a_torn_line_costs_only_itself_and_a_long_one_arrives_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (path, long) = (folder.path().join("lines"), "x".repeat(3 << 20));
        fs::write(&path, "\"one\"\n\"tw").unwrap();
        let mut reader = Reader::new(path.clone());
        assert_eq!(read_all(&mut reader), ["one"]);
        let mut writer = Writer::take_over(path).unwrap();
        writer.push(&7);
        writer.push(&long);
        writer.push(&"last");
        writer.flush().unwrap();
        assert_eq!(read_all(&mut reader), [long, "last".into()]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_message_is_read_once_however_its_bytes_arrive(
            messages in prop::collection::vec(any::<String>(), 0..20),
            states in prop::collection::vec((0.0..1.0, 0.0..1.0, 0_usize..40), 0..10),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let (path, mut whole) = (folder.path().join("lines"), Vec::new());
            messages.iter().for_each(|message| append_line(&mut whole, message));
            let (mut reader, mut read) = (Reader::new(path.clone()), Vec::new());
            for (length, hole, hole_bytes) in states {
                let mut bytes = whole[..(whole.len() as f64 * length) as usize].to_vec();
                let hole = (bytes.len() as f64 * hole) as usize;
                bytes.iter_mut().skip(hole).take(hole_bytes).for_each(|byte| *byte = 0);
                fs::write(&path, bytes).unwrap();
                read.extend(read_all(&mut reader));
            }
            fs::write(&path, whole).unwrap();
            read.extend(read_all(&mut reader));
            prop_assert_eq!(read, messages);
        }
    }
}
