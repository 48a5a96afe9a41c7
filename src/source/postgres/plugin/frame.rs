//! The frames of the replication protocol, which carry any plugin's messages.

use bytes::{Buf, BufMut, Bytes};

use crate::client::postgres::Lsn;
use crate::model::{Error, Result};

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
                let lsn = Lsn(bytes.get_u64());
                let _ = bytes.get_u64();
                let sent = bytes.get_i64();
                Ok(Self::Data { lsn, sent: sent.saturating_add(SERVER_EPOCH), payload: bytes })
            }
            Ok(b'k') if bytes.len() >= 17 => {
                let lsn = Lsn(bytes.get_u64());
                let _ = bytes.get_i64();
                let reply = bytes.get_u8();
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
