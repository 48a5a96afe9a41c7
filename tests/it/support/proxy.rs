//! A TCP proxy on loopback that breaks connections on request.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::wait::{RUNTIME, block_on};

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
    acceptor: JoinHandle<()>,
}

struct Shared {
    /// Zero while connections are refused.
    target: AtomicU16,
    accepted: AtomicUsize,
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
        let shared = Arc::new(Shared { target: target.into(), accepted: 0.into(), faults: watch::Sender::default() });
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
    tokio::select! {
        biased;
        _ = faults.wait_for(|faults| number < faults.cut.max(faults.frozen)) => {}
        ended = copy_bidirectional(&mut client, &mut server) => return ended.map(drop),
    }
    let _ = faults.wait_for(|faults| number < faults.cut).await;
    Ok(())
}
