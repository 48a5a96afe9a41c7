//! Text that is kept on disk, to be given back last piece first.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use crate::model::{Error, Result};

/// Each piece is followed by its length.
pub struct Spool {
    file: File,
    length: u64,
}

impl Spool {
    pub fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(unusable)?, length: 0 })
    }

    pub fn push(&mut self, piece: &[u8]) -> Result<()> {
        let length = piece.len() as u64;
        self.file.write_all(piece).and_then(|()| self.file.write_all(&length.to_le_bytes())).map_err(unusable)?;
        self.length += length + 8;
        Ok(())
    }

    /// No piece may be pushed after this.
    pub fn pop(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(end) = self.length.checked_sub(8) else { return Ok(None) };
        let mut length = [0; 8];
        self.file.read_exact_at(&mut length, end).map_err(unusable)?;
        let mut piece = vec![0; u64::from_le_bytes(length) as usize];
        self.length = end - piece.len() as u64;
        self.file.read_exact_at(&mut piece, self.length).map_err(unusable)?;
        Ok(Some(piece))
    }
}

fn unusable(error: io::Error) -> Error {
    Error::fatal(format!("cannot keep the undo in a temporary file: {error}"), "Set TMPDIR to a directory with room")
}
