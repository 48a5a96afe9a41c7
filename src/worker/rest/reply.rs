//! Responses and error bodies, as Connect shapes them.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::http;
use crate::model::Error;

pub type ApiResult = Result<Response, ApiError>;

pub fn ok(body: Value) -> ApiResult {
    reply(StatusCode::OK, body)
}

pub fn reply(status: StatusCode, body: Value) -> ApiResult {
    Ok((status, http::json(&body)).into_response())
}

pub fn empty(status: StatusCode) -> ApiResult {
    Ok(status.into_response())
}

pub struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn plain(status: StatusCode) -> Self {
        Self::new(status, format!("HTTP {status}"))
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn invalid(faults: &[String]) -> Self {
        Self::bad(format!(
            "Connector configuration is invalid and contains the following {} error(s):\n{}\nYou can also find the \
             above list of errors at the endpoint `/connector-plugins/{{connectorType}}/config/validate`",
            faults.len(),
            faults.join("\n")
        ))
    }
}

/// For the worker's own errors. A connector's must be scrubbed first.
impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = json!({ "error_code": self.status.as_u16(), "message": self.message });
        (self.status, http::json(&body)).into_response()
    }
}
