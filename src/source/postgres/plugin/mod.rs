//! The output plugins' messages. These decoders take bytes and return values.

pub mod decoderbufs;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod pgoutput;
#[cfg(test)]
mod tests;
mod wal2json;

use bytes::{Buf, BufMut, Bytes};

use super::catalog::Layout;
use super::charset::Charset;
use super::types;
use crate::client::postgres::Lsn;
use crate::config::postgres::Plugin;
use crate::model::{Column, Error, Result, RowId, Rows, Table, Value};

/// 2000-01-01, from which the server counts, in microseconds since 1970.
pub const SERVER_EPOCH: i64 = 946_684_800_000_000;

/// The payload of a CopyData message.
pub enum Frame {
    /// `sent` is the server's clock.
    Data { lsn: Lsn, sent: i64, payload: Bytes },
    /// Everything that committed before `lsn` has been sent.
    Keepalive { lsn: Lsn, wants_reply: bool },
}

impl Frame {
    #[inline]
    pub fn decode(mut bytes: Bytes) -> Result<Self> {
        match bytes.try_get_u8() {
            Ok(b'w') if bytes.len() >= 24 => {
                let (lsn, _, sent) = (Lsn(bytes.get_u64()), bytes.get_u64(), bytes.get_i64());
                Ok(Self::Data { lsn, sent: sent.saturating_add(SERVER_EPOCH), payload: bytes })
            }
            Ok(b'k') if bytes.len() >= 17 => {
                let (lsn, _, reply) = (Lsn(bytes.get_u64()), bytes.get_i64(), bytes.get_u8());
                Ok(Self::Keepalive { lsn, wants_reply: reply != 0 })
            }
            _ => Err(Error::undecodable("a frame of the replication stream")),
        }
    }
}

/// The one frame that goes the other way.
pub fn status_update(written: Lsn, flushed: Lsn, wants_reply: bool) -> Vec<u8> {
    let mut message = vec![b'r'];
    [written, flushed, flushed].into_iter().for_each(|lsn| message.put_u64(lsn.0));
    message.put_i64(jiff::Timestamp::now().as_microsecond() - SERVER_EPOCH);
    message.put_u8(wants_reply.into());
    message
}

#[derive(Debug)]
pub enum Message {
    Begin(Begin),
    /// Its frame has the LSN at which the commit record ends.
    Commit,
    SourceInfo {
        name: String,
        lsn: Lsn,
    },
    Relation(Box<Layout>),
    /// A row of a table that a `Relation` described.
    Change(pgoutput::Change),
    /// A row that describes its table.
    NamedChange(Box<decoderbufs::Row>),
    Truncate(Vec<Subject>),
    Logical {
        transactional: bool,
        prefix: String,
        content: Vec<u8>,
    },
    /// One that says nothing we need.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Begin {
    pub xid: u32,
    pub time: i64,
    /// Where the commit record starts.
    pub commit: Option<Lsn>,
}

/// How a plugin names a table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Oid(u32),
    Name(Bytes),
}

/// Names come out in UTF-8. Values stay in the database's encoding until they are written.
#[inline]
pub fn decode(plugin: Plugin, charset: &Charset, payload: Bytes) -> Result<Message> {
    match plugin {
        Plugin::Pgoutput => pgoutput::decode(payload, charset),
        Plugin::Decoderbufs => decoderbufs::decode(payload, charset),
        Plugin::Wal2json => wal2json::decode(&payload, charset),
    }
}

/// The options that make a plugin speak as its decoder expects.
pub fn options(plugin: Plugin, publication: &str, version: u32) -> Vec<(&'static str, String)> {
    match plugin {
        Plugin::Pgoutput => {
            let always = [("proto_version", "1".into()), ("publication_names", super::sql::identifier(publication))];
            always.into_iter().chain((version >= 140_000).then(|| ("messages", "true".into()))).collect()
        }
        Plugin::Decoderbufs => Vec::new(),
        Plugin::Wal2json => wal2json::OPTIONS.iter().map(|&(name, value)| (name, value.into())).collect(),
    }
}

/// Which of a change's rows is being written.
#[derive(Clone, Copy)]
pub enum Image {
    /// `whole` says that the log has more than the replica identity.
    Old {
        whole: bool,
    },
    New {
        old: Option<RowId>,
    },
}

/// Writes the rows of a change, by the rules that all plugins share.
pub struct RowWriter<'a> {
    pub rows: &'a mut Rows,
    pub table: &'a Table,
    pub charset: &'a Charset,
    /// The columns that no record needs.
    pub unread: &'a [String],
    /// Set by a NULL where the table allows none, which shows that the table was otherwise then.
    pub contradicted: bool,
}

impl RowWriter<'_> {
    #[inline]
    fn null(&mut self, column: &Column, image: Image) {
        match image {
            // The log has NULL for what it leaves out of an old row, even from a partition of a table that logs all.
            Image::Old { whole } if !whole || !column.nullable => self.rows.push(Value::Absent),
            _ => {
                self.contradicted |= !column.nullable;
                self.rows.push(Value::Null);
            }
        }
    }

    fn unchanged(&mut self, index: usize, image: Image) {
        let has_value = |old| !matches!(self.rows.row(old).get(index), Value::Null | Value::Absent);
        match image {
            Image::New { old: Some(old) } if has_value(old) => self.rows.push_same_as(old, index),
            Image::New { .. } => self.rows.push(Value::Unchanged),
            Image::Old { .. } => self.rows.push(Value::Absent),
        }
    }

    #[inline]
    fn text(&mut self, column: &Column, text: &[u8]) -> Result<()> {
        match self.charset.decode(text) {
            Some(text) => return types::push(self.rows, self.table, column, &text),
            None => self.charset.push_unconvertible(self.rows, text),
        }
        Ok(())
    }
}
