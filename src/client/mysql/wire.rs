//! The protocol's packets, cut from one large buffer.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::errors::{ServerError, closed, connection_error};
use crate::model::{Error, Result};

/// The protocol's own limit on a row or an event.
pub const MAX_PACKET: usize = 1 << 30;

/// A packet of this size is continued by the next.
const FULL: usize = 0xff_ffff;
pub const READ_SIZE: usize = 256 << 10;

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Socket for T {}

pub struct Wire {
    pub socket: Box<dyn Socket>,
    received: BytesMut,
    /// The full packets of a message that is not complete yet.
    partial_message: Vec<u8>,
    pub sequence: u8,
}

impl Wire {
    pub fn new(socket: impl Socket + 'static, sequence: u8) -> Self {
        Self { socket: Box::new(socket), received: BytesMut::new(), partial_message: Vec::new(), sequence }
    }

    /// Waits for more bytes. It may be cancelled.
    pub async fn fill(&mut self) -> Result<()> {
        if self.received.capacity() - self.received.len() < READ_SIZE / 4 {
            self.received.reserve(READ_SIZE);
        }
        match self.socket.read_buf(&mut (&mut self.received).limit(READ_SIZE)).await {
            Ok(0) => Err(closed()),
            Ok(_) => Ok(()),
            Err(error) => Err(connection_error(error)),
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
            if length < FULL && self.partial_message.is_empty() {
                return Ok(Some(packet));
            }
            if self.partial_message.len() > MAX_PACKET {
                return Err(Error::undecodable("a row or a binlog event that is larger than the limit of 1 GiB"));
            }
            self.partial_message.extend_from_slice(&packet);
            if length < FULL {
                self.received = BytesMut::from(&self.received[..]);
                return Ok(Some(std::mem::take(&mut self.partial_message).into()));
            }
        }
        Ok(None)
    }

    /// Waits for the next message. It may be cancelled.
    #[inline]
    pub async fn message(&mut self) -> Result<Bytes> {
        loop {
            match self.buffered()? {
                Some(message) => return Ok(message),
                None => self.fill().await?,
            }
        }
    }

    /// Waits for the next message, which must not be an error.
    pub async fn receive(&mut self) -> Result<Bytes> {
        let message = self.message().await?;
        ServerError::read(&message).map_or(Ok(message), |error| Err(error.into()))
    }

    pub async fn send(&mut self, message: &[u8]) -> Result<()> {
        // The last packet is not full, even if it has to be empty.
        let ending = message.len().is_multiple_of(FULL).then_some(&[][..]);
        for packet in message.chunks(FULL).chain(ending) {
            let header = (packet.len() as u32 | u32::from(self.sequence) << 24).to_le_bytes();
            self.sequence = self.sequence.wrapping_add(1);
            self.socket.write_all(&[&header, packet].concat()).await.map_err(connection_error)?;
        }
        self.socket.flush().await.map_err(connection_error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_message_of_any_length_arrives_whole() {
        let (near, far) = tokio::io::duplex(1 << 20);
        let mut near = Wire::new(near, 0);
        let mut far = Wire::new(far, 0);
        for (length, sequence) in [(0, 1), (FULL - 1, 2), (FULL, 4), (FULL + 1, 6), (1, 7)] {
            let message = vec![sequence; length];
            let (sent, received) = tokio::join!(near.send(&message), far.message());
            assert!(sent.is_ok() && received.is_ok_and(|received| received == message), "{length} bytes");
            assert_eq!((near.sequence, far.sequence), (sequence, sequence));
        }
    }

    #[test]
    fn a_message_that_grows_past_the_limit_is_refused() {
        let mut wire = Wire::new(tokio::io::empty(), 0);
        // Zeroed pages take no memory until they are touched.
        wire.partial_message = vec![0; MAX_PACKET + 1];
        wire.received.extend_from_slice(b"\x01\0\0\0x");
        assert!(wire.buffered().is_err_and(|error| error.cause.ends_with("the limit of 1 GiB")));
    }
}
