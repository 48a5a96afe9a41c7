//! A TCP connection that can be read at a pace.
//!
//! The server sends each message by itself, and a reader that wakes for each one slows both sides down. While there
//! is a backlog, this socket therefore rests between reads. It leaves the runtime's poller meanwhile, since a
//! registered socket would still wake a thread for every packet.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

/// A read of this size shows that the server is ahead of us, and needs no rest after it.
const PLENTY: usize = 64 << 10;

/// How much is known to be coming, with the milliseconds of rest that it earns.
#[derive(Clone, Copy)]
pub enum Backlog {
    None = 0,
    Short = 1,
    /// The server's kernel joins messages into large packets only once its congestion window is full, which takes
    /// some milliseconds. A rest of this length still fits in the sockets' default buffers.
    Long = 16,
}

/// Tells a socket of its backlog.
#[derive(Clone, Default)]
pub struct Pace(Arc<AtomicU64>);

impl Pace {
    pub fn set(&self, backlog: Backlog) {
        self.0.store(backlog as u64, Ordering::Relaxed);
    }
}

pub struct Socket {
    stream: std::net::TcpStream,
    pace: Pace,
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
        Ok(Self { stream: stream.into_std()?, pace, rest: None, reading: None, writing: None })
    }

    fn register(&self) -> io::Result<TcpStream> {
        TcpStream::from_std(self.stream.try_clone()?)
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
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
        if let rest @ 1.. = self.pace.0.load(Ordering::Relaxed) {
            self.reading = None;
            if buffer.remaining() > 0 && buffer.filled().len() - before < PLENTY {
                self.rest = Some(Box::pin(tokio::time::sleep(Duration::from_millis(rest))));
            }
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
