//! An unfinished transaction's events: in memory up to a bound, and beyond it in a file.
//!
//! Entries are added, then read once. The file has no name, so nothing is left of it after a crash, and the
//! position still lies before the transaction then.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::ops::Range;

use bytes::Bytes;

use super::frames::Frame;
use crate::client::mysql::cursor::{Cursor, Decoded, Malformed};
use crate::client::temp_file;
use crate::model::{Error, Result};

const IN_MEMORY: usize = 8 << 20;

/// An entry's kind, time, offset and length, ahead of its body. Prepared transactions are stored in this form.
const HEAD: usize = 1 + 4 + 8 + 4;
const STORED_VERSION: u8 = 1;

#[derive(Clone, Copy)]
pub struct SpooledEvent<'a> {
    pub kind: u8,
    pub time: u32,
    pub offset: u64,
    pub body: &'a [u8],
    /// Whether it lies in a part of the transaction that was rolled back.
    pub undone: bool,
}

impl<'a> SpooledEvent<'a> {
    fn read(input: &mut Cursor<'a>, undone: bool) -> Decoded<Self> {
        Ok(Self { kind: input.u8()?, time: input.u32()?, offset: input.u64()?, body: input.prefixed(4)?, undone })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.reserve(HEAD + self.body.len());
        out.push(self.kind);
        out.extend_from_slice(&self.time.to_le_bytes());
        out.extend_from_slice(&self.offset.to_le_bytes());
        out.extend_from_slice(&(self.body.len() as u32).to_le_bytes());
        out.extend_from_slice(self.body);
    }
}

#[derive(Default)]
pub struct Spool {
    /// The first `spilled` bytes.
    file: Option<BufReader<File>>,
    spilled: u64,
    memory: Vec<u8>,
    /// In order, and none within another.
    undone: Vec<Range<u64>>,
    read: u64,
    /// The entry last read from the file.
    loaded: Vec<u8>,
}

impl Spool {
    #[inline]
    pub fn size(&self) -> u64 {
        self.spilled + self.memory.len() as u64
    }

    #[inline]
    pub fn push(&mut self, frame: &Frame<'_>) -> Result<()> {
        if self.memory.len() >= IN_MEMORY {
            self.spill().map_err(no_room)?;
        }
        let Frame { header, offset, body } = *frame;
        SpooledEvent { kind: header.kind, time: header.time, offset, body, undone: false }.write(&mut self.memory);
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(BufReader::with_capacity(256 << 10, tempfile::tempfile()?)),
        };
        file.get_mut().write_all(&self.memory)?;
        self.spilled += self.memory.len() as u64;
        self.memory.clear();
        Ok(())
    }

    /// Marks as rolled back all that was added since the spool had this size.
    pub fn undo_since(&mut self, size: u64) {
        self.undone.truncate(self.undone.partition_point(|range| range.start < size));
        self.undone.push(size..self.size());
    }

    #[inline]
    pub fn is_read(&self) -> bool {
        self.read == self.size()
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<SpooledEvent<'_>>> {
        if self.is_read() {
            return Ok(None);
        }
        let range = self.undone.get(self.undone.partition_point(|range| range.end <= self.read));
        let undone = range.is_some_and(|range| range.contains(&self.read));
        let stored = match &mut self.file {
            Some(file) if self.read < self.spilled => {
                load(file, self.read == 0, &mut self.loaded).map_err(no_room)?;
                &self.loaded[..]
            }
            _ => &self.memory[(self.read - self.spilled) as usize..],
        };
        let entry = SpooledEvent::read(&mut Cursor(stored), undone)?;
        self.read += (HEAD + entry.body.len()) as u64;
        Ok(Some(entry))
    }

    /// Makes the last entry, whose body had this length, the next one again.
    pub fn unread(&mut self, length: usize) -> Result<()> {
        self.read -= (HEAD + length) as u64;
        match &mut self.file {
            Some(file) if self.read < self.spilled => file.seek_relative(-((HEAD + length) as i64)).map_err(no_room),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        let mut memory = std::mem::take(&mut self.memory);
        memory.clear();
        memory.shrink_to(1 << 20);
        *self = Self { memory, ..Self::default() };
    }

    /// The entries that were not rolled back, in the form that `restore` takes.
    pub fn store(&mut self) -> Result<Bytes> {
        let mut stored = vec![STORED_VERSION];
        while let Some(entry) = self.next()? {
            if !entry.undone {
                entry.write(&mut stored);
            }
        }
        Ok(stored.into())
    }

    pub fn restore(&mut self, stored: &[u8]) -> Result<()> {
        let [STORED_VERSION, entries @ ..] = stored else {
            return Err(Malformed("the stored rows of a prepared XA transaction").into());
        };
        *self = Self { memory: entries.to_vec(), ..Self::default() };
        Ok(())
    }
}

fn load(file: &mut BufReader<File>, first: bool, entry: &mut Vec<u8>) -> io::Result<()> {
    if first {
        file.rewind()?;
    }
    let mut head = [0; HEAD];
    file.read_exact(&mut head)?;
    let [.., a, b, c, d] = head;
    entry.clear();
    entry.extend(head);
    file.take(u32::from_le_bytes([a, b, c, d]).into()).read_to_end(entry).map(drop)
}

fn no_room(error: io::Error) -> Error {
    temp_file::unusable("a large transaction", error)
}
