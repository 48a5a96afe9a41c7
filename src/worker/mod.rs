//! Many connectors behind Kafka Connect's REST API, shared between the workers of a group.
//!
//! The API writes wishes to the control topic. Kafka's group protocol shares that topic's partitions out, and each
//! worker's supervisor runs the connectors of those it has.

mod control;
mod ownership;
mod record;
mod rest;
mod supervisor;
mod task;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::client::Halt;
use crate::client::kafka::Member;
use crate::config::worker::{ControlSettings, Policy, RestSettings, WorkerSettings};
use crate::http::Overview;
use crate::model::{Error, Result};
use control::Control;
use supervisor::Supervisor;

/// What the API and the supervisor share.
struct Worker {
    id: String,
    group: ControlSettings,
    policy: Policy,
    control: Arc<Control>,
    overview: watch::Sender<Overview>,
    /// Held from reading a connector's config until its replacement is written.
    editing: Mutex<()>,
}

/// Serves until `stop` turns true.
pub async fn serve(settings: WorkerSettings, mut stop: watch::Receiver<bool>) -> Result<()> {
    let WorkerSettings { control: group, rest, policy } = settings;
    let refused = |error| {
        Error::fatal(
            format!("cannot listen on {}: {error}", rest.listen),
            "Set listeners to a free port of this machine",
        )
    };
    let listener = TcpListener::bind(&rest.listen).await.map_err(refused)?;
    let address = listener.local_addr().map_err(refused)?;

    let halt = Halt::default();
    let (_halting, settings) = (halt.on_drop(), group.clone());
    let control = tokio::select! {
        opened = blocking(move || Control::open(&settings, &halt)) => opened?,
        _ = stop.wait_for(|&stop| stop) => return Ok(()),
    };
    let overview = watch::Sender::new(supervisor::overview(false));
    let worker = Arc::new(Worker { id: id(&rest, address), group, policy, control, overview, editing: Mutex::new(()) });
    tokio::spawn(axum::serve(listener, rest::routes(&worker, rest)).into_future());
    tracing::info!("the REST API and the status page are at http://{address}/");
    blocking(move || Supervisor::new(&worker, Member::join(&worker.group)?).run(&stop)).await
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spawn_blocking(work).await.unwrap_or_else(|_| Err(Error::fatal("the worker panicked", "Report the message above")))
}

/// It only tells people where a connector runs.
fn id(rest: &RestSettings, address: SocketAddr) -> String {
    let machine =
        || std::fs::read_to_string("/proc/sys/kernel/hostname").ok().filter(|_| address.ip().is_unspecified());
    let host = rest.advertised_host.clone().or_else(machine).unwrap_or_else(|| address.ip().to_string());
    format!("{}:{}", host.trim(), rest.advertised_port.unwrap_or(address.port()))
}
