//! Health, metrics and the status page. Every route only reads the monitors.

mod metrics;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Serialize;
use tokio::net::TcpListener;

use crate::model::{Error, Result};
use crate::monitor::{Colour, Health, Monitor, OPERATIONS};
use status::StatusResponse;
pub use status::fetch_status;

/// The page may run its own script and ask its own server, and nothing else.
const POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:";

/// The monitors of the connectors that this process runs.
#[derive(Clone)]
pub struct Overview {
    pub monitors: Vec<Monitor>,
    /// Why the process cannot run connectors at all.
    pub trouble: Option<String>,
}

pub type Monitors = Arc<dyn Fn() -> Overview + Send + Sync>;

/// The status page is at the path `page`, which has no folder.
pub fn routes(page: &str, monitors: Monitors) -> Router {
    Router::new()
        .route(page, get(async || reply("text/html; charset=utf-8", include_str!("page.html"))))
        .route("/page.js", get(async || reply("text/javascript; charset=utf-8", include_str!("page.js"))))
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .route("/status", get(status))
        .with_state(monitors)
}

/// Serves one connector's routes until the runtime ends.
pub async fn serve(address: &str, monitor: Monitor) -> Result<()> {
    let routes = routes("/", Arc::new(move || Overview { monitors: vec![monitor.clone()], trouble: None }));
    let refused = |error| {
        Error::fatal(format!("cannot listen on {address}: {error}"), "Set http.listen to a free port of this machine")
            .caused_by(error)
    };
    let listener = TcpListener::bind(address).await.map_err(refused)?;
    tracing::info!("health, metrics and the status page are at http://{}/", listener.local_addr().map_err(refused)?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

/// The health of the least healthy connector.
async fn health(State(monitors): State<Monitors>) -> (StatusCode, Response) {
    let Overview { monitors, trouble } = monitors();
    let worst = monitors.iter().map(|monitor| (monitor.health(), monitor)).max_by_key(|(health, _)| health.status);
    let health = match (trouble, worst) {
        (Some(reason), _) => Health { status: Colour::Red, reason },
        (None, None) => Health { status: Colour::Green, reason: "no connectors".into() },
        (None, Some((health, _))) if monitors.len() == 1 || health.status == Colour::Green => health,
        (None, Some((health, monitor))) => {
            Health { reason: format!("{}: {}", monitor.connector(), health.reason), ..health }
        }
    };
    (if health.status == Colour::Red { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }, json(&health))
}

async fn metrics(State(monitors): State<Monitors>) -> Response {
    reply(metrics::CONTENT_TYPE, metrics::encode(monitors().monitors.iter().map(Monitor::status).collect()))
}

async fn status(State(monitors): State<Monitors>) -> Response {
    let Overview { monitors, trouble } = monitors();
    let connectors = monitors.iter().map(Monitor::status).collect();
    json(&StatusResponse { operations: OPERATIONS.map(String::from).into(), connectors, trouble })
}

pub fn json(value: &impl Serialize) -> Response {
    reply("application/json", serde_json::to_string(value).expect("a status is plain data"))
}

fn reply(content_type: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, body).into_response()
}
