//! An event's envelope: its header, its checksum, and its place in the server's files.

use std::sync::Arc;

use crate::client::mysql::cursor::{Cursor, Decoded, Malformed, utf8};
use crate::model::{Error, Result};
use crate::source::mysql::catalog::ServerVersion;

pub mod kind {
    pub const QUERY: u8 = 2;
    pub const STOP: u8 = 3;
    pub const ROTATE: u8 = 4;
    pub const INTVAR: u8 = 5;
    pub const APPEND_BLOCK: u8 = 9;
    pub const DELETE_FILE: u8 = 11;
    pub const RAND: u8 = 13;
    pub const USER_VAR: u8 = 14;
    pub const FORMAT_DESCRIPTION: u8 = 15;
    pub const XID: u8 = 16;
    pub const BEGIN_LOAD_QUERY: u8 = 17;
    pub const EXECUTE_LOAD_QUERY: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const WRITE_ROWS_V1: u8 = 23;
    pub const DELETE_ROWS_V1: u8 = 25;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const ROWS_QUERY: u8 = 29;
    pub const WRITE_ROWS: u8 = 30;
    pub const DELETE_ROWS: u8 = 32;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const PREVIOUS_GTIDS: u8 = 35;
    pub const TRANSACTION_CONTEXT: u8 = 36;
    pub const VIEW_CHANGE: u8 = 37;
    pub const XA_PREPARE: u8 = 38;
    pub const PARTIAL_UPDATE_ROWS: u8 = 39;
    pub const TRANSACTION_PAYLOAD: u8 = 40;
    pub const TAGGED_GTID: u8 = 42;
    // The rest are MariaDB's.
    pub const ANNOTATE_ROWS: u8 = 160;
    pub const CHECKPOINT: u8 = 161;
    pub const MARIADB_GTID: u8 = 162;
    pub const GTID_LIST: u8 = 163;
    pub const START_ENCRYPTION: u8 = 164;
    pub const COMPRESSED_QUERY: u8 = 165;
    pub const COMPRESSED_WRITE_ROWS_V1: u8 = 166;
    pub const COMPRESSED_DELETE_ROWS_V1: u8 = 168;
    pub const COMPRESSED_WRITE_ROWS: u8 = 169;
    pub const COMPRESSED_DELETE_ROWS: u8 = 171;
}

pub const HEADER: usize = 19;
const ARTIFICIAL: u16 = 0x20;
const IGNORABLE: u16 = 0x80;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// In seconds since 1970.
    pub time: u32,
    pub kind: u8,
    pub server_id: u32,
    pub size: u32,
    /// The low 32 bits of the offset after the event; 0 if it is not told.
    next: u32,
    flags: u16,
}

impl Header {
    #[inline]
    pub fn read(input: &mut Cursor<'_>) -> Decoded<Self> {
        Ok(Self {
            time: input.u32()?,
            kind: input.u8()?,
            server_id: input.u32()?,
            size: input.u32()?,
            next: input.u32()?,
            flags: input.u16()?,
        })
    }

    /// Whether the server says that a reader which does not know the event loses nothing by passing it.
    pub fn is_ignorable(&self) -> bool {
        self.flags & IGNORABLE != 0
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub header: Header,
    /// Where the event starts, or the compressed transaction that it is part of.
    pub offset: u64,
    pub body: &'a [u8],
}

pub struct Frames {
    pub file: Arc<str>,
    /// Just after the last event.
    pub offset: u64,
    /// When the file was begun, once its description has come.
    pub file_created: Option<u32>,
    /// The server that wrote the file.
    pub version: ServerVersion,
    /// The first event comes ahead of any description, with the checksum that the dump asked for.
    checksums: bool,
}

impl Frames {
    pub fn new(version: ServerVersion) -> Self {
        Self { file: "".into(), offset: 0, file_created: None, version, checksums: true }
    }

    /// Checks an event and moves past it. Those that only describe the stream end here.
    #[inline]
    pub fn open<'a>(&mut self, event: &'a [u8]) -> Result<Option<Frame<'a>>> {
        let header = Header::read(&mut Cursor(event))?;
        if header.size as usize != event.len() {
            return Err(Malformed("an event whose size is not the one in its header").into());
        }
        let describes = header.kind == kind::FORMAT_DESCRIPTION;
        if describes {
            self.checksums = event[event.len() - 5] != 0;
        }
        let (content, checksum) = event.split_at(event.len() - if self.checksums || describes { 4 } else { 0 });
        if self.checksums && crc32fast::hash(content).to_le_bytes() != checksum {
            return Err(Error::fatal(
                "an event fails its checksum",
                "Nothing was skipped. Start again; if it comes back, check the file with mysqlbinlog --verify-binlog-checksum",
            ));
        }
        let body = content.get(HEADER..).ok_or(Malformed("an event shorter than its header"))?;
        let mut input = Cursor(body);
        match header.kind {
            kind::ROTATE => {
                let offset = input.u64()?;
                let file = utf8(input.0)?;
                if offset > u32::MAX.into() {
                    return Err(Malformed("a rotation into the middle of a file").into());
                }
                self.offset = offset;
                self.file = file.into();
                self.file_created = None;
            }
            kind::FORMAT_DESCRIPTION => {
                if input.u16()? != 4 {
                    return Err(Malformed("a binlog whose format is not version 4").into());
                }
                self.version = ServerVersion::parse(utf8(Cursor(input.take(50)?).terminated())?);
                self.file_created = Some(header.time);
                self.offset = self.offset.max(header.next.into());
            }
            // It tells how far the server has passed over transactions that we have already.
            kind::HEARTBEAT if body == self.file.as_bytes() && header.next != 0 => {
                self.offset = self.offset.max(widen(self.offset, header.next));
            }
            kind::HEARTBEAT => {}
            _ => {
                self.offset = match header.next {
                    0 if header.flags & ARTIFICIAL != 0 || header.kind == kind::START_ENCRYPTION => self.offset,
                    0 => self.offset + u64::from(header.size),
                    next => widen(self.offset, next),
                };
                return Ok(Some(Frame { header, offset: self.offset.saturating_sub(header.size.into()), body }));
            }
        }
        Ok(None)
    }
}

/// The first offset from `known` on that has these low 32 bits. Early in a file, a smaller one is no wrap.
#[inline]
fn widen(known: u64, low: u32) -> u64 {
    if known < 1 << 31 { low.into() } else { known + u64::from(low.wrapping_sub(known as u32)) }
}
