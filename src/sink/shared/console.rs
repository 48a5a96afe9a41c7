//! Standard output, for the sinks that print.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::model::{Error, Result};
use crate::sink::Ack;

pub struct Console {
    file: Arc<File>,
    /// The length of a regular file before anything was written; `None` for a pipe or a terminal.
    length: Option<u64>,
}

impl Console {
    pub fn open() -> Result<Self> {
        // The standard library's handle would search each write for its last line break.
        let file = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(unwritable)?);
        let metadata = file.metadata().map_err(unwritable)?;
        Ok(Self { file: Arc::new(file), length: metadata.is_file().then_some(metadata.len()) })
    }

    /// A killed run can leave half a line, which would spoil the first one appended to it.
    pub fn end_half_line(&mut self) -> Result<()> {
        if self.half_line().is_some() { self.write(b"\n") } else { Ok(()) }
    }

    /// Removes such a half line, for SQL, where it would run as a statement or spoil the next.
    pub fn drop_half_line(&mut self) -> Result<()> {
        let Some(start) = self.half_line() else { return Ok(()) };
        self.length = Some(start);
        self.file.set_len(start).and_then(|()| self.file.seek(SeekFrom::End(0))).map(drop).map_err(unwritable)
    }

    /// Where the file's last line starts, if it has no end.
    fn half_line(&self) -> Option<u64> {
        let length = self.length?;
        let file = File::open("/dev/stdout").ok()?;
        let mut start = length;
        let mut block = [0; 4096];
        while start > 0 {
            let block = &mut block[..start.min(4096) as usize];
            start -= block.len() as u64;
            file.read_exact_at(block, start).ok()?;
            if let Some(at) = memchr::memrchr(b'\n', block) {
                start += at as u64 + 1;
                break;
            }
        }
        (start < length).then_some(start)
    }

    pub fn write(&mut self, text: &[u8]) -> Result<()> {
        self.file.write_all(text).map_err(unwritable)
    }

    /// A regular file is synced. What went into a pipe counts as delivered.
    pub fn ack(&self) -> Ack {
        if self.length.is_none() {
            return Ack::DONE;
        }
        let file = self.file.clone();
        Ack::pending(move || file.sync_data().map_err(unwritable))
    }
}

fn unwritable(error: io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::BrokenPipe => "The program that read it has ended. Start again with a reader that stays",
        _ => "Make room, or send the output elsewhere, and start again",
    };
    Error::fatal(format!("cannot write to standard output: {error}"), remedy).caused_by(error)
}
