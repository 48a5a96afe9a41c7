//! A TCP connection that is read at a [`Pace`].
//!
//! It leaves the runtime's poller while it rests, since a registered socket would still wake a thread for every packet.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use super::pace::{NARROW_WINDOW, Pace};

pub struct Socket {
    stream: std::net::TcpStream,
    pace: Pace,
    /// Whether it has the small window of a stream from this machine.
    is_narrow: bool,
    rest: Option<Pin<Box<Sleep>>>,
    /// Copies of `stream` that the poller knows, made when a call would block.
    reading: Option<TcpStream>,
    writing: Option<TcpStream>,
}

impl Socket {
    pub async fn connect(host: &str, port: u16, keepalive: bool, pace: Pace) -> io::Result<Self> {
        let stream = TcpStream::connect((host.trim_matches(['[', ']']), port)).await?;
        stream.set_nodelay(true)?;
        if keepalive {
            let probes = TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));
            SockRef::from(&stream).set_tcp_keepalive(&probes)?;
        }
        let is_narrow = pace.is_stream && stream.peer_addr()?.ip() == stream.local_addr()?.ip();
        if is_narrow {
            SockRef::from(&stream).set_recv_buffer_size(NARROW_WINDOW)?;
        }
        Ok(Self { stream: stream.into_std()?, pace, is_narrow, rest: None, reading: None, writing: None })
    }

    fn rest_for(&mut self, time: Option<Duration>) {
        if let Some(time) = time {
            self.rest = Some(Box::pin(tokio::time::sleep(time)));
        }
    }

    fn register(&self) -> io::Result<TcpStream> {
        TcpStream::from_std(self.stream.try_clone()?)
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.is_narrow {
            let distance = self.pace.take_distance();
            self.rest_for(distance);
        }
        if let Some(rest) = &mut self.rest {
            ready!(rest.as_mut().poll(cx));
            self.rest = None;
        }
        let before = buffer.filled().len();
        loop {
            if let Some(registered) = &mut self.reading {
                ready!(Pin::new(registered).poll_read(cx, buffer))?;
                break;
            }
            match self.stream.read(buffer.initialize_unfilled()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.reading = Some(self.register()?),
                outcome => break buffer.advance(outcome?),
            }
        }
        if self.pace.has_backlog() {
            self.reading = None;
        }
        if buffer.remaining() > 0 {
            let rest = self.pace.rest_after(buffer.filled().len() - before, self.is_narrow);
            self.rest_for(rest);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            if let Some(registered) = &mut self.writing {
                let outcome = ready!(Pin::new(registered).poll_write(cx, bytes));
                self.writing = None;
                return Poll::Ready(outcome);
            }
            match self.stream.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.writing = Some(self.register()?),
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.stream.shutdown(Shutdown::Write))
    }
}
