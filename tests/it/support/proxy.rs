//! A TCP proxy on loopback that breaks connections on request.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::wait::{RUNTIME, block_on};

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
    acceptor: JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    /// Zero while connections are refused.
    target: AtomicU16,
    accepted: AtomicUsize,
    requests: AtomicUsize,
    throttled: AtomicBool,
    ration: OnceLock<usize>,
    faults: watch::Sender<Faults>,
}

/// Connections are numbered as they arrive, and a fault strikes those below its number.
#[derive(Clone, Copy, Default)]
struct Faults {
    cut: usize,
    frozen: usize,
}

impl Proxy {
    pub fn to(target: u16) -> Proxy {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = Arc::new(Shared { target: target.into(), ..Shared::default() });
        let state = shared.clone();
        let acceptor = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, state.accepted.fetch_add(1, Ordering::SeqCst), state.clone()));
            }
        });
        Proxy { port, shared, acceptor }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// How many it has accepted so far.
    pub fn connections(&self) -> usize {
        self.shared.accepted.load(Ordering::SeqCst)
    }

    /// How often clients have sent something. Requests that are sent together may count as one.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(Ordering::SeqCst)
    }

    /// While throttled, each connection carries less than a megabyte a second from the server.
    pub fn throttle(&self, throttled: bool) {
        self.shared.throttled.store(throttled, Ordering::SeqCst);
    }

    /// Each new connection falls silent once it has carried so many bytes from the server.
    pub fn ration(&self, bytes: usize) {
        self.shared.ration.set(bytes).unwrap();
    }

    /// Closes the open connections.
    pub fn cut(&self) {
        self.shared.faults.send_modify(|faults| faults.cut = self.connections());
    }

    /// The open connections stay open at both ends but carry nothing more. New ones work.
    pub fn freeze(&self) {
        self.shared.faults.send_modify(|faults| faults.frozen = self.connections());
    }

    /// Cuts, and closes every new connection until `redirect`.
    pub fn refuse(&self) {
        self.redirect(0);
    }

    /// Cuts, and sends new connections to this port, as a failover behind one address does.
    pub fn redirect(&self, target: u16) {
        self.shared.target.store(target, Ordering::SeqCst);
        self.cut();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
        self.shared.faults.send_modify(|faults| faults.cut = usize::MAX);
    }
}

async fn relay(mut client: TcpStream, number: usize, shared: Arc<Shared>) -> std::io::Result<()> {
    let target = shared.target.load(Ordering::SeqCst);
    if target == 0 {
        return Ok(());
    }
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut faults = shared.faults.subscribe();
    let ((requests, to_client), (answers, to_server)) = (client.split(), server.split());
    let is_throttled = || shared.throttled.load(Ordering::SeqCst);
    let count = || {
        shared.requests.fetch_add(1, Ordering::SeqCst);
        false
    };
    let ration = shared.ration.get().copied().unwrap_or(usize::MAX);
    let both_ways = async {
        tokio::try_join!(carry(requests, to_server, usize::MAX, count), carry(answers, to_client, ration, is_throttled))
    };
    // Dropping the halves closes nothing.
    tokio::select! {
        biased;
        _ = faults.wait_for(|faults| number < faults.cut.max(faults.frozen)) => {}
        ended = both_ways => return ended.map(drop),
    }
    let _ = faults.wait_for(|faults| number < faults.cut).await;
    Ok(())
}

/// `is_slow` is asked once for each piece.
async fn carry(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut ration: usize,
    is_slow: impl Fn() -> bool,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 8192];
    while let length @ 1.. = from.read(&mut buffer).await? {
        if is_slow() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let Some(left) = ration.checked_sub(length) else { return std::future::pending().await };
        ration = left;
        to.write_all(&buffer[..length]).await?;
    }
    to.shutdown().await
}
