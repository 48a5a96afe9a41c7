//! The decoderbufs plugin, which sends one protobuf message for each begin, row and commit.

use bytes::Bytes;
use prost::Message as _;

use super::message::{Begin, Message};
use super::named_row::{Code, NamedRow};
use crate::model::{Error, Result};
use crate::source::postgres::charset::Charset;

pub fn decode(payload: Bytes, charset: &Charset) -> Result<Message> {
    let row =
        NamedRow::decode(payload).map_err(|error| Error::undecodable(format_args!("decoderbufs' message: {error}")))?;
    match (row.operation.and_then(|code| Code::try_from(code).ok()), row.xid, row.commit_time) {
        (Some(Code::Begin), Some(xid), Some(time)) => {
            Ok(Message::Begin(Begin { xid, time: time as i64, commit: None }))
        }
        (Some(Code::Commit), ..) => Ok(Message::Commit),
        (Some(Code::Insert | Code::Update | Code::Delete), ..) => {
            Ok(Message::NamedChange(row.with_utf8_names(charset)))
        }
        _ => Err(Error::undecodable("a decoderbufs message with no known operation")),
    }
}
