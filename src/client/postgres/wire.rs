//! The two directions of a replication connection, message by message.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use super::fault::{self, Report};
use super::tls::Transport;
use crate::model::{Error, Result};

/// How much is taken from the socket at a time. The buffer grows only as bytes arrive, whatever a header claims.
const PIECE: usize = 256 << 10;
/// The server cannot build a message of more than a gibibyte.
const LARGEST_MESSAGE: usize = (1 << 30) + 4;

pub struct Incoming {
    half: ReadHalf<Transport>,
    buffer: BytesMut,
    /// The values that wal2json has named in notices since the last message with a payload.
    specials: Vec<String>,
}

/// A message of the replication stream.
pub struct CopyData {
    pub bytes: Bytes,
    /// The NaNs and infinities that wal2json has sent as NULL in it, in their order.
    pub specials: Vec<String>,
}

pub struct Outgoing(WriteHalf<Transport>);

pub fn split(transport: Transport) -> (Incoming, Outgoing) {
    let (incoming, outgoing) = tokio::io::split(transport);
    (Incoming { half: incoming, buffer: BytesMut::new(), specials: Vec::new() }, Outgoing(outgoing))
}

/// The size of the first message, if all of it has arrived.
#[inline]
fn whole(arrived: &[u8]) -> Result<Option<usize>> {
    let Some(&[_, length @ ..]) = arrived.first_chunk::<5>() else { return Ok(None) };
    let length = u32::from_be_bytes(length) as usize;
    if !(4..=LARGEST_MESSAGE).contains(&length) {
        let what = format!("a message from PostgreSQL that claims {length} bytes, where 4 to 1 GiB are possible");
        return Err(Error::undecodable(what));
    }
    Ok((length < arrived.len()).then_some(length + 1))
}

impl Incoming {
    pub fn has_message(&self) -> bool {
        !matches!(whole(&self.buffer), Ok(None))
    }

    /// The tag and the body of a message that has arrived.
    #[inline]
    pub fn take(&mut self) -> Result<Option<(u8, Bytes)>> {
        let Some(size) = whole(&self.buffer)? else { return Ok(None) };
        let mut message = self.buffer.split_to(size).freeze();
        if size > 16 * PIECE {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        let tag = message.get_u8();
        message.advance(4);
        Ok(Some((tag, message)))
    }

    /// Waits for bytes and takes those that are there. It may be cancelled.
    pub async fn fill(&mut self) -> Result<()> {
        self.buffer.reserve(PIECE / 2);
        let goal = self.buffer.len() + PIECE / 4;
        if self.half.read_buf(&mut self.buffer).await.map_err(fault::cut)? == 0 {
            return Err(fault::cut("the server closed the replication connection"));
        }
        // TLS gives one record a read. An error here comes again at the next call, after the messages before it.
        while self.buffer.len() < goal && matches!(self.half.read_buf(&mut self.buffer).now_or_never(), Some(Ok(1..))) {
        }
        Ok(())
    }

    pub(super) async fn receive(&mut self) -> Result<(u8, Bytes)> {
        loop {
            match self.take()? {
                Some(message) => return Ok(message),
                None => self.fill().await?,
            }
        }
    }

    /// The next CopyData message that has arrived, once replication has started.
    #[inline]
    pub fn take_copy_data(&mut self) -> Result<Option<CopyData>> {
        while let Some((tag, body)) = self.take()? {
            match tag {
                b'd' => {
                    let specials = if body.starts_with(b"w") { std::mem::take(&mut self.specials) } else { Vec::new() };
                    return Ok(Some(CopyData { bytes: body, specials }));
                }
                b'E' | b'N' => {
                    let report = report(&body);
                    self.specials.extend(report.message.strip_prefix("special value: ").map(String::from));
                    check_stream_report(tag, report)?;
                }
                b'S' => {}
                b'c' | b'C' => return Err(fault::cut("the server ended replication, as it does when it shuts down")),
                _ => return Err(Error::undecodable(format_args!("the replication message `{}`", tag.escape_ascii()))),
            }
        }
        Ok(None)
    }

    pub fn silence(waited: Duration) -> Error {
        fault::silent(waited)
    }
}

fn check_stream_report(tag: u8, report: Report) -> Result<()> {
    // The stream only waits while a standby is away. The setting's name is the same in every language.
    let awaits_standby = report.message.contains("synchronized_standby_slots");
    match (tag, report.code.as_str()) {
        (b'N', _) if report.severity != "WARNING" => Ok(()),
        // Up to version 17 the first is raised. Later ones warn, and would go on without the changes.
        (b'E', "42704") | (b'N', "55000") if !awaits_standby => Err(Error::fatal(
            format!("the slot has changes from a time when its publication did not exist: {}", report.message),
            "pgoutput cannot decode them. Set publication.name to one that existed then, or drop the slot and take a new \
             snapshot (snapshot.mode=when_needed). Always make the publication before the slot",
        )),
        // During its promotion a standby can look for a segment of the log under the old timeline's name.
        (b'E', "58P01") => Err(Error::transient(report.message, "If this repeats, files are missing from pg_wal")),
        (b'E', _) => Err(report.into_error()),
        // wal2json says this for each row of any relation without a replica identity, captured or not.
        _ if report.message.starts_with("no tuple identifier for") => Ok(()),
        _ => {
            tracing::warn!("PostgreSQL warns: {}", report.message);
            Ok(())
        }
    }
}

pub(super) fn report(body: &[u8]) -> Report {
    let mut report = Report::default();
    for (kind, text) in body.split(|&byte| byte == 0).filter_map(<[u8]>::split_first) {
        let text = String::from_utf8_lossy(text).into_owned();
        match kind {
            b'V' => report.severity = text,
            b'C' => report.code = text,
            b'M' => report.message = text,
            b'D' => report.detail = Some(text),
            b'H' => report.hint = Some(text),
            _ => {}
        }
    }
    report
}

impl Outgoing {
    /// Sends what one of postgres-protocol's `frontend` functions writes.
    pub(super) async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(|error| {
            Error::fatal(
                format!("cannot send a message to PostgreSQL: {error}"),
                "Check the options for stray characters",
            )
        })?;
        self.0.write_all(&message).await.map_err(fault::cut)?;
        self.0.flush().await.map_err(fault::cut)
    }

    pub async fn send_copy_data(&mut self, payload: &[u8]) -> Result<()> {
        self.send(|out| {
            postgres_protocol::message::frontend::CopyData::new(payload)?.write(out);
            Ok(())
        })
        .await
    }

    pub async fn terminate(&mut self) -> Result<()> {
        self.send(|out| {
            out.put_slice(b"X\0\0\0\x04");
            Ok(())
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_past_the_limit_is_refused_by_its_header() {
        assert_eq!(whole(b"d\0\0\0\x05x").unwrap(), Some(6));
        assert_eq!(whole(b"d\x40\0\0\x04").unwrap(), None);
        assert!(whole(b"d\x40\0\0\x05").unwrap_err().cause.contains("1 GiB"));
    }
}
