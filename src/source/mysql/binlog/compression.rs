//! MySQL's compressed transactions, and MariaDB's compressed events and columns.
//!
//! A declared size is never allocated ahead: buffers grow with what really comes out, up to that size.

use std::borrow::Cow;
use std::io::{self, BufReader, Read};

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, ZlibDecoder};

use super::frames::{Frame, HEADER, Header};
use crate::client::mysql::MAX_PACKET;
use crate::client::mysql::cursor::{Cursor, Decoded, Malformed, big_endian};

const DAMAGED: Malformed = Malformed("compressed data");

/// The events of a compressed transaction, inflated one at a time.
pub struct CompressedTransaction {
    content: Box<dyn Read + Send>,
    /// The inflated bytes that are still to come.
    remaining: u64,
    offset: u64,
    event: Vec<u8>,
}

impl CompressedTransaction {
    /// `frame` lies within `event`.
    pub fn open(event: &Bytes, frame: &Frame<'_>) -> Decoded<Self> {
        const ZSTD: u64 = 0;
        const NONE: u64 = 255;
        let mut input = Cursor(frame.body);
        let mut method = NONE;
        let mut size = None;
        loop {
            match input.packed()? {
                0 => break,
                2 => method = Cursor(input.packed_bytes()?).packed()?,
                3 => size = Some(Cursor(input.packed_bytes()?).packed()?),
                _ => drop(input.packed_bytes()?),
            }
        }
        let stored = io::Cursor::new(event.slice_ref(input.0));
        let content: Box<dyn Read + Send> = match method {
            ZSTD => Box::new(BufReader::new(zstd::Decoder::with_buffer(stored).map_err(|_| DAMAGED)?)),
            NONE => Box::new(stored),
            _ => return Err(Malformed("a transaction compressed by an unknown method")),
        };
        Ok(Self { content, remaining: size.unwrap_or(input.0.len() as u64), offset: frame.offset, event: Vec::new() })
    }

    pub fn is_finished(&self) -> bool {
        self.remaining == 0
    }

    pub fn next(&mut self) -> Decoded<Frame<'_>> {
        let mut header = [0; HEADER];
        self.content.read_exact(&mut header).map_err(|_| DAMAGED)?;
        let header = Header::read(&mut Cursor(&header))?;
        self.remaining = self.remaining.checked_sub(header.size.into()).ok_or(DAMAGED)?;
        self.event.clear();
        read_exactly(&mut self.content, (header.size as usize).checked_sub(HEADER).ok_or(DAMAGED)?, &mut self.event)?;
        if self.is_finished() && !matches!(self.content.read(&mut [0]), Ok(0)) {
            return Err(DAMAGED);
        }
        Ok(Frame { header, offset: self.offset, body: &self.event })
    }
}

/// The rows or the statement of one of MariaDB's compressed events.
pub fn inflate_event(stored: &[u8]) -> Decoded<Vec<u8>> {
    const RAW_DEFLATE: u8 = 0x08;
    let mut input = Cursor(stored);
    let form = input.u8()?;
    if form & 0xf0 != 0x80 {
        return Err(Malformed("data compressed by an unknown method"));
    }
    let size = big_endian(input.take(usize::from(form & 7))?) as usize;
    let mut inflated = Vec::new();
    if form & RAW_DEFLATE != 0 {
        read_exactly(DeflateDecoder::new(input.0), size, &mut inflated)?;
    } else {
        read_exactly(ZlibDecoder::new(input.0), size, &mut inflated)?;
    }
    Ok(inflated)
}

/// The value of a `COMPRESSED` column, which is stored plain if it is short.
pub fn inflate_column(stored: &[u8]) -> Decoded<Cow<'_, [u8]>> {
    match stored {
        [] => Ok(stored.into()),
        [0, plain @ ..] => Ok(plain.into()),
        _ => inflate_event(stored).map(Cow::from),
    }
}

fn read_exactly(content: impl Read, size: usize, out: &mut Vec<u8>) -> Decoded<()> {
    if size > MAX_PACKET {
        return Err(Malformed("compressed data that inflates past the limit of 1 GiB"));
    }
    let complete = content.take(size as u64).read_to_end(out).is_ok_and(|read| read == size);
    complete.then_some(()).ok_or(DAMAGED)
}
