//! The output plugins' messages. These decoders take bytes and return values.

mod decoderbufs;
mod frame;
mod message;
pub mod named_row;
mod pgoutput;
mod row_writer;
mod tuple;
mod wal2json;

use bytes::Bytes;

use super::charset::Charset;
use crate::client::postgres::sql;
use crate::config::postgres::Plugin;
use crate::model::Result;
pub use frame::{Frame, status_update};
pub use message::{Begin, Message, RelationId};
pub use named_row::{NamedRow, table_name};
pub use row_writer::RowWriter;
pub use tuple::TupleChange;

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
            let always = [("proto_version", "1".into()), ("publication_names", sql::identifier(publication))];
            always.into_iter().chain((version >= 140_000).then(|| ("messages", "true".into()))).collect()
        }
        Plugin::Decoderbufs => Vec::new(),
        Plugin::Wal2json => wal2json::OPTIONS.iter().map(|&(name, value)| (name, value.into())).collect(),
    }
}
