//! The built-in plugin, at protocol version 1: the server holds a transaction back until it has committed, so
//! nothing that is sent can be rolled back.

use bytes::{Buf, Bytes};

use super::frame::SERVER_EPOCH;
use super::message::{Begin, Message, RelationId};
use super::tuple::TupleChange;
use crate::client::postgres::Lsn;
use crate::model::{Error, Operation, Result, TableName};
use crate::source::postgres::catalog::{RelationColumn, RelationLayout};
use crate::source::postgres::charset::Charset;

#[inline]
pub fn decode(payload: Bytes, charset: &Charset) -> Result<Message> {
    let tag = payload.first().copied().unwrap_or(0);
    parse(payload, charset)
        .ok_or_else(|| Error::undecodable(format_args!("pgoutput's message `{}`", tag.escape_ascii())))
}

#[inline]
fn parse(mut bytes: Bytes, charset: &Charset) -> Option<Message> {
    let change = |operation, mut tuples: Bytes| {
        Some(Message::Change(TupleChange { relation: tuples.try_get_u32().ok()?, operation, tuples }))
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
        b'O' => Message::Origin { lsn: Lsn(bytes.try_get_u64().ok()?), name: string(&mut bytes, charset)? },
        b'R' => Message::Relation(Box::new(relation(bytes, charset)?)),
        b'T' => {
            let count = bytes.try_get_u32().ok()?;
            let _options = bytes.try_get_u8().ok()?;
            Message::Truncate((0..count).map(|_| bytes.try_get_u32().ok().map(RelationId::Oid)).collect::<Option<_>>()?)
        }
        b'M' => {
            let flags = bytes.try_get_u8().ok()?;
            let _lsn = bytes.try_get_u64().ok()?;
            let prefix = string(&mut bytes, charset)?;
            let length = bytes.try_get_u32().ok()?;
            Message::Logical { transactional: flags & 1 != 0, prefix, content: bytes.get(..length as usize)?.into() }
        }
        // A type's name, which the catalog has too; and the abort of a streamed transaction, which some servers send
        // although nothing was streamed.
        b'Y' | b'A' => Message::Ignored,
        _ => return None,
    })
}

fn relation(mut bytes: Bytes, charset: &Charset) -> Option<RelationLayout> {
    let oid = bytes.try_get_u32().ok()?;
    let name = TableName::new(string(&mut bytes, charset)?, string(&mut bytes, charset)?);
    let identity = bytes.try_get_u8().ok()?;
    let count = bytes.try_get_u16().ok()?;
    let column = |_| {
        Some(RelationColumn {
            in_identity: bytes.try_get_u8().ok()? & 1 != 0,
            name: string(&mut bytes, charset)?,
            type_oid: bytes.try_get_u32().ok()?,
            modifier: Some(bytes.try_get_i32().ok()?),
            ..RelationColumn::default()
        })
    };
    let columns = (0..count).map(column).collect::<Option<_>>()?;
    Some(RelationLayout { oid: Some(oid), name, identity: Some(identity), columns, partial: false })
}

fn string(bytes: &mut Bytes, charset: &Charset) -> Option<String> {
    let end = memchr::memchr(0, bytes)?;
    let text = charset.name(&bytes[..end]);
    bytes.advance(end + 1);
    Some(text)
}
