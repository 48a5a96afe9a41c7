//! The protocol's packets, cut from one large buffer.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::model::{Error, Result};
use crate::source::mysql::connection::{MAX_PACKET, server_error, unreachable};
use crate::source::mysql::cursor::{Cursor, Malformed};

/// A packet of this size is continued by the next.
const FULL: usize = 0xff_ffff;
const READ_SIZE: usize = 256 << 10;

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

pub struct Wire {
    pub socket: Box<dyn Socket>,
    received: BytesMut,
    /// The full packets of a message that is not complete yet.
    started: Vec<u8>,
    pub sequence: u8,
}

impl Wire {
    pub fn new(socket: impl Socket + 'static, sequence: u8) -> Self {
        Self { socket: Box::new(socket), received: BytesMut::new(), started: Vec::new(), sequence }
    }

    /// Waits for more bytes. It may be cancelled.
    pub async fn fill(&mut self) -> Result<()> {
        if self.received.capacity() - self.received.len() < READ_SIZE / 4 {
            self.received.reserve(READ_SIZE);
        }
        match self.socket.read_buf(&mut (&mut self.received).limit(READ_SIZE)).await {
            Ok(0) => Err(unreachable("the server closed the connection")),
            Ok(_) => Ok(()),
            Err(error) => Err(unreachable(error)),
        }
    }

    /// The length and the sequence number of the first packet, if all of it has arrived.
    #[inline]
    fn arrived(&self) -> Option<(usize, u8)> {
        let (&[a, b, c, sequence], rest) = self.received.split_first_chunk()?;
        let length = u32::from_le_bytes([a, b, c, 0]) as usize;
        (length <= rest.len()).then_some((length, sequence))
    }

    pub fn has_packet(&self) -> bool {
        self.arrived().is_some()
    }

    /// The next message among the bytes received.
    #[inline]
    pub fn buffered(&mut self) -> Result<Option<Bytes>> {
        while let Some((length, sequence)) = self.arrived() {
            self.sequence = sequence.wrapping_add(1);
            self.received.advance(4);
            let packet = self.received.split_to(length).freeze();
            if length < FULL && self.started.is_empty() {
                return Ok(Some(packet));
            }
            if self.started.len() > MAX_PACKET {
                return Err(Error::undecodable("a binlog event that is larger than the limit of 1 GiB"));
            }
            self.started.extend_from_slice(&packet);
            if length < FULL {
                self.received = BytesMut::from(&self.received[..]);
                return Ok(Some(std::mem::take(&mut self.started).into()));
            }
        }
        Ok(None)
    }

    /// Waits for the next message, which must not be an error.
    pub async fn receive(&mut self) -> Result<Bytes> {
        loop {
            match self.buffered()? {
                Some(message) => {
                    return refusal(&message).map_or(Ok(message), |(code, text)| Err(server_error(code, &text)));
                }
                None => self.fill().await?,
            }
        }
    }

    pub async fn send(&mut self, message: &[u8]) -> Result<()> {
        if message.len() >= FULL {
            return Err(Malformed("a request of 16 MiB or more").into());
        }
        let header = (message.len() as u32 | u32::from(self.sequence) << 24).to_le_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        self.socket.write_all(&[&header, message].concat()).await.map_err(unreachable)?;
        self.socket.flush().await.map_err(unreachable)
    }

    pub async fn command(&mut self, message: &[u8]) -> Result<()> {
        self.sequence = 0;
        self.send(message).await
    }

    /// Runs a statement that gives no rows.
    pub async fn execute(&mut self, sql: &str) -> Result<()> {
        self.command(&[b"\x03", sql.as_bytes()].concat()).await?;
        self.receive().await.map(drop)
    }

    /// Runs a query that gives one row of one column.
    pub async fn value(&mut self, sql: &str) -> Result<String> {
        self.execute(sql).await?;
        let (_column, _end_of_columns) = (self.receive().await?, self.receive().await?);
        let (row, _end_of_rows) = (self.receive().await?, self.receive().await?);
        Ok(String::from_utf8_lossy(Cursor(&row).packed_bytes()?).into_owned())
    }
}

/// The code and the text, if the message is an error.
pub fn refusal(message: &[u8]) -> Option<(u16, String)> {
    let [0xff, low, high, rest @ ..] = message else { return None };
    let text = if rest.starts_with(b"#") { rest.get(6..).unwrap_or_default() } else { rest };
    Some((u16::from_le_bytes([*low, *high]), String::from_utf8_lossy(text).into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_grows_past_the_limit_is_refused() {
        let mut wire = Wire::new(tokio::io::empty(), 0);
        // Zeroed pages take no memory until they are touched.
        wire.started = vec![0; MAX_PACKET + 1];
        wire.received.extend_from_slice(b"\x01\0\0\0x");
        assert!(wire.buffered().is_err_and(|error| error.cause.ends_with("the limit of 1 GiB")));
    }
}
