//! The built-in plugin, at protocol version 1: the server holds a transaction back until it has committed, so
//! nothing that is sent can be rolled back.

use bytes::{Buf, Bytes};

use super::{Begin, Image, Message, RowWriter, SERVER_EPOCH, Subject};
use crate::client::postgres::Lsn;
use crate::model::{Error, Operation, Result, RowId, TableName};
use crate::source::postgres::catalog::{Layout, LayoutColumn};
use crate::source::postgres::charset::Charset;

#[derive(Debug)]
pub struct Change {
    pub relation: u32,
    pub operation: Operation,
    tuples: Bytes,
}

#[inline]
pub fn decode(payload: Bytes, charset: &Charset) -> Result<Message> {
    let tag = payload.first().copied().unwrap_or(0);
    parse(payload, charset)
        .ok_or_else(|| Error::undecodable(format_args!("pgoutput's message `{}`", tag.escape_ascii())))
}

#[inline]
fn parse(mut bytes: Bytes, charset: &Charset) -> Option<Message> {
    let change = |operation, mut tuples: Bytes| {
        Some(Message::Change(Change { relation: tuples.try_get_u32().ok()?, operation, tuples }))
    };
    Some(match bytes.try_get_u8().ok()? {
        b'I' => change(Operation::Insert, bytes)?,
        b'U' => change(Operation::Update, bytes)?,
        b'D' => change(Operation::Delete, bytes)?,
        b'B' => Message::Begin(Begin {
            commit: Some(Lsn(bytes.try_get_u64().ok()?)),
            time: bytes.try_get_i64().ok()?.checked_add(SERVER_EPOCH)?,
            xid: bytes.try_get_u32().ok()?,
        }),
        b'C' => Message::Commit,
        b'O' => Message::SourceInfo { lsn: Lsn(bytes.try_get_u64().ok()?), name: string(&mut bytes, charset)? },
        b'R' => Message::Relation(Box::new(relation(bytes, charset)?)),
        b'T' => {
            let (count, _options) = (bytes.try_get_u32().ok()?, bytes.try_get_u8().ok()?);
            Message::Truncate((0..count).map(|_| bytes.try_get_u32().ok().map(Subject::Oid)).collect::<Option<_>>()?)
        }
        b'M' => {
            let (flags, _lsn) = (bytes.try_get_u8().ok()?, bytes.try_get_u64().ok()?);
            let (prefix, length) = (string(&mut bytes, charset)?, bytes.try_get_u32().ok()?);
            Message::Logical { transactional: flags & 1 != 0, prefix, content: bytes.get(..length as usize)?.into() }
        }
        // A type's name, which the catalog has too; and the abort of a streamed transaction, which some servers send
        // although nothing was streamed.
        b'Y' | b'A' => Message::Nothing,
        _ => return None,
    })
}

fn relation(mut bytes: Bytes, charset: &Charset) -> Option<Layout> {
    let oid = bytes.try_get_u32().ok()?;
    let name = TableName::new(string(&mut bytes, charset)?, string(&mut bytes, charset)?);
    let (identity, count) = (bytes.try_get_u8().ok()?, bytes.try_get_u16().ok()?);
    let column = |_| {
        Some(LayoutColumn {
            in_identity: bytes.try_get_u8().ok()? & 1 != 0,
            name: string(&mut bytes, charset)?,
            type_oid: bytes.try_get_u32().ok()?,
            modifier: Some(bytes.try_get_i32().ok()?),
            ..LayoutColumn::default()
        })
    };
    let columns = (0..count).map(column).collect::<Option<_>>()?;
    Some(Layout { oid: Some(oid), name, identity: Some(identity), columns, partial: false })
}

fn string(bytes: &mut Bytes, charset: &Charset) -> Option<String> {
    let end = memchr::memchr(0, bytes)?;
    let text = charset.name(&bytes[..end]);
    bytes.advance(end + 1);
    Some(text)
}

impl Change {
    /// Returns the old row and the new one.
    #[inline]
    pub fn write(&self, writer: &mut RowWriter<'_>) -> Result<(Option<RowId>, Option<RowId>)> {
        let (mut bytes, mut old, mut new) = (&self.tuples[..], None, None);
        if let [kind @ (b'K' | b'O'), rest @ ..] = bytes {
            bytes = rest;
            old = Some(tuple(&mut bytes, writer, Image::Old { whole: *kind == b'O' })?);
        }
        if let [b'N', rest @ ..] = bytes {
            bytes = rest;
            new = Some(tuple(&mut bytes, writer, Image::New { old })?);
        }
        match (self.operation, old, new, bytes) {
            (Operation::Insert, None, Some(_), []) | (Operation::Update, _, Some(_), []) => Ok((old, new)),
            (Operation::Delete, Some(_), None, []) => Ok((old, new)),
            _ => Err(malformed(writer)),
        }
    }
}

#[inline]
fn tuple(bytes: &mut &[u8], writer: &mut RowWriter<'_>, image: Image) -> Result<RowId> {
    let columns = &writer.table.columns;
    if bytes.try_get_u16().ok().map(usize::from) != Some(columns.len()) {
        return Err(malformed(writer));
    }
    for (index, column) in columns.iter().enumerate() {
        match bytes.try_get_u8() {
            Ok(b't') => {
                let length = bytes.try_get_u32().ok();
                let text = length.and_then(|length| bytes.split_off(..length as usize));
                writer.text(column, text.ok_or_else(|| malformed(writer))?)?;
            }
            Ok(b'n') => writer.null(column, image),
            Ok(b'u') => writer.unchanged(index, image),
            _ => return Err(malformed(writer)),
        }
    }
    Ok(writer.rows.finish_row())
}

#[cold]
fn malformed(writer: &RowWriter<'_>) -> Error {
    let table = writer.table;
    Error::undecodable(format_args!("pgoutput's row of {} as one of {} columns", table.name, table.columns.len()))
}
