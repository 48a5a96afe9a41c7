//! Kafka Connect's REST API. A request is answered on a thread that may block.

mod connectors;
mod guard;
mod offsets;
mod plugins;
mod reply;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::Worker;
use super::record::Target;
use crate::config::worker::RestSettings;
use crate::http;
use connectors::Connector;
use reply::{Answer, Refusal, ok};

/// A config has to fit into one record.
const MAX_BODY: usize = 512 << 10;
const BODY_TIME: Duration = Duration::from_secs(30);
/// The release of Connect whose API this is. Tools compare it before they use a route.
const CONNECT_VERSION: &str = "4.1.0";

struct Call {
    head: Parts,
    body: String,
}

pub fn routes(worker: &Arc<Worker>, settings: RestSettings) -> Router {
    let overview = worker.overview.subscribe();
    Router::new()
        .fallback(answer)
        .with_state(worker.clone())
        .merge(http::routes("/ui", Arc::new(move || overview.borrow().clone())))
        .layer(from_fn_with_state(Arc::new(settings), guard::guard))
}

async fn answer(State(worker): State<Arc<Worker>>, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let body = tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, MAX_BODY)).await;
    let body = body.map_err(|_| Refusal::plain(StatusCode::REQUEST_TIMEOUT))?.map_err(|_| {
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("The body is past the limit of {} KiB", MAX_BODY >> 10))
    })?;
    let call = Call { head, body: String::from_utf8(body.into()).map_err(|_| Refusal::bad("The body is not UTF-8"))? };
    // A browser posts other types to any site without asking it first.
    if !call.body.is_empty() && !call.header(CONTENT_TYPE).to_ascii_lowercase().starts_with("application/json") {
        return Err(Refusal::plain(StatusCode::UNSUPPORTED_MEDIA_TYPE));
    }
    super::blocking(move || Ok(route(&worker, &call))).await?
}

fn route(worker: &Worker, call: &Call) -> Answer {
    let parts = call.head.uri.path().split('/').filter(|part| !part.is_empty());
    let parts: Vec<_> = parts.map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
    let path: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
    match (call.method(), &path[..]) {
        // Only browsers ask for that type. Java's client asks for HTML too.
        ("GET", []) if call.header(ACCEPT).contains("application/xhtml+xml") => Ok(Redirect::to("ui").into_response()),
        ("GET", []) => ok(json!({
            "version": CONNECT_VERSION,
            "commit": concat!("rowtide-", env!("CARGO_PKG_VERSION")),
            "kafka_cluster_id": worker.control.cluster_id(),
        })),
        ("GET", ["connectors"]) => connectors::list(worker, call),
        ("POST", ["connectors"]) => connectors::create(worker, call),
        ("PUT", ["connectors", name, "config"]) => connectors::put(worker, name, call),
        (_, ["connectors", name, rest @ ..]) => route_connector(worker, name, rest, call),
        ("GET", ["connector-plugins"]) => plugins::list(),
        ("GET", ["connector-plugins", class, "config"]) => plugins::options(worker, class),
        ("PUT", ["connector-plugins", class, "config", "validate"]) => plugins::validate(worker, class, call),
        (_, [] | ["connectors" | "connector-plugins"] | ["connector-plugins", _, "config", ..]) => {
            Err(Refusal::plain(StatusCode::METHOD_NOT_ALLOWED))
        }
        _ => Err(Refusal::plain(StatusCode::NOT_FOUND)),
    }
}

fn route_connector(worker: &Worker, name: &str, path: &[&str], call: &Call) -> Answer {
    let connector = || Connector::find(worker, name);
    match (call.method(), path) {
        ("GET", []) => ok(connector()?.info()),
        ("DELETE", []) => connector()?.delete(),
        ("GET", ["config"]) => ok(json!(connector()?.shown_config())),
        ("PATCH", ["config"]) => connector()?.patch(call),
        ("GET", ["status"]) => ok(connector()?.status()),
        ("PUT", ["pause"]) => connector()?.aim_at(Target::Paused, StatusCode::ACCEPTED),
        ("PUT", ["resume"]) => connector()?.aim_at(Target::Running, StatusCode::ACCEPTED),
        ("PUT", ["stop"]) => connector()?.aim_at(Target::Stopped, StatusCode::NO_CONTENT),
        ("POST", ["restart"]) => connector()?.restart(call.flag("includeTasks"), call.flag("onlyFailed")),
        ("GET", ["tasks"]) => ok(connector()?.tasks()),
        ("GET", ["tasks", task, "status"]) => ok(connector()?.with_task(task)?.task_status()),
        ("POST", ["tasks", task, "restart"]) => connector()?.with_task(task)?.restart(false, false),
        ("GET", ["topics"]) => ok(json!({ name: { "topics": connector()?.entry.topics } })),
        ("PUT", ["topics", "reset"]) => connector()?.reset_topics(),
        ("GET", ["offsets"]) => offsets::get(&connector()?),
        ("PATCH", ["offsets"]) => offsets::alter(&connector()?, call),
        ("DELETE", ["offsets"]) => offsets::reset(&connector()?),
        (
            _,
            []
            | ["config" | "status" | "pause" | "resume" | "stop" | "restart" | "tasks" | "topics" | "offsets"]
            | ["tasks", _, "status" | "restart"]
            | ["topics", "reset"],
        ) => Err(Refusal::plain(StatusCode::METHOD_NOT_ALLOWED)),
        _ => Err(Refusal::plain(StatusCode::NOT_FOUND)),
    }
}

impl Call {
    fn method(&self) -> &str {
        match self.head.method.as_str() {
            "HEAD" => "GET",
            other => other,
        }
    }

    fn header(&self, name: HeaderName) -> &str {
        self.head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Whether the query has this pair. A name may come several times.
    fn has(&self, name: &str, value: &str) -> bool {
        let mut pairs = url::form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        pairs.any(|pair| pair.0 == name && pair.1.eq_ignore_ascii_case(value))
    }

    fn flag(&self, name: &str) -> bool {
        self.has(name, "true")
    }
}
