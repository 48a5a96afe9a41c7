//! Kafka Connect's REST API. A request is answered on a thread that may block.

mod connectors;
mod guard;
mod offsets;
mod plugins;
mod reply;
mod request;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};

use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::control_record::TargetState;
use super::shared::{Worker, blocking};
use crate::config::worker::RestSettings;
use crate::http;
use connectors::ConnectorResource;
use reply::{ApiError, ApiResult, ok};
use request::ApiRequest;

/// A config has to fit into one record.
const MAX_BODY: usize = 512 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// The release of Connect whose API this is. Tools compare it before they use a route.
const CONNECT_VERSION: &str = "4.1.0";

pub fn routes(worker: &Arc<Worker>, settings: RestSettings) -> Router {
    let overview = worker.overview.subscribe();
    Router::new()
        .fallback(answer)
        .with_state(worker.clone())
        .merge(http::routes("/ui", Arc::new(move || overview.borrow().clone())))
        .layer(from_fn_with_state(Arc::new(settings), guard::guard))
}

async fn answer(State(worker): State<Arc<Worker>>, request: Request) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY)).await;
    let body = body.map_err(|_| ApiError::plain(StatusCode::REQUEST_TIMEOUT))?.map_err(|_| {
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("The body is past the limit of {} KiB", MAX_BODY >> 10))
    })?;
    let request =
        ApiRequest { head, body: String::from_utf8(body.into()).map_err(|_| ApiError::bad("The body is not UTF-8"))? };
    // A browser posts other types to any site without asking it first.
    if !request.body.is_empty() && !request.header(CONTENT_TYPE).to_ascii_lowercase().starts_with("application/json") {
        return Err(ApiError::plain(StatusCode::UNSUPPORTED_MEDIA_TYPE));
    }
    blocking(move || Ok(route(&worker, &request))).await?
}

fn route(worker: &Worker, request: &ApiRequest) -> ApiResult {
    let parts = request.head.uri.path().split('/').filter(|part| !part.is_empty());
    let parts: Vec<_> = parts.map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
    let path: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
    match (request.method(), &path[..]) {
        // Only browsers ask for that type. Java's client asks for HTML too.
        ("GET", []) if request.header(ACCEPT).contains("application/xhtml+xml") => {
            Ok(Redirect::to("ui").into_response())
        }
        ("GET", []) => ok(json!({
            "version": CONNECT_VERSION,
            "commit": concat!("rowtide-", env!("CARGO_PKG_VERSION")),
            "kafka_cluster_id": worker.control.cluster_id(),
        })),
        ("GET", ["connectors"]) => connectors::list(worker, request),
        ("POST", ["connectors"]) => connectors::create(worker, request),
        ("PUT", ["connectors", name, "config"]) => connectors::put(worker, name, request),
        (_, ["connectors", name, rest @ ..]) => route_connector(worker, name, rest, request),
        ("GET", ["connector-plugins"]) => plugins::list(),
        ("GET", ["connector-plugins", class, "config"]) => plugins::options(worker, class),
        ("PUT", ["connector-plugins", class, "config", "validate"]) => plugins::validate(worker, class, request),
        (_, [] | ["connectors" | "connector-plugins"] | ["connector-plugins", _, "config", ..]) => {
            Err(ApiError::plain(StatusCode::METHOD_NOT_ALLOWED))
        }
        _ => Err(ApiError::plain(StatusCode::NOT_FOUND)),
    }
}

fn route_connector(worker: &Worker, name: &str, path: &[&str], request: &ApiRequest) -> ApiResult {
    let connector = || ConnectorResource::find(worker, name);
    match (request.method(), path) {
        ("GET", []) => ok(connector()?.info()),
        ("DELETE", []) => connector()?.delete(),
        ("GET", ["config"]) => ok(json!(connector()?.masked_config())),
        ("PATCH", ["config"]) => connector()?.patch(request),
        ("GET", ["status"]) => ok(connector()?.status()),
        ("PUT", ["pause"]) => connector()?.set_target(TargetState::Paused, StatusCode::ACCEPTED),
        ("PUT", ["resume"]) => connector()?.set_target(TargetState::Running, StatusCode::ACCEPTED),
        ("PUT", ["stop"]) => connector()?.set_target(TargetState::Stopped, StatusCode::NO_CONTENT),
        ("POST", ["restart"]) => connector()?.restart(request.flag("includeTasks"), request.flag("onlyFailed")),
        ("GET", ["tasks"]) => ok(connector()?.tasks()),
        ("GET", ["tasks", task, "status"]) => ok(connector()?.with_task(task)?.task_status()),
        ("POST", ["tasks", task, "restart"]) => connector()?.with_task(task)?.restart(false, false),
        ("GET", ["topics"]) => ok(json!({ name: { "topics": connector()?.entry.topics } })),
        ("PUT", ["topics", "reset"]) => connector()?.reset_topics(),
        ("GET", ["offsets"]) => offsets::get(&connector()?),
        ("PATCH", ["offsets"]) => offsets::alter(&connector()?, request),
        ("DELETE", ["offsets"]) => offsets::reset(&connector()?),
        (
            _,
            []
            | ["config" | "status" | "pause" | "resume" | "stop" | "restart" | "tasks" | "topics" | "offsets"]
            | ["tasks", _, "status" | "restart"]
            | ["topics", "reset"],
        ) => Err(ApiError::plain(StatusCode::METHOD_NOT_ALLOWED)),
        _ => Err(ApiError::plain(StatusCode::NOT_FOUND)),
    }
}
