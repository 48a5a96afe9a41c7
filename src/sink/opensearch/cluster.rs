//! Requests to the cluster. They block.

use reqwest::{Client, Method, StatusCode};
use secrecy::ExposeSecret;
use serde_json::Value;

use crate::client::Halt;
use crate::client::http;
use crate::config::sink::Endpoint;
use crate::model::{Error, ErrorCode, Result};

pub struct Cluster {
    endpoint: Endpoint,
    client: Client,
    halt: Halt,
}

impl Cluster {
    /// Does not connect yet.
    pub fn new(endpoint: &Endpoint, halt: &Halt) -> Result<Self> {
        Ok(Self { endpoint: endpoint.clone(), client: http::client(&endpoint.tls, "sink.")?, halt: halt.clone() })
    }

    /// Fails unless the answer is a success.
    pub fn demand(&self, method: Method, path: &[&str], query: Option<&str>, body: String) -> Result<Value> {
        let (status, answer) = self.ask(method, path, query, body)?;
        // A request that works document by document lists its failures instead.
        let error = answer.get("error").unwrap_or(&answer["failures"][0]["cause"]);
        if status.is_success() { Ok(answer) } else { Err(refusal(status, error)) }
    }

    pub fn ask(&self, method: Method, path: &[&str], query: Option<&str>, body: String) -> Result<(StatusCode, Value)> {
        let mut url = self.endpoint.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url.set_query(query);
        let media_type = if path == ["_bulk"] { "application/x-ndjson" } else { "application/json" };
        let mut request = self.client.request(method, url).header("Content-Type", media_type).body(body);
        if let Some((user, password)) = &self.endpoint.login {
            request = request.basic_auth(user, Some(password.expose_secret()));
        }
        let answer = self.halt.wait(async {
            let response = request.send().await?;
            Ok((response.status(), serde_json::from_slice(&response.bytes().await?).unwrap_or_default()))
        })?;
        let place = format!("OpenSearch at {}", self.endpoint.url);
        answer.map_err(|error| http::request_error(&place, error, "sink."))
    }
}

/// Whether the cluster is there, and asks for fewer requests.
pub fn is_overload(fault: &Error) -> bool {
    fault.code == ErrorCode::Http(StatusCode::TOO_MANY_REQUESTS.as_u16())
}

/// The error for a whole request, or for one item of it.
pub fn refusal(status: StatusCode, error: &Value) -> Error {
    let kind = error["type"].as_str().unwrap_or_default();
    let words = error["reason"].as_str().map(|reason| http::quote(&format!("{kind}: {reason}")));
    let cause = format!("OpenSearch answered {status}{}", words.unwrap_or_default());
    let remedy = match status.as_u16() {
        // Indexes are blocked or closed for a while to be resized, migrated or restored.
        _ if ["cluster_block_exception", "index_create_block_exception", "index_closed_exception"].contains(&kind) => {
            return Error::transient(
                cause,
                "Unless that ends by itself, lift the block, open the index or free some disk",
            );
        }
        code @ (408 | 409 | 429 | 500..) => {
            return Error::transient(cause, "See to the cluster's health and its free disk")
                .with_code(ErrorCode::Http(code));
        }
        401 | 403 => "Give sink.url a user who may create and write the indexes",
        413 => "Raise the server's http.max_content_length, or leave the large column out",
        _ if kind.is_empty() => "See that sink.url is the root of the cluster's REST API",
        _ => {
            "Nothing was skipped. Correct the index's mapping or sink.index.format, or leave the column out with \
             column.exclude.list, and start again"
        }
    };
    Error::fatal(cause, remedy).with_code(ErrorCode::Http(status.as_u16()))
}
