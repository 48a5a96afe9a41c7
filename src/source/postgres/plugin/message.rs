//! What the plugins say, in one form.

use bytes::Bytes;

use super::named_row::NamedRow;
use super::tuple::TupleChange;
use crate::client::postgres::Lsn;
use crate::source::postgres::catalog::RelationLayout;

#[derive(Debug)]
pub enum Message {
    Begin(Begin),
    /// Its frame has the LSN at which the commit record ends.
    Commit,
    /// The replication origin that replayed the open transaction, and its commit there.
    Origin {
        name: String,
        lsn: Lsn,
    },
    Relation(Box<RelationLayout>),
    /// A row of a table that a `Relation` described.
    Change(TupleChange),
    /// A row that describes its table.
    NamedChange(Box<NamedRow>),
    Truncate(Vec<RelationId>),
    Logical {
        transactional: bool,
        prefix: String,
        content: Vec<u8>,
    },
    /// One that says nothing we need.
    Ignored,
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
pub enum RelationId {
    Oid(u32),
    Name(Bytes),
}
