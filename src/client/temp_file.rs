//! Temporary files in `TMPDIR`, for what does not fit in memory.
//!
//! They have no name, so nothing is left of them whatever ends the process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::model::Error;

/// The error for a temporary file that was to hold `contents`.
pub fn unusable(contents: &str, error: io::Error) -> Error {
    Error::fatal(
        format!("cannot keep {contents} in a temporary file in {}: {error}", std::env::temp_dir().display()),
        "Make room there, or point TMPDIR at another writable folder",
    )
}

/// Each entry has its length before and after it, so that it can be found from either end with no index in memory.
const LENGTH: u64 = 8;

/// A queue of byte strings in a temporary file, which is made at the first push.
#[derive(Default)]
pub struct FileDeque {
    file: Option<File>,
    start: u64,
    end: u64,
    buffer: Vec<u8>,
}

impl FileDeque {
    /// Adds the bytes that `write` appends as one entry. After an error the earlier entries are still there.
    pub fn push_back(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        self.buffer.clear();
        self.buffer.resize(LENGTH as usize, 0);
        write(&mut self.buffer);
        let length = (self.buffer.len() as u64 - LENGTH).to_le_bytes();
        self.buffer[..length.len()].copy_from_slice(&length);
        self.buffer.extend(length);
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        if self.start == self.end {
            self.start = 0;
            self.end = 0;
        }
        file.write_all_at(&self.buffer, self.end)?;
        self.end += self.buffer.len() as u64;
        Ok(())
    }

    pub fn pop_front(&mut self) -> io::Result<Option<&[u8]>> {
        let Some(file) = self.file.as_ref().filter(|_| self.start < self.end) else { return Ok(None) };
        let length = length_at(file, self.start)?;
        self.buffer.resize(length as usize, 0);
        file.read_exact_at(&mut self.buffer, self.start + LENGTH)?;
        self.start += length + 2 * LENGTH;
        Ok(Some(&self.buffer))
    }

    pub fn pop_back(&mut self) -> io::Result<Option<&[u8]>> {
        let Some(file) = self.file.as_ref().filter(|_| self.start < self.end) else { return Ok(None) };
        let length = length_at(file, self.end - LENGTH)?;
        self.buffer.resize(length as usize, 0);
        file.read_exact_at(&mut self.buffer, self.end - LENGTH - length)?;
        self.end -= length + 2 * LENGTH;
        Ok(Some(&self.buffer))
    }
}

fn length_at(file: &File, offset: u64) -> io::Result<u64> {
    let mut length = [0; LENGTH as usize];
    file.read_exact_at(&mut length, offset)?;
    Ok(u64::from_le_bytes(length))
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn entries_come_back_from_either_end_as_from_a_deque_in_memory() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut on_disk = FileDeque::default();
        let mut in_memory = VecDeque::<Vec<u8>>::new();
        for _ in 0..500 {
            match rng.u8(..4) {
                0 => assert_eq!(on_disk.pop_front().unwrap(), in_memory.pop_front().as_deref()),
                1 => assert_eq!(on_disk.pop_back().unwrap(), in_memory.pop_back().as_deref()),
                _ => {
                    let entry: Vec<_> = (0..rng.u8(..20)).map(|_| rng.u8(..)).collect();
                    on_disk.push_back(|out| out.extend(&entry)).unwrap();
                    in_memory.push_back(entry);
                }
            }
        }
    }
}
